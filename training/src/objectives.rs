//! The self-supervised objectives, and the heads that serve them. No head is exported.

use burn::module::Param;
use burn::nn::Linear;
use burn::nn::loss::HuberLossConfig;
use burn::prelude::*;
use burn::tensor::activation::{gelu, log_softmax};
use rand::Rng;

use crate::sampler::{Batch, Candidates, HORIZONS, NEGATIVES, Sampler};
use crate::tensors::{project, seeded_linear};

const TEMPERATURE: f32 = 0.1;
const TARGET_HIDDEN_WIDTH: usize = 64;
/// The width of the space in which predictions and targets are compared.
const CODE_WIDTH: usize = 32;

/// One objective's result on one batch.
pub struct Outcome {
    pub loss: Tensor<1>,
    /// The share of anchors whose true target beat every negative. Reconstruction has none.
    pub accuracy: Option<Tensor<1>>,
}

/// The objectives' names, in the order of their outcomes.
pub fn names() -> impl Iterator<Item = String> {
    HORIZONS.iter().map(|horizon| format!("predict_{}", horizon.ahead)).chain(["reconstruct".into()])
}

/// The outcomes of guessing: any candidate at random, and zero for every hidden value.
pub fn chance(batch: &Batch) -> Vec<Outcome> {
    let constant = |value: f32| Tensor::full([1], value, &batch.steps.device());
    let candidates = (1 + NEGATIVES) as f32;
    let guess = |_| Outcome { loss: constant(candidates.ln()), accuracy: Some(constant(candidates.recip())) };
    HORIZONS.iter().map(guess).chain([reconstruction(batch.recalled.zeros_like(), batch)]).collect()
}

#[derive(Module, Debug)]
pub struct Heads {
    contrasts: Vec<Contrast>,
    decoder: Linear,
    /// The logarithm of each objective's homoscedastic variance.
    log_variances: Param<Tensor<1>>,
}

impl Heads {
    pub fn new(width: usize, sampler: &Sampler, rng: &mut impl Rng, device: &Device) -> Self {
        let mut linear = |inputs, outputs| seeded_linear(inputs, outputs, rng, device);
        let contrasts = HORIZONS.map(|horizon| Contrast {
            predictor: linear(width, CODE_WIDTH),
            target_hidden: linear(sampler.target_width(horizon), TARGET_HIDDEN_WIDTH),
            target_code: linear(TARGET_HIDDEN_WIDTH, CODE_WIDTH),
        });
        Self {
            contrasts: contrasts.into(),
            decoder: linear(width, sampler.recalled_width()),
            log_variances: Param::from_tensor(Tensor::zeros([names().count()], device)),
        }
    }

    /// `features` is the encoder's output for the batch's steps.
    pub fn outcomes(&self, features: Tensor<3>, batch: &Batch) -> Vec<Outcome> {
        let contexts = features.select(0, batch.anchors.clone()).swap_dims(0, 1);
        let contrasts = self.contrasts.iter().zip(&batch.candidates);
        let predictions = contrasts.map(|(contrast, candidates)| contrast.info_nce(contexts.clone(), candidates));
        predictions.chain([reconstruction(project(&self.decoder, contexts.clone()), batch)]).collect()
    }

    /// The loss to minimise. Each objective's weight settles at the inverse of its loss, so none starves the others.
    pub fn weighted_loss(&self, outcomes: Vec<Outcome>) -> Tensor<1> {
        let losses = Tensor::cat(outcomes.into_iter().map(|outcome| outcome.loss).collect(), 0);
        (losses * self.weights() + self.log_variances.val()).sum()
    }

    pub fn weights(&self) -> Tensor<1> {
        self.log_variances.val().neg().exp()
    }
}

/// Picks out one horizon's true future. The predictor is linear, so the work falls to the encoder.
#[derive(Module, Debug)]
struct Contrast {
    predictor: Linear,
    target_hidden: Linear,
    target_code: Linear,
}

impl Contrast {
    fn info_nce(&self, contexts: Tensor<3>, candidates: &Candidates) -> Outcome {
        let predictions = unit_length(project(&self.predictor, contexts)) / TEMPERATURE;
        let positive = (predictions.clone() * self.encode_targets(&candidates.positives)).sum_dim(2);
        let negatives = predictions.matmul(self.encode_targets(&candidates.negatives).transpose());
        let wins = positive.clone().detach().greater(negatives.clone().detach().max_dim(2));
        let loss = log_softmax(Tensor::cat(vec![positive, negatives], 2), 2).narrow(2, 0, 1).mean().neg();
        Outcome { loss, accuracy: Some(wins.float().mean()) }
    }

    fn encode_targets(&self, targets: &Tensor<3>) -> Tensor<3> {
        unit_length(project(&self.target_code, gelu(project(&self.target_hidden, targets.clone()))))
    }
}

fn unit_length(codes: Tensor<3>) -> Tensor<3> {
    // The small term keeps the gradient finite at zero, which is the first code of a target that is all gap.
    codes.clone() / (codes.square().sum_dim(2) + 1e-6).sqrt()
}

/// Huber's loss, because under a squared error one storm would outweigh a year of other batches.
fn reconstruction(guess: Tensor<3>, batch: &Batch) -> Outcome {
    let errors = HuberLossConfig::new(1.0).init().forward_no_reduction(guess, batch.recalled.clone());
    Outcome { loss: (errors * batch.hidden.clone()).sum() / batch.hidden.clone().sum().clamp_min(1.0), accuracy: None }
}
