//! The two kinds of process that add capacity to an engine.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use driftline_operators::model::runtime;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::ConfigFile;
use crate::cluster::peer;
use crate::config::load_key;
use crate::engine::{lease, verifier};
use crate::failure::{Usage, usage};
use crate::kafka::Catalogue;

/// An engine that is stopped together with its peers needs them for its last snapshot.
const PEER_LINGERS: Duration = Duration::from_secs(3);

/// Neither kind holds anything that must be saved.
fn exit_on_signals(after: Duration) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    std::thread::spawn(move || {
        signals.forever().next();
        std::thread::sleep(after);
        crate::exit(0)
    });
    Ok(())
}

#[derive(clap::Args)]
pub struct Verifier {
    #[command(flatten)]
    config: ConfigFile,
}

impl Verifier {
    pub fn run(self) -> Result<()> {
        exit_on_signals(Duration::ZERO)?;
        let config = self.config.load()?;
        let (kafka, key) = (&config.kafka, config.load_engine_key()?);
        let serve = || {
            // With the wrong key it would take jobs and have every answer refused.
            let engine_key = lease::tail(kafka, &Catalogue::new(kafka)?)?.pop().map(|entry| entry.writer.key);
            if engine_key.is_some_and(|engine_key| engine_key != key.public_key().to_string()) {
                return Err(usage(
                    format!("{} is not the running engine's key", config.engine_key_path().display()),
                    "set `engine_key` to a copy of it",
                ));
            }
            tracing::info!("taking jobs");
            verifier::serve(kafka, &key, None, || true)
        };
        loop {
            match serve() {
                Err(error) if !error.is::<Usage>() => tracing::warn!(error = format!("{error:#}"), "starting over"),
                outcome => return outcome,
            }
            std::thread::sleep(Duration::from_secs(2));
        }
    }
}

#[derive(clap::Args)]
pub struct Peer {
    /// The address that the engine's `cluster.peers` gives for this process
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// A copy of the engine's key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

impl Peer {
    pub fn run(self) -> Result<()> {
        exit_on_signals(PEER_LINGERS)?;
        let key = load_key(&self.key, "give --key a copy of the engine's key, which is in its `state_dir`")?;
        runtime::load(None)?;
        let unusable =
            |error| usage(format!("cannot listen on {}: {error}", self.listen), "give --listen a free HOST:PORT");
        let listener = TcpListener::bind(&self.listen).map_err(unusable)?;
        tracing::info!("waiting for the engine on {}", listener.local_addr()?);
        peer::serve(&listener, &key);
        Ok(())
    }
}
