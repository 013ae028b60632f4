//! Gathers live input into epochs, and gives them to the dataflow.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use driftline_operators::dataflow::Submitter;
use driftline_operators::feed::{Epoch, Input};
use driftline_operators::order::Order;
use driftline_operators::time;

use super::command::{Change, Command, Request};
use super::commit::{Live, Note};
use super::lease::HEARTBEAT;
use super::progress::EpochEntry;
use super::recover::Standing;
use super::term::Term;
use super::{BUILD, Engine, InForce};
use crate::kafka::{Catalogue, Source, Span, Topic};
use crate::wire::Lookout;

/// A transaction costs about the same however little it holds, and signatures cost less in bulk.
const LEAST_GATHERING: Duration = Duration::from_millis(25);
const EPOCH_MESSAGES: usize = 16_384;
const EPOCH_BYTES: usize = 8 << 20;
/// One stream's messages go through one worker, one after another, and all others in their epoch wait for that.
const BYTES_OF_ONE_STREAM: usize = 256 << 10;
/// So that a sender that makes up a name for each message cannot use memory without end.
const MOST_STREAMS: u64 = 250_000;
/// How long to wait for a message when there is, and is not, something in hand.
const BUSY_POLL: Duration = Duration::from_millis(1);
const IDLE_POLL: Duration = Duration::from_millis(50);

pub struct Gatherer<'a> {
    engine: &'a Engine,
    term: &'a Term,
    catalogue: &'a Catalogue,
    submitter: &'a Submitter<Note>,
    in_force: InForce,
    standing: Standing,
    source: Source,
    lookout: Lookout,
    last_cut: Instant,
    last_sweep: Option<Instant>,
}

/// Reads each pipeline's topic, and last the verifiers' results, from where `standing` left them.
fn open(engine: &Engine, catalogue: &Catalogue, in_force: &InForce, standing: &mut Standing) -> Result<Source> {
    let InForce { config, bundle } = in_force;
    let topics = [&bundle.topics[..], &[config.kafka.topic(Topic::Results)]].concat();
    let mut inputs = Vec::new();
    for (topic, extent) in topics.iter().zip(catalogue.extents(&topics)?) {
        let mut span = standing.positions.get(topic).cloned().unwrap_or_else(|| Span::at_start(&extent));
        standing.bear(engine, span.resume(topic, &extent))?;
        inputs.push((topic.clone(), span, extent));
    }
    Source::open(&config.kafka, inputs)
}

impl<'a> Gatherer<'a> {
    pub fn new(
        engine: &'a Engine,
        term: &'a Term,
        catalogue: &'a Catalogue,
        submitter: &'a Submitter<Note>,
        mut standing: Standing,
    ) -> Result<Self> {
        let mut in_force = engine.in_force();
        if let Some(earlier) = &standing.bundle {
            in_force.bundle.check_follows(earlier, &in_force.config.forget_pipelines)?;
        }
        // Promotions and proposals are whatever was last committed, by this engine or another.
        let followed = in_force.bundle.following(standing.bundle.as_ref())?;
        if followed.hash() != in_force.bundle.hash() {
            in_force = engine.stored(in_force.with(followed))?;
            engine.put_in_force(in_force.clone());
        }
        let source = open(engine, catalogue, &in_force, &mut standing)?;
        Ok(Self {
            engine,
            term,
            catalogue,
            submitter,
            in_force,
            standing,
            source,
            lookout: Lookout::default(),
            last_cut: Instant::now(),
            last_sweep: None,
        })
    }

