//! Offline answers for planners.

mod supply;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Plan {
    /// Say when the stock of refurbished cells will meet a demand
    Supply(supply::Supply),
}

impl Plan {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Supply(command) => command.run(),
        }
    }
}
