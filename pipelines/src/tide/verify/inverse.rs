//! The search for forcing that would drive a shelf to the observed residual.
//!
//! Each forcing is a few knots, and the surrogate gives the level's derivative by each. The priors have heavy tails, as
//! hurricanes lie far beyond three standard deviations. That makes the problem non-convex, and it is solved by
//! reweighted least squares from a random start. Bounds enter as an active set.

use std::ops::Range;

use driftline_operators::planner::MOST_ROUNDS;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::cholesky::factorise;
use super::surrogate::Surrogate;
use crate::tide::shallow_water::Forcing;

/// The hours that are explained, in each of the planner's rounds. Each is a whole number of every knot spacing.
pub const WINDOWS: [usize; MOST_ROUNDS] = [72, 108, 144];
/// The forcing starts this many hours earlier, because the water starts at rest.
const LEAD: usize = 12;
const ITERATIONS: usize = 8;

/// One kind of forcing, and what real weather does.
struct Driver {
    of: fn(&mut Forcing) -> &mut f64,
    knot_hours: usize,
    /// An ordinary departure, and the hours that it takes to come or go.
    scale: f64,
    pace_hours: f64,
    /// Degrees of freedom of its Student's t priors.
    tails: f64,
    bounds: (f64, f64),
}

const ORDINARY_STRESS: f64 = 0.1;
const DRIVERS: [Driver; 4] = [
    // 6 Pa is a wind of 50 m/s.
    Driver {
        of: |at| &mut at.stress,
        knot_hours: 2,
        scale: ORDINARY_STRESS,
        pace_hours: 8.0,
        tails: 3.0,
        bounds: (-6.0, 6.0),
    },
    Driver {
        of: |at| &mut at.pressure,
        knot_hours: 4,
        scale: 6.0,
        pace_hours: 24.0,
        tails: 10.0,
        bounds: (-100.0, 40.0),
    },
    Driver {
        of: |at| &mut at.discharge,
        knot_hours: 12,
        scale: 200.0,
        pace_hours: 48.0,
        tails: 30.0,
        bounds: (-1e3, 2e4),
    },
    Driver {
        of: |at| &mut at.boundary,
        knot_hours: 12,
        scale: 0.04,
        pace_hours: 72.0,
        tails: 30.0,
        bounds: (-0.5, 0.5),
    },
];

/// Each driver, and where its knots lie among the unknowns.
fn layout(window: usize) -> impl Iterator<Item = (&'static Driver, Range<usize>)> {
    DRIVERS.iter().scan(0..0, move |knots, driver| {
        *knots = knots.end..knots.end + (LEAD + window) / driver.knot_hours + 1;
        Some((driver, knots.clone()))
    })
}

/// What is known of each hour of the window; NaN where nothing is.
pub struct Problem {
    pub residual: Vec<f64>,
    /// Measured departures from ordinary values.
    pub pressure: Vec<f64>,
    pub discharge: Vec<f64>,
    /// Standard deviations in metres: of the gauge's residual, and of the part that no smooth forcing explains.
    pub usual_residual: f64,
    pub noise: f64,
}

pub struct Solution {
    /// At the end of each hour.
    pub forcing: Vec<Forcing>,
    /// The model's mean over each hour.
    pub level: Vec<f64>,
}

/// Solves from one random start, on a shelf of this shape.
pub fn solve(problem: &Problem, shape: usize, rng: &mut ChaCha8Rng) -> Solution {
    // Ordinary winds must raise most of the ordinary residual.
    let set_up = 0.7 * problem.usual_residual / ORDINARY_STRESS * rng.random_range(0.85..1.15);
    solve_on(Surrogate::of(shape, set_up), problem, rng)
}

