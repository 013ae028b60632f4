//! How far a stream's recent mix of clusters lies from its baseline.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The windows that count as recent. Older ones join the baseline.
pub const RECENT_WINDOWS: usize = 60;
/// The model's starting occupancy weighs as much as this many of the stream's own windows.
const STARTING_WEIGHT: f64 = 10.0;
/// Added to every share, so that an empty cluster leaves the stability index finite.
const LEAST_SHARE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Divergence {
    /// Jensen-Shannon divergence in nats: from 0 to ln 2.
    pub jsd: f64,
    /// Population stability index.
    pub psi: f64,
}

impl Divergence {
    /// Of the windows counted in each cluster from a baseline of any total weight. Zero for no windows.
    pub fn between(baseline: &[f64], counts: impl Iterator<Item = f64> + Clone) -> Self {
        let mut total = Self { jsd: 0.0, psi: 0.0 };
        let (baseline_weight, windows): (f64, f64) = (baseline.iter().sum(), counts.clone().sum());
        if windows == 0.0 {
            return total;
        }
        for (weight, count) in baseline.iter().zip(counts) {
            let (before, now) = (weight / baseline_weight, count / windows);
            let term = |share: f64| if share > 0.0 { share * (2.0 * share / (before + now)).ln() } else { 0.0 };
            total.jsd += (term(before) + term(now)) / 2.0;
            total.psi += (now - before) * ((now + LEAST_SHARE) / (before + LEAST_SHARE)).ln();
        }
        total.jsd = total.jsd.max(0.0);
        total
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occupancy {
    baseline: Vec<f64>,
    recent: VecDeque<usize>,
    recent_counts: Vec<u32>,
    own_windows: usize,
}

impl Occupancy {
    pub fn new(starting: &[f64]) -> Self {
        let baseline = starting.iter().map(|share| share * STARTING_WEIGHT).collect();
        Self { baseline, recent: VecDeque::new(), recent_counts: vec![0; starting.len()], own_windows: 0 }
    }

    /// Counts one more window.
    pub fn push(&mut self, cluster: usize) {
        self.recent.push_back(cluster);
        self.recent_counts[cluster] += 1;
        if self.recent.len() > RECENT_WINDOWS
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_counts[oldest] -= 1;
            self.baseline[oldest] += 1.0;
            self.own_windows += 1;
        }
    }

    /// Whether the baseline holds at least as many of the stream's own windows as the recent span does.
    pub fn has_own_baseline(&self) -> bool {
        self.own_windows >= RECENT_WINDOWS
    }

    /// How many more sound windows it takes to have a baseline of its own.
    pub fn windows_wanted(&self) -> usize {
        (2 * RECENT_WINDOWS).saturating_sub(self.own_windows + self.recent.len())
    }

    /// Zero until the first window.
    pub fn divergence(&self) -> Divergence {
        Divergence::between(&self.baseline, self.recent_counts.iter().map(|count| f64::from(*count)))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn entropy(shares: impl Iterator<Item = f64>) -> f64 {
        shares.filter(|share| *share > 0.0).map(|share| -share * share.ln()).sum()
    }

    #[test]
    fn matches_recomputation_from_the_whole_history() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        let starting = [0.5, 0.3, 0.2, 0.0];
        let (mut occupancy, mut history) = (Occupancy::new(&starting), Vec::new());
        for window in 0..400 {
            history.push(rng.random_range(if window < 200 { 0..2 } else { 1..4 }));
            occupancy.push(history[window]);

            let (old, recent) = history.split_at(history.len().saturating_sub(RECENT_WINDOWS));
            let count = |span: &[usize], cluster| span.iter().filter(|seen| **seen == cluster).count() as f64;
            let before = |c| (count(old, c) + starting[c] * STARTING_WEIGHT) / (old.len() as f64 + STARTING_WEIGHT);
            let now = |c| count(recent, c) / recent.len() as f64;
            let jsd = entropy((0..4).map(|c| (before(c) + now(c)) / 2.0))
                - (entropy((0..4).map(before)) + entropy((0..4).map(now))) / 2.0;
            let log = |share: f64| (share + LEAST_SHARE).ln();
            let psi: f64 = (0..4).map(|c| (before(c) - now(c)) * (log(before(c)) - log(now(c)))).sum();

            let found = occupancy.divergence();
            assert!((found.jsd - jsd).abs() < 1e-12 && (found.psi - psi).abs() < 1e-12, "window {window}");
        }
    }

    #[test]
    fn one_cluster_throughout_is_no_drift() {
        let mut occupancy = Occupancy::new(&[1.0, 0.0]);
        (0..200).for_each(|_| occupancy.push(0));
        assert_eq!(occupancy.divergence(), Divergence { jsd: 0.0, psi: 0.0 });
    }
}
