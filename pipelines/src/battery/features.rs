//! Encoder steps: the mean of each minute that has readings, with the time since the last such minute.
//!
//! A pause makes no steps, so a window holds the cell's latest hours of use however long it waited between them.

use driftline_operators::domain::{Quality, Steps};
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::PROFILE;
use super::sample::Sample;

pub const WIDTH: usize = PROFILE.features.len();
/// The centre and unit of voltage and of temperature.
const VOLTS: (f64, f64) = (3.7, 0.3);
const DEGREES: (f64, f64) = (25.0, 10.0);
const FASTEST_RATE: f64 = 20.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Features {
    minute: Time,
    minutes_since_last: Time,
    sums: [f64; 3],
    count: f64,
    is_suspect: bool,
}

impl Features {
    /// `one_c` is the current that counts as a rate of 1.
    pub fn push(&mut self, sample: Sample, one_c: f64, steps: &mut Steps) {
        let minute = sample.time.div_euclid(PROFILE.step);
        if self.count == 0.0 {
            (self.minute, self.minutes_since_last) = (minute, 1);
        } else if minute != self.minute {
            let [voltage, rate, temperature] = self.sums.map(|sum| (sum / self.count) as f32);
            let quality = if self.is_suspect { Quality::Suspect } else { Quality::Observed };
            steps.push(&[voltage, rate, temperature, (self.minutes_since_last as f32).ln(), 1.0], quality);
            *self = Self { minute, minutes_since_last: minute - self.minute, ..Self::default() };
        }
        self.sums[0] += (sample.voltage - VOLTS.0) / VOLTS.1;
        self.sums[1] += (sample.current / one_c).clamp(-FASTEST_RATE, FASTEST_RATE);
        self.sums[2] += sample.temperature.map_or(0.0, |degrees| (degrees - DEGREES.0) / DEGREES.1);
        self.count += 1.0;
    }

    pub fn suspect(&mut self) {
        self.is_suspect = true;
    }
}

/// A step in physical units.
pub struct Minute {
    pub voltage: f64,
    pub rate: f64,
    pub temperature: f64,
    pub follows_pause: bool,
}

impl Minute {
    pub fn of(step: &[f32]) -> Self {
        Self {
            voltage: VOLTS.0 + VOLTS.1 * f64::from(step[0]),
            rate: step[1].into(),
            temperature: DEGREES.0 + DEGREES.1 * f64::from(step[2]),
            follows_pause: step[3] > 1.0,
        }
    }
}
