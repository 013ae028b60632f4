//! Holds each altitude against the last and the vertical rate, and satellite altitude against barometric.

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::LONGEST_HOP;
use super::axis::{Axis, Limits};
use super::drift::Tolerance;
use super::hop::Hop;
use super::jumps::{Found, Gate, Jumps};
use crate::flight::evidence::{Sign, Symptom};
use crate::flight::state::State;
use crate::flight::{ALTITUDE, GEO_ALTITUDE, seconds};

/// The rate may be a satellite's while the altitude is barometric, and the two scales differ by up to a tenth.
const VERTICAL: Limits = Limits {
    gate: Gate { jump: (32.0, 0.7), stray: (300.0, 5.0) },
    tolerance: Tolerance { jitter: (150.0, 4.0), rate: (1.5, 0.2) },
};
const SEPARATION: Gate = Gate { jump: (150.0, 5.0), stray: (1000.0, 5.0) };
/// In m/s. Feeds take altitudes that change faster for errors and hold the last, so those are not judged.
pub const STEEPEST: f64 = 35.0;
const AFTER_STEEP: Time = 30 * SECOND;
/// What an aircraft that gives no vertical rate may climb at, in m/s.
const UNKNOWN_CLIMB: f64 = 100.0;
/// An altitude is frozen once it should have changed by so many metres.
const FROZEN_METRES: f64 = 400.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Fix {
    time: Time,
    altitude: f64,
    climb: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Altitude {
    last: Option<Fix>,
    axis: Axis,
    steep_until: Option<Time>,
    /// Of satellite altitude from barometric, and when.
    separation: Option<(Time, f64)>,
    separation_jumps: Jumps,
}

impl Altitude {
    /// `slip` is the seconds that the feed's times may be off by.
    pub fn push(&mut self, state: &State, slip: f64) -> Option<Symptom> {
        let fix = Fix { time: state.time, altitude: state.altitude?, climb: state.climb };
        if fix.climb.is_some_and(|climb| climb.abs() > STEEPEST) {
            self.steep_until = Some(fix.time + AFTER_STEEP);
        }
        if self.steep_until.is_some_and(|until| fix.time < until) {
            self.axis.restart();
            (self.last, self.separation) = (None, None);
            return None;
        }
        let symptom = |channel, (sign, from, size): Found| Symptom { sign, channel, from, to: fix.time, size };
        let satellite = state.geo_altitude.and_then(|geo_altitude| self.judge_separation(fix, geo_altitude));
        let barometric = self.judge(fix, slip).map(|found| symptom(ALTITUDE, found));
        barometric.or(satellite.filter(|_| !self.axis.is_away()).map(|found| symptom(GEO_ALTITUDE, found)))
    }

    fn judge(&mut self, fix: Fix, slip: f64) -> Option<Found> {
        let last = self.last.replace(fix)?;
        let (elapsed, risen) = (seconds(fix.time - last.time), fix.altitude - last.altitude);
        let rates = last.climb.zip(fix.climb);
        if let Some((before, after)) =
            rates.filter(|(before, after)| risen == 0.0 && before.min(*after).max(-before.max(*after)) > 1.0)
        {
            self.last = Some(last);
            let expected = elapsed * before.abs().min(after.abs());
            return (expected > FROZEN_METRES && fix.time - last.time > LONGEST_HOP).then_some((
                Sign::Frozen,
                last.time,
                expected,
            ));
        }
        if fix.time - last.time > LONGEST_HOP {
            self.axis.restart();
            return (risen.abs() > UNKNOWN_CLIMB * elapsed).then_some((Sign::Jump, fix.time, risen));
        }
        let hop = Hop { time: fix.time, seconds: elapsed, error: risen, ..Hop::default() };
        let hop = match rates {
            Some((before, after)) => Hop {
                error: risen - elapsed * (before + after) / 2.0,
                lever: (after - before) / 2.0,
                doubt: elapsed * ((after - before).abs() / 6.0 + 0.1 * elapsed),
                slip: slip * (before.abs().max(after.abs()) + 3.0),
                speed: before.abs().max(after.abs()),
                ..hop
            },
            None => {
                let reach = UNKNOWN_CLIMB * elapsed;
                Hop { error: risen - risen.clamp(-reach, reach), speed: UNKNOWN_CLIMB, ..hop }
            }
        };
        self.axis.push(hop, &VERTICAL)
    }

    fn judge_separation(&mut self, fix: Fix, geo_altitude: f64) -> Option<Found> {
        let separation = geo_altitude - fix.altitude;
        let last = self.separation.replace((fix.time, separation)).filter(|last| fix.time - last.0 <= LONGEST_HOP);
        let Some((then, before)) = last else {
            self.separation_jumps.restart();
            return None;
        };
        let (seconds, speed) = (seconds(fix.time - then), fix.climb.map_or(STEEPEST, f64::abs));
        let hop = Hop { time: fix.time, seconds, error: separation - before, speed, ..Hop::default() };
        self.separation_jumps.push(hop, &SEPARATION)
    }
}
