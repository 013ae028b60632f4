//! An encoder with its heads, and the loop that fits them.

use burn::prelude::*;
use rand::Rng;

use crate::causal_conv::WIDTH;
use crate::corpus::Corpus;
use crate::gradients::Gradients;
use crate::network::Network;
use crate::objectives::{Heads, Outcome};
use crate::optimiser::minimise;
use crate::sampler::{Batch, Sampler};
use crate::tensors::training_device;

const PEAK_LEARNING_RATE: f64 = 2e-3;

#[derive(Module, Debug)]
pub struct Learner {
    pub encoder: Network,
    pub heads: Heads,
}

impl Learner {
    pub fn new(corpus: &Corpus, input_gains: &[f32], sampler: &Sampler, rng: &mut impl Rng) -> Self {
        let device = training_device().autodiff();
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
        self.heads.outcomes(&self.encoder, batch)
    }

    pub fn gradients(&self, batch: &Batch) -> Gradients {
        Gradients::of_shards(
            self,
            &batch.shards(),
            |learner, shard| learner.heads.summarise(&learner.encoder, shard),
            |learner, summaries| learner.heads.loss(summaries),
        )
    }

    /// Trains, and gives the result without gradient tracking.
    pub fn fit(self, task: &'static str, mut sampler: Sampler, steps: usize) -> anyhow::Result<Self> {
        let draw = || sampler.batch(&training_device());
        minimise(task, self, (steps, PEAK_LEARNING_RATE), draw, |learner, batch| Ok(learner.gradients(&batch)))
    }
}
