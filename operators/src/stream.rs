//! All that the engine keeps about one stream, and all that can happen to it.

mod gated;
mod portrait;
mod standing;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use driftline_client::{Digest, Link, Readings, Rows};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use serde_json::json;

use self::standing::Dossier;

use crate::chain::{Chains, Outcome};
use crate::council::Council;
use crate::domain::FrontEnd;
use crate::fleet::{Contribution, FleetView, Members};
use crate::governance::Actor;
use crate::governance::authors::Authors;
use crate::governance::gate::{Decision, Gate, Parcel, READINGS_HELD};
use crate::governance::said::Said;
use crate::governance::trust::Merit;
use crate::inputs::Inputs;
use crate::merkle::Hex;
use crate::monitor::{Context, Monitor};
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::record::{Closure, Gap, Kind, Mishap, Record, Subject};
use crate::reorder::{Dropped, Reorder};
use crate::shipment::{Delivery, Provenance};
use crate::stored::{self, StoredError};
use crate::time::{DAY, HOUR, Time, timestamp};

/// How long a retired stream's chains are remembered, so that its old messages cannot be sent again as new.
const RETIRED_FOR: Time = 30 * DAY;

#[derive(Clone, Serialize, Deserialize)]
enum Life {
    Monitored(Box<Monitor>),
    Quarantined,
    Retired,
}

/// The latest message.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Heard {
    wall_time: Time,
    partition: i32,
    /// The event time that its readings cover.
    span: Time,
}

/// What the passing of time calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// Of readings that wait for others.
    Release,
    Silence,
    Retirement,
    Oblivion,
}

/// What a stream works with beyond itself, in one epoch.
pub struct Surroundings<'a> {
    pub pipeline: &'a Pipeline,
    pub wall_time: Time,
    pub council: &'a mut Council,
    pub fleet: &'a FleetView,
    pub contribution: &'a mut Contribution,
    pub output: &'a mut Output,
    /// Empty. It saves an allocation for each message.
    pub decisions: &'a mut Vec<Decision>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    chains: Chains,
    #[serde(default)]
    pub inputs: Inputs,
    #[serde(default)]
    pub gate: Gate,
    /// How many records the gate has given.
    #[serde(default)]
    decisions: u64,
    #[serde(default)]
    authors: Authors,
    #[serde(default)]
    dossier: Dossier,
    reorder: Reorder,
    life: Life,
    /// Present while the stream is monitored. Its domain saves it.
    #[serde(skip)]
    front_end: Option<Box<dyn FrontEnd>>,
    /// Shared with a snapshot until a window closes.
    members: Arc<Members>,
    heard: Heard,
    muted_until: Option<Time>,
    messages: u64,
    readings: u64,
}

#[derive(Serialize, Deserialize)]
struct Saved<State, FrontEnd> {
    stream: State,
    front_end: Option<FrontEnd>,
}

impl Stream {
    /// It is monitored from its first message on.
    pub fn new(name: &str, wall_time: Time) -> Self {
        Self {
            name: name.to_owned(),
            chains: Chains::default(),
            inputs: Inputs::default(),
            gate: Gate::default(),
            decisions: 0,
            authors: Authors::default(),
            dossier: Dossier::default(),
            reorder: Reorder::default(),
            life: Life::Retired,
            front_end: None,
            members: Arc::default(),
            heard: Heard { wall_time, ..Heard::default() },
            muted_until: None,
            messages: 0,
            readings: 0,
        }
    }

    pub fn save(&self) -> Vec<u8> {
        let front_end = self.front_end.as_ref().map(|front_end| ByteBuf::from(front_end.save()));
        stored::encode(&Saved { stream: self, front_end })
    }

    pub fn restore(pipeline: &Pipeline, saved: &[u8]) -> Result<Self, StoredError> {
        let Saved::<Self, &Bytes> { mut stream, front_end } = stored::decode(saved)?;
        stream.front_end = front_end.map(|saved| pipeline.domain.restore(saved)).transpose()?;
        stream.reorder.widen(pipeline.profile().channels.len());
        if stream.adopt(pipeline) {
            stream.forget_windows();
        }
        if let Life::Monitored(monitor) = &mut stream.life {
            monitor.lose_layers(pipeline);
        }
        Ok(stream)
    }

    /// Takes on new settings, and says whether the model is new to this stream.
    pub fn adopt(&mut self, pipeline: &Pipeline) -> bool {
        self.monitor_mut().is_some_and(|monitor| monitor.adopt(pipeline))
    }

