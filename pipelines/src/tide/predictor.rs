//! An autoregression that predicts each change of a series from the changes before it.

use nalgebra::SVector;
use serde::{Deserialize, Serialize};

/// Enough to span a lunar day of hourly readings, or a harbour's seiche at six minutes.
pub const LAGS: usize = 32;
const MEMORY_READINGS: f32 = 20_000.0;

/// A value for now and for each lag, newest first.
pub type Lags = SVector<f32, { LAGS + 1 }>;

pub fn push_newest(lags: &mut Lags, value: f32) {
    lags.as_mut_slice().copy_within(..LAGS, 1);
    lags[0] = value;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictor {
    /// Its product with the changes is the innovation: the part of the newest that the others did not foretell.
    pub filter: Lags,
    /// The changes' autocovariance, in units of the innovation's variance.
    covariance: Lags,
}

impl Predictor {
    /// The Levinson-Durbin recursion. Also returns the innovation's variance.
    fn for_covariance(covariance: Lags) -> (Self, f32) {
        let (mut filter, mut variance) = ([0.0; LAGS + 1], f64::from(covariance[0]));
        filter[0] = 1.0;
        for order in 1..=LAGS {
            let left: f64 = (0..order).map(|lag| filter[lag] * f64::from(covariance[order - lag])).sum();
            let (reflection, before) = (-left / variance, filter);
            if reflection.abs() >= 0.999 {
                break;
            }
            (1..=order).for_each(|lag| filter[lag] += reflection * before[order - lag]);
            variance *= 1.0 - reflection * reflection;
        }
        let variance = variance as f32;
        (Self { filter: filter.map(|weight| weight as f32).into(), covariance: covariance / variance }, variance)
    }

    /// The predictor once white noise is added to the series, and its innovation's variance. Both variances are in
    /// units of this predictor's.
    pub fn with_noise(&self, variance: f32) -> (Self, f32) {
        let mut covariance = self.covariance;
        covariance[0] += 2.0 * variance;
        covariance[1] -= variance;
        Self::for_covariance(covariance)
    }

    /// What a single reading that is one unit too high adds to the innovations, from that reading on.
    pub fn spike_trace(&self) -> Lags {
        let mut delayed = self.filter;
        push_newest(&mut delayed, 0.0);
        self.filter - delayed
    }

    /// The innovation of each change from `first` on. Changes before the slice count as zero.
    pub fn innovations(&self, changes: &[f32], first: usize) -> Vec<f32> {
        let mut innovations = vec![0.0; changes.len() - first];
        for (lag, weight) in self.filter.iter().enumerate() {
            let lagged = innovations.iter_mut().skip(lag.saturating_sub(first));
            lagged.zip(&changes[first.saturating_sub(lag)..]).for_each(|(sum, change)| *sum += weight * change);
        }
        innovations
    }
}

/// Learns a [`Predictor`]. Changes are scaled by their recent size, so that a few storms do not decide it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Learner {
    pub predictor: Predictor,
    recent_square: f32,
    scaled: Lags,
    products: Lags,
    count: f32,
    since_refit: f32,
}

impl Learner {
    pub fn new() -> Self {
        let (zeros, unit) = (Lags::zeros(), Lags::ith(0, 1.0));
        let predictor = Predictor { filter: unit, covariance: unit };
        Self { predictor, recent_square: 0.0, scaled: zeros, products: zeros, count: 0.0, since_refit: 0.0 }
    }

    pub fn learn(&mut self, change: f32) {
        self.count += 1.0;
        self.since_refit += 1.0;
        self.recent_square += (change * change - self.recent_square) / self.count.min(48.0);
        let scaled = change / (self.recent_square + 1e-8).sqrt();
        push_newest(&mut self.scaled, scaled);
        self.products += self.scaled * scaled;
        if self.since_refit >= (self.count / 8.0).clamp(8.0, 512.0) {
            // The ridge keeps a short history from being fitted too closely.
            let ridge = Lags::ith(0, 8.0 + 1e-4 * self.products[0]);
            self.predictor = Predictor::for_covariance(self.products + ridge).0;
            let kept = 1.0 - std::mem::take(&mut self.since_refit) / MEMORY_READINGS;
            self.products *= kept;
            self.count *= kept;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn learnt(noise: f32) -> Predictor {
        let (mut rng, mut learner) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Learner::new());
        let (mut changes, mut last_error) = ([0.0; 2], 0.0);
        for _ in 0..30_000 {
            let [innovation, error] = [1.0, noise].map(|size| size * rng.sample::<f32, _>(rand_distr::StandardNormal));
            changes = [0.9 * changes[0] - 0.5 * changes[1] + innovation, changes[0]];
            learner.learn(changes[0] + error - std::mem::replace(&mut last_error, error));
        }
        learner.predictor
    }

    #[test]
    fn learns_a_known_autoregression() {
        let expected = Lags::ith(0, 1.0) + Lags::ith(1, -0.9) + Lags::ith(2, 0.5);
        assert!((learnt(0.0).filter - expected).amax() < 0.04);
    }

    #[test]
    fn adding_noise_matches_learning_from_noisy_readings() {
        assert!((learnt(0.0).with_noise(1.0).0.filter - learnt(1.0).filter).amax() < 0.06);
    }
}
