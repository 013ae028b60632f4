//! All that the engine keeps about one stream, and all that can happen to it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use driftline_client::{Link, Readings};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use serde_json::json;

use crate::admit::Delivery;
use crate::chain::{Chains, Outcome};
use crate::domain::FrontEnd;
use crate::fleet::Members;
use crate::inputs::Inputs;
use crate::monitor::{Context, Monitor};
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::record::{Closure, Kind, Record, Subject};
use crate::reorder::{Dropped, Reorder};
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub name: String,
    chains: Chains,
    #[serde(default)]
    pub inputs: Inputs,
    reorder: Reorder,
    life: Life,
    /// Present while the stream is monitored. Its domain saves it.
    #[serde(skip)]
    front_end: Option<Box<dyn FrontEnd>>,
    /// Shared with a snapshot until a window closes.
    pub members: Arc<Members>,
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
        if stream.adopt(pipeline) {
            stream.members = Arc::default();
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
            records.push(subject.record(Kind::Quarantine, subject.id("quarantine"), json!({"summary": summary})));
            (self.life, self.front_end) = (Life::Quarantined, None);
        }
        result
    }

    /// Takes a message, and appends to `ready` the readings that can go on to the monitor.
    pub fn accept(&mut self, pipeline: &Pipeline, delivery: Delivery, ready: &mut Readings, output: &mut Output) {
        let Delivery { entry, partition, wall_time, signed, leaf, readings, stream: name, .. } = delivery;
        let mut reject =
            |entry, refusal| output.rejections.push(Rejection { entry, stream: Some(name.clone()), refusal });
        if matches!(self.life, Life::Quarantined) {
            return reject(
                Some(entry),
                Reason::Quarantined.because("processing this stream failed; see its quarantine record"),
            );
        }
        if let Some((actor, link)) = &signed {
            match self.chains.accept(actor, link) {
                Outcome::Accepted => {}
                Outcome::Refused(refusal) => return reject(Some(entry), refusal),
                Outcome::Repeat => return output.tally.repeats += 1,
                Outcome::AfterGap(missing) => {
                    let subject = Subject::new(pipeline, &name, readings.times.first().copied().unwrap_or(wall_time));
                    output.records.push(gap_record(&subject, actor, link, missing.start));
                }
            }
        }
        if let Some(leaf) = leaf {
            self.inputs.accept(leaf, self.reorder.reached());
        }
        if matches!(self.life, Life::Retired) {
            self.start_monitor(pipeline);
        }

        let span = readings.times.last().zip(readings.times.first()).map_or(0, |(last, first)| (last - first).abs());
        self.heard = Heard { wall_time, partition, span };
        let mut accepted = readings.times.len();
        if !self.is_muted(wall_time) {
            let dropped = self.reorder.deliver(&readings, wall_time, pipeline.settings.reorder_allowance, ready);
            let (earlier, own): (Vec<_>, Vec<_>) = dropped.into_iter().partition(|reading| reading.was_held);
            accepted -= own.len();
            for (entry, dropped) in [(Some(entry), &own), (None, &earlier)] {
                if let Some(first) = dropped.first() {
                    reject(entry, refusal_of(first, dropped.len()));
                }
            }
        }
        (self.messages, self.readings) = (self.messages + 1, self.readings + accepted as u64);
        output.tally.messages += 1;
        output.tally.readings += accepted as u64;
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
        self.reorder = Reorder::default();
        self.start_monitor(pipeline);
    }

    pub fn retire(&mut self, pipeline: &Pipeline, records: &mut Vec<Record>) {
        self.guarded(pipeline, records, |monitor, context| monitor.close_alerts(Closure::Retired, context));
        self.chains.shrink();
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
        (self.life, self.front_end) = (past.life, past.front_end);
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
            "input": self.inputs.head(),
            "monitor": monitor,
        })
    }
}

fn gap_record(subject: &Subject, actor: &str, link: &Link, first_missing: u64) -> Record {
    let body =
        json!({"actor_id": actor, "chain": link.chain, "first_missing": first_missing, "last_missing": link.seq - 1});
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
