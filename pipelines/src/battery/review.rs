//! Sets a discharge from full to nearly empty beside the last sound one, to tell a changed cell from a changed sensor.

use driftline_operators::domain::Fault;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::discharge::Discharge;
use super::evidence::Symptom;
use super::habits::Habit;
use super::inverse::{self, Belief, CAPACITY, Solution, lift_covariance};
use super::{CURRENT, VOLTAGE};

/// Chargers repeat their hold voltage, and cyclers their current, far better than this.
const LEAST_OFFSET_VOLTS: f64 = 0.006;
const LEAST_GAIN_ERROR: f64 = 0.015;
/// One cycle's ordinary change in capacity, load and temperature.
const CAPACITY_SCATTER: f64 = 0.01;
const LOAD_SCATTER: f64 = 0.08;
const TEMPERATURE_SCATTER: f64 = 3.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    /// When the discharge was known to be over.
    pub time: Time,
    pub discharge: Discharge,
    pub before: Curve,
    /// The capacity that ageing alone would have left.
    pub expected_capacity: f64,
    pub first_capacity: f64,
    /// The most that the latest cycles bear out. After a dip, the way back to it is no gain.
    #[serde(default)]
    pub recent_capacity: f64,
    pub resistance: f64,
    /// If a fault got past the last review, the return to this is no second fault.
    pub usual: Habit,
}

impl Review {
    /// The solve with capacity and resistance left free.
    pub fn solve(&self) -> Option<Solution> {
        let mut prior = Belief { covariance: lift_covariance(0.3, 0.01), ..Belief::default() };
        (prior.mean[CAPACITY], prior.covariance[(CAPACITY, CAPACITY)]) = (self.discharge.end.drawn.ln(), 0.01);
        inverse::solve(&self.before, &self.discharge, true, self.resistance, &prior)
    }

    /// The logarithm of the charge delivered over that expected.
    pub fn capacity_change(&self) -> f64 {
        (self.discharge.end.drawn / self.expected_capacity).ln()
    }

    /// How far each channel's story lies from the last discharge's, in units of one cycle's ordinary change.
    pub fn departures(&self) -> [f64; 3] {
        let (now, before) = (self.discharge.conditions(), &self.before.conditions);
        [
            (self.discharge.end.drawn - self.expected_capacity).abs() / self.first_capacity / CAPACITY_SCATTER,
            if now.is_steady && before.is_steady { now.load_change(before).abs() / LOAD_SCATTER } else { 0.0 },
            now.warming(before).abs() / TEMPERATURE_SCATTER,
        ]
    }

    /// A fault of calibration that explains the discharge where no change in the cell does.
    pub fn miscalibration(&self) -> Option<Symptom> {
        let symptom = |fault, channel, size| Symptom {
            from: self.discharge.began,
            to: self.discharge.ended(),
            is_from_review: true,
            ..Symptom::at(self.time, fault, channel, size)
        };
        let gain = self.gain_error().map(|error| symptom(Fault::Gain, CURRENT, error));
        gain.or_else(|| self.offset().map(|volts| symptom(Fault::Drift, VOLTAGE, volts)))
    }

    /// A heavier load empties a cell sooner, and never gets more out of it. If the charge delivered has changed in
    /// step with the load, the discharge took as long as ever and only the meter has changed.
    fn gain_error(&self) -> Option<f64> {
        let (now, before) = (self.discharge.conditions(), &self.before.conditions);
        let change = now.load_change(before);
        let is_comparable = now.is_steady && before.is_steady && now.warming(before).abs() < TEMPERATURE_SCATTER;
        let is_in_step = (0.5..2.0).contains(&(self.capacity_change() / change));
        let is_unusual = self.usual.load.is_none_or(|usual| (now.load / usual).ln().abs() > LEAST_GAIN_ERROR);
        (is_comparable && is_unusual && change.abs() > LEAST_GAIN_ERROR && is_in_step).then(|| change.exp_m1())
    }

    /// Resistance moves the curve under load but not the charger's hold. A new setting moves the hold, and the charge
    /// stored, but not the curve. Only the meter moves both.
    fn offset(&self) -> Option<f64> {
        let held = self.discharge.outset.held?;
        let (moved, from_usual) = (held - self.before.held?, held - self.usual.held?);
        if moved.abs().min(from_usual.abs()) < LEAST_OFFSET_VOLTS
            || !self.discharge.conditions().is_like(&self.before.conditions)
        {
            return None;
        }
        (self.solve()?.belief.lift() / moved > 0.5).then_some(moved)
    }
}
