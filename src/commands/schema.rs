use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::failure::of_stdout;
use crate::schema::{self, TYPES};

#[derive(clap::Args)]
pub struct Schema {
    /// A record's `type` [default: one schema that takes any record]
    #[arg(value_name = "TYPE", value_parser = PossibleValuesParser::new(TYPES.map(|(name, _)| name)))]
    name: Option<String>,
    /// Write TYPE.json for every type into this folder
    #[arg(long, value_name = "DIR", conflicts_with = "name")]
    out: Option<PathBuf>,
}

impl Schema {
    pub fn run(self) -> Result<()> {
        let text = |name| serde_json::to_string_pretty(&schema::document(name)).map(|text| text + "\n");
        let Some(folder) = &self.out else {
            return std::io::stdout().write_all(text(self.name.as_deref())?.as_bytes()).map_err(of_stdout);
        };
        let unwritable = || format!("cannot write in {}", folder.display());
        std::fs::create_dir_all(folder).with_context(unwritable)?;
        for (name, _) in TYPES {
            std::fs::write(folder.join(format!("{name}.json")), text(Some(name))?).with_context(unwritable)?;
        }
        Ok(())
    }
}
