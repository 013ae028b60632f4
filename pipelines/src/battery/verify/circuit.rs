//! Least-squares fits of the equivalent circuit and of its thermal node to a short run of readings.

use nalgebra::{DMatrix, DVector};

use crate::battery::discharge::Point;

/// The time constant of the circuit's resistor-capacitor pair, in seconds.
const POLARISING_SECONDS: f64 = 60.0;

/// One reading, with time since the one before. Current may be in amperes or in multiples of the capacity.
#[derive(Clone, Copy)]
pub struct Drive {
    pub seconds: f64,
    pub current: f64,
    pub voltage: f64,
}

pub struct Circuit {
    /// Volts for each unit of current: at once, and once the cell has polarised.
    pub series: f64,
    pub polarisation: f64,
    pub misfit_volts: f64,
}

/// The coefficients, and the root mean square of what they leave. Those that the rows do not pin down are zero.
fn least_squares<const TERMS: usize>(rows: &[([f64; TERMS], f64)]) -> Option<(DVector<f64>, f64)> {
    let terms = DMatrix::from_fn(rows.len(), TERMS, |row, term| rows[row].0[term]);
    let targets = DVector::from_fn(rows.len(), |row, _| rows[row].1);
    let mut normal = terms.tr_mul(&terms);
    (0..TERMS).for_each(|term| normal[(term, term)] = normal[(term, term)] * (1.0 + 1e-9) + 1e-6);
    let coefficients = normal.cholesky()?.solve(&terms.tr_mul(&targets));
    let misfit = (terms * &coefficients - targets).norm() / (rows.len() as f64).sqrt();
    (rows.len() > 2 * TERMS && misfit.is_finite()).then_some((coefficients, misfit))
}

/// The open-circuit voltage is a cubic in the charge passed.
pub fn fit_circuit(drives: &[Drive]) -> Option<Circuit> {
    let (mut charge, mut polarised) = (0.0, drives.first()?.current);
    let scale = drives.iter().map(|drive| (drive.current * drive.seconds).abs()).sum::<f64>().max(1e-9);
    let row = |drive: &Drive| {
        charge += drive.current * drive.seconds / scale;
        polarised += (drive.current - polarised) * -(-drive.seconds / POLARISING_SECONDS).exp_m1();
        ([drive.current, polarised, 1.0, charge, charge.powi(2), charge.powi(3)], drive.voltage - drives[0].voltage)
    };
    let (found, misfit_volts) = least_squares(&drives.iter().map(row).collect::<Vec<_>>())?;
    Some(Circuit { series: found[0], polarisation: found[1], misfit_volts })
}

pub struct Thermal {
    /// How fast this discharge's load warms the cell before any heat is lost.
    pub kelvin_per_hour: f64,
    pub misfit_kelvin: f64,
}

/// Heat goes with the square of the load, and leaves in proportion to the rise in temperature.
pub fn fit_thermal(points: &[Point], load: f64) -> Option<Thermal> {
    let start = points.first()?.temperature?;
    let (mut heat, mut loss, mut rows) = (0.0, 0.0, Vec::new());
    for pair in points.windows(2) {
        let (hours, rise) = ((pair[1].seconds - pair[0].seconds) / 3600.0, pair[1].temperature? - start);
        heat += hours * (pair[1].load / load).powi(2);
        loss -= hours * rise;
        rows.push(([heat, loss], rise));
    }
    let (found, misfit_kelvin) = least_squares(&rows)?;
    Some(Thermal { kelvin_per_hour: found[0], misfit_kelvin })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_both_resistances_from_pulses() {
        let (mut polarised, mut charge) = (0.0, 0.0);
        let drive = |step: i32| {
            let current = if step / 10 % 2 == 0 { 0.0 } else { -2.0 };
            polarised += (current - polarised) * (1.0 - (-10.0 / POLARISING_SECONDS).exp());
            charge += current * 10.0 / 7200.0;
            Drive { seconds: 10.0, current, voltage: 4.0 + 0.7 * charge + 0.05 * current + 0.02 * polarised }
        };
        let found = fit_circuit(&(0..64).map(drive).collect::<Vec<_>>()).unwrap();
        assert!((found.series - 0.05).abs() < 1e-4 && (found.polarisation - 0.02).abs() < 1e-4);
    }

    #[test]
    fn recovers_the_heating_of_a_thermal_node() {
        let point = |step: i32| {
            let hours = f64::from(step) / 200.0;
            let temperature = Some(20.0 + 30.0 * 0.25 * (1.0 - (-hours / 0.25).exp()));
            Point { seconds: 3600.0 * hours, load: 2.0, temperature, ..Point::default() }
        };
        let found = fit_thermal(&(0..200).map(point).collect::<Vec<_>>(), 2.0).unwrap();
        assert!((found.kelvin_per_hour - 30.0).abs() < 1.0 && found.misfit_kelvin < 0.01);
    }
}