fn solve_on(surrogate: &Surrogate, problem: &Problem, rng: &mut ChaCha8Rng) -> Solution {
    let window = problem.residual.len();
    let responses = responses(surrogate, window);
    let (data_matrix, data_vector) = normal_equations(surrogate, &responses, problem);
    let mut knots = DVector::zeros(responses.ncols());
    for (driver, range) in layout(window) {
        range.for_each(|knot| knots[knot] = 3.0 * driver.scale * rng.sample::<f64, _>(StandardNormal));
    }
    for _ in 0..ITERATIONS {
        let (mut matrix, mut vector) = (data_matrix.clone(), data_vector.clone());
        add_priors(window, &knots, &mut matrix, &mut vector);
        if let Some(factor) = factorise(matrix) {
            knots = factor.solve(&vector);
        }
    }
    for (driver, range) in layout(window) {
        range.for_each(|knot| knots[knot] = knots[knot].clamp(driver.bounds.0, driver.bounds.1));
    }
    let level = responses * &knots;
    Solution {
        forcing: (0..window).map(|hour| forcing_at(window, &knots, (LEAD + hour + 1) as f64)).collect(),
        level: level.iter().map(|filtered| surrogate.level(*filtered)).collect(),
    }
}

/// The weight of a knot on the forcing this many knot spacings away.
fn tent(distance: f64) -> f64 {
    (1.0 - distance.abs()).max(0.0)
}

fn forcing_at(window: usize, knots: &DVector<f64>, hour: f64) -> Forcing {
    let mut forcing = Forcing::default();
    for (driver, range) in layout(window) {
        let position = range.start as f64 + hour / driver.knot_hours as f64;
        let nearby = (position as usize..range.end).take(2);
        *(driver.of)(&mut forcing) = nearby.map(|knot| knots[knot] * tent(position - knot as f64)).sum();
    }
    forcing
}

/// The surrogate's filtered forcing in each hour of the window, for one unit of each knot.
fn responses(surrogate: &Surrogate, window: usize) -> DMatrix<f64> {
    let mut columns = Vec::new();
    for (driver, range) in layout(window) {
        let mut forcing = vec![Forcing::default(); LEAD + window + driver.knot_hours];
        for (hour, forcing) in forcing.iter_mut().enumerate() {
            *(driver.of)(forcing) = tent((hour + 1) as f64 / driver.knot_hours as f64 - 1.0);
        }
        let response = surrogate.filtered(&forcing);
        for knot in 0..range.len() {
            let since_rise = |hour: usize| (hour + driver.knot_hours).checked_sub(knot * driver.knot_hours);
            columns.extend((LEAD..LEAD + window).map(|hour| since_rise(hour).map_or(0.0, |since| response[since])));
        }
    }
    DMatrix::from_vec(window, columns.len() / window, columns)
}

fn normal_equations(
    surrogate: &Surrogate,
    responses: &DMatrix<f64>,
    problem: &Problem,
) -> (DMatrix<f64>, DVector<f64>) {
    let window = problem.residual.len();
    let unbent: Vec<_> = problem.residual.iter().map(|level| surrogate.unbent(*level)).collect();
    let known =
        |hour: usize, value: f64| if unbent[hour].0.is_nan() { 0.0 } else { value / (problem.noise * unbent[hour].1) };
    let rows = responses.map_with_location(|hour, _, response| known(hour, response));
    let residual = DVector::from_fn(window, |hour, _| known(hour, unbent[hour].0));
    let (mut matrix, mut vector) = (rows.transpose() * &rows, rows.tr_mul(&residual));

    // A measurement at the gauge pins the forcing over the shelf to within a sixth of an ordinary departure.
    for ((driver, range), measured) in layout(window).skip(1).zip([&problem.pressure, &problem.discharge]) {
        for (index, knot) in range.enumerate() {
            let hour = (index * driver.knot_hours).checked_sub(LEAD + 1);
            if let Some(value) = hour.map(|hour| measured[hour]).filter(|value| !value.is_nan()) {
                let weight = (6.0 / driver.scale).powi(2);
                matrix[(knot, knot)] += weight;
                vector[knot] += weight * value;
            }
        }
    }
    (matrix, vector)
}

