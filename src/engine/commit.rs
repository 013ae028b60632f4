//! Takes each epoch's output from the dataflow, and commits it with the epoch's entry in one transaction.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use driftline_client::{MAX_MESSAGE_BYTES, PublicKey};
use driftline_operators::dataflow::{Collector, Completed};
use driftline_operators::feed::{Epoch, Feed};
use driftline_operators::output::{Output, Reason, Rejection};
use driftline_operators::record::{Closure, Kind, Mishap, Record};

use super::command::{Command, Request, audit_record};
use super::lease::HEARTBEAT;
use super::ledger::{Fact, Ledger};
use super::look::Look;
use super::progress::{Body, EpochEntry, digest};
use super::reconcile::Rerun;
use super::results::{self, Settlement};
use super::snapshot::Manifest;
use super::term::{Saving, Term};
use super::{Engine, InForce, Phase};
use crate::failure::Fatal;
use crate::kafka::{Bookmark, Haul, Sink, Spans, Topic};
use crate::metrics::Stage;
use crate::rejected::{self, Place};
use crate::storage::part::Frozen;

/// For each reason, in one epoch. Under a flood all are counted, and these are published.
const REJECTIONS_PUBLISHED: usize = 1000;
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(1);

/// What travels beside an epoch, from whoever submitted it.
pub enum Note {
    Restore,
    /// Its output has been committed already.
    Rerun {
        digest: String,
        facts: Vec<Fact>,
        /// Its entry, if that is in the audit log.
        leaf: Option<Vec<u8>>,
    },
    Live(Box<Live>),
    /// No epoch at all. With when it was submitted.
    Look(Box<Look>, Instant),
}

pub struct Live {
    pub entry: EpochEntry,
    pub in_force: InForce,
    pub results: Feed,
    pub haul: Haul,
    pub request: Option<Request>,
    pub is_new_setup: bool,
    pub losses: Vec<String>,
    /// If a snapshot is to be taken.
    pub positions: Option<Spans>,
    pub bookmark: Bookmark,
    pub cut: Instant,
}

pub struct Committer<'a> {
    pub engine: &'a Engine,
    pub term: &'a Term,
    pub engine_key: PublicKey,
    pub sink: Sink,
    pub progress_topic_id: String,
    pub ledger: Ledger,
    /// Until the first live epoch.
    pub rerun: Option<Rerun>,
    pub savings: Sender<Saving>,
    pub bookmarked: Instant,
    /// By hash, those that this term has put in the log.
    pub logged_files: BTreeSet<String>,
}

