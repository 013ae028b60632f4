//! A reading that lies within what a cell can do, and what the cell's readings say about their own scales.

use std::collections::VecDeque;

use driftline_operators::keep;
use driftline_operators::time::{MINUTE, Time};
use serde::{Deserialize, Serialize};

use crate::quantile::median;

/// Over a longer time between readings, anything may have happened to the cell.
pub const GAP: Time = 5 * MINUTE;
/// Current sensors read up to this much at rest, in amperes and as a share of the largest current.
pub const RESTING_AMPERES: f64 = 0.01;
const RESTING_SHARE: f64 = 0.01;
/// A step in current of this share of the largest shows the cell's resistance.
const TELLING_STEP: f64 = 0.1;
const STEPS_KEPT: usize = 9;
/// Until a step has been seen, the largest current is taken to drop this many volts.
const STARTING_DROP: f64 = 0.3;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub time: Time,
    pub voltage: f64,
    /// Positive charges.
    pub current: f64,
    pub temperature: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Charge,
    Discharge,
    Rest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scales {
    largest_current: f64,
    /// The smallest change of voltage seen, which is the meter's last digit.
    resolution: Option<f64>,
    step_resistances: VecDeque<f64>,
    resistance: Option<f64>,
}

impl Scales {
    pub fn learn(&mut self, before: Option<Sample>, sample: Sample) {
        self.largest_current = self.largest_current.max(sample.current.abs());
        let Some(before) = before.filter(|before| sample.time - before.time <= GAP) else { return };
        let (volts, amperes) = (sample.voltage - before.voltage, sample.current - before.current);
        if volts != 0.0 {
            self.resolution = Some(self.resolution.map_or(volts.abs(), |least| least.min(volts.abs())));
        }
        let is_step = amperes.abs() > (TELLING_STEP * self.largest_current).max(5.0 * RESTING_AMPERES);
        // While a charger holds the voltage, the current falls without any answer from it.
        if is_step && volts * amperes.signum() > 0.005 {
            keep(&mut self.step_resistances, volts / amperes, STEPS_KEPT);
            self.resistance = median(self.step_resistances.iter().copied());
        }
    }

    pub fn phase(&self, current: f64) -> Phase {
        match (RESTING_SHARE * self.largest_current).max(RESTING_AMPERES) {
            resting if current > resting => Phase::Charge,
            resting if current < -resting => Phase::Discharge,
            _ => Phase::Rest,
        }
    }

    pub fn largest_current(&self) -> f64 {
        self.largest_current.max(RESTING_AMPERES)
    }

    pub fn resolution(&self) -> f64 {
        self.resolution.unwrap_or(0.0)
    }

    /// In ohms, once a step in the current has shown it.
    pub fn measured_resistance(&self) -> Option<f64> {
        self.resistance
    }

    pub fn resistance(&self) -> f64 {
        self.resistance.unwrap_or(STARTING_DROP / self.largest_current().max(0.1))
    }
}
