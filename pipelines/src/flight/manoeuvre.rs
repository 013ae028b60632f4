//! How unlike its own past an aircraft's latest accelerations are.

use driftline_operators::domain::Observation;
use serde::{Deserialize, Serialize};

use super::evidence::Sample;
use super::geo::bearing;
use super::{GROUND_SPEED, TRACK, VERTICAL_RATE, seconds};

/// Level and upwards, in m/s². Four times these is past anything in ordinary airline flying.
const LEAST_SCALES: [f64; 2] = [2.2, 1.0];
/// In seconds.
const SCALE_MEMORY: f64 = 120.0;
const DESCENT_MEMORY: f64 = 45.0;
/// In m/s: an approach is slower than the first, and a climb out of it is measured in the second.
const APPROACH_SPEED: f64 = 105.0;
const REVERSAL_SCALE: f64 = 2.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manoeuvres {
    mean_squares: [f64; 2],
    mean_climb: f64,
    /// The channel, what was expected of it, its value, and the surprise.
    latest: (usize, f64, f64, f64),
}

impl Manoeuvres {
    pub fn push(&mut self, before: &Sample, now: &Sample) {
        let (elapsed, was, is) = (seconds(now.time - before.time), before.level_velocity(), now.level_velocity());
        let accelerations = [(is - was).norm() / elapsed, (now.climb() - before.climb()).abs() / elapsed];
        let [level, upward] = std::array::from_fn(|axis| {
            let scale = self.mean_squares[axis].sqrt().max(LEAST_SCALES[axis]);
            let square = accelerations[axis].min(6.0 * scale).powi(2);
            self.mean_squares[axis] += (square - self.mean_squares[axis]) * (elapsed / SCALE_MEMORY).min(1.0);
            accelerations[axis] / scale
        });
        // A go-around is gentle. What is unusual is that it climbs out of an approach.
        let goes_around = self.mean_climb < -1.0 && now.climb() > 5.0 && (40.0..APPROACH_SPEED).contains(&is.norm());
        let reversal = if goes_around { (now.climb() - self.mean_climb) / REVERSAL_SCALE } else { 0.0 };

        self.latest = if reversal > level.max(upward) {
            (VERTICAL_RATE, self.mean_climb, now.climb(), reversal)
        } else if upward > level {
            (VERTICAL_RATE, before.climb(), now.climb(), upward)
        } else if (is.norm() - was.norm()).abs() > 0.7 * (is - was).norm() {
            (GROUND_SPEED, was.norm(), is.norm(), level)
        } else {
            (TRACK, bearing(was), bearing(is), level)
        };
        self.mean_climb += (now.climb() - self.mean_climb) * (elapsed / DESCENT_MEMORY).min(1.0);
    }

    /// For when no new sample can bear it out.
    pub fn calm(&mut self) {
        self.latest.3 = 0.0;
    }

    pub fn observation(&self) -> Observation {
        let (channel, expected, observed, surprise) = self.latest;
        Observation { channel, expected, observed, surprise, suspect: None }
    }
}
