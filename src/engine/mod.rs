//! The service. It has one way to deal with trouble: end the term, and recover from what was committed.

pub mod command;
mod commit;
mod control;
pub mod lease;
pub mod ledger;
mod live;
pub mod look;
mod miner;
pub mod progress;
mod reconcile;
mod recover;
pub mod results;
mod schedule;
pub mod snapshot;
mod state_dir;
mod term;
pub mod verifier;

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_client::SecretKey;
use driftline_operators::dataflow;
use driftline_operators::record::Record;
use parking_lot::Mutex;

use self::command::Request;
use self::miner::Miner;
use self::progress::Writer;
use self::state_dir::StateDir;
use crate::bundle::Bundle;
use crate::config::Config;
use crate::failure::{Fatal, Lost, Usage};
use crate::kafka::{Refused, SURVEY_LIFE};
use crate::metrics::Metrics;
use crate::storage::Store;

pub const BUILD: &str = env!("CARGO_PKG_VERSION");
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A broker that has just restarted may not show all that it has.
const LOSS_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct InForce {
    pub config: Arc<Config>,
    pub bundle: Bundle,
}

impl InForce {
    fn with(&self, bundle: Bundle) -> Self {
        Self { config: self.config.clone(), bundle }
    }
}

pub struct Options {
    pub config_path: Option<PathBuf>,
    pub dataflow: dataflow::Options,
    pub verifiers: usize,
    pub accept_loss: bool,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Recovering,
    StandingBy,
    Live,
}

pub struct Engine {
    pub key: SecretKey,
    pub metrics: Metrics,
    options: Options,
    writer: Writer,
    store: Store,
    _state_dir: StateDir,
    in_force: Mutex<InForce>,
    phase: Mutex<Phase>,
    kafka_answered: Mutex<Instant>,
    stopping: AtomicBool,
    has_been_live: AtomicBool,
    /// Names of snapshots.
    damaged: Mutex<BTreeSet<String>>,
    rejections: Mutex<VecDeque<Record>>,
    looks: Mutex<VecDeque<look::Look>>,
    miner: Miner,
    commanding: Mutex<()>,
    ask: mpsc::Sender<Request>,
    requests: Mutex<mpsc::Receiver<Request>>,
}

impl Engine {
    pub fn new(config: Config, bundle: Bundle, options: Options) -> Result<Arc<Self>> {
        let (state_dir, (ask, requests), metrics) = (StateDir::lock(&config)?, mpsc::channel(), Metrics::new()?);
        let key = state_dir.engine_key(&config)?;
        metrics.prepare(&bundle);
        Ok(Arc::new(Self {
            writer: state_dir.writer(&key)?,
            store: Store::open(&config)?,
            in_force: Mutex::new(InForce { config: config.into(), bundle }),
            phase: Mutex::new(Phase::Recovering),
            kafka_answered: Mutex::new(Instant::now()),
            stopping: AtomicBool::new(false),
            has_been_live: AtomicBool::new(false),
            damaged: Mutex::default(),
            rejections: Mutex::default(),
            looks: Mutex::default(),
            miner: Miner::default(),
            commanding: Mutex::default(),
            requests: Mutex::new(requests),
            _state_dir: state_dir,
            key,
            metrics,
            options,
            ask,
        }))
    }

    /// Returns once it has been stopped, or when trying again cannot help.
    pub fn run(self: &Arc<Self>) -> Result<()> {
        for number in 0..self.options.verifiers {
            let engine = self.clone();
            std::thread::Builder::new().name("verifier".into()).spawn(move || engine.verify(number))?;
        }
        let engine = self.clone();
        std::thread::Builder::new().name("miner".into()).spawn(move || engine.mine_when_due())?;
        let (mut past, mut pause, mut lost_since) = (term::Past::default(), SHORTEST_PAUSE, None);
        while !self.is_stopping() {
            let (began, outcome) = (Instant::now(), term::serve(self, &mut past));
            self.enter(Phase::Recovering);
            self.requests.lock().try_iter().for_each(drop);
            let Err(error) = outcome else { continue };
            if self.is_stopping() {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "stopping without a last snapshot; the next start will recover"
                );
                break;
            }
            lost_since = error.is::<Lost>().then(|| lost_since.unwrap_or_else(Instant::now));
            // Credentials that have worked may be in the middle of a rotation.
            let may_pass = error.is::<Refused>() && self.has_been_live.load(Ordering::Relaxed);
            let is_final = error.is::<Usage>() && !may_pass || error.is::<Fatal>();
            if is_final || lost_since.is_some_and(|since| since.elapsed() > LOSS_DEADLINE) {
                return Err(error);
            }
            tracing::warn!(error = format!("{error:#}"), "starting over");
            self.metrics.recoveries.inc();
            pause = if began.elapsed() > 6 * LONGEST_PAUSE { SHORTEST_PAUSE } else { pause };
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Ok(())
    }

    /// An engine that stands by may hold another key than the writer's, so only a live one takes jobs.
    fn verify(&self, number: usize) {
        yield_to_workers();
        let (kafka, instance) = (self.in_force().config.kafka.clone(), format!("{}-{number}", self.writer.instance));
        loop {
            if self.is_live()
                && let Err(error) = verifier::serve(&kafka, &self.key, Some(&instance), || self.is_live())
            {
                tracing::warn!(error = format!("{error:#}"), "the verifier is starting over");
                std::thread::sleep(LONGEST_PAUSE);
            }
            std::thread::sleep(SHORTEST_PAUSE);
        }
    }

    /// Asks for a last epoch and a snapshot.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub fn is_live(&self) -> bool {
        *self.phase.lock() == Phase::Live
    }

    pub fn in_force(&self) -> InForce {
        self.in_force.lock().clone()
    }

    fn put_in_force(&self, in_force: InForce) {
        self.metrics.prepare(&in_force.bundle);
        *self.in_force.lock() = in_force;
    }

    /// Fails with what the engine is doing instead.
    pub fn readiness(&self) -> Result<(), &'static str> {
        match *self.phase.lock() {
            _ if self.is_stopping() => Err("stopping"),
            Phase::Recovering => Err("connecting to Kafka, or recovering"),
            Phase::StandingBy => Err("standing by for another engine"),
            Phase::Live if self.kafka_answered.lock().elapsed() > SURVEY_LIFE => Err("waiting for Kafka"),
            Phase::Live => Ok(()),
        }
    }

    /// The leave holds only for this start: a later loss stops the engine again.
    fn accepts_loss(&self) -> bool {
        self.options.accept_loss && !self.has_been_live.load(Ordering::Relaxed)
    }

    fn enter(&self, phase: Phase) {
        if phase == Phase::Live {
            self.has_been_live.store(true, Ordering::Relaxed);
            *self.kafka_answered.lock() = Instant::now();
        }
        self.metrics.show_phase(phase);
        match (std::mem::replace(&mut *self.phase.lock(), phase) != phase, phase) {
            (true, Phase::Live) => tracing::info!("ready"),
            (true, Phase::StandingBy) => {
                tracing::warn!("another engine is writing to these topics; standing by until it stops")
            }
            _ => {}
        }
    }
}

/// Lowers this thread's priority, so that alerts come first. Only Linux keeps one for each thread.
pub fn yield_to_workers() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(12);
}
