use std::path::PathBuf;

use anyhow::Result;
use driftline_client::{SecretKey, check_name};
use driftline_operators::registry::{Grant, Grants};

use crate::failure::usage;

#[derive(clap::Args)]
#[command(
    after_help = "To begin a key registry, or add to one:\n  driftline keygen --actor harbour-7 >> keys.toml\n\nTo rotate, make a second key with --out, and add the key that it prints to the actor's `public_keys`."
)]
pub struct Keygen {
    /// Who will sign with it
    #[arg(long, value_name = "NAME")]
    actor: String,
    /// Where to write the secret key, which only you can read [default: ACTOR.key]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// A pipeline that the actor may publish to
    #[arg(long = "pipeline", value_name = "NAME", default_value = "tide")]
    pipelines: Vec<String>,
    /// Streams that the actor may speak for; * is any text
    #[arg(long = "stream", value_name = "PATTERN", default_value = "*")]
    streams: Vec<String>,
    /// Its messages only check those of other actors
    #[arg(long)]
    witness: bool,
}

pub fn usual_path(actor: &str) -> PathBuf {
    format!("{}.key", actor.replace(['/', '\\'], "-")).into()
}

impl Keygen {
    pub fn run(self) -> Result<()> {
        check_name("--actor", &self.actor).map_err(|error| usage(error, "choose another name"))?;
        let path = self.out.unwrap_or_else(|| usual_path(&self.actor));
        let key = SecretKey::generate()?;
        key.save(&path).map_err(|error| usage(error, "name a new file with --out; a key is never replaced"))?;
        let grant = Grant {
            public_keys: vec![key.public_key()],
            pipelines: self.pipelines,
            streams: self.streams,
            witness: self.witness,
            ..Grant::default()
        };
        println!("\n{}", toml::to_string(&Grants { actors: [(self.actor, grant)].into() })?.trim_end());
        eprintln!("The secret key is in {}.", path.display());
        Ok(())
    }
}