/// Adds the quadratic that touches the priors and bounds at `knots`.
fn add_priors(window: usize, knots: &DVector<f64>, matrix: &mut DMatrix<f64>, vector: &mut DVector<f64>) {
    for (driver, range) in layout(window) {
        let precision = |value: f64, scale: f64| (driver.tails + 1.0) / (driver.tails * scale * scale + value * value);
        let share = driver.knot_hours as f64 / driver.pace_hours;
        for knot in range.clone() {
            matrix[(knot, knot)] += share / 2.0 * precision(knots[knot], driver.scale);
            let nearest = knots[knot].clamp(driver.bounds.0, driver.bounds.1);
            if nearest != knots[knot] {
                let stiffness = 1e4 / driver.scale.powi(2);
                matrix[(knot, knot)] += stiffness;
                vector[knot] += stiffness * nearest;
            }
            if knot > range.start {
                // Strong forcing also changes fast.
                let strength = driver.scale.max(knots[knot].abs().min(knots[knot - 1].abs()));
                let smoothness = precision(knots[knot] - knots[knot - 1], strength * share);
                matrix[(knot, knot)] += smoothness;
                matrix[(knot - 1, knot - 1)] += smoothness;
                matrix[(knot, knot - 1)] -= smoothness;
                matrix[(knot - 1, knot)] -= smoothness;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::super::surrogate::{run, shelf};
    use super::*;

    const SET_UP: f64 = 0.88;

    /// A storm whose stress peaks at hour 40 of the window, as the shallow-water model itself answers it.
    fn storm(window: usize, peak_stress: f64) -> Problem {
        let shape = |hour: usize| (-((hour as f64 - (LEAD + 40) as f64) / 8.0).powi(2)).exp();
        let at =
            |hour| Forcing { stress: peak_stress * shape(hour), pressure: -30.0 * shape(hour), ..Forcing::default() };
        let forcing: Vec<Forcing> = (0..LEAD + window).map(at).collect();
        let levels = run(&shelf(0, SET_UP), &forcing);
        Problem {
            residual: levels[LEAD..].into(),
            pressure: forcing[LEAD..].iter().map(|forcing| forcing.pressure).collect(),
            discharge: vec![f64::NAN; window],
            usual_residual: 0.12,
            noise: 0.02,
        }
    }

    #[test]
    fn responses_match_running_the_surrogate() {
        let (rng, surrogate) = (&mut ChaCha8Rng::seed_from_u64(1), Surrogate::of(0, SET_UP));
        let window = WINDOWS[1];
        let responses = responses(surrogate, window);
        let mut knots = DVector::zeros(responses.ncols());
        for (driver, range) in layout(window) {
            // The first knot's rise lies before the run.
            range.skip(1).for_each(|knot| knots[knot] = driver.scale * rng.random_range(-1.0..1.0));
        }
        let forcing: Vec<Forcing> = (1..=LEAD + window).map(|hour| forcing_at(window, &knots, hour as f64)).collect();
        let filtered = DVector::from_row_slice(&surrogate.filtered(&forcing)[LEAD..]);
        assert!((responses * &knots - filtered).amax() < 1e-9);
    }

    #[test]
    fn recovers_a_hurricane_and_refuses_an_impossible_one() {
        let (rng, surrogate) = (&mut ChaCha8Rng::seed_from_u64(2), Surrogate::of(0, SET_UP));
        for window in WINDOWS {
            let found = solve_on(surrogate, &storm(window, 3.0), rng).forcing[40];
            assert!((found.stress - 3.0).abs() < 0.15 && (found.pressure + 30.0).abs() < 3.0, "{found:?}");
        }

        let impossible = storm(WINDOWS[0], 12.0);
        let solution = solve_on(surrogate, &impossible, rng);
        assert!(solution.forcing.iter().all(|forcing| forcing.stress <= 6.0));
        assert!(impossible.residual[42] - solution.level[42] > 1.0);
    }
}
