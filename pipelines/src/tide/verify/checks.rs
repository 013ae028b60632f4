//! Questions put to the recovered forcing. Enough free forcing fits almost any series, so fit alone proves little.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::inverse::{self, Problem, Solution};
use super::surrogate::SHAPES;
use super::{rms, rounded};
use crate::tide::evidence::Hour;
use crate::tide::shallow_water::{Forcing, wind_speed};

/// One on each shape of shelf: a gauge says how strongly its shelf responds, but not what shape it is.
const RESTARTS: usize = SHAPES;
/// The strongest wind, in m/s, that blows without a deep low.
const STORM_FORCE: f64 = 28.0;

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    #[serde(skip)]
    pub name: &'static str,
    measure: &'static str,
    value: f64,
    limit: f64,
    pub pass: bool,
}

fn at_most(name: &'static str, measure: &'static str, value: f64, limit: f64) -> Check {
    Check { name, measure, value: rounded(value), limit: rounded(limit), pass: value <= limit }
}

/// Every restart's solution to one problem.
pub struct Ensemble<'a> {
    problem: &'a Problem,
    solutions: Vec<Solution>,
    /// The hours of the window that belong to the episode and have a residual. Not empty.
    episode: Vec<usize>,
}

impl<'a> Ensemble<'a> {
    pub fn solve(problem: &'a Problem, episode: Vec<usize>, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let solutions = (0..RESTARTS).map(|shape| inverse::solve(problem, shape, &mut rng)).collect();
        Self { problem, solutions, episode }
    }

    /// The restarts' mean of one kind of forcing.
    pub fn mean(&self, of: impl Fn(&Forcing) -> f64) -> Vec<f64> {
        let sum = |hour: usize| self.solutions.iter().map(|solution| of(&solution.forcing[hour])).sum::<f64>();
        (0..self.problem.residual.len()).map(|hour| sum(hour) / self.solutions.len() as f64).collect()
    }

    /// The hour of the episode in which `series` lies farthest from zero.
    pub fn peak(&self, series: &[f64]) -> usize {
        let farther = |best: usize, &hour: &usize| if series[hour].abs() > series[best].abs() { hour } else { best };
        self.episode.iter().fold(self.episode[0], farther)
    }

    /// `measured` is the window's hours, or none of them.
    pub fn checks(&self, measured: &[Hour]) -> Vec<Check> {
        let stress = self.mean(|forcing| forcing.stress);
        let mut checks =
            vec![self.fit(), self.spectrum(&stress), self.cross_variable(&stress), self.agreement(&stress)];
        checks.extend(self.measured_wind(&stress, measured));
        checks
    }

    fn over_episode(&self, value: impl Fn(usize) -> f64) -> f64 {
        rms(self.episode.iter().map(|&hour| value(hour)))
    }

    fn fit(&self) -> Check {
        let residual = &self.problem.residual;
        let misfit = |solution: &Solution| self.over_episode(|hour| solution.level[hour] - residual[hour]);
        let best = self.solutions.iter().map(misfit).fold(f64::MAX, f64::min);
        // Storms stir up seiches that the model is too coarse for, but only so large.
        let limit = 2.0 * self.problem.noise + (0.1 * self.over_episode(|hour| residual[hour])).min(0.15);
        at_most("fit", "rms misfit of the best restart, m", best, limit)
    }

    /// Weather's energy lies at periods of days. Forcing that must undo a tide or chase noise has it at hours.
    fn spectrum(&self, stress: &[f64]) -> Check {
        let lunar_half_day = |hour: usize| {
            let around = &stress[hour.saturating_sub(6)..(hour + 7).min(stress.len())];
            around.iter().sum::<f64>() / around.len() as f64
        };
        let fast = rms((0..stress.len()).map(|hour| stress[hour] - lunar_half_day(hour)));
        let share = (fast / rms(stress.iter().copied()).max(1e-6)).powi(2);
        at_most("spectrum", "share of the wind stress's energy at periods up to about half a day", share, 0.75)
    }

    /// A strong wind belongs to a passing storm, which moves the barometer.
    fn cross_variable(&self, stress: &[f64]) -> Check {
        let pressure = self.mean(|forcing| forcing.pressure);
        let swing =
            pressure.iter().copied().fold(f64::MIN, f64::max) - pressure.iter().copied().fold(f64::MAX, f64::min);
        let wind = wind_speed(stress[self.peak(stress)]).abs();
        // Beyond storm force, wind grows as the root of the fall, as in cyclostrophic balance.
        at_most(
            "cross_variable",
            "peak wind against what the swing in pressure allows, m/s",
            wind,
            STORM_FORCE + 7.0 * swing.sqrt(),
        )
    }

    fn agreement(&self, stress: &[f64]) -> Check {
        let departure = |solution: &Solution| self.over_episode(|hour| solution.forcing[hour].stress - stress[hour]);
        let spread = rms(self.solutions.iter().map(departure)) / self.over_episode(|hour| stress[hour]).max(0.05);
        at_most("ensemble", "spread of the restarts' wind stress, as a share of it", spread, 0.5)
    }

    /// Storms raise water from afar, so the measured wind need only be of the same order as the recovered.
    fn measured_wind(&self, stress: &[f64], hours: &[Hour]) -> Option<Check> {
        let peak = self.peak(stress);
        let around = hours.get(peak.saturating_sub(12)..(peak + 4).min(stress.len()))?;
        let speeds: Vec<f32> =
            around.iter().map(|hour| hour.wind[0].hypot(hour.wind[1])).filter(|speed| !speed.is_nan()).collect();
        let measured = f64::from(speeds.iter().copied().fold(0.0, f32::max));
        (2 * speeds.len() > around.len()).then(|| {
            let measure = "peak wind against what the measured wind allows, m/s";
            at_most("measured_wind", measure, wind_speed(stress[peak]).abs(), 6.0 + 2.0 * measured)
        })
    }
}
