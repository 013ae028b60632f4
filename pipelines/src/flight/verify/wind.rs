//! The wind that lets an aircraft turn at a steady airspeed.
//!
//! Ground velocities then lie on a circle about the wind. A straight path shows one point of it, and no wind.

use nalgebra::{Matrix3, Vector3};

use crate::flight::geo::Vector;

/// The mean of the unit headings must be shorter than this, which takes a turn of about 220°.
const MOST_STRAIGHT: f64 = 0.5;
/// In m/s. A slower vehicle may be a drone, which holds its course over the ground.
const SLOWEST: f64 = 18.0;
/// In m/s. Otherwise the airspeed changed, which can pass for any wind.
const WORST_FIT: f64 = 1.5;

pub fn wind(velocities: &[Vector]) -> Option<Vector> {
    let count = velocities.len() as f64;
    let straightness = velocities.iter().map(|velocity| velocity.normalize()).sum::<Vector>().norm() / count;
    if count < 8.0 || straightness > MOST_STRAIGHT || velocities.iter().any(|velocity| velocity.norm() < SLOWEST) {
        return None;
    }
    // |v|² = 2 v·w + (airspeed² - |w|²) is linear in the wind.
    let row = |velocity: &Vector| (2.0 * velocity).push(1.0);
    let normal: Matrix3<f64> = velocities.iter().map(|velocity| row(velocity) * row(velocity).transpose()).sum();
    let target: Vector3<f64> = velocities.iter().map(|velocity| row(velocity) * velocity.norm_squared()).sum();
    let solution = normal.cholesky()?.solve(&target);
    let wind = solution.xy();
    let airspeed = (solution.z + wind.norm_squared()).sqrt();
    let misfit = velocities.iter().map(|velocity| ((velocity - wind).norm() - airspeed).powi(2)).sum::<f64>() / count;
    (misfit.sqrt() <= WORST_FIT).then_some(wind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flight::geo::direction;

    #[test]
    fn a_turn_shows_the_wind_and_a_straight_path_does_not() {
        let blowing = Vector::new(12.0, -7.0);
        let flown = |turn: f64| (0..30).map(|at| 90.0 * direction(turn * f64::from(at)) + blowing).collect::<Vec<_>>();
        assert!((wind(&flown(10.0)).unwrap() - blowing).norm() < 0.01);
        assert_eq!(wind(&flown(0.5)), None);
    }
}
