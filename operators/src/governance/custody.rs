//! Who is a stream's primary for each range of event time.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Actor;
use crate::time::Time;

const TENURES_KEPT: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Custody {
    /// The first actor to send readings, who alone can make the first handoff.
    founder: Option<Actor>,
    /// Each begins at its time, and ends as the next begins. Until the first handoff every actor's readings count.
    tenures: VecDeque<(Time, Actor)>,
}

impl Custody {
    pub fn holder(&self) -> Option<&Actor> {
        self.tenures.back().map(|(_, actor)| actor)
    }

    pub fn since(&self) -> Option<Time> {
        self.tenures.back().map(|(from, _)| *from)
    }

    /// Whether it held the stream all the way from `first` to `last`.
    pub fn covers(&self, actor: &Actor, first: Time, last: Time) -> bool {
        let ends = self.tenures.iter().skip(1).map(|(from, _)| *from).chain([Time::MAX]);
        self.tenures.is_empty()
            || self.tenures.iter().zip(ends).any(|((from, holder), to)| holder == actor && *from <= first && last <= to)
    }

    pub fn may_hand_over(&self, actor: &Actor, time: Time) -> bool {
        match self.tenures.back() {
            Some((from, holder)) => holder == actor && *from <= time,
            None => self.founder.as_ref().is_none_or(|founder| founder == actor),
        }
    }

    pub fn found(&mut self, actor: &Actor) {
        self.founder.get_or_insert_with(|| actor.clone());
    }

    /// Gives the actor that had it. Tenures that were to begin later are void.
    pub fn hand_over(&mut self, time: Time, to: Actor) -> Option<Actor> {
        if self.tenures.is_empty() {
            self.tenures.extend(self.founder.clone().map(|founder| (Time::MIN, founder)));
        }
        let from = self.holder().cloned();
        self.tenures.retain(|(began, _)| *began <= time);
        crate::keep(&mut self.tenures, (time, to), TENURES_KEPT);
        from
    }
}
