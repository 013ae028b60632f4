//! The incremental harmonic fit.
//!
//! This is recursive least squares with two shortcuts that make a reading cost O(k) for k constituents. Species are
//! all but orthogonal over a lunar day, so the normal matrix is kept as one small complex block for each. And that
//! matrix depends only on when readings came, so an unbroken run of them is added in closed form.

use std::sync::LazyLock;

use driftline_operators::time::{HOUR, MINUTE, Time};
use nalgebra::{Complex, DMatrix, DVector, SVector};
use serde::{Deserialize, Serialize};

use super::constituents::{CONSTITUENTS, COUNT, SPECIES, equilibrium};
use super::{YEAR_HOURS, hours};

/// One complex number for each constituent: all the real parts, then all the imaginary ones.
pub(super) type Spectrum = SVector<f64, { 2 * COUNT }>;

const LUNAR_DAY_HOURS: f64 = 24.84;
/// Long enough to resolve the annual sidebands, short enough to follow dredging.
const MEMORY_HOURS: f64 = 2.0 * YEAR_HOURS;
/// The weather's power near tidal frequencies, in m²·h for each species. It sets how long priors hold out.
const WEATHER_POWER: [f64; SPECIES.len()] = [0.1, 0.04, 0.015, 0.01, 0.005, 0.003, 0.003];
/// A refit is blended in over this long, so that it leaves no step in the residual.
const BLEND: Time = 6 * HOUR;
/// A longer pause between readings ends a run.
const RUN_BREAK: Time = 90 * MINUTE;

/// The parts into which one rise and fall is cut.
pub(super) const STAGES: usize = 12;

static SPEEDS: LazyLock<[f64; COUNT]> = LazyLock::new(|| std::array::from_fn(|index| CONSTITUENTS[index].speed()));

pub(super) fn spectrum(values: [Complex<f64>; COUNT]) -> Spectrum {
    Spectrum::from_fn(|row, _| if row < COUNT { values[row].re } else { values[row - COUNT].im })
}

fn rotation(hours: f64) -> [Complex<f64>; COUNT] {
    SPEEDS.map(|speed| Complex::cis(speed * hours))
}

/// The equilibrium tide at a moving instant. Evenly spaced instants cost one multiplication a constituent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Phasors {
    values: Spectrum,
    time: Time,
    /// When `values` was last computed afresh, which bounds rounding error and the age of the nodal correction.
    anchored: Time,
    last_step: Time,
    turn: Spectrum,
    turn_step: Time,
}

impl Phasors {
    pub fn new() -> Self {
        let zeros = Spectrum::zeros();
        Self { values: zeros, time: Time::MIN, anchored: Time::MIN, last_step: 0, turn: zeros, turn_step: -1 }
    }

    pub fn at(&mut self, time: Time) -> &Spectrum {
        let step = time.saturating_sub(self.time);
        if step != self.turn_step && step == self.last_step {
            (self.turn, self.turn_step) = (spectrum(rotation(hours(step))), step);
        }
        if step == self.turn_step && time.saturating_sub(self.anchored) < 96 * HOUR {
            let (values, turn) = (&mut self.values.data.0[0], &self.turn.data.0[0]);
            for re in 0..COUNT {
                let im = re + COUNT;
                (values[re], values[im]) =
                    (values[re] * turn[re] - values[im] * turn[im], values[re] * turn[im] + values[im] * turn[re]);
            }
        } else {
            (self.values, self.anchored) = (spectrum(equilibrium(time)), time);
        }
        (self.time, self.last_step) = (time, step);
        &self.values
    }
}

/// Readings with no long pause among them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run {
    first: Time,
    last: Time,
    count: u32,
    hours: f64,
}

/// Sums over the readings since the last refit.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Batch {
    hours: f64,
    error: f64,
    phasors: Spectrum,
    error_by_phasors: Spectrum,
}

impl Batch {
    fn empty() -> Self {
        Self { hours: 0.0, error: 0.0, phasors: Spectrum::zeros(), error_by_phasors: Spectrum::zeros() }
    }
}

/// A gauge's tide, learnt from its readings. Call [`Self::predict`] for each, then [`Self::learn`] if it is sound.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HarmonicFit {
    phasors: Phasors,
    /// `amplitude·exp(i·phase lag)`.
    constants: Spectrum,
    /// The constants of the tide's rate of rise, and the size of that against the tide's.
    rise: Spectrum,
    speed: f64,
    last_change: Spectrum,
    refitted: Time,
    /// The part of the last prediction that was due to blending.
    held_back: f64,
    /// The lower triangle of each species' normal matrix.
    normal: [DMatrix<Complex<f64>>; SPECIES.len()],
    run: Option<Run>,
    batch: Batch,
    fitted_hours: f64,
}

impl Default for HarmonicFit {
    fn default() -> Self {
        Self {
            phasors: Phasors::new(),
            constants: Spectrum::zeros(),
            rise: Spectrum::zeros(),
            speed: 1.0,
            last_change: Spectrum::zeros(),
            refitted: Time::MIN,
            held_back: 0.0,
            normal: SPECIES.map(|species| DMatrix::zeros(species.len(), species.len())),
            run: None,
            batch: Batch::empty(),
            fitted_hours: 0.0,
        }
    }
}

impl HarmonicFit {
    /// The tide about mean level, in metres. It is zero until a lunar day has been learnt.
    pub fn predict(&mut self, time: Time) -> f64 {
        let phasors = self.phasors.at(time);
        let left = 1.0 - time.saturating_sub(self.refitted) as f64 / BLEND as f64;
        self.held_back =
            if left > 0.0 { left * left * (3.0 - 2.0 * left) * self.last_change.dot(phasors) } else { 0.0 };
        self.constants.dot(phasors) - self.held_back
    }