    /// Returns once the engine is to stop, or the term is over.
    pub fn run(mut self) -> Result<()> {
        let requests = self.engine.requests.lock();
        while !self.term.failed.load(Ordering::Relaxed) {
            if self.source.review()? {
                *self.engine.kafka_answered.lock() = self.source.surveyed;
                self.source.lag().for_each(|(topic, lag)| self.engine.metrics.lag.with_label_values(&[topic]).set(lag));
            }
            let (in_flight, haul) = (self.term.in_flight.load(Ordering::Relaxed), &self.source.haul);
            let is_ripe = haul.messages > 0 && in_flight <= 1 && self.last_cut.elapsed() >= LEAST_GATHERING;
            if self.engine.is_stopping() || self.term.regroup.load(Ordering::Relaxed) {
                return self.cut(None, true);
            } else if self.is_full() && self.term.schedule.lock().holds_up_backlog(Instant::now()) {
                std::thread::sleep(BUSY_POLL);
            } else if is_ripe || self.has_no_room() || self.sweep_is_due() || self.lookout.has_answer() {
                self.cut(None, false)?;
            } else if let Ok(request) = requests.try_recv() {
                self.take(request)?;
            } else if let Some(look) = self.engine.waiting_look() {
                look.submit(self.submitter, &self.standing)?;
            } else {
                self.gather()?;
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.source.haul.messages >= EPOCH_MESSAGES || self.source.haul.bytes >= EPOCH_BYTES
    }

    fn has_no_room(&self) -> bool {
        self.is_full() || self.source.haul.leader.lead >= BYTES_OF_ONE_STREAM
    }

    fn sweep_is_due(&self) -> bool {
        self.last_sweep.is_none_or(|swept| swept.elapsed() >= HEARTBEAT)
    }

    fn gather(&mut self) -> Result<()> {
        let mut timeout = if self.source.haul.messages > 0 { BUSY_POLL } else { IDLE_POLL };
        while !self.has_no_room() && self.source.poll(timeout)? {
            timeout = Duration::ZERO;
        }
        Ok(())
    }

    fn take(&mut self, mut request: Request) -> Result<()> {
        if let Some(Change { from, to: reloaded }) = request.change.take() {
            if from != self.in_force.bundle.hash() {
                return request.refuse(&anyhow!("the engine recovered another setup meanwhile; try again"));
            }
            if reloaded.bundle.topics != self.in_force.bundle.topics {
                self.cut(None, false)?;
                match open(self.engine, self.catalogue, &reloaded, &mut self.standing) {
                    Ok(source) => self.source = source,
                    Err(error) => return request.refuse(&error),
                }
            }
            self.engine.put_in_force(reloaded.clone());
            self.in_force = reloaded;
        }
        match request.command.orders(&self.in_force.bundle, &self.engine.store) {
            Ok(orders) => self.cut(Some((request, orders)), false),
            Err(error) => request.refuse(&error),
        }
    }

    /// Adds the schemas that the haul needs to the setup. Gives a request for that, so that it is put on record.
    fn learn_schemas(&mut self) -> Result<Option<(Request, Vec<Order>)>> {
        let Some(bundle) = self.lookout.prepare(&self.in_force, &mut self.source)? else { return Ok(None) };
        self.in_force = self.engine.stored(self.in_force.with(bundle))?;
        self.engine.put_in_force(self.in_force.clone());
        let (by, (reply, _)) = ("schema registry".into(), tokio::sync::oneshot::channel());
        Ok(Some((Request { command: Command::Reload, by, change: None, reply }, Vec::new())))
    }

    fn cut(&mut self, asked: Option<(Request, Vec<Order>)>, is_last: bool) -> Result<()> {
        let asked = asked.or(self.learn_schemas()?);
        let ((request, orders), sweep) = (asked.unzip(), self.sweep_is_due());
        let (is_behind, (mut haul, mut spans)) = (self.is_full(), self.source.cut(sweep));
        self.last_cut = Instant::now();
        self.last_sweep = if sweep { Some(self.last_cut) } else { self.last_sweep };

        let (standing, bundle) = (&mut self.standing, &self.in_force.bundle);
        for ((pipeline, topic), feed) in bundle.setup.pipelines.iter().zip(&bundle.topics).zip(&mut haul.feeds) {
            let most = self.in_force.config.pipelines[&pipeline.name].max_streams.unwrap_or(MOST_STREAMS);
            feed.is_full = self.term.streams.lock().get(&pipeline.name).is_some_and(|held| *held >= most);
            spans.get_mut(topic).expect("each input has a span").is_full = feed.is_full;
        }
        let is_new_setup = standing.bundle.as_ref().is_none_or(|earlier| earlier.hash() != bundle.hash());
        standing.advance(standing.epoch + 1, standing.wall_time.max(time::now()), bundle, spans.clone());
        let command = request.as_ref().map(|request| request.command.clone());
        let freeze = {
            let mut schedule = self.term.schedule.lock();
            let freeze =
                is_last || matches!(command, Some(Command::Snapshot)) || schedule.is_due(is_behind, self.last_cut);
            freeze.then(|| schedule.begin(self.last_cut)).is_some()
        };

        let entry = EpochEntry {
            number: standing.epoch,
            wall_time: standing.wall_time,
            build: BUILD.into(),
            setup: bundle.hash().into(),
            spans,
            command: command.filter(|command| {
                !matches!(command, Command::Inspect(_) | Command::Actors(_) | Command::Fleet(_) | Command::Snapshot)
            }),
            sweep,
            released: is_last && self.engine.is_stopping(),
            digest: String::new(),
            seal: None,
        };
        let mut feeds = std::mem::take(&mut haul.feeds);
        let live = Live {
            entry,
            in_force: self.in_force.clone(),
            results: feeds.pop().expect("results are the last input"),
            haul,
            request,
            is_new_setup,
            losses: std::mem::take(&mut standing.losses),
            positions: freeze.then(|| standing.positions.clone()),
            bookmark: self.source.bookmark(),
            cut: self.last_cut,
        };
        let input = Input {
            orders: orders.unwrap_or_default(),
            feeds,
            wall_time: standing.wall_time,
            sweep,
            freeze,
            ..Input::default()
        };
        self.term.in_flight.fetch_add(1, Ordering::Relaxed);
        Ok(self.submitter.submit(Epoch { setup: bundle.setup.clone(), input }, Note::Live(live.into()))?)
    }
}
