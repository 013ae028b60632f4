//! Follows a cell's capacity from one discharge to the next, whole or partial.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::discharge::{Discharge, NEARLY_EMPTY_VOLTS};
use super::inverse::{self, Belief, CAPACITY, Matrix, TREND, Vector, lift_covariance, lifting};

/// Standard deviations of the change in one cycle: shares of capacity, then volts.
const CAPACITY_WANDER: f64 = 0.006;
const TREND_WANDER: f64 = 0.0001;
const EVEN_LIFT_WANDER: f64 = 0.01;
const VARYING_LIFT_WANDER: f64 = 0.0012;
const STARTING_TREND_ERROR: f64 = 0.002;
const FASTEST_TREND: f64 = 0.01;
/// The error of counting the charge of a whole discharge.
const COUNTING_ERROR: f64 = 0.004;
/// Cells differ in how their curves age, so a change seen only in partial discharges may be off by this share.
const AGEING_DOUBT: f64 = 0.15;
/// A partial discharge that the curve misses by more standard errors than this is not learnt from.
const WORST_MISFIT: f64 = 4.0;
/// A cell that rests within this of where it did when full is full.
const FULL_MARGIN_VOLTS: f64 = 0.06;
/// For a cell that has not been seen full. Those that stop at a lower voltage must be seen being charged.
const USUAL_FULL_VOLTS: f64 = 4.18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gauge {
    /// The last whole discharge that was sound.
    pub curve: Curve,
    belief: Belief,
}

pub fn is_from_full(discharge: &Discharge, curve: Option<&Curve>) -> bool {
    let full = curve.and_then(|curve| curve.rested).map_or(USUAL_FULL_VOLTS, |rested| rested.min(USUAL_FULL_VOLTS));
    discharge.outset.held.is_some()
        || discharge.outset.rested.is_some_and(|rested| rested > full.max(4.0) - FULL_MARGIN_VOLTS)
}

/// Whether it went from full to as empty as this cell is ever taken.
pub fn is_whole(discharge: &Discharge, curve: Option<&Curve>) -> bool {
    let empty = curve.map_or(NEARLY_EMPTY_VOLTS, |curve| (curve.end_voltage + 0.05).min(NEARLY_EMPTY_VOLTS));
    is_from_full(discharge, curve) && discharge.end.voltage <= empty.max(super::discharge::EMPTY_VOLTS)
}

/// How a belief moves with a change in the logarithm of capacity. A cell that loses capacity gains resistance, and
/// most of all towards empty.
fn ageing() -> Vector {
    let mut change = lifting(|depth| 0.27 * (1.0 - 0.7 * (-10.0 * depth).exp()) + 0.4 * depth.powi(4));
    change[CAPACITY] = 1.0;
    change
}

impl Gauge {
    pub fn new(curve: Curve) -> Self {
        let mut belief = Belief::default();
        belief.mean[CAPACITY] = curve.capacity.ln();
        belief.covariance[(CAPACITY, CAPACITY)] = COUNTING_ERROR.powi(2);
        belief.covariance[(TREND, TREND)] = STARTING_TREND_ERROR.powi(2);
        Self { curve, belief }
    }

    pub fn capacity(&self) -> f64 {
        self.belief.capacity()
    }

    /// The standard deviation of [`Self::capacity`], as a share of it.
    pub fn error(&self) -> f64 {
        let since_whole = AGEING_DOUBT * (self.capacity() / self.curve.capacity).ln();
        self.belief.covariance[(CAPACITY, CAPACITY)].max(0.0).sqrt().hypot(since_whole).min(1.0)
    }

    /// Ages the cell by one cycle.
    pub fn advance(&mut self) {
        let (ageing, Belief { mean, covariance }) = (ageing(), &mut self.belief);
        // With nothing to go on for long, the trend would carry the capacity off.
        if covariance[(CAPACITY, CAPACITY)] > 0.1 {
            return;
        }
        let mut step = Matrix::identity();
        step.set_column(TREND, &(step.column(TREND) + ageing));
        mean[TREND] = mean[TREND].clamp(-FASTEST_TREND, FASTEST_TREND);
        *mean = step * *mean;
        *covariance = step * *covariance * step.transpose()
            + ageing * ageing.transpose() * CAPACITY_WANDER.powi(2)
            + lift_covariance(EVEN_LIFT_WANDER, VARYING_LIFT_WANDER);
        covariance[(TREND, TREND)] += TREND_WANDER.powi(2);
    }

    pub fn take_whole(&mut self, curve: Curve) {
        let Belief { mean, covariance } = &self.belief;
        let variance = covariance[(CAPACITY, CAPACITY)] + COUNTING_ERROR.powi(2);
        let is_comparable = curve.conditions.is_like(&self.curve.conditions);
        let gain = if is_comparable { covariance[(TREND, CAPACITY)] / variance } else { 0.0 };
        let miss = (curve.capacity.ln() - mean[CAPACITY]).clamp(-3.0 * variance.sqrt(), 3.0 * variance.sqrt());
        let (trend, doubt) = (mean[TREND] + gain * miss, covariance[(TREND, TREND)] - gain * gain * variance);
        *self = Self::new(curve);
        (self.belief.mean[TREND], self.belief.covariance[(TREND, TREND)]) = (trend, doubt);
    }

    /// Says whether the discharge could be matched to the curve.
    pub fn take_partial(&mut self, discharge: &Discharge, ohms: f64) -> bool {
        let is_from_full = is_from_full(discharge, Some(&self.curve));
        let solution = inverse::solve(&self.curve, discharge, is_from_full, ohms, &self.belief);
        let solution = solution.filter(|solution| solution.misfit < WORST_MISFIT);
        solution.map(|solution| self.belief = solution.belief).is_some()
    }
}
