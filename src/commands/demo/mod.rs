//! The whole engine on an embedded broker, with simulated gauges, cells and aircraft.

mod airspace;
mod coast;
mod narrator;
mod network;
mod recycler;

use std::time::Duration;

use anyhow::Result;
use driftline_operators::dataflow::{self, Jobs};
use driftline_operators::registry::Grants;
use rdkafka::mocking::MockCluster;

use self::airspace::Airspace;
use self::coast::Coast;
use self::recycler::SupplyChain;
use super::run::{listen_for_signals, obey_signals};
use super::{Listen, Workers};
use crate::bundle::Bundle;
use crate::config::Config;
use crate::engine::{Engine, Options};
use crate::http;

/// The gauges' first days are over by then.
const SECOND_STORY: Duration = Duration::from_secs(9);

#[derive(clap::Args)]
pub struct Demo {
    /// Stop after this long [default: run until interrupted]
    #[arg(long, value_name = "N")]
    seconds: Option<u64>,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    workers: Workers,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let (signals, state_dir, broker) = (listen_for_signals()?, tempfile::tempdir()?, MockCluster::new(1)?);
        let mut config = Config { state_dir: state_dir.path().into(), ..Config::for_pipeline(None, coast::PIPELINE)? };
        (config.kafka.brokers, config.kafka.embedded) = (broker.bootstrap_servers(), true);
        config.kafka.partitions = 1;
        // This broker sleeps through all of an empty fetch, even if a message comes meanwhile.
        config.kafka.properties.insert("fetch.wait.max.ms".into(), "20".into());
        // It keeps 5 MiB of a partition, read or not, and the history must fit.
        config.kafka.properties.insert("compression.type".into(), "zstd".into());
        config
            .pipelines
            .extend(recycler::pipelines().into_iter().chain([(airspace::PIPELINE.into(), Default::default())]));
        let airspace = Airspace::new(&config)?;
        let (coast, supply_chain) = (Coast::new(&config)?, SupplyChain::new(&config)?);
        let actors = supply_chain.grants().chain([coast.network.grant(), airspace.network.grant()]).collect();
        let bundle = Bundle::with_keys(&config, toml::to_string(&Grants { actors })?)?;
        config.kafka.topics_with(&bundle.topics).iter().try_for_each(|topic| broker.create_topic(topic, 1, 1))?;

        let dataflow = dataflow::Options { workers: self.workers.count(), serialise: false, jobs: Jobs::Emit };
        let (kafka, story_begins) = (config.kafka.clone(), coast.story_begins());
        let engine =
            Engine::new(config, bundle, Options { config_path: None, dataflow, verifiers: 1, accept_loss: false })?;
        let address = http::serve(engine.clone(), &self.listen.address, &self.listen.dashboard)?;
        println!("{}\n\nThe dashboard is {}", coast::INTRODUCTION, self.listen.dashboard.whereabouts(address));
        println!("Metrics: http://{address}/metrics. Ctrl-C ends the demo.\n");
        obey_signals(signals, engine.clone());

        let alongside = |part: Box<dyn FnOnce() -> Result<()> + Send>| {
            let engine = engine.clone();
            std::thread::spawn(move || {
                let outcome = part();
                engine.stop();
                outcome
            })
        };
        let seconds = self.seconds.map_or(Duration::MAX, Duration::from_secs);
        let operated = engine.clone();
        let parts = [
            alongside(Box::new(move || narrator::narrate(&kafka, story_begins))),
            alongside(Box::new(move || coast.run())),
            alongside(Box::new(move || {
                std::thread::sleep(SECOND_STORY);
                supply_chain.run(&operated)?;
                airspace.run()?;
                std::thread::sleep(Duration::MAX);
                Ok(())
            })),
            alongside(Box::new(move || {
                std::thread::sleep(seconds);
                Ok(())
            })),
        ];
        engine.run()?;
        parts
            .into_iter()
            .filter(|part| part.is_finished())
            .try_for_each(|part| part.join().expect("a part of the demo panicked"))
    }
}
