//! An encoder with its heads, and the loop that fits them.

use std::f64::consts::PI;

use anyhow::ensure;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, GradientsParams};
use burn::prelude::*;
use rand::Rng;

use crate::causal_conv::WIDTH;
use crate::corpus::Corpus;
use crate::network::Network;
use crate::objectives::{Heads, Outcome};
use crate::progress::Progress;
use crate::sampler::{Batch, Sampler};

const PEAK_LEARNING_RATE: f64 = 2e-3;
/// The share of the steps over which the learning rate rises to its peak.
const WARM_UP: f64 = 0.05;
const WEIGHT_DECAY: f32 = 0.01;
const LARGEST_GRADIENT_NORM: f32 = 1.0;

#[derive(Module, Debug)]
pub struct Learner {
    pub encoder: Network,
    pub heads: Heads,
}

impl Learner {
    pub fn new(corpus: &Corpus, input_gains: &[f32], sampler: &Sampler, rng: &mut impl Rng) -> Self {
        let device = Device::flex().autodiff();
        Self {
            encoder: Network::new(corpus, input_gains, rng, &device),
            heads: Heads::new(WIDTH, sampler, rng, &device),
        }
    }

    /// Fitting will then change only the heads.
    pub fn with_frozen_encoder(self) -> Self {
        Self { encoder: self.encoder.no_grad(), ..self }
    }

    pub fn outcomes(&self, batch: &Batch) -> Vec<Outcome> {
        self.heads.outcomes(self.encoder.forward(batch.steps.clone()), batch)
    }

    /// Trains, and gives the result without gradient tracking.
    pub fn fit(mut self, task: &'static str, mut sampler: Sampler, steps: usize) -> anyhow::Result<Self> {
        let device = Device::flex().autodiff();
        let clipping = Some(GradientClippingConfig::Norm(LARGEST_GRADIENT_NORM));
        let mut optimiser = AdamWConfig::new().with_weight_decay(WEIGHT_DECAY).with_grad_clipping(clipping).init();
        let mut progress = Progress::new(task, steps);
        let mut recent_loss = 0.0;
        for step in 0..steps {
            let loss = self.heads.weighted_loss(self.outcomes(&sampler.batch(&device)));
            let value: f32 = loss.clone().into_scalar();
            ensure!(value.is_finite(), "training diverged at step {step}\n  help: try another --seed");
            let gradients = GradientsParams::from_grads(loss.backward(), &self);
            self = optimiser.step(learning_rate(step, steps), self, gradients);

            recent_loss += (value - recent_loss) / (step + 1).min(100) as f32;
            progress.advance(format!("loss {recent_loss:.3}"));
        }
        Ok(self.valid())
    }
}

/// A linear rise under a cosine fall.
fn learning_rate(step: usize, steps: usize) -> f64 {
    let done = (step as f64 + 0.5) / steps as f64;
    PEAK_LEARNING_RATE * (done / WARM_UP).min(1.0) * (1.0 + (PI * done).cos()) / 2.0
}
