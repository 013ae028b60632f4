//! Whether water could have made a window of encoder steps.
//!
//! Its largest excursion goes to the inverse solve, as an alert's episode does. Faults are sought in all of it, against
//! limits in metres: a gauge that has been faulty for months finds its own fault usual.

use std::f64::consts::TAU;

use driftline_operators::domain::{Quality, Steps};
use driftline_operators::planner::Trial;
use driftline_operators::time::{HOUR, Time};
use nalgebra::{DMatrix, DVector};

use super::checks::Ensemble;
use super::inverse::Problem;
use super::{median, rms};
use crate::tide::feature::metres;
use crate::tide::shallow_water::wind_speed;

/// The hours on each side of the largest excursion that are its episode.
const EPISODE_HOURS: usize = 12;

/// Whether these hourly residuals show a fault.
type Screen = fn(&[f64]) -> bool;
const SCREENS: [(&str, Screen); 4] =
    [("flatline", is_flat), ("tide_locked", is_tide_locked), ("spike", has_spike), ("noise", is_noisy)];

/// Judges the last `window` steps, and solves `length` hours at once.
pub fn judge(steps: &Steps, window: usize, length: usize) -> (String, Trial) {
    let rows = steps.features.chunks((steps.features.len() / steps.len().max(1)).max(1));
    let observed = |(row, quality): (&[f32], _)| if quality == &Quality::Observed { metres(row[0]) } else { f64::NAN };
    let all: Vec<f64> = rows.clone().zip(&steps.quality).map(observed).collect();
    let first = all.len().saturating_sub(window);
    let mut trial = Trial { window: length as Time * HOUR, ..Trial::default() };
    let hours = (first..all.len()).filter(|hour| !all[*hour].is_nan());
    let Some(peak) = hours.max_by(|a, b| all[*a].abs().total_cmp(&all[*b].abs())) else {
        return ("No hour has a sound reading.".into(), Trial { failed: vec!["fit"], ..trial });
    };

    let (end, usual_residual) = ((peak + EPISODE_HOURS + 1).min(all.len()), rms(known(&all)).max(0.01));
    let problem = Problem {
        residual: (0..length).map(|hour| (end + hour).checked_sub(length).map_or(f64::NAN, |hour| all[hour])).collect(),
        pressure: vec![f64::NAN; length],
        discharge: vec![f64::NAN; length],
        usual_residual,
        noise: spread(&changes(&all)).hypot(0.2 * usual_residual),
    };
    let episode = (length - 2 * EPISODE_HOURS - 1..length).filter(|hour| !problem.residual[*hour].is_nan()).collect();
    let (ensemble, residual) = (Ensemble::solve(&problem, episode, 0), &all[first..]);
    trial.failed.extend(SCREENS.iter().filter(|(_, shows)| shows(residual)).map(|(name, _)| *name));
    trial.failed.extend(ensemble.checks(&[]).iter().filter(|check| !check.pass).map(|check| check.name));
    trial.can_lengthen = end > length;

    let stress = ensemble.mean(|forcing| forcing.stress);
    let wind = wind_speed(stress[ensemble.peak(&stress)]);
    let summary = format!(
        "The water lies {:+.2} to {:+.2} m from the tide and moves {:.3} m an hour, with the month's mean {:+.2} m from \
         usual; its peak needs an {} wind of {:.0} m/s.",
        known(residual).fold(f64::MAX, f64::min),
        known(residual).fold(f64::MIN, f64::max),
        rms(known(&changes(residual))),
        median(rows.skip(first).map(|row| metres(row[1]))),
        if wind < 0.0 { "offshore" } else { "onshore" },
        wind.abs(),
    );
    (summary, trial)
}

fn known(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().filter(|value| !value.is_nan())
}

fn changes(values: &[f64]) -> Vec<f64> {
    values.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// The standard deviation about zero that these would have without their outliers.
fn spread(values: &[f64]) -> f64 {
    median(values.iter().map(|value| value.abs())) / 0.6745
}

/// Half a day without a millimetre's change: a gauge that was stuck before it had a tide, or that sends predictions.
fn is_flat(residual: &[f64]) -> bool {
    changes(residual).windows(12).any(|span| span.iter().all(|change| change.abs() < 1e-3))
}

/// A stuck level less its tide is the tide upside down, and a wrong gain or clock leaves a copy of it too.
fn is_tide_locked(residual: &[f64]) -> bool {
    const HOURS: usize = 48;
    const LUNAR_DAY_HOURS: f64 = 24.84;
    // Cycles in a lunar day, and a power of time: the two main species wax and wane within two days.
    const TERMS: [(f64, i32); 6] = [(1.0, 0), (2.0, 0), (3.0, 0), (4.0, 0), (1.0, 1), (2.0, 1)];
    let term = |hour: usize, column: usize| {
        TERMS.get(column / 2).map_or(1.0, |(cycles, power)| {
            let turns = cycles * hour as f64 / LUNAR_DAY_HOURS + (column % 2) as f64 / 4.0;
            (TAU * turns).cos() * (hour as f64 / HOURS as f64).powi(*power)
        })
    };
    let basis = DMatrix::from_fn(HOURS, 2 * TERMS.len() + 1, term).qr().q();
    residual.windows(HOURS).step_by(HOURS / 4).map(DVector::from_row_slice).any(|span| {
        let left_over = (&span - &basis * basis.tr_mul(&span)).variance();
        span.variance().sqrt() > 0.05 && left_over < 0.01 * span.variance()
    })
}

/// An hour that stands far out from both of its neighbours.
fn has_spike(residual: &[f64]) -> bool {
    let changes = changes(residual);
    let limit = (8.0 * spread(&changes)).max(0.15);
    changes.windows(2).any(|pair| pair[0] * pair[1] < 0.0 && pair[0].abs().min(pair[1].abs()) > limit)
}

/// Scatter that is nearly all of the hourly movement, or more than the roughest estuary's.
fn is_noisy(residual: &[f64]) -> bool {
    // A sixth difference keeps only periods under about three hours, and multiplies white noise's variance by 924.
    let mut fastest = (0..6).fold(residual.to_vec(), |series, _| changes(&series));
    fastest.iter_mut().for_each(|value| *value /= 924_f64.sqrt());
    let share = rms(known(&fastest)) / (rms(known(&changes(residual))) / 2_f64.sqrt());
    spread(&fastest) > if share > 0.87 { 0.03 } else { 0.08 }
}

#[cfg(test)]
mod tests {
    use driftline_operators::domain::Domain;
    use driftline_operators::time::DAY;

    use super::*;
    use crate::tide::Tide;
    use crate::tide::simulate::Gauge;

    #[test]
    fn features_give_back_the_front_ends_residual() {
        let (mut front_end, mut steps, mut residuals) = (Tide.front_end(), Steps::default(), Vec::new());
        for reading in Gauge::new(1, 0, HOUR, Vec::new()).take_while(|reading| reading.time < 30 * DAY) {
            let seen = front_end.push(reading.time, &reading.values, &mut steps).unwrap();
            residuals.push(seen.observed - seen.expected);
        }
        let newest = metres(steps.slice(steps.len() - 1..steps.len()).features[0]);
        assert!(residuals.iter().rev().take(2).any(|residual| (residual - newest).abs() < 1e-5), "{newest}");
    }
}
