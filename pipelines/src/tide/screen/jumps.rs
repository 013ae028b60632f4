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
/// Weather does not move water this far in a run of jumps.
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

/// Readings that are not believed, since a jump at `since` away from `from` metres.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Excursion {
    since: Time,
    from: f64,
    steady_readings: u32,
}

/// An autoregression on changes of the residual, learnt by normalised least mean squares, and tests on what it misses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Jumps {
    last: Option<(Time, f64)>,
    changes: SVector<f32, LAGS>,
    weights: SVector<f32, LAGS>,
    excursion: Option<Excursion>,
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
            excursion: None,
            usual: Average::guess(0.04, 0.5),
            recent: Average::guess(0.04, 0.5),
            roughness: 0.0,
            persistence: 0.0,
        }
    }

    /// Lets the next reading pass, when the last is no guide to it.
    pub fn forget(&mut self) {
        (self.last, self.excursion) = (None, None);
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

        let jumped = innovation.abs() > limit;
        if jumped {
            let from = last.1 + f64::from(predicted);
            self.excursion.get_or_insert(Excursion { since: time, from, steady_readings: 0 }).steady_readings = 0;
        } else {
            self.recent.add_square(innovation, 1.0, 12.0);
            if learning {
                self.learn(innovation, cadence);
            }
        }
        self.excursion.take_if(|excursion| {
            excursion.steady_readings += u32::from(!jumped);
            let believable = if excursion.steady_readings < 2 { limit } else { GROSS_JUMP_METRES.max(2.0 * limit) };
            (detided - excursion.from).abs() <= believable || time.saturating_sub(excursion.since) > 3 * DAY
        });

        let believed = if jumped { predicted } else { change as f32 };
        let rate = (hours(cadence) / 4.0).min(1.0 / 12.0);
        self.roughness += rate * (innovation.abs().min(limit) - self.roughness);
        self.persistence += rate * (f64::from(believed * self.changes[0]).signum() - self.persistence);
        self.changes.as_mut_slice().copy_within(..LAGS - 1, 1);
        self.changes[0] = believed;
        self.excursion.map(|excursion| if excursion.steady_readings < 2 { Fault::Spike } else { Fault::Offset })
    }

    fn learn(&mut self, innovation: f64, cadence: Time) {
        self.usual.add_square(innovation, hours(cadence), 180.0 * 24.0);
        let power = self.changes.norm_squared() + LAGS as f32 * (self.usual.mean as f32 + 1e-6);
        self.weights += self.changes * (2.0 * LEARNING_RATE * innovation as f32 / power);
    }
}
