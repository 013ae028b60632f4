//! Loads a snapshot into a new dataflow, and gives it the epochs that committed after that.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use driftline_operators::dataflow::Submitter;
use driftline_operators::feed::{Epoch, Input, Origin};
use driftline_operators::order::{Action, Motion, Order};
use driftline_operators::time::Time;

use super::commit::Note;
use super::ledger::Fact;
use super::progress::{Body, Entry, EpochEntry};
use super::snapshot::{Snapshot, condemn};
use super::{Engine, InForce};
use crate::bundle::Bundle;
use crate::failure::Lost;
use crate::kafka::{Catalogue, Extent, Rereader, Spans, Topic, gone};
use crate::storage::part::Opened;
use crate::storage::sealed::Damaged;

/// The last epoch that the dataflow was given.
pub struct Standing {
    pub epoch: u64,
    pub wall_time: Time,
    pub positions: Spans,
    /// `None` before the first.
    pub bundle: Option<Bundle>,
    /// What has been passed over, with the operator's leave, and is yet to be put on record.
    pub losses: Vec<String>,
}

impl Standing {
    pub fn advance(&mut self, epoch: u64, wall_time: Time, bundle: &Bundle, spans: Spans) {
        (self.epoch, self.wall_time, self.bundle) = (epoch, wall_time, Some(bundle.clone()));
        self.positions.extend(spans);
    }

    pub fn bear(&mut self, engine: &Engine, losses: impl IntoIterator<Item = String>) -> Result<()> {
        for loss in losses {
            if !engine.accepts_loss() {
                bail!(Lost(loss));
            }
            // One range that is gone may have held a great many epochs.
            if self.losses.len() < 100 && !self.losses.contains(&loss) {
                tracing::warn!(loss, "going on after a loss");
                self.losses.push(loss);
            }
        }
        Ok(())
    }
}

pub struct Recovery<'a> {
    engine: &'a Engine,
    in_force: InForce,
    catalogue: &'a Catalogue,
    submitter: &'a Submitter<Note>,
    standing: Standing,
    /// By the hash that the log gives: the setup that stands for it, and the extents of its topics.
    setup: Option<(String, Bundle, Vec<Extent>)>,
}

impl<'a> Recovery<'a> {
    pub fn new(engine: &'a Engine, catalogue: &'a Catalogue, submitter: &'a Submitter<Note>) -> Self {
        let standing = Standing { epoch: 0, wall_time: 0, positions: Spans::new(), bundle: None, losses: Vec::new() };
        Self { engine, in_force: engine.in_force(), catalogue, submitter, standing, setup: None }
    }

    /// `claim` is the offset of this writer's first entry in the progress log, which `log` describes.
    pub fn run(mut self, snapshot: Option<&Snapshot>, log: &Extent, claim: i64) -> Result<Standing> {
        let (began, kafka) = (Instant::now(), self.in_force.config.kafka.clone());
        let (topic, held) = (kafka.topic(Topic::Progress), log.partitions[0].start..claim);
        let mut from = 0;
        if let Some(snapshot @ Snapshot { manifest, name }) = snapshot {
            if manifest.progress_topic_id == log.id && manifest.progress_offset < claim {
                // The marker of its transaction follows the entry.
                from = manifest.progress_offset + 2;
            } else {
                let loss =
                    format!("{topic} no longer has the epoch of {name}, so what was published after it is unknown");
                self.standing.bear(self.engine, [loss])?;
                from = claim;
            }
            self.restore(snapshot)?;
            self.engine.metrics.show_snapshot(manifest.wall_time);
        }
        let without = if snapshot.is_none() { ", and there is no snapshot to start from" } else { "" };
        self.standing.bear(self.engine, gone(&topic, 0, from..held.start).map(|loss| loss + without))?;

        let (restored, mut inputs, mut facts) = (self.standing.epoch, Rereader::new(&kafka)?, Vec::new());
        Rereader::new(&kafka)?.read(&topic, 0, from.max(held.start)..held.end, |offset, bytes| {
            match Entry::parse(bytes)?.map(|entry| entry.body) {
                Some(Body::Facts { facts: more }) => facts.extend(more),
                Some(Body::Epoch(entry)) => self.rerun(*entry, bytes, std::mem::take(&mut facts), &mut inputs)?,
                Some(Body::Claim | Body::Published { .. } | Body::File { .. }) => {}
                None => tracing::warn!(topic, offset, "passed over a message that no engine wrote"),
            }
            Ok(())
        })?;
        if self.standing.epoch > 0 {
            let (origin, rerun) =
                (snapshot.map_or("the start", |snapshot| &snapshot.name), self.standing.epoch.saturating_sub(restored));
            tracing::info!(
                later_epochs = rerun,
                milliseconds = began.elapsed().as_millis() as u64,
                "recovered from {origin}"
            );
        }
        Ok(self.standing)
    }

