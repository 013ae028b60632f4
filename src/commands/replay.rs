use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use driftline_input::{Files, Item, TableOptions};
use driftline_operators::dataflow::{self, Collector, Completed, Jobs, Options, Submitter};
use driftline_operators::domain::{Profile, name_of};
use driftline_operators::feed::{Content, Epoch, Feed, Input, Origin};
use driftline_operators::output::Tally;
use driftline_operators::record::{AlertState, Kind};
use driftline_operators::time::{self, Time};
use tempfile::NamedTempFile;

use super::Workers;
use crate::bundle::Bundle;
use crate::config::{Attestation, Config};
use crate::failure::usage;
use crate::rejected;
use crate::storage::part::Frozen;
use crate::terminal::Form;

/// Large, so that workers seldom wait for each other. Trust and rules change only between epochs, so messages come in
/// smaller ones at first: an eighth of all before.
const EPOCH_ENTRIES: usize = 65_536;
const EPOCH_BYTES: usize = 32 << 20;
/// Where a table gives one stream after another, an epoch grows until it has this many for the workers to share.
const EPOCH_RUNS: usize = 16;
const EPOCH_ENTRIES_IN_RUNS: usize = 8 * EPOCH_ENTRIES;
/// A job sees its neighbours as the epoch leaves them, so they must not run far past it. A message's time is not known
/// until a worker has read it, so those are counted instead.
const EPOCH_STEPS_AMONG_NEIGHBOURS: Time = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  driftline replay --pipeline tide --stream 8771450 water_level.csv
  driftline replay --pipeline generic --ignore label pumps.csv > records.jsonl")]
pub struct Replay {
    /// tide, battery, flight, generic for any other sensor, or a pipeline of --config
    #[arg(long, value_name = "NAME")]
    pipeline: String,
    /// Tables of readings, or JSON Lines of messages; gzipped or not; oldest first. - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Check each message's signature against this key registry
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Take the pipeline's model and settings, and the deployment, from this config
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print a score for each window too
    #[arg(long)]
    scores: bool,
    /// End with the fleet views: occupancy, online clusters, motifs and rules
    #[arg(long)]
    fleet: bool,
    /// Save what the streams have learnt, for `driftline ctl import`
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    workers: Workers,
    /// Exchange data between workers as bytes, as a cluster does
    #[arg(long, hide = true)]
    serialise_exchange: bool,
    #[command(flatten)]
    tables: TableOptions,
}

impl Replay {
    pub fn run(self) -> Result<()> {
        let (began, bundle) = (Instant::now(), self.bundle()?);
        let mut state = self.save_state.as_deref().map(draft_beside).transpose()?;
        let options = Options { workers: self.workers.count(), serialise: self.serialise_exchange, jobs: Jobs::Solve };
        let (submitter, collector) = dataflow::start(options)?;
        let (summary, assumptions) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| self.read(&bundle, submitter));
            let summary = self.print(collector, state.as_mut())?;
            anyhow::Ok((summary, reader.join().expect("the reader does not panic")?))
        })?;
        if let Some((draft, path)) = state.zip(self.save_state.as_ref()) {
            draft.as_file().sync_all()?;
            draft.persist(path)?;
        }
        assumptions.iter().for_each(|assumption| eprintln!("Assumed: {assumption}"));
        let pipeline = &bundle.setup.pipelines[0];
        if pipeline.has_cross_references() && self.keys.is_none() {
            eprintln!("Assumed: all is true: cross-references need signatures (--keys)");
        } else if self.config.is_none() && bundle.setup.registry.actors().len() > 1 {
            eprintln!("Assumed: there are no cross-references (--config)");
        }
        summary.print(began, pipeline.domain.assessments_need());
        Ok(())
    }

    fn bundle(&self) -> Result<Bundle> {
        let mut config = Config::for_pipeline(self.config.as_deref(), &self.pipeline)?;
        super::columns::declare(&mut config, &self.pipeline, &self.files, &self.tables)?;
        for pipeline in config.pipelines.values_mut() {
            pipeline.attestation = if self.keys.is_some() { Attestation::Signed } else { Attestation::None };
            pipeline.scores = Some(self.scores);
        }
        config.keys = self.keys.clone().unwrap_or_default();
        Bundle::from_config(&config)
    }

    fn read(&self, bundle: &Bundle, submitter: Submitter<()>) -> Result<BTreeSet<String>> {
        let submit = |feed: Feed, last: bool| {
            let freeze = last && self.save_state.is_some();
            let input =
                Input { feeds: vec![feed], wall_time: time::now(), reconsider: true, last, freeze, ..Input::default() };
            submitter.submit(Epoch { setup: bundle.setup.clone(), input }, ())
        };
        let (pipeline, mut feed, mut began) = (&bundle.setup.pipelines[0], Feed::default(), None);
        let (mut submitted, mut runs) = (0, Runs::default());
        let (Profile { channels, step, .. }, neighbours) = (pipeline.profile(), pipeline.neighbours.streams());
        let read = Files { paths: &self.files, channels, options: &self.tables }.read(|origin, line, item| {
            let runs_far = match &item {
                Item::Row(row) => {
                    (row.time - *began.get_or_insert(row.time)).abs() > EPOCH_STEPS_AMONG_NEIGHBOURS * step
                }
                _ => feed.entries.len() >= neighbours,
            };
            let most = match &item {
                Item::Message => (submitted / 8).clamp(8, EPOCH_ENTRIES),
                Item::Row(row) if runs.are_long(row.stream) => EPOCH_ENTRIES_IN_RUNS,
                _ => EPOCH_ENTRIES,
            };
            if feed.entries.len() >= most || feed.byte_count() >= EPOCH_BYTES || neighbours > 0 && runs_far {
                submitted += feed.entries.len();
                submit(feed.take(), false)?;
                (began, runs.in_epoch) = (None, 0);
            }
            match item {
                Item::Message => feed.push_message(origin, line),
                _ if self.keys.is_some() => return Err(usage("a table holds no signatures", "leave out --keys")),
                Item::Row(row) => feed.push_row(origin, line, row.stream, row.time, row.values),
                Item::BadRow(problem) => feed.push(origin, line, Content::BadRow(problem.into())),
            }
            Ok(())
        });
        // What came before a file that is cut short still gets its records.
        if !read.as_ref().is_err_and(|error| error.is::<crate::failure::Usage>()) {
            // Streams act on what the feed has done to trust only in the epoch after it.
            submit(feed, false)?;
            submit(Feed::default(), true)?;
        }
        read
    }

    fn print(&self, collector: Collector<()>, mut state: Option<&mut NamedTempFile>) -> Result<Summary> {
        let (mut out, mut summary) = (self.form.printer(), Summary::default());
        let place = |origin: Origin| rejected::Place::File {
            file: self.files[origin.source as usize].to_string_lossy(),
            line: origin.position,
        };
        for completed in collector {
            let Completed { epoch, mut outputs, .. } = completed?;
            for rejection in &outputs[0].rejections {
                let record = rejected::record(Some(&self.pipeline), &epoch.input.feeds[0], rejection, place);
                out.record(&record.json)?;
                summary.count("Rejected", rejection.refusal.reason);
            }
            for record in &outputs[0].records {
                out.record(&record.json)?;
                match record.kind {
                    Kind::Alert(kind, AlertState::Firing) => summary.count("Alerts", kind),
                    Kind::Verdict(verdict) => summary.count("Verdicts", verdict),
                    Kind::Assessment => {
                        let assessment: serde_json::Value = serde_json::from_str(&record.json)?;
                        summary.count("Assessments", assessment["disposition"].as_str().unwrap_or("withheld"));
                    }
                    Kind::Custody | Kind::Dispute | Kind::Held | Kind::Review => {
                        summary.count("Governance", record.kind.name())
                    }
                    _ => {}
                }
            }
            if let Some(fleet) = outputs[0].fleet.as_ref().filter(|_| self.fleet) {
                out.answer(&fleet.describe(&epoch.setup.pipelines[0]).to_string())?;
            }
            out.flush()?;
            summary.tally += outputs[0].tally;
            if let Some(file) = &mut state {
                let mut parts = Frozen::take(&epoch.setup, &mut outputs).into_parts();
                parts.try_for_each(|part| file.write_all(&part)).context("cannot write --save-state")?;
            }
        }
        Ok(summary)
    }
}

