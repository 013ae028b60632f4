//! How likely water is to move as it did.
//!
//! Innovations have heavy tails and come in bursts. So each is a Student's t whose scale follows the ones before it.
//! Costs are negative log likelihoods in nats, of innovations in units of their usual size.

use serde::{Deserialize, Serialize};

const TAILS: f32 = 8.0;
/// The variance mixes the last few innovations, the last few dozen, and the usual.
const FAST_SHARE: f32 = 0.22;
const SLOW_SHARE: f32 = 0.3;
const USUAL_SHARE: f32 = 0.28;
const FAST_READINGS: f32 = 4.0;
const SLOW_READINGS: f32 = 24.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Volatility {
    fast: f32,
    pub slow: f32,
}

impl Volatility {
    pub const USUAL: Self = Self { fast: 1.0, slow: 1.0 };

    pub fn variance(&self) -> f32 {
        FAST_SHARE * self.fast + SLOW_SHARE * self.slow + USUAL_SHARE
    }

    /// Takes the next innovation and returns its cost.
    pub fn push(&mut self, innovation: f32) -> f32 {
        let (variance, square) = (self.variance(), (innovation * innovation).min(1e8));
        self.fast += (square - self.fast) / FAST_READINGS;
        self.slow += (square.min(25.0 * variance) - self.slow) / SLOW_READINGS;
        (variance.ln() + (TAILS + 1.0) * (1.0 + square / (TAILS * variance)).ln()) / 2.0
    }

    /// The cost of these innovations, if they came next.
    pub fn cost(mut self, innovations: &[f32]) -> f32 {
        innovations.iter().map(|innovation| self.push(*innovation)).sum()
    }

    pub fn after(innovations: &[f32]) -> Self {
        let mean_square = |newest: usize| {
            let newest = &innovations[innovations.len().saturating_sub(newest)..];
            (1.0 + newest.iter().map(|miss| (miss * miss).min(1e8)).sum::<f32>()) / (1 + newest.len()) as f32
        };
        Self { fast: mean_square(6), slow: mean_square(24) }
    }
}

/// The cost of the innovations from `first` on, given those before.
pub fn water_cost(innovations: &[f32], first: usize) -> f32 {
    Volatility::after(&innovations[..first]).cost(&innovations[first..])
}
