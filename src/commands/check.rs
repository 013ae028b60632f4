use anyhow::{Result, ensure};
use driftline_operators::model::runtime;

use super::ConfigFile;
use crate::bundle::Bundle;
use crate::cluster;
use crate::engine::snapshot;
use crate::failure::{usage, with_remedy};
use crate::kafka::Catalogue;
use crate::storage::Store;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    config: ConfigFile,
    /// Check only the files: the config, the key registry and the models
    #[arg(long)]
    offline: bool,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let config = self.config.load()?;
        println!("ok  config {}", self.config.path.display());
        let bundle = Bundle::from_config(&config)?;
        println!("ok  ONNX Runtime {}", runtime::load(None)?.display());
        for (actor, entry) in bundle.setup.registry.actors() {
            if entry.grant.pipelines.iter().all(|name| bundle.position(name).is_none()) {
                println!("--  the actor {actor:?} may publish only to pipelines that the config does not have");
            }
        }
        for (pipeline, topic) in bundle.setup.pipelines.iter().zip(&bundle.topics) {
            let actors =
                bundle.setup.registry.actors().filter(|(_, actor)| actor.grant.pipelines.contains(&pipeline.name));
            let senders = pipeline
                .audience
                .as_ref()
                .map_or("unsigned".into(), |audience| format!("audience {audience}, actors: {}", actors.count()));
            println!(
                "ok  pipeline {}: topic {topic}, model {}, {senders}",
                pipeline.name, pipeline.model.manifest.name
            );
        }
        if config.engine_key.is_some() {
            println!("ok  engine key {}", config.load_engine_key()?.public_key());
        }
        if let targets @ 1.. = crate::forward::check(&config)? {
            println!("ok  forwarding, targets: {targets}");
        }
        if self.offline {
            return Ok(());
        }

        crate::wire::check_registries(&config)?;
        let store = Store::open(&config)?;
        let probe = format!("check-{:x}", getrandom::u64()?);
        store.put(&probe, "driftline can write here".into()).and_then(|()| store.delete(&probe))?;
        snapshot::last_bundle(&store)?.map_or(Ok(()), |last| bundle.check_follows(&last, &config.forget_pipelines))?;
        println!("ok  storage {}, snapshots: {}", store.location, store.snapshots()?.len());
        let topics = config.kafka.topics_with(&bundle.topics);
        let remedy = "see `kafka.brokers`, and `security.protocol` in `kafka.properties`; or use --offline";
        let missing = Catalogue::new(&config.kafka)?.missing(&topics).map_err(|error| with_remedy(error, remedy))?;
        println!(
            "ok  Kafka {}, which has {} of the {} topics; `run` makes any that are missing",
            config.kafka.brokers,
            topics.len() - missing.len(),
            topics.len()
        );
        ensure!(
            config.cluster.peers.is_empty() || config.engine_key_path().exists(),
            usage(
                "peers need a copy of the engine's key, and there is none yet",
                "make one with `driftline keygen`, and name it as `engine_key`"
            )
        );
        for peer in &config.cluster.peers {
            cluster::probe(peer, &config.load_engine_key()?)?;
            println!("ok  peer {peer}");
        }
        Ok(())
    }
}