impl Committer<'_> {
    pub fn run(mut self, collector: Collector<Note>) -> Result<()> {
        let mut has_diverged = false;
        for completed in collector {
            let Completed { epoch, note, outputs } = completed?;
            let names = epoch.setup.pipelines.iter().map(|pipeline| pipeline.name.clone());
            *self.term.streams.lock() = names.zip(outputs.iter().map(|output| output.tally.held)).collect();
            match note {
                Note::Restore => {
                    if let Some(reply) = outputs.iter().flat_map(|output| &output.replies).next() {
                        bail!(Fatal(format!("cannot restore the state of {:?}: {:?}", reply.stream, reply.state)));
                    }
                }
                Note::Rerun { digest: committed, facts, leaf } => {
                    leaf.inspect(|leaf| self.ledger.log.push(leaf));
                    let diverged = digest(&outputs) != committed;
                    self.engine.metrics.divergent_epochs.inc_by(diverged.into());
                    if diverged && !std::mem::replace(&mut has_diverged, true) {
                        tracing::warn!("an epoch came out differently when run again; what was published stands");
                    }
                    facts.iter().for_each(|fact| self.ledger.learn(fact));
                    let found = outputs.into_iter().flat_map(|output| output.records);
                    self.rerun.as_mut().expect("re-runs come first").observe(facts, found, diverged);
                }
                Note::Live(live) => self.commit(&epoch, *live, outputs)?,
                Note::Look(look, submitted) => {
                    look.answer(outputs, &self.ledger, submitted);
                    // Not even a heartbeat may come of it.
                    continue;
                }
            }
            if self.sink.committed.elapsed() > HEARTBEAT {
                self.engine.writer.claim(&mut self.sink)?;
            }
        }
        Ok(())
    }

    fn commit(&mut self, epoch: &Epoch, mut live: Live, mut outputs: Vec<Output>) -> Result<()> {
        let (engine, collected, is_first) = (self.engine, Instant::now(), self.rerun.is_some());
        let entry = EpochEntry { digest: digest(&outputs), ..live.entry.clone() };
        let mut records = self.rerun.take().map(|rerun| rerun.reconcile(&mut self.ledger)).unwrap_or_default();
        records.extend(self.about_the_engine(&live, &outputs));
        for (number, output) in outputs.iter_mut().enumerate() {
            records.append(&mut output.records);
            let (pipeline, topic) = (&epoch.setup.pipelines[number].name, &live.in_force.bundle.topics[number]);
            records.extend(sample(Some(pipeline), topic, &epoch.input.feeds[number], &output.rejections));
        }
        records.retain(|record| {
            let fits = record.json.len() < MAX_MESSAGE_BYTES - 2000;
            fits || {
                tracing::error!(kind = record.kind.name(), id = record.id, "left out a record too large for Kafka");
                false
            }
        });
        let mut facts = self.ledger.admit(&mut records, &self.engine_key);
        let (settlements, refused) = self.settle(&live.results);
        records.extend(sample(None, &live.in_force.config.kafka.topic(Topic::Results), &live.results, &refused));
        facts.extend(settlements.iter().map(|settlement| settlement.fact.clone()));
        let published = records.iter().chain(settlements.iter().map(|settlement| &settlement.verdict));
        let files = epoch
            .setup
            .files
            .by_hash
            .iter()
            .filter(|(hash, _)| live.is_new_setup && self.logged_files.insert(hash.to_string()));
        let attachments = Body::of_facts(&facts).chain(files.flat_map(|(hash, bytes)| Body::of_file(hash, bytes)));
        let signing = (&engine.key, &mut self.ledger.log);
        let progress_offset = engine.writer.commit(&mut self.sink, signing, published, attachments, entry)?;
        self.term.in_flight.fetch_sub(1, Ordering::Relaxed);

        engine.miner.observe(&epoch.setup, &outputs);
        let metrics = &engine.metrics;
        metrics.count_epoch(&epoch.setup, &outputs, &facts, &settlements, &refused);
        metrics.count_incidents(&records);
        if live.entry.sweep || live.is_new_setup || !facts.is_empty() {
            metrics.show_ledger(&epoch.setup, &self.ledger);
        }
        if let Some(began) = live.haul.began {
            let stages = [
                (Stage::Gather, live.cut - began),
                (Stage::Dataflow, collected - live.cut),
                (Stage::Commit, collected.elapsed()),
            ];
            metrics.latency.record_epoch(&stages, &outputs, &live.haul.appended);
        }
        engine.remember_rejections(records.into_iter().filter(|record| record.kind == Kind::Rejected));
        if is_first {
            engine.enter(Phase::Live);
        }
        if live.entry.released || self.bookmarked.elapsed() >= BOOKMARK_INTERVAL {
            live.bookmark.place(&live.entry.spans, live.entry.released);
            self.bookmarked = Instant::now();
        }

        let work = outputs.iter().map(|output| output.tally.attesting + output.tally.encoding + output.tally.analysing);
        let had_input = live.haul.messages > 0 || live.entry.command.is_some();
        self.term.schedule.lock().count_epoch(work.sum::<Duration>() / self.term.workers as u32, had_input);
        if let Some(positions) = live.positions {
            let EpochEntry { number, wall_time, setup, .. } = live.entry.clone();
            let (progress_topic_id, ledger) = (self.progress_topic_id.clone(), self.ledger.clone());
            let councils = epoch.setup.pipelines.iter().zip(&mut outputs);
            let manifest = Manifest {
                epoch: number,
                wall_time,
                progress_topic_id,
                progress_offset,
                setup,
                positions,
                ledger,
                parts: 0,
                councils: councils
                    .filter_map(|(pipeline, output)| Some((pipeline.name.clone(), output.council.take()?)))
                    .collect(),
            };
            let request = live.request.take_if(|request| matches!(request.command, Command::Snapshot));
            self.savings.send(Saving { manifest, frozen: Frozen::take(&epoch.setup, &mut outputs), request })?;
        }
        if let Some(request) = live.request {
            _ = request.reply.send(engine.answer(&request.command, &live.in_force.bundle, outputs));
        }
        Ok(())
    }

    fn about_the_engine(&self, live: &Live, outputs: &[Output]) -> Vec<Record> {
        let EpochEntry { number, wall_time, command, .. } = &live.entry;
        let loss = |loss: &String| audit_record(Kind::Loss, Mishap { summary: loss }, *number, *wall_time);
        let mut records: Vec<_> = live.losses.iter().map(loss).collect();
        let asked = command.as_ref().zip(live.request.as_ref().map(|request| request.by.as_str()));
        let mut replies = outputs.iter().flat_map(|output| &output.replies).peekable();
        let took_effect = replies.peek().is_none() || replies.any(|reply| reply.state.is_ok());
        let command = asked.filter(|_| took_effect).or(live.is_new_setup.then_some((&Command::Reload, "start")));
        records.extend(command.map(|(command, by)| command.record(by, *number, *wall_time, &live.in_force.bundle)));
        if live.is_new_setup {
            let forgotten =
                self.ledger.firing.values().filter(|note| live.in_force.bundle.position(&note.pipeline).is_none());
            records.extend(forgotten.map(|note| note.closing(Closure::Retired)));
        }
        records
    }

    fn settle(&mut self, results: &Feed) -> (Vec<Settlement>, Vec<Rejection>) {
        let (mut settlements, mut refused) = (Vec::new(), Vec::new());
        for (number, entry) in (0..).zip(&results.entries) {
            match results::settle(results.bytes(entry), &mut self.ledger, &self.engine_key) {
                Ok(settlement) => settlements.extend(settlement),
                Err(refusal) => refused.push(Rejection { entry: Some(number), stream: None, refusal }),
            }
        }
        (settlements, refused)
    }
}

fn sample(pipeline: Option<&str>, topic: &str, feed: &Feed, rejections: &[Rejection]) -> Vec<Record> {
    let mut counts = [0; Reason::ALL.len()];
    let sample = rejections.iter().filter(|rejection| {
        let count = &mut counts[rejection.refusal.reason as usize];
        *count += 1;
        *count <= REJECTIONS_PUBLISHED
    });
    let record = |rejection| {
        rejected::record(pipeline, feed, rejection, |origin| Place::Kafka {
            topic,
            partition: origin.source,
            offset: origin.position,
        })
    };
    sample.map(record).collect()
}
