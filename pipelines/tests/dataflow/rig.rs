//! A dataflow that is driven one epoch at a time.

use std::sync::Arc;

use driftline_operators::dataflow::{self, Collector, Jobs, Options, Submitter};
use driftline_operators::domain::Domain;
use driftline_operators::feed::{Epoch, Feed, Input, Origin};
use driftline_operators::model::Model;
use driftline_operators::output::Output;
use driftline_operators::pipeline::{Pipeline, Settings, Setup};
use driftline_operators::registry::Registry;
use driftline_operators::time::{Time, YEAR};

pub const START: Time = 40 * YEAR;

pub fn model() -> Model {
    let [manifest, codebook, onnx] = *driftline_pipelines::kind("tide").unwrap().model;
    Model::from_files(manifest, codebook, onnx.into()).unwrap()
}

/// With a key registry it takes only signed messages.
pub fn setup(domain: impl Domain + 'static, registry: Option<&str>) -> Arc<Setup> {
    let (name, kind, audience) = ("tide".into(), "tide".into(), registry.map(|_| "default/tide".into()));
    let pipeline = Pipeline {
        name,
        audience,
        kind,
        domain: Arc::new(domain),
        model: model(),
        settings: Settings::default(),
        neighbours: Default::default(),
        governance: Some(Default::default()),
        wire: None,
    };
    let registry = Registry::parse(registry.unwrap_or_default()).unwrap();
    Arc::new(Setup { registry, pipelines: vec![pipeline.into()], files: Default::default() })
}

pub fn feed_of(messages: &[Vec<u8>]) -> Input {
    let mut feed = Feed::default();
    (0..).zip(messages).for_each(|(position, message)| feed.push_message(Origin { source: 0, position }, message));
    Input { feeds: vec![feed], wall_time: START + 10 * YEAR, ..Input::default() }
}

pub struct Rig {
    setup: Arc<Setup>,
    submitter: Submitter<()>,
    collector: Collector<()>,
}

impl Rig {
    pub fn new(setup: &Arc<Setup>, workers: usize, serialise: bool) -> Self {
        let (submitter, collector) = dataflow::start(Options { workers, serialise, jobs: Jobs::Emit }).unwrap();
        Self { setup: setup.clone(), submitter, collector }
    }

    pub fn run(&mut self, input: Input) -> Output {
        self.submitter.submit(Epoch { setup: self.setup.clone(), input }, ()).unwrap();
        self.collector.next().unwrap().unwrap().outputs.remove(0)
    }
}
