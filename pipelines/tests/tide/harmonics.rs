//! The incremental fit against least squares on the whole record.

use driftline_operators::time::{HOUR, MINUTE, Time, YEAR};
use driftline_pipelines::tide::constituents::{CONSTITUENTS, COUNT, equilibrium};
use driftline_pipelines::tide::harmonics::HarmonicFit;
use driftline_pipelines::tide::simulate::Gauge;
use nalgebra::{Complex, DMatrix, DVector};

pub fn fitted(levels: &[(Time, f64)], cadence: Time) -> HarmonicFit {
    let mut fit = HarmonicFit::default();
    for &(time, level) in levels {
        let residual = level - fit.predict(time);
        fit.learn(residual, cadence as f64 / HOUR as f64);
    }
    fit
}

pub fn phasor((amplitude, lag_degrees): (f64, f64)) -> Complex<f64> {
    Complex::from_polar(amplitude, lag_degrees.to_radians())
}

#[test]
fn matches_batch_least_squares_through_gaps() {
    for (seed, cadence) in [(1, HOUR), (2, HOUR), (3, 30 * MINUTE)] {
        let readings = Gauge::new(seed, -YEAR / 2, cadence, Vec::new()).take_while(|reading| reading.time < YEAR);
        let outside_gaps = readings.filter(|reading| (reading.time / HOUR).rem_euclid(1000) > 70);
        let levels: Vec<(Time, f64)> = outside_gaps.map(|reading| (reading.time, reading.values[0])).collect();

        let row = |&(time, _): &(Time, f64)| equilibrium(time).into_iter().flat_map(|z| [z.re, z.im]).chain([1.0]);
        let design = DMatrix::from_iterator(2 * COUNT + 1, levels.len(), levels.iter().flat_map(row));
        let observed = DVector::from_iterator(levels.len(), levels.iter().map(|level| level.1));
        let batch = (&design * design.transpose()).cholesky().unwrap().solve(&(&design * observed));

        let fit = fitted(&levels, cadence);
        for (index, constituent) in CONSTITUENTS.iter().enumerate() {
            let expected = Complex::new(batch[2 * index], batch[2 * index + 1]);
            let error = (phasor(fit.constant(constituent.name).unwrap()) - expected).norm();
            assert!(error < 0.003, "seed {seed}: {} is off by {error} m", constituent.name);
        }
    }
}
