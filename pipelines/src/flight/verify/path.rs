//! The inverse problem: the accelerations that best take a point mass through the reports.
//!
//! Each axis is linear, so a Rauch-Tung-Striebel smoother gives the exact least-squares answer in one pass each way.

use nalgebra::{Matrix2, Vector2, Vector3};

use crate::flight::evidence::Sample;
use crate::flight::geo::Vector;
use crate::flight::seconds;

/// The seconds by which velocity may trail position. The one that fits best is taken.
const LAGS: [f64; 7] = [0.0, -1.0, 1.0, -2.0, 2.0, -3.0, 3.0];
/// The usual size of the acceleration from one report to the next, in m/s².
const PUSH: f64 = 5.0;
/// The power of what varies about it, in m²/s³. More would let the path swerve between reports to fit anything.
const AGILITY: f64 = 0.3;
/// Misfit is taken over so many reports in a row, or the sound ones would dilute a fault.
const STRETCH: usize = 8;

/// One report on one axis: position and velocity, with their standard errors.
#[derive(Clone, Copy, Debug)]
struct Measured {
    seconds: f64,
    value: Vector2<f64>,
    error: Vector2<f64>,
}

pub struct Path {
    /// At each sample: east, north and up.
    pub velocities: Vec<Vector3<f64>>,
    /// From each sample to the next.
    pub accelerations: Vec<Vector3<f64>>,
    pub lag: f64,
    /// Level and vertical: the root mean square of what the path misses the reports by at worst, in standard errors.
    pub misfit: [f64; 2],
}

impl Path {
    pub fn through(samples: &[Sample]) -> Self {
        let mut travelled = Vector::zeros();
        let places: Vec<_> = (0..samples.len())
            .map(|at| {
                travelled += samples[at.saturating_sub(1)].place().offset_to(samples[at].place());
                Vector3::new(travelled.x, travelled.y, samples[at].altitude.into())
            })
            .collect();
        let solve = |axis: usize, lag: f64| {
            let measure = |(sample, place): (&Sample, &Vector3<f64>)| {
                let velocity = f64::from(sample.velocity[axis]);
                let (speed, floor) =
                    if axis < 2 { (sample.level_velocity().norm(), 30.0) } else { (velocity.abs(), 15.0) };
                Measured {
                    seconds: seconds(sample.time - samples[0].time),
                    value: Vector2::new(place[axis] - lag * velocity, velocity),
                    error: Vector2::new(floor + 0.5 * speed, 1.0 + 0.003 * speed),
                }
            };
            smooth(&samples.iter().zip(&places).map(measure).collect::<Vec<_>>())
        };
        let level = LAGS.into_iter().map(|lag| (lag, solve(0, lag), solve(1, lag)));
        let (lag, east, north) =
            level.min_by(|a, b| (a.1.1 + a.2.1).total_cmp(&(b.1.1 + b.2.1))).expect("there are lags");
        let up = solve(2, 0.0);
        let velocities: Vec<_> =
            (0..samples.len()).map(|at| Vector3::new(east.0[at].y, north.0[at].y, up.0[at].y)).collect();
        let acceleration =
            |at: usize| (velocities[at] - velocities[at - 1]) / seconds(samples[at].time - samples[at - 1].time);
        let accelerations = (1..samples.len()).map(acceleration).collect();
        Self { velocities, accelerations, lag, misfit: [(east.1 + north.1).sqrt(), up.1.sqrt()] }
    }
}

/// How a state moves on, and its spread: from a steady push, and from what varies within the interval.
fn motion(seconds: f64) -> (Matrix2<f64>, Matrix2<f64>) {
    let push = PUSH * Vector2::new(seconds.powi(2) / 2.0, seconds);
    let noise = Matrix2::new(seconds.powi(3) / 3.0, seconds.powi(2) / 2.0, seconds.powi(2) / 2.0, seconds);
    (Matrix2::new(1.0, seconds, 0.0, 1.0), push * push.transpose() + AGILITY * noise)
}

/// The states, and their mean squared misfit where that is worst.
fn smooth(measured: &[Measured]) -> (Vec<Vector2<f64>>, f64) {
    let variance = |report: &Measured| Matrix2::from_diagonal(&report.error.component_mul(&report.error));
    let inverse = |matrix: Matrix2<f64>| matrix.try_inverse().unwrap_or_default();
    let (mut states, mut covariance) = (vec![measured[0].value], variance(&measured[0]));
    let mut links = Vec::with_capacity(measured.len());
    for pair in measured.windows(2) {
        let (step, noise) = motion(pair[1].seconds - pair[0].seconds);
        let (predicted, spread) = (step * states[states.len() - 1], step * covariance * step.transpose() + noise);
        links.push((predicted, covariance * step.transpose() * inverse(spread)));
        let gain = spread * inverse(spread + variance(&pair[1]));
        states.push(predicted + gain * (pair[1].value - predicted));
        covariance = gain * variance(&pair[1]);
    }
    for (at, (predicted, gain)) in links.iter().enumerate().rev() {
        let correction = gain * (states[at + 1] - predicted);
        states[at] += correction;
    }
    let misses = states.iter().zip(measured).map(|(state, report)| (state - report.value).component_div(&report.error));
    let squares: Vec<_> = misses.map(|miss| miss.norm_squared()).collect();
    let stretch = STRETCH.min(squares.len());
    let misfit =
        squares.windows(stretch).map(|squares| squares.iter().sum::<f64>() / stretch as f64).fold(0.0, f64::max);
    (states, misfit)
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_smoother_matches_dense_least_squares() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        let report = |at| Measured {
            seconds: 6.0 * f64::from(at) + rng.random_range(0.0..4.0),
            value: Vector2::new(rng.random_range(0.0..900.0), rng.random_range(-30.0..30.0)),
            error: Vector2::new(rng.random_range(10.0..90.0), rng.random_range(1.0..3.0)),
        };
        let measured: Vec<_> = (0..12).map(report).collect();
        let (mut normal, mut target) = (DMatrix::<f64>::zeros(24, 24), DVector::zeros(24));
        for (row, report) in (0..24).map(|row| (row, measured[row / 2])) {
            normal[(row, row)] += report.error[row % 2].powi(-2);
            target[row] = report.value[row % 2] * report.error[row % 2].powi(-2);
        }
        for at in 1..12 {
            let (step, noise) = motion(measured[at].seconds - measured[at - 1].seconds);
            let mut forcing = DMatrix::zeros(2, 24);
            forcing.fixed_view_mut::<2, 2>(0, 2 * at - 2).copy_from(&-step);
            forcing.fixed_view_mut::<2, 2>(0, 2 * at).fill_with_identity();
            normal += forcing.transpose() * noise.try_inverse().unwrap() * forcing;
        }
        let dense = normal.lu().solve(&target).unwrap();
        let smoothed = smooth(&measured).0;
        assert!((0..24).all(|row| (smoothed[row / 2][row % 2] - dense[row]).abs() < 1e-6));
    }
}