    pub fn monitor(&self) -> Option<&Monitor> {
        if let Life::Monitored(monitor) = &self.life { Some(monitor) } else { None }
    }

    pub fn evidence(&self) -> Option<serde_json::Value> {
        let (front_end, newest) = (self.front_end.as_ref()?, self.monitor()?.newest());
        catch_unwind(AssertUnwindSafe(|| front_end.evidence(newest))).ok()
    }

    fn monitor_mut(&mut self) -> Option<&mut Monitor> {
        if let Life::Monitored(monitor) = &mut self.life { Some(monitor) } else { None }
    }

    /// Runs `work` on the monitor. A panic would recur on every restart, so it quarantines this stream and no other.
    pub fn guarded<T>(
        &mut self,
        pipeline: &Pipeline,
        records: &mut Vec<Record>,
        work: impl FnOnce(&mut Monitor, &mut Context) -> T,
    ) -> Option<T> {
        let Life::Monitored(monitor) = &mut self.life else { return None };
        let mut context = Context { pipeline, stream: &self.name, front_end: self.front_end.as_deref_mut()?, records };
        let result = catch_unwind(AssertUnwindSafe(|| work(monitor, &mut context))).ok();
        if result.is_none() {
            monitor.close_alerts(Closure::Quarantined, &mut context);
            let subject = Subject::new(pipeline, &self.name, monitor.newest());
            let summary = "Processing this stream failed, so its messages are rejected until it is rebaselined. \
                The engine's log has the cause.";
            records.push(subject.record(Kind::Quarantine, subject.id("quarantine"), Mishap { summary }));
            (self.life, self.front_end) = (Life::Quarantined, None);
        }
        result
    }

    /// Takes a message, and appends to `ready` the readings that can go on to the monitor.
    pub fn accept(&mut self, around: &mut Surroundings, delivery: Delivery, ready: &mut Readings) {
        let Delivery { entry, partition, mut readings, provenance, .. } = delivery;
        let Provenance { signed, is_witness, leaf, said } = provenance;
        let (entry, Said { mut deeds, claims, mut problem }) =
            (Some(entry), said.map(|said| *said).unwrap_or_default());
        if matches!(self.life, Life::Quarantined) {
            let refusal = Reason::Quarantined.because("processing this stream failed; see its quarantine record");
            return self.reject(around, entry, refusal);
        }
        let time = readings.times.first().copied().unwrap_or(around.wall_time);
        let (actor, link, rules) = match (signed, &around.pipeline.governance) {
            (Some((actor, link)), Some(rules)) => (actor, link, rules),
            (signed, _) => {
                if signed.is_none_or(|(actor, link)| self.link(around, entry, &actor, &link, time)) {
                    self.count(around, entry, partition, leaf, problem);
                    deeds.outcome.into_iter().for_each(|(time, name)| self.report_outcome(around, None, time, name));
                    self.take_readings(around, entry, readings, ready);
                }
                return;
            }
        };

        if is_witness {
            readings = Rows::default();
            problem = deeds.handoff.take().map(|_| "a witness cannot hand a stream over".into()).or(problem);
        }
        // Nobody could hand the stream on before then.
        if deeds.handoff.take_if(|(time, _)| *time > around.wall_time + DAY).is_some() {
            problem = Some("a \"custody\" event was left out: it lies over a day ahead; check its `timestamp`".into());
        }
        let parcel = Parcel { actor, message: Hex(link.leaf_hash), readings: readings.into(), deeds };
        // Before its chain takes it, so that it can be sent again.
        if self.gate.is_full_for(&parcel) && !self.chains.has_seen(&parcel.actor, &link) {
            let detail = format!(
                "{READINGS_HELD} readings of this actor are held already; `ctl release` or `ctl discard` them, and resend"
            );
            return self.reject(around, entry, Reason::Quarantined.because(detail));
        }
        if self.link(around, entry, &parcel.actor, &link, time) {
            self.count(around, entry, partition, leaf, problem);
            self.consult_gate(around, entry, ready, |gate, trust, to| gate.admit(parcel, claims, (rules, trust), to));
        }
    }

    fn reject(&self, around: &mut Surroundings, entry: Option<u32>, refusal: Refusal) {
        around.output.rejections.push(Rejection { entry, stream: Some(self.name.clone()), refusal });
    }

