//! `publish` on a live source. One thread takes readings into the state folder, and another delivers them from it, so
//! that an outage on either side stops only that side. `docs/live.md` has the promises.

mod aircraft;
mod coops;
mod courier;
mod health;
mod intake;
mod memory;
mod mqtt;
mod opensky;
mod options;
mod payload;
mod spool;
mod topic;
mod web;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use driftline_operators::time::now;
use parking_lot::{Condvar, Mutex};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::health::Health;
use self::intake::Intake;
use self::memory::Memory;
pub use self::options::{Follow, Target};
use self::spool::Spool;
use self::web::Throttled;
use crate::failure::{Fatal, Usage};
use crate::publisher::{Destination, Publisher};

const TICK: Duration = Duration::from_millis(50);
/// How long it goes on sending after a signal.
const GRACE: Duration = Duration::from_secs(5);
/// Messages that wait this long with none delivered are worth a warning.
const STALL: Duration = Duration::from_secs(20);
const REPORT_EVERY: Duration = Duration::from_secs(600);

trait Source: Send {
    /// The usual time from one call of `poll` to the next.
    fn interval(&self) -> Duration;

    /// Takes what the source has now or, if it pushes, until the connection ends.
    fn poll(&mut self, intake: &mut Intake) -> Result<()>;
}

struct Shared {
    spool: Mutex<Spool>,
    stored: Condvar,
    /// Of the bytes that wait.
    limit: u64,
    stop: Arc<AtomicBool>,
    readings: AtomicUsize,
    left_out: AtomicUsize,
    delivered: AtomicUsize,
}

impl Shared {
    fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }

    fn is_full(&self) -> bool {
        self.spool.lock().waiting_bytes() >= self.limit
    }

    /// Says whether to go on afterwards.
    fn sleep(&self, span: Duration) -> bool {
        let began = Instant::now();
        while let Some(left) = span.checked_sub(began.elapsed()).filter(|_| !self.is_stopping()) {
            std::thread::sleep(left.min(TICK));
        }
        !self.is_stopping()
    }

    fn summary(&self) -> String {
        let waiting = self.spool.lock().waiting();
        let [readings, left_out, delivered] =
            [&self.readings, &self.left_out, &self.delivered].map(|it| it.load(Relaxed));
        format!("readings taken: {readings}, left out: {left_out}; messages sent: {delivered}, waiting: {waiting}")
    }
}

impl Follow {
    pub fn run(&self, target: &Target, publisher: Publisher, destination: Destination) -> Result<()> {
        self.check(target)?;
        // What was only printed must not count as sent, so a trial leaves no state unless it is told to.
        let is_printed = matches!(destination, Destination::Stdout);
        let trial = (is_printed && self.state.is_none()).then(tempfile::tempdir).transpose()?;
        let usual = || format!("publish-{}-{}", target.pipeline, self.source_name()).into();
        let folder = trial.as_ref().map(|trial| trial.path().into()).or(self.state.clone()).unwrap_or_else(usual);
        let purpose =
            format!("{} {} {}", self.purpose(), if is_printed { "printed for" } else { "for" }, target.audience);

        let mut memory = Memory::default();
        let spool = Spool::open(&folder, &purpose, |notes| memory.recall(notes, now()))?;
        let mut source = self.source(target, publisher.channels(), spool.id(), trial.is_some())?;
        let shared = Arc::new(Shared {
            spool: Mutex::new(spool),
            stored: Condvar::new(),
            limit: u64::from(self.backlog_mib) << 20,
            stop: Arc::default(),
            readings: AtomicUsize::new(0),
            left_out: AtomicUsize::new(0),
            delivered: AtomicUsize::new(0),
        });
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, shared.stop.clone())?;
        }
        tracing::info!("following {purpose}, with its state in {}", folder.display());

        let mut intake = Intake::new(shared.clone(), publisher, memory, Health::of(self.source_name()));
        let (once, sending) = (self.once, shared.clone());
        let taker = std::thread::spawn(move || take(&mut *source, &mut intake, once));
        let courier = std::thread::spawn(move || courier::deliver(&sending, &destination).map(drop));
        let outcome = supervise(&shared, taker, courier);
        tracing::info!("stopped; {}", shared.summary());
        outcome
    }
}

fn take(source: &mut dyn Source, intake: &mut Intake, once: bool) -> Result<()> {
    let (shared, mut room) = (intake.shared.clone(), Health::of("the state folder"));
    loop {
        if shared.is_full() {
            room.fails("it is full, so the source is not read until Kafka takes what waits; see --backlog-mib");
            while shared.is_full() && shared.sleep(TICK) {}
        } else {
            room.works();
        }
        if shared.is_stopping() {
            return Ok(());
        }
        let began = Instant::now();
        let outcome = source.poll(intake);
        if outcome.as_ref().is_err_and(|problem| problem.is::<Fatal>()) {
            return outcome;
        }
        intake.commit()?;
        let pause = match outcome {
            outcome if once => return outcome,
            Ok(()) => {
                intake.health.works();
                source.interval().saturating_sub(began.elapsed())
            }
            // A password that has worked may be in the middle of a rotation.
            Err(problem) if problem.is::<Usage>() && !intake.health.has_worked => return Err(problem),
            Err(problem) => {
                intake.health.fails(&problem);
                let asked = problem.downcast_ref::<Throttled>().map_or(Duration::ZERO, |asked| asked.0);
                intake.health.pause(source.interval()).max(asked)
            }
        };
        shared.sleep(pause);
    }
}

/// Waits for the end. A thread that is still waiting on the network then is left behind, as all that counts is on disk.
fn supervise(shared: &Shared, taker: JoinHandle<Result<()>>, courier: JoinHandle<Result<()>>) -> Result<()> {
    let outcome_of = |thread: JoinHandle<Result<()>>| thread.join().unwrap_or_else(|_| Err(anyhow!("a thread failed")));
    let (mut moved, mut reported, mut delivered) = (Instant::now(), Instant::now(), 0);
    let (mut signalled, mut delivery) = (None, Health::of("delivery"));
    let waiting = loop {
        std::thread::sleep(TICK);
        if courier.is_finished() {
            return outcome_of(courier);
        }
        let (is_taken, waiting) = (taker.is_finished(), shared.spool.lock().waiting());
        let before = std::mem::replace(&mut delivered, shared.delivered.load(Relaxed));
        if waiting == 0 || delivered > before {
            moved = Instant::now();
            delivery.works();
        }
        let is_stalled = moved.elapsed() > STALL;
        let is_overdue = shared.is_stopping() && signalled.get_or_insert_with(Instant::now).elapsed() > GRACE;
        if is_overdue || is_taken && (waiting == 0 || is_stalled) {
            break waiting;
        }
        if is_stalled {
            delivery
                .fails(format_args!("nothing has gone out for {:.0?}; messages waiting: {waiting}", moved.elapsed()));
            shared.sleep(Duration::from_secs(1));
        }
        if reported.elapsed() > REPORT_EVERY {
            reported = Instant::now();
            tracing::info!("{}", shared.summary());
        }
    };
    if taker.is_finished() {
        outcome_of(taker)?;
    }
    ensure!(waiting == 0 || shared.is_stopping(), "messages that could not be sent wait for the next start: {waiting}");
    Ok(())
}
