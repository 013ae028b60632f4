//! Decides whether a validly signed message goes on to its stream's monitor, or waits in quarantine.

use std::collections::{BTreeMap, VecDeque};

use driftline_client::Readings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::claims::{Claims, Revised, Ruling};
use super::custody::Custody;
use super::said::{Assertions, Deeds};
use super::trust::Trust;
use super::{Actor, Governance};
use crate::merkle::Hex;
use crate::time::Time;

/// For each actor of a stream. A message without readings counts as one.
pub const READINGS_HELD: usize = 20_000;

/// The part of a message that the gate can hold back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub actor: Actor,
    pub message: Hex,
    pub readings: Readings,
    pub deeds: Deeds,
}

impl Parcel {
    /// Of its first reading or deed. `None` if it has nothing that takes effect.
    pub fn time(&self) -> Option<Time> {
        let Deeds { handoff, outcome } = &self.deeds;
        self.readings.times.first().copied().or(handoff.as_ref().map(|it| it.0)).or(outcome.as_ref().map(|it| it.0))
    }

    fn size(&self) -> usize {
        self.readings.times.len().max(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Contradicted,
    NoCustody,
}

#[derive(Debug)]
pub enum Decision {
    Pass(Parcel),
    Hold(Parcel, Hold),
    Release(Parcel),
    Discard(Parcel),
    Rule(Revised),
    /// `message` is `None` for an operator's.
    Handoff {
        time: Time,
        from: Option<Actor>,
        to: Actor,
        message: Option<Hex>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Queue {
    parcels: VecDeque<Parcel>,
    size: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gate {
    pub custody: Custody,
    pub claims: Claims,
    held: BTreeMap<Actor, Queue>,
}

impl Gate {
    /// Messages, by actor.
    pub fn held(&self) -> impl Iterator<Item = (&Actor, usize)> {
        self.held.iter().map(|(actor, queue)| (actor, queue.parcels.len()))
    }

    /// Whether it would have to hold this, and has no room to.
    pub fn is_full_for(&self, parcel: &Parcel) -> bool {
        self.held.get(&parcel.actor).is_some_and(|queue| queue.size >= READINGS_HELD)
            && self.objection(parcel).is_some()
    }

    /// A message's claims are heard even if the rest of it is held.
    pub fn admit(
        &mut self,
        parcel: Parcel,
        claims: Assertions,
        (rules, trust): (&Governance, &Trust),
        decisions: &mut Vec<Decision>,
    ) {
        let revised = self.claims.add(&parcel.actor, parcel.message, claims, rules, trust);
        if revised.iter().any(|(before, _)| before.blocks()) {
            self.follow(revised, decisions);
        } else {
            decisions.extend(revised.into_iter().map(Decision::Rule));
        }
        if parcel.time().is_none() {
            return;
        }
        match self.objection(&parcel) {
            Some(hold) => {
                self.hold(parcel.clone());
                decisions.push(Decision::Hold(parcel, hold));
            }
            None => {
                let hands_over = parcel.deeds.handoff.is_some();
                self.let_through(parcel, Decision::Pass, decisions);
                if hands_over {
                    self.release_what_is_free(decisions);
                }
            }
        }
    }

    pub fn review(&mut self, trust: &Trust, decisions: &mut Vec<Decision>) {
        let revised = self.claims.review(trust);
        self.follow(revised, decisions);
    }

    /// An operator's ruling on an actor's contradicted claims, and on all that is held of its.
    pub fn overrule(&mut self, actor: &str, releases: bool, trust: &Trust, decisions: &mut Vec<Decision>) {
        let revised = self.claims.close(actor, if releases { Ruling::Upheld } else { Ruling::Refuted }, trust);
        for parcel in self.held.remove(actor).unwrap_or_default().parcels {
            if releases {
                self.let_through(parcel, Decision::Release, decisions);
            } else {
                decisions.push(Decision::Discard(parcel));
            }
        }
        self.follow(revised, decisions);
    }

    /// An operator's handoff, for when the holder cannot or will not sign one.
    pub fn assign(&mut self, time: Time, to: Actor, decisions: &mut Vec<Decision>) {
        decisions.push(Decision::Handoff { time, from: self.custody.hand_over(time, to.clone()), to, message: None });
        self.release_what_is_free(decisions);
    }

    fn hold(&mut self, parcel: Parcel) {
        let queue = self.held.entry(parcel.actor.clone()).or_default();
        queue.size += parcel.size();
        queue.parcels.push_back(parcel);
    }

    fn follow(&mut self, revised: Vec<Revised>, decisions: &mut Vec<Decision>) {
        decisions.extend(revised.into_iter().map(Decision::Rule));
        self.release_what_is_free(decisions);
    }

    fn objection(&self, parcel: &Parcel) -> Option<Hold> {
        if self.claims.block(&parcel.actor) {
            return Some(Hold::Contradicted);
        }
        (!self.has_custody(parcel)).then_some(Hold::NoCustody)
    }

    fn has_custody(&self, Parcel { actor, readings, deeds, .. }: &Parcel) -> bool {
        let span = readings.times.iter().min().zip(readings.times.iter().max());
        span.is_none_or(|(first, last)| self.custody.covers(actor, *first, *last))
            && deeds.handoff.as_ref().is_none_or(|(time, _)| self.custody.may_hand_over(actor, *time))
    }

    fn let_through(&mut self, parcel: Parcel, decision: fn(Parcel) -> Decision, decisions: &mut Vec<Decision>) {
        let (actor, message) = (&parcel.actor, Some(parcel.message));
        if !parcel.readings.times.is_empty() || parcel.deeds.handoff.is_some() {
            self.custody.found(actor);
        }
        if let Some((time, to)) = parcel.deeds.handoff.clone().filter(|it| self.custody.may_hand_over(actor, it.0)) {
            decisions.push(Decision::Handoff { time, from: self.custody.hand_over(time, to.clone()), to, message });
        }
        decisions.push(decision(parcel));
    }

    /// A message that is released may hand the stream to an actor whose messages are held too.
    fn release_what_is_free(&mut self, decisions: &mut Vec<Decision>) {
        let is_free = |gate: &Self, (actor, queue): &(&Actor, &Queue)| {
            !gate.claims.block(actor) && queue.parcels.iter().any(|parcel| gate.has_custody(parcel))
        };
        // Oldest first, or the monitor would find the rest late.
        let oldest = |gate: &Self| {
            let free = gate.held.iter().filter(|entry| is_free(gate, entry));
            free.min_by_key(|(_, queue)| queue.parcels[0].time()).map(|(actor, _)| actor.clone())
        };
        while let Some(Queue { parcels, .. }) = oldest(self).and_then(|actor| self.held.remove(&actor)) {
            for parcel in parcels {
                if self.has_custody(&parcel) {
                    self.let_through(parcel, Decision::Release, decisions);
                } else {
                    self.hold(parcel);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::reference::{Claimed, CrossReference};
    use super::super::trust::{Check, Mark, Merit, Standing};
    use super::*;
    use crate::time::MINUTE;

    #[derive(Default)]
    struct Bench {
        gate: Gate,
        trust: Trust,
        sent: u8,
    }

    fn rules() -> Governance {
        let heat = CrossReference { events: Vec::new(), field: "heat".into(), tolerance: 1.0, within_minutes: 5.0 };
        Governance { cross_references: [("heat".into(), heat)].into(), ..Governance::default() }
    }

    fn told(decisions: Vec<Decision>) -> String {
        let word = |decision| match decision {
            Decision::Pass(parcel) => format!("pass {}", parcel.actor),
            Decision::Hold(parcel, hold) => format!("{hold:?} {}", parcel.actor),
            Decision::Release(parcel) => format!("release {}", parcel.actor),
            Decision::Discard(parcel) => format!("discard {}", parcel.actor),
            Decision::Rule((_, judgement)) => format!("{:?} {}", judgement.ruling, judgement.actor),
            Decision::Handoff { to, .. } => format!("to {to}"),
        };
        Vec::from_iter(decisions.into_iter().map(word)).join(", ")
    }

    impl Bench {
        fn send(&mut self, actor: &str, minute: Time, reads: bool, heat: Option<f64>, to: Option<&str>) -> String {
            let (time, mut decisions) = (minute * MINUTE, Vec::new());
            self.sent = self.sent.wrapping_add(1);
            let readings = Readings { times: Vec::from_iter(reads.then_some(time)), values: Vec::new() };
            let deeds = Deeds { handoff: to.map(|to| (time, to.into())), outcome: None };
            let parcel = Parcel { actor: actor.into(), message: Hex([self.sent; 32]), readings, deeds };
            let claims = Assertions::from_iter(heat.map(|heat| ("heat".into(), vec![(time, Claimed::Number(heat))])));
            self.gate.admit(parcel, claims, (&rules(), &self.trust), &mut decisions);
            told(decisions)
        }

        fn vouch_for(&mut self, actor: &str, by: &str) {
            for message in 0..20 {
                let check = Check { message: Hex([message; 32]), passed: true, agreed_by: [by.into()].into() };
                self.trust.mark(Mark { time: 0, actor: actor.into(), merit: Merit::Checked(check.into()) }, &rules());
            }
        }

        fn then(&mut self, act: impl FnOnce(&mut Gate, &Trust, &mut Vec<Decision>)) -> String {
            let mut decisions = Vec::new();
            act(&mut self.gate, &self.trust, &mut decisions);
            told(decisions)
        }

        fn in_dispute() -> Self {
            let mut bench = Self::default();
            assert_eq!(bench.send("w", 0, false, Some(20.0), None), "");
            assert_eq!(bench.send("a", 1, true, Some(30.0), None), "Disputed w, Disputed a, Contradicted a");
            assert_eq!(bench.send("a", 60, true, None, None), "Contradicted a");
            bench
        }
    }

    #[test]
    fn only_the_holder_is_monitored_or_can_hand_over() {
        let mut bench = Bench::default();
        assert_eq!(bench.send("a", 0, true, None, None), "pass a");
        assert_eq!(bench.send("b", 1, true, None, None), "pass b", "there has been no handoff");
        assert_eq!(bench.send("b", 2, false, None, Some("b")), "NoCustody b", "it cannot seize the stream");
        assert_eq!(bench.send("a", 10, false, None, Some("c")), "to c, pass a");
        assert_eq!(bench.send("d", 30, true, None, None), "NoCustody d");
        assert_eq!(bench.send("a", 11, true, None, None), "NoCustody a");
        assert_eq!(bench.send("a", 9, true, None, None), "pass a", "it was its own then");
        assert_eq!(bench.send("c", 20, true, None, Some("d")), "to d, pass c, release d");
        assert_eq!(bench.then(|gate, _, to| gate.assign(10 * MINUTE, "a".into(), to)), "to a, release a");
    }

    #[test]
    fn a_third_actor_settles_a_dispute() {
        let for_the_primary = Bench::in_dispute().send("t", 2, false, Some(30.5), None);
        assert_eq!(for_the_primary, "Upheld a, Refuted w, Upheld t, release a, release a");
        assert_eq!(Bench::in_dispute().send("t", 2, false, Some(20.5), None), "Refuted a, Upheld w, Upheld t");
        assert_eq!(Bench::in_dispute().send("t", 7, false, Some(20.5), None), "", "it speaks of another time");
    }

    #[test]
    fn a_tie_goes_to_the_only_one_that_others_have_vouched_for() {
        let cases = [
            (vec![("w", "t")], "Refuted a, Upheld w"),
            (vec![("a", "t")], "Upheld a, Refuted w, release a, release a"),
            (vec![("a", "t"), ("w", "t")], ""),
            (vec![("w", "a")], ""),
        ];
        for (vouched, expected) in cases {
            let mut bench = Bench::in_dispute();
            vouched.iter().for_each(|(actor, by)| bench.vouch_for(actor, by));
            assert_eq!(bench.gate.claims.need_review(&bench.trust), !expected.is_empty());
            assert_eq!(bench.then(Gate::review), expected, "{vouched:?}");
        }
    }

    #[test]
    fn an_excluded_witness_holds_nothing_up() {
        let mut bench = Bench::in_dispute();
        bench.trust.decree(&"w".into(), Standing::Excluded, 0);
        assert_eq!(bench.then(Gate::review), "Unchecked a, release a, release a");
    }

    #[test]
    fn an_operator_releases_or_discards() {
        let cases = [(true, "release a, release a, Upheld a"), (false, "discard a, discard a, Refuted a, Unchecked w")];
        for (releases, expected) in cases {
            let mut bench = Bench::in_dispute();
            assert_eq!(bench.then(|gate, trust, to| gate.overrule("a", releases, trust, to)), expected);
            assert_eq!((bench.send("a", 70, true, None, None), bench.then(Gate::review)), ("pass a".into(), "".into()));
        }
    }

    #[test]
    fn talking_on_neither_ends_a_quarantine_nor_grows_it_without_end() {
        let mut bench = Bench::in_dispute();
        (100..5000).for_each(|minute| _ = bench.send("a", minute, false, Some(20.0), None));
        assert_eq!(bench.gate.claims.contradicted().count(), 1, "only the witness's is remembered");
        let parcel =
            Parcel { actor: "a".into(), message: Hex([0; 32]), readings: Readings::default(), deeds: Deeds::default() };
        for minute in 2..READINGS_HELD as Time {
            assert!(!bench.gate.is_full_for(&parcel));
            assert_eq!(bench.send("a", 5000 + minute, true, None, None), "Contradicted a");
        }
        assert!(bench.gate.is_full_for(&parcel));
    }
}
