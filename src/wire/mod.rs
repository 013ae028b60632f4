//! Gets mappings and schemas into the setup, from the config and from schema registries. `docs/encodings.md` is the
//! manual, and `driftline_operators::wire` reads the values.

mod config;
mod lookout;
mod schema_registry;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use driftline_operators::domain::Channel;
use driftline_operators::wire::{Mapping, Wire};
use serde::{Deserialize, Serialize};

pub use self::config::ValueConfig;
pub use self::lookout::Lookout;
use self::schema_registry::Client;
use crate::config::Config;

/// A pipeline's mapping as the setup holds it, with the hashes of its schemas by id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recorded {
    mapping: Mapping,
    configured: BTreeMap<u32, String>,
    pub fetched: BTreeMap<u32, String>,
    /// A hash of the registry's address, since a setup is published.
    registry: Option<String>,
}

impl Recorded {
    pub fn open(&self, channels: &[Channel], mut fetch: impl FnMut(&str) -> Result<Bytes>) -> Result<Wire> {
        let mut schemas = BTreeMap::new();
        for (id, hash) in self.fetched.iter().chain(&self.configured) {
            schemas.insert(*id, serde_json::from_slice(&fetch(hash)?)?);
        }
        Wire::new(&self.mapping, channels, &schemas).map_err(anyhow::Error::msg)
    }

    /// Keeps what was fetched, unless the registry is another, where the same id may be another schema.
    pub fn follow(&mut self, earlier: &Self) {
        self.fetched = if self.registry == earlier.registry { earlier.fetched.clone() } else { BTreeMap::new() };
    }
}

/// Tries each registry's address, certificate and credentials.
pub fn check_registries(config: &Config) -> Result<()> {
    for name in config.pipelines.keys() {
        if let Some(mut client) = Client::of(config, name) {
            client.probe().with_context(|| format!("the schema registry of the pipeline {name:?}"))?;
            println!("ok  schema registry of {name}");
        }
    }
    Ok(())
}
