//! The commands, and the options that several of them share.

mod audit;
mod capacity;
mod check;
mod columns;
mod completions;
mod corridors;
mod ctl;
mod demo;
mod forward;
mod keygen;
mod plan;
mod publish;
mod replay;
mod route;
mod run;
mod schema;
mod simulate;

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Config;

const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Watch simulated gauges through a storm, a fault and a forgery; needs no set-up
    Demo(demo::Demo),
    /// Run the engine on Kafka
    Run(run::Run),
    /// Run files through a pipeline, and print its alerts and verdicts
    Replay(replay::Replay),
    /// Answer planning questions from records
    #[command(subcommand)]
    Plan(plan::Plan),
    /// Sign readings and send them to Kafka
    Publish(Box<publish::Publish>),
    /// Send alerts and verdicts from Kafka to Alertmanager and to webhooks
    Forward(forward::Forward),
    /// Print the JSON Schema of records
    Schema(schema::Schema),
    /// Print simulated readings as CSV
    Simulate(simulate::Simulate),
    /// Find the corridors that flights follow, and their busy hours
    Corridors(corridors::Corridors),
    /// Fly a fleet through a city and draw its routes; advisory only
    Route(route::Route),
    /// Make a signing key, and print its entry for the key registry
    Keygen(keygen::Keygen),
    /// Check the config, keys, models, storage and brokers
    Check(check::Check),
    /// Check what an engine published against its signed log, and against the readings
    Audit(audit::Audit),
    /// Show one stream's state, and why its messages were rejected
    Inspect(ctl::Inspect),
    /// Mute, rebaseline, retire or import streams; reload; take a snapshot
    Ctl(ctl::Ctl),
    /// Add verification capacity to an engine
    Verifier(capacity::Verifier),
    /// Lend this machine's cores to an engine
    Peer(capacity::Peer),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Plan(command) => command.run(),
            Self::Publish(command) => command.run(),
            Self::Forward(command) => command.run(),
            Self::Schema(command) => command.run(),
            Self::Simulate(command) => command.run(),
            Self::Corridors(command) => command.run(),
            Self::Route(command) => command.run(),
            Self::Keygen(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Audit(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Ctl(command) => command.run(),
            Self::Verifier(command) => command.run(),
            Self::Peer(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
struct ConfigFile {
    /// The engine's config
    #[arg(long = "config", global = true, value_name = "FILE", default_value = "config.toml")]
    path: PathBuf,
}

impl ConfigFile {
    fn load(&self) -> Result<Config> {
        Config::load(&self.path)
    }
}

#[derive(clap::Args)]
struct Listen {
    /// Where to serve the dashboard, /metrics, /healthz and /readyz
    #[arg(long = "listen", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    address: String,
    #[command(flatten)]
    dashboard: crate::dashboard::Access,
}

#[derive(Clone, Copy, clap::Args)]
struct Workers {
    /// Worker threads, up to 256. Results do not depend on it [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
}

impl Workers {
    fn count(self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        self.workers.map_or_else(cores, usize::from)
    }
}
