//! Gets the schemas that an epoch's messages name before the epoch is cut.
//!
//! A message is rejected for its id only on an answer that the registry gave after the message was read. Until there
//! is one, its topic is held, and the other pipelines go on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use driftline_operators::admit::unknown_schemas;
use driftline_operators::wire::Schema;

use super::schema_registry::Client;
use crate::bundle::Bundle;
use crate::config::Config;
use crate::engine::InForce;
use crate::kafka::Source;

/// How long an epoch waits for an answer before it goes without that topic.
const PATIENCE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

type Schemas = BTreeMap<u32, Schema>;

#[derive(Default)]
pub struct Lookout {
    /// That the errands were begun under. A reload ends them, since it may mend an address or revoke a key.
    config: Option<Arc<Config>>,
    /// For each pipeline, if it has a registry.
    errands: Vec<Option<Errand>>,
}

/// A thread that talks to one pipeline's registry, and ends when this is dropped.
struct Errand {
    ask: Sender<BTreeSet<u32>>,
    answers: Receiver<Schemas>,
    is_out: bool,
    answer: Option<Schemas>,
}

impl Lookout {
    /// Whether a topic that is held can go on.
    pub fn has_answer(&mut self) -> bool {
        self.errands.iter_mut().flatten().filter(|errand| errand.is_out).any(|errand| {
            errand.answer = errand.answer.take().or_else(|| errand.answers.try_recv().ok());
            errand.answer.is_some()
        })
    }

    /// Call it just before each cut. Gives the setup for that epoch, if it is not the one in force.
    pub fn prepare(&mut self, InForce { config, bundle }: &InForce, source: &mut Source) -> Result<Option<Bundle>> {
        let pipelines = &bundle.setup.pipelines;
        if !self.config.as_ref().is_some_and(|known| Arc::ptr_eq(known, config)) {
            let start = |name: &String| Client::of(config, name).map(|client| Errand::start(name.clone(), client));
            self.errands = pipelines.iter().map(|it| start(&it.name).transpose()).collect::<Result<_>>()?;
            self.config = Some(config.clone());
        }
        let mut learnt: Option<Bundle> = None;
        for (number, (pipeline, errand)) in pipelines.iter().zip(&mut self.errands).enumerate() {
            let unknown = || unknown_schemas(pipeline, &bundle.setup.registry, &source.haul.feeds[number]);
            let schemas = errand.as_mut().map_or(Ok(Some(Schemas::new())), |errand| errand.fetch(unknown))?;
            source.hold(number, schemas.is_none())?;
            if let Some(schemas) = schemas.filter(|schemas| !schemas.is_empty()) {
                let bundle = learnt.as_ref().unwrap_or(bundle).learning(&pipeline.name, &schemas)?;
                schemas.keys().for_each(|id| report(config, &bundle, number, *id));
                learnt = Some(bundle);
            }
        }
        Ok(learnt)
    }
}

fn report(config: &Config, bundle: &Bundle, number: usize, id: u32) {
    let (pipeline, name) = (&bundle.setup.pipelines[number], &bundle.setup.pipelines[number].name);
    let Some((wire, value)) = pipeline.wire.as_ref().zip(config.pipelines[name].value.as_ref()) else { return };
    match wire.problem(id) {
        Some(problem) => tracing::warn!("the pipeline {name:?} rejects messages of schema {id}: {problem}"),
        None => tracing::info!("the pipeline {name:?} now has schema {id}"),
    }
    for channel in wire.absent_channels(id).into_iter().filter(|channel| value.lists(channel)) {
        tracing::warn!("schema {id} lacks the field of the channel {channel:?}; see `pipelines.{name}.value.channels`");
    }
}

impl Errand {
    fn start(pipeline: String, client: Client) -> Result<Self> {
        let ((ask, questions), (reply, answers)) = (channel(), channel());
        std::thread::Builder::new()
            .name("schemas".into())
            .spawn(move || serve(&pipeline, client, &questions, &reply))?;
        Ok(Self { ask, answers, is_out: false, answer: None })
    }

    /// What the registry has of the `unknown` ids, or `None` while it has not said.
    fn fetch(&mut self, unknown: impl FnOnce() -> BTreeSet<u32>) -> Result<Option<Schemas>> {
        let mut patience = Duration::ZERO;
        if !self.is_out {
            let ids = unknown();
            if ids.is_empty() {
                return Ok(Some(Schemas::new()));
            }
            self.ask.send(ids)?;
            patience = PATIENCE;
        }
        let answer = match self.answer.take().map_or_else(|| self.answers.recv_timeout(patience), Ok) {
            Err(RecvTimeoutError::Disconnected) => bail!("the schema registry's client has failed"),
            answer => answer.ok(),
        };
        self.is_out = answer.is_none();
        Ok(answer)
    }
}

/// Answers each question, however many tries that takes. No other comes meanwhile.
fn serve(pipeline: &str, mut client: Client, questions: &Receiver<BTreeSet<u32>>, reply: &Sender<Schemas>) {
    let is_wanted_after = |pause| questions.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
    for ids in questions {
        let (mut schemas, mut warned) = (Schemas::new(), None::<Instant>);
        let mut attempt = || {
            for id in client.narrow(&ids)? {
                if !schemas.contains_key(&id) && is_wanted_after(Duration::ZERO) {
                    schemas.extend(client.schema(id)?.map(|schema| (id, schema)));
                }
            }
            anyhow::Ok(())
        };
        while let Err(error) = attempt() {
            if warned.is_none_or(|warned| warned.elapsed() > WARNING_INTERVAL) {
                tracing::warn!("the pipeline {pipeline:?} waits for its schema registry: {error:#}");
                warned = Some(Instant::now());
            }
            if !is_wanted_after(RETRY_PAUSE) {
                return;
            }
        }
        _ = reply.send(schemas);
    }
}
