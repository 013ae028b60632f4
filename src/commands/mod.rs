//! One file for each command.

mod keygen;
mod replay;
mod simulate;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run files through a pipeline, and print its records as JSON Lines
    Replay(replay::Replay),
    /// Print simulated tide readings as CSV
    Simulate(simulate::Simulate),
    /// Make a signing key, and print its entry for the key registry
    Keygen(keygen::Keygen),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Replay(command) => command.run(),
            Self::Simulate(command) => command.run(),
            Self::Keygen(command) => command.run(),
        }
    }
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
