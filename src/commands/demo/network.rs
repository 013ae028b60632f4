//! One actor that signs for all of a pipeline's streams.

use anyhow::Result;
use driftline_client::SecretKey;
use driftline_operators::domain::Channel;
use driftline_operators::registry::Grant;

use crate::config::Config;
use crate::kafka::Outbox;
use crate::publisher::{Publisher, Signer};

pub struct Network {
    config: Config,
    pipeline: &'static str,
    actor: &'static str,
    pub key: SecretKey,
}

impl Network {
    pub fn new(config: &Config, pipeline: &'static str, actor: &'static str) -> Result<Self> {
        Ok(Self { config: config.clone(), pipeline, actor, key: SecretKey::generate()? })
    }

    pub fn grant(&self) -> (String, Grant) {
        let (public_keys, pipelines, streams) =
            (vec![self.key.public_key()], vec![self.pipeline.into()], vec!["*".into()]);
        (self.actor.into(), Grant { public_keys, pipelines, streams, ..Grant::default() })
    }

    /// It signs in this actor's name, with whichever key.
    pub fn publisher(&self, key: SecretKey, channels: &'static [Channel], batch: usize) -> Publisher {
        let signer = Signer { key, actor: self.actor.into(), audience: self.config.audience(self.pipeline) };
        Publisher::new(Some(signer), channels, batch)
    }

    /// With the pipeline's topic.
    pub fn connect(&self) -> Result<(Outbox, String)> {
        Ok((Outbox::new(&self.config.kafka)?, self.config.input_topic(self.pipeline)))
    }
}
