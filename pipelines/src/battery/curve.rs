//! The cell's own discharge curve, which stands in for a table of its chemistry.

use serde::{Deserialize, Serialize};

use super::discharge::{Conditions, Discharge};

const INTERVALS: usize = 128;

/// A discharge from full to empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    pub capacity: f64,
    pub conditions: Conditions,
    /// As in its [`super::discharge::Outset`].
    pub rested: Option<f64>,
    pub held: Option<f64>,
    pub end_voltage: f64,
    /// At even steps of depth: the share of `capacity` drawn.
    voltages: Vec<f64>,
}

impl Curve {
    pub fn new(whole: &Discharge, resistance: f64) -> Self {
        let (capacity, conditions) = (whole.end.drawn, whole.conditions());
        let voltage = |step| whole.voltage_at(capacity * step as f64 / INTERVALS as f64, conditions.load, resistance);
        let (rested, held, voltages) = (whole.outset.rested, whole.outset.held, (0..=INTERVALS).map(voltage).collect());
        Self { capacity, conditions, rested, held, end_voltage: whole.end.voltage, voltages }
    }

    /// The voltage at a depth, and its slope. It goes on straight past either end.
    pub fn at(&self, depth: f64) -> (f64, f64) {
        let place = depth * INTERVALS as f64;
        let index = (place as usize).min(INTERVALS - 1);
        let voltage = self.voltages[index] + (place - index as f64) * (self.voltages[index + 1] - self.voltages[index]);
        let (low, high) = (index.saturating_sub(1), (index + 2).min(INTERVALS));
        (voltage, (self.voltages[high] - self.voltages[low]) * INTERVALS as f64 / (high - low) as f64)
    }
}
