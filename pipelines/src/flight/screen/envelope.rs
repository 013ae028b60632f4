//! Velocities that this aircraft cannot have, however well its positions agree with them.

use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use crate::flight::evidence::{Sign, Symptom};
use crate::flight::geo::Vector;
use crate::flight::state::State;
use crate::flight::{GRAVITY, GROUND_SPEED, TRACK, seconds};

pub const MOST_LOAD: f64 = 9.0;
/// In m/s: what a late report adds to a change of velocity.
const LATE_CHANGE: f64 = 20.0;
/// Above this many metres the air is so thin that an aircraft keeps to this share of its best airspeed.
const THIN_AIR: f64 = 6000.0;
const SLOWEST_SHARE: f64 = 0.7;
/// In m/s. It may have been behind the aircraft at its fastest, and be against it now.
const STRONG_WIND: f64 = 55.0;
/// In m/s. However fast it has been, a jet stream can hold an airliner back to this.
const HELD_BACK: f64 = 60.0;
/// A speed is the aircraft's own once it has held it for about so many seconds.
const HELD_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Envelope {
    /// The last velocity, and when it was first reported.
    last: Option<(Time, Vector)>,
    held: Option<(Time, f64)>,
    fastest: f64,
    slow_since: Option<Time>,
    /// The last velocity was a stray, so the next may leap back.
    has_strayed: bool,
}

impl Envelope {
    /// The highest ground speed that it has held.
    pub fn fastest(&self) -> f64 {
        self.fastest
    }

    pub fn push(&mut self, state: &State) -> Option<Symptom> {
        let (time, speed) = (state.time, state.speed?);
        let stray = state.velocity.and_then(|velocity| self.judge_change(time, velocity));
        if stray.is_none() {
            let (then, held) = self.held.unwrap_or((time, 0.0));
            let held = held + (speed - held) * (seconds(time - then) / HELD_SECONDS).min(0.3);
            (self.held, self.fastest) = (Some((time, held)), self.fastest.max(held));
        }

        let slowest = (SLOWEST_SHARE * (self.fastest - STRONG_WIND) - STRONG_WIND).min(HELD_BACK);
        let is_high = state.altitude.map_or(self.slow_since.is_some(), |altitude| altitude > THIN_AIR);
        // At the top of a loop or a zoom, the speed has gone into the climb.
        let is_slow = is_high && speed.hypot(state.climb.unwrap_or(0.0)) < slowest;
        self.slow_since = is_slow.then(|| self.slow_since.unwrap_or(time));
        let slow = self.slow_since.filter(|since| seconds(time - since) >= 10.0);
        slow.map(|from| Symptom { from, ..Symptom::at(time, Sign::TooSlow, GROUND_SPEED, speed) }).or(stray)
    }

    fn judge_change(&mut self, time: Time, velocity: Vector) -> Option<Symptom> {
        if self.last.is_some_and(|(_, before)| before == velocity) {
            return None;
        }
        let (then, before) = self.last.replace((time, velocity))?;
        let change = (velocity - before).norm();
        let is_leap = change > LATE_CHANGE + MOST_LOAD * GRAVITY * seconds(time - then);
        self.has_strayed = is_leap && !self.has_strayed;
        let faster = velocity.norm() - before.norm();
        let (channel, size) = if faster.abs() > 0.7 * change { (GROUND_SPEED, faster) } else { (TRACK, change) };
        self.has_strayed.then(|| Symptom::at(time, Sign::Stray, channel, size))
    }
}
