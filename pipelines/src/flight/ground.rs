//! Whether an aircraft is on the ground, and when its flight is over.

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::state::State;

/// No runway is higher, in metres, and nothing rolls faster, in m/s.
const HIGHEST_FIELD: f64 = 4600.0;
const FASTEST_ROLL: f64 = 110.0;
/// In m/s. Only aeroplanes hold the first, and none of those can fly at the second.
const AEROPLANE: f64 = 95.0;
const TAXIING: f64 = 25.0;
/// A touch-and-go is over sooner.
const LANDED_AFTER: Time = 30 * SECOND;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ground {
    has_flown: bool,
    since: Option<Time>,
    has_landed: bool,
}

pub fn could_be_down(state: &State) -> bool {
    state.altitude.is_none_or(|altitude| altitude < HIGHEST_FIELD)
        && state.speed.is_none_or(|speed| speed < FASTEST_ROLL)
}

impl Ground {
    /// Says whether it is on the ground. `fastest` is the highest speed that it has held.
    pub fn push(&mut self, state: &State, fastest: f64) -> bool {
        let is_below = |limit: f64| state.speed.is_some_and(|speed| speed < limit);
        let is_level = state.climb.is_none_or(|climb| climb.abs() < 1.0);
        let is_down =
            could_be_down(state) && state.on_ground.unwrap_or(fastest > AEROPLANE && is_below(TAXIING) && is_level);
        self.since = is_down.then(|| self.since.unwrap_or(state.time));
        self.has_flown |= !is_down;
        self.has_landed = self.has_flown && self.since.is_some_and(|since| state.time - since >= LANDED_AFTER);
        is_down
    }

    pub fn has_landed(&self) -> bool {
        self.has_landed
    }
}
