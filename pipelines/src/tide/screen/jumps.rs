//! Readings that move as this gauge's water does not, from one to the next.

use driftline_operators::domain::Fault;
use driftline_operators::time::{DAY, Time};
use nalgebra::SVector;
use serde::{Deserialize, Serialize};

use crate::tide::average::Average;
use crate::tide::hours;

/// Enough to span a lunar day of hourly readings, or a harbour's seiche at six minutes.
pub const LAGS: usize = 32;

const JUMP_SIGMAS: f64 = 6.5;
const LEAST_JUMP_METRES: f64 = 0.08;
/// No weather moves water this far between two readings.
const GROSS_JUMP_METRES: f64 = 2.5;
const LEARNING_RATE: f32 = 0.01;

/// The weight of each earlier change of the residual, newest first, in predicting the next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Predictor(pub [f32; LAGS]);

/// The change from one residual to another, shared out if readings are missing between them.
pub fn change_between(earlier: (Time, f64), later: (Time, f64), cadence: Time) -> f64 {
    let (elapsed, change) = (later.0.saturating_sub(earlier.0), later.1 - earlier.1);
    if elapsed > cadence { change * cadence as f64 / elapsed as f64 } else { change }
}

/// An autoregression on changes of the residual, learnt by normalised least mean squares, and tests on what it misses.
#[derive(Clone, Debug)]
pub struct Jumps {
    last: Option<(Time, f64)>,
    changes: SVector<f32, LAGS>,
    weights: SVector<f32, LAGS>,
    /// How far refused jumps have carried the readings, for how many, and since when.
    displaced: f64,
    refused: u32,
    refused_since: Time,
    /// Mean squares of the innovation: over months, and over the last dozen readings.
    usual: Average,
    recent: Average,
    /// Over some hours: the mean size of the innovation, and the mean product of the signs of successive changes.
    roughness: f64,
    persistence: f64,
}

impl Jumps {
    pub fn new() -> Self {
        Self {
            last: None,
            changes: SVector::zeros(),
            weights: SVector::zeros(),
            displaced: 0.0,
            refused: 0,
            refused_since: 0,
            usual: Average::guess(0.04, 0.5),
            recent: Average::guess(0.04, 0.5),
            roughness: 0.0,
            persistence: 0.0,
        }
    }

    /// Lets the next reading pass, when the last is no guide to it.
    pub fn forget(&mut self) {
        (self.last, self.displaced, self.refused) = (None, 0.0, 0);
    }

    pub fn predictor(&self) -> Predictor {
        Predictor(self.weights.into())
    }

    /// The usual size of an innovation, in metres.
    pub fn usual(&self) -> f64 {
        self.usual.root().max(1e-3)
    }

    /// Whether the last hours have been far rougher than usual, and back and forth as white noise is.
    pub fn is_noisy(&self) -> bool {
        self.persistence < -0.15 && self.roughness > 0.015 && self.roughness.powi(2) > 9.0 * self.usual.mean
    }

    /// Tests a reading, and learns from it if it passes and `learning` is set.
    ///
    /// Water that stays where it jumped to is believed on the third reading, or after three days if the jump was gross.
    pub fn push(&mut self, time: Time, detided: f64, cadence: Time, learning: bool) -> Option<Fault> {
        let last = self.last.replace((time, detided))?;
        let (change, predicted) = (change_between(last, (time, detided), cadence), self.weights.dot(&self.changes));
        let innovation = change - f64::from(predicted);
        let limit = (JUMP_SIGMAS * self.usual.mean.max(self.recent.mean).sqrt()).max(LEAST_JUMP_METRES);
        let gross = GROSS_JUMP_METRES.max(2.0 * limit);

        let mut fault = None;
        let mut believed = change as f32;
        if innovation.abs() > limit {
            believed = predicted;
            self.displaced += innovation;
        } else {
            self.recent.add_square(innovation, 1.0, 12.0);
            if learning {
                self.learn(innovation, cadence);
            }
        }
        if self.refused == 0 {
            self.refused_since = time;
        }
        let is_gross = self.displaced.abs() > gross && time.saturating_sub(self.refused_since) < 3 * DAY;
        if is_gross || (self.displaced.abs() > limit && self.refused < 2) {
            fault = Some(if self.refused < 2 { Fault::Spike } else { Fault::Offset });
            self.refused += 1;
        } else {
            (self.displaced, self.refused) = (0.0, 0);
        }

        let rate = (hours(cadence) / 4.0).min(1.0 / 12.0);
        self.roughness += rate * (innovation.abs().min(limit) - self.roughness);
        self.persistence += rate * (f64::from(believed * self.changes[0]).signum() - self.persistence);
        self.changes.as_mut_slice().copy_within(..LAGS - 1, 1);
        self.changes[0] = believed;
        fault
    }

    fn learn(&mut self, innovation: f64, cadence: Time) {
        self.usual.add_square(innovation, hours(cadence), 180.0 * 24.0);
        let power = self.changes.norm_squared() + LAGS as f32 * (self.usual.mean as f32 + 1e-6);
        self.weights += self.changes * (2.0 * LEARNING_RATE * innovation as f32 / power);
    }
}
