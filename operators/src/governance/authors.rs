//! Whose readings a stream has learnt from.

use serde::{Deserialize, Serialize};

use super::Actor;
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Authors {
    /// With the time of each one's first reading.
    all: Vec<(Time, Actor)>,
    /// From when each one's readings begin, as far back as the monitor has yet to take.
    spells: Vec<(Time, Actor)>,
}

impl Authors {
    pub fn note(&mut self, actor: &Actor, from: Time) {
        if self.spells.last().is_some_and(|(began, latest)| latest == actor && *began <= from) {
            return;
        }
        while self.spells.pop_if(|(began, _)| *began >= from).is_some() {}
        self.spells.push((from, actor.clone()));
        if self.all.iter().all(|(_, known)| known != actor) {
            self.all.push((from, actor.clone()));
        }
    }

    pub fn until(&self, time: Time) -> impl Iterator<Item = &Actor> {
        self.all.iter().filter(move |(first, _)| *first <= time).map(|(_, actor)| actor)
    }

    /// Ask in order of time.
    pub fn at(&mut self, time: Time) -> Option<Actor> {
        let begun = self.spells.partition_point(|(began, _)| *began <= time);
        self.spells.drain(..begun.checked_sub(1)?);
        Some(self.spells[0].1.clone())
    }
}
