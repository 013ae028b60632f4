//! Recovers capacity, state of charge and the drop across the cell's resistances from part of a discharge.
//!
//! ```text
//! voltage(drawn) = curve(depth) + lift(depth)        depth = start + drawn / capacity
//! ```
//!
//! `curve` is the last whole discharge: open-circuit voltage less the circuit's drop as it was then. `lift` is how that
//! drop has changed since. The solve is an iterated Kalman update, so the caller's prior says what may have changed.

use nalgebra::{SMatrix, SVector};
use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::discharge::Discharge;

/// `lift` is linear between this many depths.
pub const KNOTS: usize = 9;
// Positions in a belief. Capacity is a logarithm, and its trend is per cycle.
pub const CAPACITY: usize = 0;
pub const TREND: usize = 1;
const START: usize = 2;
pub const LIFT: usize = 3;
const UNKNOWNS: usize = LIFT + KNOTS;

const PROBES: usize = 16;
const ROUNDS: usize = 6;
const STARTS_TRIED: usize = 30;
/// How well a curve repeats, in volts and in depth.
const VOLTAGE_ERROR: f64 = 0.006;
const DEPTH_ERROR: f64 = 0.008;
/// The share of the correction for a different load that one resistance gets wrong.
const LOAD_ERROR: f64 = 0.5;

pub type Vector = SVector<f64, UNKNOWNS>;
pub type Matrix = SMatrix<f64, UNKNOWNS, UNKNOWNS>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Belief {
    pub mean: Vector,
    pub covariance: Matrix,
}

impl Belief {
    pub fn capacity(&self) -> f64 {
        self.mean[CAPACITY].exp()
    }

    /// The depth at which the discharge began.
    pub fn start(&self) -> f64 {
        self.mean[START]
    }

    /// In volts, over the middle of the curve.
    pub fn lift(&self) -> f64 {
        self.mean.fixed_rows::<{ KNOTS - 4 }>(LIFT + 2).mean()
    }
}

pub struct Solution {
    pub belief: Belief,
    /// The root mean square of what is left unexplained, in standard errors.
    pub misfit: f64,
}

/// A vector that lifts each depth by `volts(depth)`.
pub fn lifting(volts: impl Fn(f64) -> f64) -> Vector {
    Vector::from_fn(|row, _| row.checked_sub(LIFT).map_or(0.0, |knot| volts(knot as f64 / (KNOTS - 1) as f64)))
}

/// The covariance of a lift that is the same at every depth, plus one that varies smoothly.
pub fn lift_covariance(even_volts: f64, varying_volts: f64) -> Matrix {
    const SMOOTH_KNOTS: f64 = 1.5;
    Matrix::from_fn(|row, column| {
        let nearness = (-0.5 * (row.abs_diff(column) as f64 / SMOOTH_KNOTS).powi(2)).exp();
        if row.min(column) < LIFT { 0.0 } else { even_volts.powi(2) + varying_volts.powi(2) * nearness }
    })
}

/// What multiplies a belief's mean to give the lift at a depth.
fn weights_at(depth: f64) -> Vector {
    lifting(|knot| (1.0 - (depth.clamp(0.0, 1.0) - knot).abs() * (KNOTS - 1) as f64).max(0.0))
}

/// `None` if no cell could have given this discharge.
pub fn solve(curve: &Curve, discharge: &Discharge, is_from_full: bool, ohms: f64, prior: &Belief) -> Option<Solution> {
    let (load, conditions) = (curve.conditions.load, discharge.conditions());
    let probes: [(f64, f64); PROBES] = std::array::from_fn(|probe| {
        let drawn = discharge.end.drawn * probe as f64 / (PROBES - 1) as f64;
        (drawn, discharge.voltage_at(drawn, load, ohms))
    });
    let swing = if conditions.is_steady && curve.conditions.is_steady { 0.0 } else { conditions.load };
    let load_error = LOAD_ERROR * ohms * ((conditions.load - load).abs() + swing);
    let variance = |slope: f64| VOLTAGE_ERROR.powi(2) + (DEPTH_ERROR * slope).powi(2) + load_error.powi(2);

    let Belief { mean: mut expected, mut covariance } = prior.clone();
    covariance.row_mut(START).fill(0.0);
    covariance.column_mut(START).fill(0.0);
    covariance[(START, START)] = if is_from_full { 0.003_f64 } else { 0.1 }.powi(2);
    expected[START] = if is_from_full { 0.0 } else { likeliest_start(curve, &probes, prior) };

    let (mut mean, mut solution) = (expected, None);
    for _ in 0..ROUNDS {
        let mut slopes = SMatrix::<f64, PROBES, UNKNOWNS>::zeros();
        let (mut misses, mut variances) = (SVector::<f64, PROBES>::zeros(), SVector::<f64, PROBES>::zeros());
        for (probe, (drawn, voltage)) in probes.into_iter().enumerate() {
            let share = drawn / mean[CAPACITY].exp();
            let ((plain, slope), mut row) = (curve.at(mean[START] + share), weights_at(mean[START] + share));
            (misses[probe], variances[probe]) = (voltage - plain - row.dot(&mean), variance(slope));
            (row[CAPACITY], row[START]) = (-slope * share, slope);
            slopes.set_row(probe, &row.transpose());
        }
        let spread = slopes * covariance * slopes.transpose() + SMatrix::from_diagonal(&variances);
        let gain = spread.cholesky()?.solve(&(slopes * covariance)).transpose();
        mean = expected + gain * (misses + slopes * (mean - expected));
        let left = covariance - gain * slopes * covariance;
        let misfit = misses.component_mul(&misses).component_div(&variances).mean().sqrt();
        solution = Some(Solution { belief: Belief { mean, covariance: (left + left.transpose()) / 2.0 }, misfit });
    }
    let is_near = (mean - expected).iter().all(|change| change.abs() < 2.0);
    solution.filter(|solution| is_near && solution.misfit.is_finite())
}

fn likeliest_start(curve: &Curve, probes: &[(f64, f64); PROBES], prior: &Belief) -> f64 {
    let room = (1.0 - probes[PROBES - 1].0 / prior.capacity()).max(0.0) + 0.02;
    let cost = |start: f64| -> f64 {
        let miss = |(drawn, voltage): &(f64, f64)| {
            let depth = start + drawn / prior.capacity();
            let (plain, slope) = curve.at(depth);
            ((plain + weights_at(depth).dot(&prior.mean) - voltage) / (1.0 + slope.abs())).powi(2)
        };
        probes.iter().map(miss).sum()
    };
    let starts = (0..STARTS_TRIED).map(|step| room * step as f64 / (STARTS_TRIED - 1) as f64);
    starts.map(|start| (cost(start), start)).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, start)| start)
}
