//! One term as the writer: fence, recover, and run until something fails. Nothing of it outlives it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_operators::dataflow::DataflowError;
use parking_lot::Mutex;
use serde_json::json;

use super::command::Request;
use super::commit::Committer;
use super::live::Gatherer;
use super::reconcile::Rerun;
use super::recover::Recovery;
use super::schedule::Schedule;
use super::snapshot::{self, Manifest, Snapshot};
use super::{Engine, InForce, Phase, lease, yield_to_workers};
use crate::cluster::{self, Bulk};
use crate::kafka::{Catalogue, Sink, Topic};
use crate::storage::part::Frozen;

/// What a term's threads share.
pub struct Term {
    /// In all processes.
    pub workers: usize,
    /// Epochs that have been cut and not yet committed.
    pub in_flight: AtomicUsize,
    pub schedule: Mutex<Schedule>,
    /// By pipeline, as the last epoch to finish left them.
    pub streams: Mutex<BTreeMap<String, u64>>,
    pub failed: AtomicBool,
    /// A peer that was missing has come back.
    pub regroup: std::sync::Arc<AtomicBool>,
}

/// A snapshot whose epoch has committed.
pub struct Saving {
    pub manifest: Manifest,
    pub frozen: Frozen,
    pub request: Option<Request>,
}

/// What one term passes on to the next.
#[derive(Default)]
pub struct Past {
    has_written: bool,
    /// Terms in a row that began to assemble a cluster and never went live.
    stillborn: u32,
}

/// Peers that cannot reach each other, say, must not keep the engine down.
const STILLBORN_BEFORE_GOING_ALONE: u32 = 3;

pub fn serve(engine: &Engine, past: &mut Past) -> Result<()> {
    let InForce { config, bundle } = engine.in_force();
    let (kafka, engine_key) = (&config.kafka, engine.key.public_key());
    let catalogue = Catalogue::new(kafka)?;
    catalogue.ensure(&kafka.topics_with(&bundle.topics))?;
    lease::wait(engine, kafka, &catalogue, past.has_written)?;

    engine.enter(Phase::Recovering);
    let mut sink = Sink::fence(kafka)?;
    // Everything before this entry is now committed or aborted for good.
    let claim = engine.writer.claim(&mut sink)?;
    past.has_written = true;
    engine.store.put_setup(&bundle)?;
    let (log, snapshot) = (catalogue.extent(&kafka.topic(Topic::Progress))?, Snapshot::newest(engine)?);
    let shuns_peers = past.stillborn >= STILLBORN_BEFORE_GOING_ALONE && !config.cluster.peers.is_empty();
    let assemble = if shuns_peers { cluster::go_alone } else { cluster::assemble };
    past.stillborn += 1;
    let (submitter, collector, mut crew) = assemble(engine.options.dataflow, &config.cluster.peers, &engine.key)?;
    engine.metrics.show_peers(crew.peers, config.cluster.peers.len());

    let term = Term {
        workers: engine.options.dataflow.workers * (1 + crew.peers),
        in_flight: AtomicUsize::new(0),
        schedule: Mutex::new(Schedule::new(Duration::from_secs(config.snapshots.interval_seconds.into()))),
        streams: Mutex::default(),
        failed: AtomicBool::new(false),
        regroup: crew.regroup.clone(),
    };
    let (ledger, (savings, to_save)) =
        (snapshot.as_ref().map(|snapshot| snapshot.manifest.ledger.clone()).unwrap_or_default(), channel());
    let (rerun, progress_topic_id) = (Some(Rerun::from_snapshot(&ledger)), log.id.clone());
    let committer = Committer {
        engine,
        term: &term,
        engine_key,
        sink,
        progress_topic_id,
        ledger,
        rerun,
        savings,
        bookmarked: Instant::now(),
        logged_files: Default::default(),
    };
    let bulk = std::mem::take(&mut crew.bulk);

    std::thread::scope(|scope| {
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        let saver = named("snapshots").spawn_scoped(scope, || save_all(engine, &term, to_save, bulk))?;
        let gatherer = named("gatherer").spawn_scoped(scope, || {
            let submitter = submitter;
            let standing = Recovery::new(engine, &catalogue, &submitter).run(snapshot.as_ref(), &log, claim)?;
            Gatherer::new(engine, &term, &catalogue, &submitter, standing)?.run()
        })?;
        let committed = committer.run(collector);
        if engine.is_live() {
            past.stillborn = 0;
        }
        if committed.is_err() {
            term.failed.store(true, Ordering::Relaxed);
            crew.dismiss();
        }
        engine.enter(Phase::Recovering);
        let gathered = gatherer.join().expect("the gatherer panicked");
        saver.join().expect("the snapshot writer panicked");
        // Whichever failed first, the other only found the dataflow gone.
        if gathered.as_ref().is_err_and(|error| !error.is::<DataflowError>()) {
            gathered
        } else {
            committed.and(gathered)
        }
    })
}

fn save_all(engine: &Engine, term: &Term, savings: Receiver<Saving>, mut peers: Vec<Bulk>) {
    yield_to_workers();
    for Saving { manifest, frozen, request } in savings {
        let (began, parts) =
            (Instant::now(), frozen.into_parts().map(Ok).chain(peers.iter_mut().flat_map(Bulk::parts)));
        let parts = parts.inspect(|_| {
            if request.is_none() && !engine.is_stopping() {
                let pause = term.schedule.lock().pause_between_parts(Instant::now());
                std::thread::sleep(pause);
            }
        });
        let saved = snapshot::save(engine, manifest, parts).map_err(|error| format!("{error:#}"));
        term.schedule.lock().finish(began.elapsed(), saved.is_err(), Instant::now());
        match &saved {
            Ok(name) => {
                tracing::debug!(snapshot = name, milliseconds = began.elapsed().as_millis() as u64, "wrote a snapshot")
            }
            Err(error) => tracing::error!(error, "cannot take a snapshot, so a restart will take longer"),
        }
        if let Some(request) = request {
            _ = request.reply.send(saved.map(|name| json!({"snapshot": name})));
        }
    }
}