/// Rows in a row of one stream.
#[derive(Default)]
struct Runs {
    stream: String,
    in_all: usize,
    in_epoch: usize,
}

impl Runs {
    /// Takes the next row's stream, and says whether there are several streams but few in this epoch.
    fn are_long(&mut self, stream: &str) -> bool {
        if self.in_epoch < EPOCH_RUNS && stream != self.stream {
            stream.clone_into(&mut self.stream);
            (self.in_all, self.in_epoch) = (self.in_all + 1, self.in_epoch + 1);
        }
        self.in_all > 1 && self.in_epoch < EPOCH_RUNS
    }
}

/// Made before the work starts, and renamed once it is whole.
fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    let draft = std::path::absolute(path).and_then(|path| NamedTempFile::new_in(path.parent().unwrap_or(&path)));
    draft.map_err(|error| {
        usage(format!("{}: {error}", path.display()), "give --save-state a path that you may write to")
    })
}

#[derive(Default)]
struct Summary {
    tally: Tally,
    counts: BTreeMap<&'static str, BTreeMap<String, u64>>,
}

impl Summary {
    fn count(&mut self, heading: &'static str, kind: impl serde::Serialize) {
        *self.counts.entry(heading).or_default().entry(name_of(kind)).or_default() += 1;
    }

    fn print(mut self, began: Instant, assessments_need: Option<&str>) {
        let Tally { readings, streams, repeats, attesting, verifying, encoding, analysing, .. } = self.tally;
        let plural = if streams == 1 { "" } else { "s" };
        let repeats = if repeats > 0 { format!("; {repeats} repeated messages dropped") } else { String::new() };
        eprintln!("Read {readings} readings of {streams} stream{plural} in {:.2?}{repeats}", began.elapsed());
        tracing::debug!(?attesting, ?verifying, ?encoding, ?analysing, "time in workers");
        if let Some(need) = assessments_need.filter(|_| !self.counts.contains_key("Assessments")) {
            eprintln!("Assessments: none. They need {need}");
        }
        if self.counts.get("Rejected").and_then(|counts| counts.get("late")).is_some_and(|late| 2 * late > readings) {
            eprintln!(
                "Many were late: give files and rows oldest first or, for several sensors, give --column stream=HEADING"
            );
        }
        self.counts.entry("Alerts").or_default();
        for (heading, counts) in self.counts {
            let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
            eprintln!("{heading}: {}", if counts.is_empty() { "none".into() } else { counts.join(", ") });
        }
    }
}