    /// Says whether the message's chain takes it.
    fn link(&mut self, around: &mut Surroundings, entry: Option<u32>, actor: &Actor, link: &Link, time: Time) -> bool {
        let outcome = self.chains.accept(actor, link, around.pipeline.domain.remembered_links());
        match outcome.clone() {
            Outcome::Accepted => {}
            Outcome::Repeat => around.output.tally.repeats += 1,
            Outcome::Refused(refusal) => {
                if refusal.reason == Reason::Fork && self.chains.has_one_fork(actor, link) {
                    self.mark(around, actor.clone(), time, Merit::Misconduct);
                }
                self.reject(around, entry, refusal);
            }
            Outcome::AfterGap(missing) => {
                let subject = Subject::new(around.pipeline, &self.name, time);
                around.output.records.push(gap_record(&subject, actor, link, missing.start));
            }
        }
        matches!(outcome, Outcome::Accepted | Outcome::AfterGap(_))
    }

    /// A message that stands, whatever the gate makes of it.
    fn count(
        &mut self,
        around: &mut Surroundings,
        entry: Option<u32>,
        partition: i32,
        leaf: Option<Digest>,
        problem: Option<String>,
    ) {
        if let Some(leaf) = leaf {
            self.inputs.accept(leaf, self.reorder.reached());
        }
        if let Some(problem) = problem {
            self.reject(around, entry, Reason::BadEvent.because(problem));
        }
        // A witness must not hide the primary's silence, but does keep a stream from being forgotten.
        if matches!(self.life, Life::Retired) {
            self.heard.wall_time = around.wall_time;
        }
        (self.heard.partition, self.messages) = (partition, self.messages + 1);
        around.output.tally.messages += 1;
    }

    fn take_readings(&mut self, around: &mut Surroundings, entry: Option<u32>, readings: Rows, ready: &mut Readings) {
        let (pipeline, wall_time) = (around.pipeline, around.wall_time);
        if matches!(self.life, Life::Retired) {
            self.start_monitor(pipeline);
        }
        let span = readings.times.last().zip(readings.times.first()).map_or(0, |(last, first)| (last - first).abs());
        self.heard = Heard { wall_time, span, ..self.heard };
        let mut accepted = readings.times.len();
        if !self.is_muted(wall_time) {
            let dropped = self.reorder.deliver(readings, wall_time, pipeline.settings.reorder_allowance, ready);
            for (entry, was_held) in [(entry, false), (None, true)] {
                let mut alike = dropped.iter().filter(|reading| reading.was_held == was_held);
                if let Some(first) = alike.next() {
                    let count = 1 + alike.count();
                    accepted -= if was_held { 0 } else { count };
                    self.reject(around, entry, refusal_of(first, count));
                }
            }
        }
        self.readings += accepted as u64;
        around.output.tally.readings += accepted as u64;
    }

    /// Appends to `ready` the readings that wait for earlier ones.
    pub fn flush(&mut self, ready: &mut Readings) {
        self.reorder.flush(ready);
    }

    pub fn release(&mut self, wall_time: Time, ready: &mut Readings) {
        self.reorder.give_up(wall_time, ready);
    }

    fn start_monitor(&mut self, pipeline: &Pipeline) {
        self.life = Life::Monitored(Box::new(Monitor::new(pipeline)));
        self.front_end = Some(pipeline.domain.front_end());
    }

    fn is_muted(&self, wall_time: Time) -> bool {
        self.muted_until.is_some_and(|until| wall_time < until)
    }

    /// `behind` lists the partitions that have unread messages, which may well be this stream's.
    pub fn due(&self, pipeline: &Pipeline, wall_time: Time, behind: &[i32]) -> Option<Due> {
        if behind.contains(&self.heard.partition) {
            return None;
        }
        let quiet = wall_time - self.heard.wall_time.max(self.muted_until.unwrap_or(Time::MIN));
        match &self.life {
            Life::Retired if self.gate.held().next().is_some() || self.has_outcome() => None,
            Life::Retired => {
                (quiet > RETIRED_FOR + pipeline.settings.retire_after.unwrap_or(0)).then_some(Due::Oblivion)
            }
            _ if pipeline.settings.retire_after.is_some_and(|limit| quiet > limit) => Some(Due::Retirement),
            // A device that sends a day's readings at a time is heard from once a day. Where pauses of weeks are
            // normal, held readings must not wait as long as a silence does.
            Life::Monitored(_) if quiet <= pipeline.settings.least_silence.min(HOUR).max(2 * self.heard.span) => None,
            Life::Monitored(_) if self.reorder.is_overdue(quiet, wall_time) => {
                (quiet > pipeline.settings.reorder_allowance).then_some(Due::Release)
            }
            // An imported stream may go live days later.
            Life::Monitored(monitor) => {
                (self.messages > 0 && monitor.would_fall_silent(pipeline, quiet)).then_some(Due::Silence)
            }
            Life::Quarantined => None,
        }
    }

