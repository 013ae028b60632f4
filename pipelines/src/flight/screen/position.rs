//! Holds each position against the last and the reported velocity, along the track and across it.

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::axis::{Axis, Limits};
use super::drift::Tolerance;
use super::hop::Hop;
use super::jumps::Gate;
use super::{LONGEST_HOP, Tested};
use crate::flight::evidence::{Sign, Symptom};
use crate::flight::geo::{Place, Vector};
use crate::flight::state::{LIMITS, State};
use crate::flight::{GROUND_SPEED, LATITUDE, seconds};

/// A position that repeats for less is stale, which is normal. A feed that gives its age misleads no one for longer.
const FROZEN_AFTER: Time = 10 * SECOND;
const FROZEN_AFTER_IF_DATED: Time = 30 * SECOND;
/// The rest of a report lives if it changes this long after the position last did.
const LIVES_AFTER: Time = 10 * SECOND;
/// In metres. A vehicle that has moved less may be hovering.
const LEAST_MOVE: f64 = 60.0;
/// The cosine of the sharpest turn from one fix to the next that is followed: 75°.
const SHARPEST_TURN: f64 = 0.26;
/// Nearer a pole, north turns too fast for tracks to be compared.
const HIGHEST_LATITUDE: f64 = 88.0;

/// In seconds of flight. Sound feeds' hops err by less than the first on average; none counts for more than the second.
const SMOOTH: f64 = 0.5;
const ROUGHEST: f64 = 4.0;
/// A rough feed's worst slip is far past its mean error.
const SLIP_PER_ROUGHNESS: f64 = 25.0;
const ROUGHNESS_HOPS: f64 = 100.0;
/// A velocity that has not changed for longer, in seconds, is steady and not stale.
const LONGEST_STALE: f64 = 40.0;

