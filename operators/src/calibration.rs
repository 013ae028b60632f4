//! Turns a false-alarm budget into a threshold, from a stream's own past.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::time::{Time, YEAR};

/// Five years of three-day blocks.
const REMEMBERED_BLOCKS: usize = 600;
/// Peaks have about an exponential tail: raising a threshold by this share makes alerts e times rarer.
const TAIL_SLOPE: f64 = 0.3;

/// Neighbouring values of a statistic are correlated, and one excursion makes one alert. So the past is cut into
/// blocks about as long as an excursion, and the threshold is the height that the budgeted number of blocks reached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    starting: f64,
    block: Time,
    alerts_per_block: f64,
    /// The end and peak of the block under way.
    open: Option<(Time, f64)>,
    #[serde(with = "crate::stored::rows")]
    peaks: VecDeque<f64>,
    threshold: f64,
    /// Values before this time are ignored.
    #[serde(default)]
    spoilt_until: Option<Time>,
}

/// Where a stream with no past starts, given a `threshold` that sound streams pass `passes_per_year` times.
pub fn starting_threshold(threshold: f64, passes_per_year: f64, alerts_per_year: f64) -> f64 {
    threshold * (1.0 + TAIL_SLOPE * (passes_per_year / alerts_per_year).ln()).max(0.5)
}

impl Calibration {
    pub fn new(starting: f64, alerts_per_year: f64, block: Time) -> Self {
        let alerts_per_block = alerts_per_year * block as f64 / YEAR as f64;
        Self {
            starting,
            block,
            alerts_per_block,
            open: None,
            peaks: VecDeque::new(),
            threshold: starting,
            spoilt_until: None,
        }
    }

    /// For a clock that counts in units of `tick`.
    pub fn ticking(self, tick: Time) -> Self {
        Self { block: self.block / tick, ..self }
    }

    /// Takes on the budget of `other`, from the end of the block under way.
    pub fn adopt_budget(&mut self, other: &Self) {
        self.starting = other.starting;
        self.alerts_per_block = other.alerts_per_block * (self.block as f64 / other.block as f64);
    }

    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// Forgets the block under way and ignores a part of the next, since a fault's first and last readings pass the
    /// tests but can be as wild as the rest.
    pub fn spoil(&mut self, time: Time) {
        (self.open, self.spoilt_until) = (None, Some(time.saturating_add(self.block / 4)));
    }

    pub fn observe(&mut self, time: Time, value: f64) {
        if self.spoilt_until.is_some_and(|until| time < until) {
            return;
        }
        match &mut self.open {
            Some((end, peak)) if time < *end => *peak = peak.max(value),
            open => {
                if let Some((_, peak)) = open.replace((time + self.block, value)) {
                    self.close_block(peak);
                }
            }
        }
    }

    fn close_block(&mut self, peak: f64) {
        if self.peaks.len() == REMEMBERED_BLOCKS {
            self.peaks.pop_front();
        }
        self.peaks.push_back(peak);
        let budgeted = self.alerts_per_block * self.peaks.len() as f64;
        let rank = (budgeted.round() as usize).clamp(1, self.peaks.len());
        let own = *Vec::from(self.peaks.clone()).select_nth_unstable_by(rank - 1, |a, b| b.total_cmp(a)).1;
        // A past too short to have held one budgeted alert says little about where the threshold lies.
        let trust = budgeted.powi(2) / (budgeted.powi(2) + 1.0);
        self.threshold = trust * own + (1.0 - trust) * self.starting;
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::time::{DAY, HOUR};

    #[test]
    fn the_edges_of_a_fault_do_not_raise_the_threshold() {
        let mut calibration = Calibration::new(4.0, 10.0, 3 * DAY);
        for hour in 0..8766 {
            match hour % 245 {
                100 | 110 => calibration.observe(hour * HOUR, 50.0),
                101..110 => calibration.spoil(hour * HOUR),
                _ => calibration.observe(hour * HOUR, 3.0),
            }
        }
        assert!(calibration.threshold() < 3.1, "{}", calibration.threshold());
    }

    #[test]
    fn meets_its_budget_on_autocorrelated_noise_from_a_wrong_start() {
        for (starting, budget) in [(0.5, 4.0), (20.0, 12.0)] {
            let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(5);
            let mut calibration = Calibration::new(starting, budget, 3 * DAY);
            let (mut value, mut last_above, mut excursions) = (0.0, Time::MIN / 2, 0.0);
            for time in (0..42 * YEAR).step_by(HOUR as usize) {
                value = 0.9 * value + rng.sample::<f64, _>(rand_distr::StandardNormal);
                if time > 2 * YEAR && value > calibration.threshold() {
                    excursions += f64::from(time - last_above > DAY);
                    last_above = time;
                }
                calibration.observe(time, value);
            }
            let ratio: f64 = excursions / 40.0 / budget;
            assert!((0.8..1.3).contains(&ratio), "{ratio} times a budget of {budget}");
        }
    }
}
