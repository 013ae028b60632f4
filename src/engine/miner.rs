//! Mines a sample of the fleet's recent past, off the hot path, and puts the outcome up as a proposal.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use driftline_operators::council::Council;
use driftline_operators::domain::Steps;
use driftline_operators::fleet::FleetView;
use driftline_operators::mining::proposal::{self, Proposal};
use driftline_operators::mining::schedule::{Cause, Schedule};
use driftline_operators::model::sha256_hex;
use driftline_operators::output::Output;
use driftline_operators::pipeline::{Pipeline, Setup};
use driftline_operators::record::derive_id;
use driftline_operators::stream::Stream;
use driftline_operators::time;
use parking_lot::Mutex;
use serde_json::Value;

use super::command::{Choice, Command};
use super::snapshot::Snapshot;
use super::{Engine, InForce, yield_to_workers};
use crate::storage::part::Opened;
use crate::storage::sealed::Damaged;

/// Bounds the memory and time of a mining, whatever the size of the fleet.
const MOST_STREAMS: usize = 256;
/// Streams that came together are stored together, so a sample draws on this many parts if there are as many.
const PARTS_SAMPLED: usize = 16;
/// A busy engine may delete a snapshot while it is being read.
const MOST_READS: usize = 3;
const POLL: Duration = Duration::from_secs(1);
/// Who the audit topic says asked, when nobody did.
const MINER: &str = "miner";

#[derive(Default)]
pub struct Miner {
    /// Held for the length of a mining.
    busy: Mutex<()>,
    /// By pipeline, with the hash of the model that each was counted under.
    fleets: Mutex<BTreeMap<String, (String, FleetView)>>,
}

impl Miner {
    pub fn observe(&self, setup: &Setup, outputs: &[Output]) {
        for (pipeline, output) in setup.pipelines.iter().zip(outputs) {
            if let Some(fleet) = &output.fleet {
                self.fleets.lock().insert(pipeline.name.clone(), (pipeline.model.hash.clone(), fleet.clone()));
            }
        }
    }

    fn fleet(&self, pipeline: &Pipeline) -> Option<FleetView> {
        let fleets = self.fleets.lock();
        fleets.get(&pipeline.name).filter(|(model, _)| *model == pipeline.model.hash).map(|(_, fleet)| fleet.clone())
    }
}

impl Engine {
    pub(super) fn mine_when_due(&self) {
        let mut schedules = BTreeMap::new();
        loop {
            std::thread::sleep(POLL);
            let InForce { config, bundle } = self.in_force();
            for pipeline in bundle.setup.pipelines.iter().filter(|_| self.readiness().is_ok()) {
                let (name, now) = (&pipeline.name, time::now());
                let Some(fleet) = self.miner.fleet(pipeline) else { continue };
                let mined = bundle.lineage(name).ok().and_then(|lineage| lineage.mined);
                let schedule = schedules.entry(name.clone()).or_insert_with(|| Schedule::starting(now));
                let psi = fleet.excess_psi(&pipeline.model.manifest);
                if let Some(cause) = schedule.poll(&config.pipelines[name].mining, now, mined, psi)
                    && let Err(error) = self.remine(name, cause, MINER)
                {
                    tracing::info!(pipeline = name, error = format!("{error:#}"), "no proposal this time");
                }
            }
        }
    }

    /// Blocks until the proposal has been announced and, if the config says so, promoted.
    pub(super) fn remine(&self, name: &str, cause: Cause, by: &str) -> Result<Value> {
        let _turn = self.miner.busy.try_lock().context("a mining is under way\n  help: `ctl proposal` will show it")?;
        let (began, bundle) = (Instant::now(), self.in_force().bundle);
        let pipeline = &bundle.setup.pipelines[bundle.find(name)?];
        let outcome = self.mine(pipeline, cause, by).and_then(|Proposal { manifest, codebook, is_better }| {
            let choice = Choice { pipeline: name.into(), model: sha256_hex(&manifest) };
            let files = [manifest, codebook].map(Bytes::from);
            self.change_setup(Command::Propose(choice.clone()), by, |now| {
                self.stored(now.with(now.bundle.proposing(name, files, &pipeline.model.hash)?))
            })?;
            Ok((choice, is_better))
        });
        self.metrics.mining.count(name, outcome.is_ok(), began.elapsed());
        let (choice, is_better) = outcome?;
        tracing::info!(
            pipeline = name,
            model = choice.model,
            milliseconds = began.elapsed().as_millis() as u64,
            "proposed a model"
        );
        if is_better && self.in_force().config.pipelines.get(name).is_some_and(|config| config.mining.auto_promote) {
            self.obey(Command::Promote(choice), &Bytes::new(), MINER.into())?;
        }
        self.in_force().bundle.describe_models(name)
    }

    fn mine(&self, pipeline: &Pipeline, cause: Cause, by: &str) -> Result<Proposal> {
        self.obey(Command::Snapshot, &Bytes::new(), by.into())?;
        let work = || {
            yield_to_workers();
            let mut reads = (0..MOST_READS).map(|_| self.sample(pipeline));
            let series = reads.find(|read| !read.as_ref().is_err_and(|error| error.is::<Damaged>()));
            let series = series.context("the newest snapshots cannot be read whole\n  help: check the storage")??;
            let online = self.miner.fleet(pipeline).map(|fleet| fleet.centroids);
            Ok(proposal::propose(pipeline, &series, online.as_deref(), cause, time::now())?)
        };
        // A thread of its own, since a lowered priority cannot be raised again.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("mining".into()).spawn_scoped(scope, work)?;
            thread.join().map_err(|_| anyhow!("the mining failed; the engine's log has the cause"))?
        })
    }

    /// The retained steps of some of the pipeline's streams, from the newest snapshot, a part at a time.
    fn sample(&self, pipeline: &Pipeline) -> Result<Vec<Steps>> {
        let snapshot = Snapshot::newest(self)?.context("there is no snapshot\n  help: check the storage")?;
        let mut council = Council::new(pipeline, false);
        snapshot.manifest.councils.get(&pipeline.name).map(|saved| council.restore(saved)).transpose()?;
        let mut parts: Vec<_> = (0..snapshot.manifest.parts).map(|number| snapshot.part_name(number)).collect();
        parts.sort_by_cached_key(|name| derive_id(&[name.as_bytes()]));
        // Ordered by each stream's turn within its part, so that the parts read share the sample evenly.
        let (mut sample, mut parts_wanted) = (BTreeMap::new(), PARTS_SAMPLED);
        for name in parts {
            let mut part = Opened::new(&self.store.get(&name)?)?;
            if part.pipeline != pipeline.name || part.kind != pipeline.kind {
                continue;
            }
            part.streams.sort_by_cached_key(|(stream, _)| derive_id(&[stream.as_bytes()]));
            let monitored = part.streams.iter().filter_map(|(stream, saved)| {
                let restored = Stream::restore(pipeline, saved).ok().filter(|it| !it.is_tainted(&council.trust))?;
                Some((stream, restored.monitor()?.steps()))
            });
            let manifest = &pipeline.model.manifest;
            let long_enough = monitored.filter(|(_, steps)| steps.len() >= manifest.memory() + manifest.window);
            for (turn, (stream, steps)) in long_enough.take(MOST_STREAMS).enumerate() {
                sample.insert((turn, stream.clone()), steps);
                if sample.len() > MOST_STREAMS {
                    sample.pop_last();
                }
            }
            parts_wanted = parts_wanted.saturating_sub(1);
            if parts_wanted == 0 && sample.len() == MOST_STREAMS {
                break;
            }
        }
        Ok(sample.into_values().collect())
    }
}
