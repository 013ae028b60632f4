//! Runs the log's epochs again from the first, on the exported readings.

use std::collections::btree_map::{BTreeMap, Entry as Slot};

use anyhow::{Context, Result, ensure};
use driftline_operators::admit::Identifier;
use driftline_operators::dataflow::{self, Completed, Jobs, Options, Submitter};
use driftline_operators::feed::{Epoch, Input, Origin};
use driftline_operators::job;
use driftline_operators::pipeline::Pipeline;
use driftline_operators::record::{Kind, Record};

use super::About;
use super::export::{Export, Messages};
use super::proof::Witness;
use super::records::Records;
use crate::bundle::Bundle;
use crate::engine::progress::{Body, Entry, EpochEntry};
use crate::kafka::Topic;

const ASK: &str = "it needs an encoder or an import that only the engine's storage has; ask its operator for that \
    file, put it in the `files` folder of an --export, and audit that with --from";

pub fn is_of(focus: Option<&About>, pipeline: Option<&str>, stream: Option<&str>) -> bool {
    focus.is_none_or(|focus| (focus.pipeline.as_deref(), focus.stream.as_deref()) == (pipeline, stream))
}

/// With a `focus`, only that record's stream and those that it depends on are run, and `witness` sees it all.
pub fn rerun(
    export: &Export,
    workers: usize,
    focus: Option<&About>,
    records: &mut Records,
    witness: &mut Witness,
) -> Result<()> {
    let (submitter, collector) = dataflow::start(Options { workers, serialise: false, jobs: Jobs::Emit })?;
    std::thread::scope(|scope| {
        let feeder = Feeder { export, focus, bundle: None, inputs: BTreeMap::new(), identifier: Identifier::default() };
        let feeder = scope.spawn(|| feeder.run(submitter));
        for completed in collector {
            let Completed { epoch, note: number, outputs } = completed?;
            for ((pipeline, feed), output) in epoch.setup.pipelines.iter().zip(&epoch.input.feeds).zip(outputs) {
                let is_wanted = |stream: &str| is_of(focus, Some(&pipeline.name), Some(stream));
                if focus.is_some() {
                    witness.see_messages(pipeline, feed, &output.rejections, is_wanted);
                }
                let wanted = Vec::from_iter(output.records.iter().filter(|record| is_wanted(&record.stream)));
                let jobs = Vec::from_iter(wanted.iter().copied().filter(|record| record.kind == Kind::Job));
                let mut verdicts = solve_all(&jobs, pipeline, workers).into_iter();
                for record in wanted {
                    let verdict = if record.kind == Kind::Job { verdicts.next() } else { None };
                    for record in [record].into_iter().chain(&verdict.transpose().map_err(anyhow::Error::msg)?) {
                        records.confirm(record, number);
                        focus.inspect(|focus| witness.see_record(record, focus));
                    }
                }
            }
        }
        feeder.join().expect("the feeder does not panic")
    })
}

/// Their verdicts, in the same order.
fn solve_all(jobs: &[&Record], pipeline: &Pipeline, threads: usize) -> Vec<Result<Record, String>> {
    let solve = |job: &&Record| job::solve(job.json.as_bytes(), |_| Some(pipeline.domain.clone()));
    std::thread::scope(|scope| {
        let shares = jobs.chunks(jobs.len().div_ceil(threads).max(1));
        let solvers = Vec::from_iter(shares.map(|share| scope.spawn(move || Vec::from_iter(share.iter().map(solve)))));
        solvers.into_iter().flat_map(|solver| solver.join().expect("a solver's panic is caught")).collect()
    })
}

struct Feeder<'a> {
    export: &'a Export,
    focus: Option<&'a About>,
    /// With the hash that it stands for.
    bundle: Option<(String, Bundle)>,
    inputs: BTreeMap<(String, i32), Messages>,
    identifier: Identifier,
}

impl Feeder<'_> {
    fn run(mut self, submitter: Submitter<u64>) -> Result<()> {
        for line in self.export.lines(Topic::Progress)? {
            if let Some(Entry { body: Body::Epoch(entry), .. }) = Entry::parse(&line?)? {
                submitter.submit(self.epoch(&entry)?, entry.number)?;
            }
        }
        Ok(())
    }

    fn adopt(&mut self, hash: &str) -> Result<Bundle> {
        if self.bundle.as_ref().is_none_or(|(adopted, _)| adopted != hash) {
            let open = |hash| Bundle::open(hash, |hash| self.export.files.get_file(hash));
            let own = open(&self.export.setup)?;
            let logged = open(hash).context(ASK)?;
            for (name, actor) in logged.setup.registry.actors() {
                let known = own.setup.registry.actor(name).map_or(&[][..], |actor| &actor.keys);
                for key in actor.grant.public_keys.iter().filter(|key| !known.contains(key)) {
                    tracing::warn!("the engine let {key} speak for {name:?}, and the config's registry does not");
                }
            }
            self.bundle = Some((hash.into(), logged));
        }
        Ok(self.bundle.as_ref().expect("it was just set").1.clone())
    }

    fn epoch(&mut self, entry: &EpochEntry) -> Result<Epoch> {
        let bundle = self.adopt(&entry.setup)?;
        let orders = entry.command.as_ref().map(|command| command.orders(&bundle, &self.export.files)).transpose();
        let orders = orders.context(ASK)?;
        let mut input = Input {
            orders: orders.unwrap_or_default(),
            wall_time: entry.wall_time,
            sweep: entry.sweep,
            ..Input::default()
        };
        for (topic, pipeline) in bundle.topics.iter().zip(&bundle.setup.pipelines) {
            let span = entry.spans.get(topic).cloned().unwrap_or_default();
            let mut feed = span.feed();
            // Trust and the fleet views come from all of a pipeline's streams.
            let is_entangled = pipeline.domain.assessments_need().is_some()
                || pipeline.has_cross_references()
                || pipeline.domain.overseer().is_some();
            let wants_all =
                self.focus.is_none_or(|focus| is_entangled && focus.pipeline.as_ref() == Some(&pipeline.name));
            for (source, (start, end)) in (0..).zip(span.offsets).filter(|(_, (start, end))| start < end) {
                let messages = match self.inputs.entry((topic.clone(), source)) {
                    Slot::Occupied(open) => open.into_mut(),
                    Slot::Vacant(slot) => {
                        let (first, messages) = self.export.input(topic, source)?;
                        ensure!(
                            first <= start,
                            "{topic}, partition {source}, no longer has offsets {start} to {}",
                            first - 1
                        );
                        slot.insert(messages)
                    }
                };
                while let Some(next) = messages.next_if(|next| !next.as_ref().is_ok_and(|line| line.offset >= end)) {
                    let line = next.with_context(|| format!("the export of {topic} is damaged"))?;
                    if line.offset >= start {
                        feed.push_parcel(Origin { source, position: line.offset }, line.parcel());
                    }
                }
            }
            if !wants_all {
                let mut is_wanted = |entry| {
                    self.identifier.identify(pipeline, &feed, entry).is_some_and(|(stream, _)| {
                        let mut kin = pipeline.neighbours.of(stream).chain([stream]);
                        kin.any(|stream| is_of(self.focus, Some(&pipeline.name), Some(stream)))
                    })
                };
                let wanted = feed.entries.iter().filter(|entry| is_wanted(*entry)).cloned().collect();
                feed.entries = wanted;
            }
            input.feeds.push(feed);
        }
        Ok(Epoch { setup: bundle.setup.clone(), input })
    }
}
