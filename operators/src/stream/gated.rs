//! Carries out the decisions of a stream's gate, and puts them on record.

use driftline_client::Readings;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Stream, Surroundings};
use crate::governance::Actor;
use crate::governance::claims::{Clash, Judgement, Ruling};
use crate::governance::gate::{Decision, Gate, Hold, Parcel};
use crate::governance::records::{Decided, Denial, Dispute, Handoff, Held, HeldState};
use crate::governance::trust::{Check, Mark, Merit, Trust};
use crate::merkle::Hex;
use crate::record::{Kind, Subject};
use crate::time::{Time, timestamp};

const DISPUTES_SHOWN: usize = 10;

impl Stream {
    /// Appends to `ready` the readings that the gate lets through. `entry` is that of the message which has just come.
    pub fn consult_gate(
        &mut self,
        around: &mut Surroundings,
        entry: Option<u32>,
        ready: &mut Readings,
        ask: impl FnOnce(&mut Gate, &Trust, &mut Vec<Decision>),
    ) {
        let mut decisions = std::mem::take(around.decisions);
        ask(&mut self.gate, &around.council.trust, &mut decisions);
        for decision in decisions.drain(..) {
            match decision {
                Decision::Pass(parcel) => self.unpack(around, entry, parcel, ready),
                Decision::Release(parcel) => {
                    self.tell_of(
                        around,
                        &parcel,
                        HeldState::Released,
                        None,
                        "The message has gone on to the monitor.".into(),
                    );
                    self.unpack(around, None, parcel, ready);
                }
                Decision::Hold(parcel, hold) => {
                    let why = match hold {
                        Hold::Contradicted => "another actor contradicts what it says of this stream",
                        Hold::NoCustody => "it has no custody for that time; a handoff or `ctl assign` gives it",
                    };
                    let summary = format!("A message of {} is held, since {why}.", parcel.actor);
                    self.tell_of(around, &parcel, HeldState::Held, Some(hold), summary);
                }
                Decision::Discard(parcel) => self.tell_of(
                    around,
                    &parcel,
                    HeldState::Discarded,
                    None,
                    "An operator has discarded the message.".into(),
                ),
                Decision::Rule((before, judgement)) => self.act_on(around, before, judgement),
                Decision::Handoff { time, from, to, message } => {
                    let summary =
                        format!("{} hands the stream to {to}.", message.and(from.as_deref()).unwrap_or("An operator"));
                    self.tell(around, Kind::Custody, time, message, Handoff { from, to, message, summary });
                }
            }
        }
        *around.decisions = decisions;
    }

    fn unpack(&mut self, around: &mut Surroundings, entry: Option<u32>, parcel: Parcel, ready: &mut Readings) {
        let Parcel { actor, readings, deeds, .. } = parcel;
        if let Some((time, outcome)) = deeds.outcome {
            self.report_outcome(around, Some(actor.clone()), time, outcome);
        }
        if let Some(first) = readings.times.iter().filter(|time| Some(**time) > self.reorder.reached()).min() {
            self.authors.note(&actor, *first);
        }
        if !readings.times.is_empty() {
            self.take_readings(around, entry, readings.rows(), ready);
        }
    }

    pub(super) fn mark(&self, around: &mut Surroundings, actor: Actor, time: Time, merit: Merit) {
        around.council.news.marks.push((self.name.clone(), Mark { time, actor, merit }));
    }

    fn act_on(&mut self, around: &mut Surroundings, before: Ruling, judgement: Judgement) {
        if before != judgement.ruling && (before.blocks() || judgement.ruling.blocks()) {
            self.tell(around, Kind::Dispute, judgement.time, Some(judgement.message), describe(&judgement));
        }
        let Judgement { actor, message, time, ruling, agreed_by, .. } = judgement;
        if matches!(ruling, Ruling::Upheld | Ruling::Refuted) {
            let check = Check { message, passed: ruling == Ruling::Upheld, agreed_by };
            self.mark(around, actor, time, Merit::Checked(check.into()));
        }
    }

    fn tell_of(
        &mut self,
        around: &mut Surroundings,
        parcel: &Parcel,
        state: HeldState,
        hold: Option<Hold>,
        summary: String,
    ) {
        let Parcel { actor, message, readings, .. } = parcel;
        let body =
            Held { state, reason: hold, actor_id: actor, message: *message, readings: readings.times.len(), summary };
        self.tell(around, Kind::Held, parcel.time().unwrap_or(around.wall_time), Some(*message), body);
    }

    /// Such a record stands on every message so far, whatever their times. Those about one message share an id.
    fn tell(&mut self, around: &mut Surroundings, kind: Kind, time: Time, message: Option<Hex>, body: impl Serialize) {
        let subject = Subject::new(around.pipeline, &self.name, time);
        let id = subject.id(&format!("{} {}", kind.name(), json!(message)));
        self.decisions += 1;
        let body = json!(Decided { body, input: self.inputs.with_pending(), revision: self.decisions });
        around.output.records.push(subject.record(kind, id, body));
    }

    pub(super) fn describe_gate(&self) -> Value {
        json!({
            "custodian": self.gate.custody.holder(),
            "custodian_since": self.gate.custody.since().map(timestamp),
            "held_messages": serde_json::Map::from_iter(self.gate.held().map(|(actor, n)| (actor.to_string(), n.into()))),
            "contradicted": Vec::from_iter(self.gate.claims.contradicted().take(DISPUTES_SHOWN).map(describe)),
        })
    }
}

fn describe<'a>(judgement: &'a Judgement) -> Dispute<'a> {
    let Judgement { actor, message, ruling, agreed_by, denied_by, .. } = judgement;
    let denial = |(actor_id, Clash { cross_reference, claimed, against, message }): (&'a Actor, &'a Clash)| Denial {
        actor_id,
        cross_reference,
        claimed: claimed.into(),
        against: against.into(),
        message: *message,
    };
    let others = Vec::from_iter(denied_by.keys().cloned()).join(" and ");
    let summary = match (denied_by.values().next(), ruling) {
        (Some(clash), Ruling::Disputed) => {
            format!("{actor} disagrees with {others} on {}, and nothing shows who is right.", clash.cross_reference)
        }
        (Some(clash), Ruling::Refuted) => {
            format!("What {actor} says of {} is refuted by {others}.", clash.cross_reference)
        }
        _ => format!("What {actor} says no longer stands contradicted."),
    };
    let denied_by = denied_by.iter().map(denial).collect();
    Dispute { actor_id: actor, message: *message, ruling: *ruling, agreed_by, denied_by, summary }
}