    fn adopt(&mut self, hash: &str) -> Result<(Bundle, Vec<Extent>)> {
        if let Some((_, bundle, extents)) = self.setup.as_ref().filter(|(adopted, ..)| adopted == hash) {
            return Ok((bundle.clone(), extents.clone()));
        }
        let current = self.in_force.bundle.clone();
        let stored = if current.hash() == hash {
            Ok(current.clone())
        } else {
            Bundle::open(hash, |hash| self.engine.store.get_file(hash))
        };
        let bundle = stored.or_else(|error| {
            let damage = error.downcast::<Damaged>()?;
            tracing::warn!("using the present keys, settings and models for earlier epochs: {damage}");
            anyhow::Ok(current)
        })?;
        self.catalogue.ensure(&bundle.topics)?;
        let extents = self.catalogue.extents(&bundle.topics)?;
        self.setup = Some((hash.into(), bundle.clone(), extents.clone()));
        Ok((bundle, extents))
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        let manifest = &snapshot.manifest;
        let (bundle, _) = self.adopt(&manifest.setup)?;
        self.standing.advance(manifest.epoch, manifest.wall_time, &bundle, manifest.positions.clone());
        let restore = |orders| {
            let input = Input { orders, wall_time: manifest.wall_time, ..Input::default() };
            self.submitter.submit(Epoch { setup: bundle.setup.clone(), input }, Note::Restore)
        };
        let councils = manifest.councils.iter().filter_map(|(name, saved)| {
            let action = Action::Council(Motion::Restore(saved.clone()));
            Some(Order { pipeline: bundle.position(name)?, stream: name.clone(), action })
        });
        restore(councils.collect())?;
        for name in (0..manifest.parts).map(|number| snapshot.part_name(number)) {
            let part = self.engine.store.get(&name).and_then(|part| Opened::new(&part)).context(name);
            let part = part.inspect_err(|error| {
                if error.is::<Damaged>() {
                    condemn(self.engine, &snapshot.name, error);
                }
            })?;
            let Some(pipeline) =
                bundle.place_for(&part.pipeline, &part.kind, &self.in_force.config.forget_pipelines)?
            else {
                continue;
            };
            restore(part.into_orders(pipeline, Action::Restore))?;
        }
        Ok(())
    }

    fn rerun(&mut self, entry: EpochEntry, bytes: &[u8], facts: Vec<Fact>, inputs: &mut Rereader) -> Result<()> {
        let (engine, expected) = (self.engine, self.standing.epoch + 1);
        if entry.number != expected {
            self.standing
                .bear(engine, [format!("the progress log has epoch {} where {expected} should be", entry.number)])?;
        }
        let (bundle, extents) = self.adopt(&entry.setup)?;
        let mut input = Input { wall_time: entry.wall_time, sweep: entry.sweep, ..Input::default() };
        match entry.command.as_ref().map(|command| command.orders(&bundle, &engine.store)).transpose() {
            Ok(orders) => input.orders = orders.unwrap_or_default(),
            Err(error) if error.is::<Damaged>() => {
                self.standing.bear(engine, [format!("an import cannot be done again: {error}")])?
            }
            Err(error) => return Err(error),
        }
        for (topic, extent) in bundle.topics.iter().zip(&extents) {
            let mut span = entry.spans.get(topic).cloned().unwrap_or_default();
            self.standing.bear(engine, span.confine(topic, extent))?;
            let mut feed = span.feed();
            for (source, (start, end)) in (0..).zip(span.offsets) {
                inputs.read_parcels(topic, source, start..end, |position, parcel| {
                    feed.push_parcel(Origin { source, position }, parcel);
                    Ok(())
                })?;
            }
            input.feeds.push(feed);
        }
        self.standing.advance(entry.number, entry.wall_time, &bundle, entry.spans);
        Ok(self.submitter.submit(
            Epoch { setup: bundle.setup.clone(), input },
            Note::Rerun { digest: entry.digest, facts, leaf: entry.seal.map(|_| bytes.into()) },
        )?)
    }
}
