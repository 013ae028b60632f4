use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use driftline_operators::dataflow::{self, Jobs};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{ConfigFile, Listen, Workers};
use crate::bundle::Bundle;
use crate::engine::command::Command;
use crate::engine::{Engine, Options};
use crate::http;

/// Within the 30 seconds that Kubernetes allows.
const STOP_DEADLINE: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    workers: Workers,
    /// Verifier threads in this process; `driftline verifier` adds more elsewhere
    #[arg(long, value_name = "N", default_value_t = 1)]
    verifiers: u8,
    /// If Kafka has lost something that recovery needs, put that on record and go on. It holds for this start only
    #[arg(long)]
    accept_loss: bool,
    /// Exchange data between workers as bytes, as a cluster does
    #[arg(long, hide = true)]
    serialise_exchange: bool,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let (signals, config) = (listen_for_signals()?, self.config.load()?);
        let options = Options {
            config_path: Some(self.config.path),
            dataflow: dataflow::Options {
                workers: self.workers.count(),
                serialise: self.serialise_exchange,
                jobs: Jobs::Emit,
            },
            verifiers: self.verifiers.into(),
            accept_loss: self.accept_loss,
        };
        let bundle = Bundle::from_config(&config)?;
        let engine = Engine::new(config, bundle, options)?;
        tracing::info!("records are signed by {}", engine.key.public_key());
        let address = http::serve(engine.clone(), &self.listen.address, &self.listen.dashboard)?;
        tracing::info!("metrics are at http://{address}/metrics");
        tracing::info!("the dashboard is {}", self.listen.dashboard.whereabouts(address));
        obey_signals(signals, engine.clone());
        engine.run().inspect(|()| tracing::info!("stopped"))
    }
}

pub fn listen_for_signals() -> Result<Signals> {
    Ok(Signals::new([SIGTERM, SIGINT, SIGHUP])?)
}

pub fn obey_signals(mut signals: Signals, engine: Arc<Engine>) {
    std::thread::spawn(move || {
        for signal in &mut signals {
            let engine = engine.clone();
            if signal == SIGHUP {
                std::thread::spawn(move || match engine.obey(Command::Reload, &Bytes::new(), "signal".into()) {
                    Ok(_) => tracing::info!("reloaded"),
                    Err(error) => tracing::error!("{error:#}"),
                });
            } else if engine.is_live() && !engine.is_stopping() {
                engine.stop();
                std::thread::spawn(|| {
                    std::thread::sleep(STOP_DEADLINE);
                    tracing::error!("stopped without a last snapshot; the next start will recover");
                    crate::exit(1);
                });
            } else {
                // Stopping at any moment is safe, and there is nothing new to put in a snapshot.
                crate::exit(0);
            }
        }
    });
}