/// Errors of timing move a fix along the track, and hardly across it.
const ALONG: Limits = Limits {
    gate: Gate { jump: (50.0, 2.5), stray: (800.0, 3.0) },
    tolerance: Tolerance { jitter: (50.0, 1.4), rate: (0.4, 0.004) },
};
const ACROSS: Limits = Limits {
    gate: Gate { jump: (50.0, 0.5), stray: (700.0, 0.0) },
    tolerance: Tolerance { jitter: (60.0, 0.4), rate: (0.4, 0.005) },
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Fix {
    time: Time,
    place: Place,
    velocity: Option<Vector>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    last: Option<Fix>,
    along: Axis,
    across: Axis,
    /// The seconds for which the velocity has not changed.
    held: f64,
    /// The mean error of a hop, in seconds of flight, and the hops that it is over.
    roughness: f64,
    hops: f64,
}

impl Position {
    /// The seconds that this feed's times may be off by.
    pub fn slip(&self) -> f64 {
        SLIP_PER_ROUGHNESS * (self.roughness - SMOOTH).max(0.0)
    }

    /// `changed` is when anything else in the reports last did.
    pub fn push(&mut self, state: &State, changed: Time) -> Tested {
        let Some(place) = state.place else { return Tested::default() };
        let fix = Fix { time: state.time - state.age.unwrap_or(0), place, velocity: state.velocity };
        match self.last {
            Some(last) if last.place == place || fix.time <= last.time => {
                Tested { is_fresh: false, symptom: frozen(last, state, changed) }
            }
            last => {
                self.last = Some(fix);
                let symptom = last.and_then(|last| self.judge(last, fix, seconds(state.time - fix.time)));
                Tested { is_fresh: true, symptom: symptom.map(|symptom| Symptom { to: state.time, ..symptom }) }
            }
        }
    }

    fn judge(&mut self, last: Fix, fix: Fix, age: f64) -> Option<Symptom> {
        let (moved, elapsed) = (last.place.offset_to(fix.place), seconds(fix.time - last.time));
        let is_followed = fix.time - last.time <= LONGEST_HOP && fix.place.latitude.abs() <= HIGHEST_LATITUDE;
        let Some((before, after)) = last.velocity.zip(fix.velocity).filter(|_| is_followed) else {
            return self.restart(last, fix);
        };

        let (mean, lever) = ((before + after) / 2.0, after - before);
        let (mean_speed, speed) = (mean.norm(), before.norm().max(after.norm()));
        let forward = if mean_speed > 1.0 { mean / mean_speed } else { Vector::y() };
        // In a steady turn the mean of the two velocities falls short of the chord.
        let half_turn_squared = (forward.perp(&lever) / (2.0 * speed.max(1.0))).powi(2);
        let error = moved - mean * elapsed * (1.0 + half_turn_squared / 3.0 + half_turn_squared.powi(2) / 4.0);
        // Any manoeuvre may hide in a long hop, and a velocity that was stale changed sooner than it says.
        let doubt = lever.norm() * (elapsed / 6.0 + age + self.held.min(LONGEST_STALE) / 2.0) + 0.02 * elapsed.powi(3);
        self.held = if before == after { self.held + elapsed } else { 0.0 };
        let (slip, stale) = (self.slip() * speed, if self.held < LONGEST_STALE { self.held } else { 0.0 });
        let hop = |unit: Vector| Hop {
            time: fix.time,
            seconds: elapsed,
            error: error.dot(&unit),
            lever: lever.dot(&unit),
            doubt,
            speed,
            slip,
            stale,
        };
        // A glider can circle between two reports, and then which way it went is unknown.
        if before.dot(&after) < SHARPEST_TURN * before.norm() * after.norm() {
            self.learn_roughness(error, speed);
            return self.restart(last, fix);
        }
        let right = Vector::new(forward.y, -forward.x);
        let found = [(self.along.push(hop(forward), &ALONG), forward), (self.across.push(hop(right), &ACROSS), right)];
        let found = found.map(|(found, unit)| found.map(|(sign, from, size)| (sign, from, size * unit)));
        if found.iter().flatten().all(|(sign, ..)| *sign != Sign::Drift) {
            self.learn_roughness(error, speed);
        }
        let (sign, from, size) = match found {
            [Some(along), Some(across)] if along.0 == across.0 => (along.0, along.1.min(across.1), along.2 + across.2),
            [along, across] => along.or(across)?,
        };
        Some(Symptom { sign, channel: LATITUDE, from, to: fix.time, size: size.norm() })
    }

    fn learn_roughness(&mut self, error: Vector, speed: f64) {
        self.hops = (self.hops + 1.0).min(ROUGHNESS_HOPS);
        self.roughness += ((error.norm() / speed.max(20.0)).min(ROUGHEST) - self.roughness) / self.hops;
    }

    /// Where the path between two fixes is unknown, the second need only be within reach of the first.
    fn restart(&mut self, last: Fix, fix: Fix) -> Option<Symptom> {
        self.along.restart();
        self.across.restart();
        let (moved, elapsed) = (last.place.offset_to(fix.place), seconds(fix.time - last.time));
        // It may have flown faster in between, the more so the longer that was.
        let fastest =
            last.velocity.zip(fix.velocity).map(|(before, after)| 1.5 * before.norm().max(after.norm()) + elapsed);
        let reach = fastest.unwrap_or(f64::MAX).min(*LIMITS[GROUND_SPEED].end()) * (elapsed + 5.0) + 1000.0;
        let is_too_far = moved.norm() > reach && fix.place.latitude.abs() <= HIGHEST_LATITUDE;
        is_too_far.then(|| Symptom::at(fix.time, Sign::Jump, LATITUDE, moved.norm()))
    }
}

fn frozen(last: Fix, state: &State, changed: Time) -> Option<Symptom> {
    let speed = state.speed.or(last.velocity.map(|velocity| velocity.norm()))?;
    let moved = speed * seconds(state.time - last.time);
    let patience = if state.age.is_some() { FROZEN_AFTER_IF_DATED } else { FROZEN_AFTER };
    if state.time - last.time < patience || moved < LEAST_MOVE || speed < 2.0 {
        return None;
    }
    // Feeds repeat the last report of an aircraft that has gone out of range, as most do when they descend to land.
    // Only in level flight, and from a feed that gives no age, can that not be told from a frozen position.
    let sign = match changed - last.time {
        LIVES_AFTER.. => Sign::Frozen,
        _ if state.age.is_none() && state.climb.is_none_or(|climb| climb.abs() < 1.0) => Sign::Repeated,
        _ => return None,
    };
    Some(Symptom { sign, channel: LATITUDE, from: last.time, to: state.time, size: moved })
}