    /// For the last prediction, `tide`: its rise in metres an hour, and which of the [`STAGES`] it is at.
    pub(super) fn rise_and_stage(&self, tide: f64) -> (f64, usize) {
        let rise = self.rise.dot(&self.phasors.values);
        let turns = (rise as f32).atan2((tide * self.speed) as f32) / std::f32::consts::TAU + 0.5;
        (rise, ((turns * STAGES as f32) as usize).min(STAGES - 1))
    }

    /// Learns from the last prediction's `residual`, for a reading that stands for `hours` of water.
    ///
    /// Any constant in the residual is ignored.
    pub fn learn(&mut self, residual: f64, hours: f64) {
        let time = self.phasors.time;
        if self.run.is_some_and(|run| time.saturating_sub(run.last) > RUN_BREAK) {
            self.close_run();
        }
        let run = self.run.get_or_insert(Run { first: time, last: time, count: 0, hours: 0.0 });
        *run = Run { first: run.first, last: time, count: run.count + 1, hours: run.hours + hours };

        let error = (residual - self.held_back) * hours;
        let batch = &mut self.batch;
        batch.hours += hours;
        batch.error += error;
        let sums = batch.phasors.data.0[0].iter_mut().zip(&mut batch.error_by_phasors.data.0[0]);
        for ((sum, error_sum), phasor) in sums.zip(&self.phasors.values.data.0[0]) {
            *sum += hours * phasor;
            *error_sum += error * phasor;
        }
        // A young fit has the most to gain from each day.
        let days = (1 + (self.fitted_hours / 400.0) as u32).min(4);
        if batch.hours + hours / 2.0 >= f64::from(days) * LUNAR_DAY_HOURS {
            self.refit();
        }
    }

    /// How many hours of readings the predictions rest on.
    pub fn fitted_hours(&self) -> f64 {
        self.fitted_hours
    }

    /// A constituent's amplitude in metres and Greenwich phase lag in degrees.
    pub fn constant(&self, name: &str) -> Option<(f64, f64)> {
        let index = CONSTITUENTS.iter().position(|constituent| constituent.name == name)?;
        let (amplitude, lag) = Complex::new(self.constants[index], self.constants[index + COUNT]).to_polar();
        Some((amplitude, lag.to_degrees().rem_euclid(360.0)))
    }

    /// Adds half the integral of `z[row]·conj(z[column])` over the run to the normal matrix.
    fn close_run(&mut self) {
        let Some(Run { first, last, count, hours: weight }) = self.run.take() else { return };
        let half_length = (hours(last - first) + weight / f64::from(count)).max(1e-3) / 2.0;
        let (middle, turn, speeds) = (equilibrium(first + (last - first) / 2), rotation(half_length), &*SPEEDS);
        for (block, species) in self.normal.iter_mut().zip(SPECIES) {
            for column in species.clone() {
                for row in column..species.end {
                    let beat = (speeds[row] - speeds[column]) * half_length;
                    let sinc = if row == column { 1.0 } else { (turn[row] * turn[column].conj()).im / beat };
                    block[(row - species.start, column - species.start)] +=
                        middle[row] * middle[column].conj() * (sinc * weight / 2.0);
                }
            }
        }
    }

    fn refit(&mut self) {
        let batch = std::mem::replace(&mut self.batch, Batch::empty());
        self.close_run();
        let gradient = batch.error_by_phasors - batch.phasors * (batch.error / batch.hours);
        let kept = (-batch.hours / MEMORY_HOURS).exp();
        self.last_change.fill(0.0);
        for ((block, species), power) in self.normal.iter_mut().zip(SPECIES).zip(WEATHER_POWER) {
            let mut system = block.clone();
            block.apply(|entry| *entry *= kept);
            for (row, constituent) in CONSTITUENTS[species.clone()].iter().enumerate() {
                system[(row, row)] += power / constituent.typical.powi(2);
            }
            let Some(factor) = system.cholesky() else { continue };
            let entries = species.clone().map(|index| Complex::new(gradient[index], gradient[index + COUNT]));
            let mut change = DVector::from_iterator(species.len(), entries);
            factor.solve_mut(&mut change);
            for (index, change) in species.zip(&change) {
                (self.last_change[index], self.last_change[index + COUNT]) = (change.re, change.im);
            }
        }
        self.constants += self.last_change;
        for (re, speed) in SPEEDS.iter().enumerate() {
            let im = re + COUNT;
            (self.rise[re], self.rise[im]) = (speed * self.constants[im], -speed * self.constants[re]);
        }
        self.speed = self.rise.norm() / self.constants.norm().max(1e-9);
        // The first fit has nothing worth blending from.
        self.refitted = if self.fitted_hours > 0.0 { self.phasors.time } else { Time::MIN };
        self.fitted_hours += batch.hours;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phasor_recurrence_matches_direct_evaluation_across_1970() {
        let (mut phasors, mut time) = (Phasors::new(), -300 * HOUR);
        for step in [HOUR, 6 * MINUTE, 1000 * HOUR, 7 * MINUTE + 3] {
            for _ in 0..400 {
                time += step;
                // The difference is the drift of the nodal correction between anchors.
                let error = (phasors.at(time) - spectrum(equilibrium(time))).amax();
                assert!(error < 5e-3, "{error} at {time}");
            }
        }
    }
}