    pub fn mute(&mut self, pipeline: &Pipeline, until: Time, wall_time: Time, records: &mut Vec<Record>) {
        if until > wall_time {
            self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Muted, context));
        }
        self.muted_until = Some(until);
    }

    pub fn unmute(&mut self, wall_time: Time) {
        self.muted_until = self.muted_until.map(|until| until.min(wall_time));
    }

    pub fn rebaseline(&mut self, pipeline: &Pipeline, records: &mut Vec<Record>) {
        self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Rebaselined, context));
        // The new sensor's clock owes nothing to the old one's.
        (self.reorder, self.authors) = Default::default();
        self.start_monitor(pipeline);
    }

    pub fn has_ended(&self) -> bool {
        self.front_end.as_ref().is_some_and(|front_end| front_end.has_ended())
    }

    /// For a stream that has ended. Unlike a retired one, it may have more readings in this very message.
    pub fn begin_again(&mut self, pipeline: &Pipeline, records: &mut Vec<Record>) {
        self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Retired, context));
        self.start_monitor(pipeline);
    }

    pub fn retire(&mut self, pipeline: &Pipeline, records: &mut Vec<Record>) {
        self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Retired, context));
        self.chains.shrink();
        self.authors = Authors::default();

        (self.life, self.front_end) = (Life::Retired, None);
    }

    /// Replaces what this stream has learnt with what `past` has. Its chains go on as they were.
    pub fn import(&mut self, pipeline: &Pipeline, mut past: Self, records: &mut Vec<Record>) {
        self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Rebaselined, context));
        // These were never published.
        past.guarded(pipeline, &mut Vec::new(), |monitor, context| monitor.close_alerts(Closure::Rebaselined, context));
        if past.reorder.reached() > self.reorder.reached() {
            self.reorder = past.reorder;
        }
        (self.life, self.front_end, self.authors) = (past.life, past.front_end, past.authors);
    }

    pub fn describe(&self, pipeline: &Pipeline, wall_time: Time) -> serde_json::Value {
        let (status, monitor) = match &self.life {
            Life::Monitored(monitor) if self.is_muted(wall_time) => ("muted", monitor.describe(pipeline, &self.name)),
            Life::Monitored(monitor) => ("monitored", monitor.describe(pipeline, &self.name)),
            Life::Quarantined => ("quarantined", serde_json::Value::Null),
            Life::Retired => ("retired", serde_json::Value::Null),
        };
        json!({
            "pipeline": pipeline.name,
            "stream": self.name,
            "status": status,
            "muted_until": self.muted_until.filter(|_| self.is_muted(wall_time)).map(timestamp),
            "last_heard": timestamp(self.heard.wall_time),
            "messages": self.messages,
            "readings": self.readings,
            "readings_held_for_reordering": self.reorder.held(),
            "chains": self.chains.describe(),
            "gate": self.describe_gate(),
            "input": self.inputs.head(),
            "monitor": monitor,
        })
    }
}

fn gap_record(subject: &Subject, actor: &str, link: &Link, first_missing: u64) -> Record {
    let body = json!(Gap { actor_id: actor, chain: link.chain, first_missing, last_missing: link.seq - 1 });
    subject.record(Kind::Gap, subject.id(&format!("gap {}", const_hex::encode(link.leaf_hash))), body)
}

fn refusal_of(first: &Dropped, count: usize) -> Refusal {
    let others = if count > 1 { format!(", and {} more with it", count - 1) } else { String::new() };
    let dropped = format!("the reading of {} was dropped{others}", timestamp(first.time));
    match first.behind {
        Some(reached) if reached == first.time => {
            Reason::Late.because(format!("{dropped}: the stream already has one for that time"))
        }
        Some(reached) => {
            let remedy = if reached - first.time > DAY {
                "send readings oldest first; if that date is wrong, mend the clock or the file, and rebaseline the stream"
            } else {
                "send readings oldest first, or raise `reorder_minutes`"
            };
            Reason::Late.because(format!("{dropped}: the stream had reached {}; {remedy}", timestamp(reached)))
        }
        None => {
            Reason::WildTimestamp.because(format!("{dropped}: it lies far ahead of the rest; check the device's clock"))
        }
    }
}
