//! What the time of year and the day's weather do to the mean level.

use std::f64::consts::TAU;

use driftline_operators::time::{Time, YEAR};
use nalgebra::{SMatrix, SVector};
use serde::{Deserialize, Serialize};

const MEMORY_DAYS: f64 = 5.0 * 365.0;
const TERMS: usize = 7;
/// One year's weather is not yet a season, so all but the mean are shrunk.
const RIDGE: [f64; TERMS] = [1e-9, 15.0, 15.0, 40.0, 40.0, 3.0, 3.0];

/// Signs of the day's weather that a wrong datum leaves alone: stormy spells pile water on some coasts, and a deeper
/// estuary lets more tide in. Both are near zero on an ordinary day.
pub type Signs = [f32; 2];

/// The cosine and sine of the yearly cycle, then of the half-yearly one.
pub fn harmonics(time: Time) -> [f64; 4] {
    let (sin, cos) = (TAU * time.rem_euclid(YEAR) as f64 / YEAR as f64).sin_cos();
    [cos, sin, cos * cos - sin * sin, 2.0 * sin * cos]
}

fn terms(time: Time, [roughness, gain]: Signs) -> SVector<f64, TERMS> {
    let [cos, sin, twice_cos, twice_sin] = harmonics(time);
    [1.0, cos, sin, twice_cos, twice_sin, roughness.into(), gain.into()].into()
}

/// A least-squares fit to daily levels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Season {
    normal: SMatrix<f64, TERMS, TERMS>,
    sums: SVector<f64, TERMS>,
    fitted: SVector<f64, TERMS>,
    /// How many have been learnt.
    pub days: f64,
}

impl Season {
    pub fn expected(&self, time: Time, signs: Signs) -> f64 {
        self.fitted.dot(&terms(time, signs))
    }

    pub fn learn(&mut self, time: Time, signs: Signs, level: f64) {
        let (terms, kept) = (terms(time, signs), 1.0 - 1.0 / MEMORY_DAYS);
        self.normal = self.normal * kept + terms * terms.transpose();
        self.sums = self.sums * kept + terms * level;
        self.days += 1.0;
        if let Some(factor) = (self.normal + SMatrix::from_diagonal(&RIDGE.into())).cholesky() {
            self.fitted = factor.solve(&self.sums);
        }
    }
}
