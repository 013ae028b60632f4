//! The self-supervised objectives, and the heads that serve them. No head is exported.

use burn::module::Param;
use burn::nn::Linear;
use burn::nn::loss::HuberLossConfig;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use rand::Rng;

use crate::kernels::gelu;
use crate::network::Network;
use crate::sampler::{Batch, Candidates, Contrast, NEGATIVES, Sampler, anchors};
use crate::tensors::{indices, project, seeded_linear, tensor};

const TEMPERATURE: f32 = 0.1;
const TARGET_HIDDEN_WIDTH: usize = 64;
/// The width of the space in which predictions and targets are compared.
const CODE_WIDTH: usize = 32;
/// And that in which whole crops are.
const CROP_CODE_WIDTH: usize = 64;

/// One objective's result on one batch.
pub struct Outcome {
    pub loss: Tensor<1>,
    /// The share of anchors or crops whose true match beat every negative. Reconstruction has none.
    pub accuracy: Option<Tensor<1>>,
}

/// The objectives' names, in the order of their outcomes.
pub fn names(sampler: &Sampler) -> impl Iterator<Item = String> {
    let predictions = sampler.horizons().iter().map(|horizon| format!("predict_{}", horizon.ahead));
    predictions
        .chain((sampler.contrast == Contrast::Overlaps).then(|| "match_crops".into()))
        .chain(["reconstruct".into()])
}

/// The outcomes of guessing: any candidate at random, and zero for every hidden value.
pub fn chance(batch: &Batch) -> Vec<Outcome> {
    let constant = |value: f32| Tensor::full([1], value, &batch.steps.device());
    let choices = match batch.candidates.len() {
        0 => vec![(batch.steps.dims()[1] - 1) as f32],
        horizons => vec![(1 + NEGATIVES) as f32; horizons],
    };
    let guess = |choices: f32| Outcome { loss: constant(choices.ln()), accuracy: Some(constant(choices.recip())) };
    choices.into_iter().map(guess).chain([reconstruction(batch.recalled.zeros_like(), batch)]).collect()
}

#[derive(Module, Debug)]
pub struct Heads {
    predictions: Vec<Prediction>,
    /// For [`Contrast::Overlaps`]. It is linear, so the work falls to the encoder.
    crop_code: Option<Linear>,
    decoder: Linear,
    /// The logarithm of each objective's homoscedastic variance.
    log_variances: Param<Tensor<1>>,
}

impl Heads {
    pub fn new(width: usize, sampler: &Sampler, rng: &mut impl Rng, device: &Device) -> Self {
        let mut linear = |inputs, outputs| seeded_linear(inputs, outputs, rng, device);
        let predictions = sampler.horizons().iter().map(|horizon| Prediction {
            predictor: linear(width, CODE_WIDTH),
            target_hidden: linear(sampler.target_width(*horizon), TARGET_HIDDEN_WIDTH),
            target_code: linear(TARGET_HIDDEN_WIDTH, CODE_WIDTH),
        });
        Self {
            predictions: predictions.collect(),
            crop_code: (sampler.contrast == Contrast::Overlaps).then(|| linear(width, CROP_CODE_WIDTH)),
            decoder: linear(width, sampler.recalled_width()),
            log_variances: Param::from_tensor(Tensor::zeros([names(sampler).count()], device)),
        }
    }

    /// The outcomes that each crop has by itself and, under [`Contrast::Overlaps`], the `[crops, width]` codes to match.
    fn by_crop(&self, encoder: &Network, batch: &Batch) -> (Vec<Outcome>, Option<Tensor<2>>) {
        let Some(code) = &self.crop_code else {
            return (self.at_anchors(encoder.forward_at(batch.steps.clone(), &Vec::from_iter(anchors())), batch), None);
        };
        let features = encoder.forward(batch.steps.clone());
        let codes = project(code, features.clone().mean_dim(0)).squeeze_dim(0);
        (self.at_anchors(features.select(0, indices(anchors(), &batch.steps.device())), batch), Some(codes))
    }

    fn at_anchors(&self, features: Tensor<3>, batch: &Batch) -> Vec<Outcome> {
        let [anchors, crops, width] = features.dims();
        // Laid out afresh here, once for all the heads.
        let contexts = features.swap_dims(0, 1).reshape([crops * anchors, width]).reshape([crops, anchors, width]);
        let predictions = self.predictions.iter().zip(&batch.candidates);
        let predictions = predictions.map(|(head, candidates)| head.info_nce(contexts.clone(), candidates));
        predictions.chain([reconstruction(project(&self.decoder, contexts.clone()), batch)]).collect()
    }

    pub fn outcomes(&self, encoder: &Network, batch: &Batch) -> Vec<Outcome> {
        let (outcomes, codes) = self.by_crop(encoder, batch);
        codes.map(|codes| match_crops(codes.unsqueeze())).into_iter().chain(outcomes).collect()
    }

    /// What [`Self::loss`] needs from one shard: a row of losses, and its crops' codes if they are to be matched.
    pub fn summarise(&self, encoder: &Network, shard: &Batch) -> Vec<Tensor<2>> {
        let (outcomes, codes) = self.by_crop(encoder, shard);
        let losses = Tensor::cat(outcomes.into_iter().map(|outcome| outcome.loss).collect(), 0);
        [losses.unsqueeze()].into_iter().chain(codes).collect()
    }

    /// The loss to minimise.
    pub fn loss(&self, summaries: Vec<Tensor<2>>) -> Tensor<1> {
        let overlaps = summaries.get(1).map(|codes| match_crops(codes.clone().unsqueeze()).loss);
        self.weigh(overlaps.into_iter().chain([summaries[0].clone().mean_dim(0).squeeze_dim(0)]).collect())
    }

    /// Each objective's weight settles at the inverse of its loss, so none starves the others.
    fn weigh(&self, losses: Vec<Tensor<1>>) -> Tensor<1> {
        let losses = Tensor::cat(losses, 0);
        (losses * self.weights() + self.log_variances.val()).sum()
    }

    pub fn weights(&self) -> Tensor<1> {
        self.log_variances.val().neg().exp()
    }
}

/// Picks out one horizon's true future. The predictor is linear, so the work falls to the encoder.
#[derive(Module, Debug)]
struct Prediction {
    predictor: Linear,
    target_hidden: Linear,
    target_code: Linear,
}

impl Prediction {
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

/// NT-Xent: each of `[1, crops, width]` picks out the other of its pair.
fn match_crops(codes: Tensor<3>) -> Outcome {
    let (crops, device, codes) = (codes.dims()[1], codes.device(), unit_length(codes));
    let marks = |other: fn(usize) -> usize| {
        let marks = (0..crops * crops).map(|at| f32::from(at % crops == other(at / crops)));
        tensor(marks.collect(), [1, crops, crops], &device)
    };
    let (itself, partner) = (marks(|crop| crop), marks(|crop| crop ^ 1));
    let scores = codes.clone().matmul(codes.transpose()) / TEMPERATURE - itself * 1e3;
    let rivals = (scores.clone().detach() - partner.clone() * 1e3).max_dim(2);
    let wins = (scores.clone().detach() * partner.clone()).sum_dim(2).greater(rivals);
    Outcome { loss: (log_softmax(scores, 2) * partner).sum_dim(2).mean().neg(), accuracy: Some(wins.float().mean()) }
}

fn unit_length(codes: Tensor<3>) -> Tensor<3> {
    // The small term keeps the gradient finite at zero, which is the first code of a target that is all gap.
    codes.clone() / (codes.square().sum_dim(2) + 1e-6).sqrt()
}

/// Huber's loss, because under a squared error one storm would outweigh a year of other batches.
fn reconstruction(guess: Tensor<3>, batch: &Batch) -> Outcome {
    let errors = HuberLossConfig::new(1.0).init().forward_no_reduction(guess, batch.recalled.clone());
    let count = batch.hidden_per_crop * batch.hidden.dims()[0] as f32;
    Outcome { loss: (errors * batch.hidden.clone()).sum() / count, accuracy: None }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::gradients::Gradients;
    use crate::learner::Learner;
    use crate::tensors::values;
    use crate::{battery, generic};

    #[test]
    fn shards_and_skipped_rows_leave_the_loss_and_its_gradients_as_they_were() {
        let (machines, cells) = (generic::simulated_corpus(1, 0), battery::simulated_corpus(1, 0));
        for (corpus, contrast) in [(&machines, Contrast::Futures), (&cells, Contrast::Overlaps)] {
            let (gains, rng) = (corpus.input_gains(), &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
            let mut sampler = Sampler::new(&corpus.training, corpus.roles, &gains, 0).unwrap().contrasting(contrast);
            let (learner, batch) = (Learner::new(corpus, &gains, &sampler, rng), sampler.batch(&Device::flex()));
            let found = learner.gradients(&batch);

            let (heads, features) = (&learner.heads, learner.encoder.forward(batch.steps.clone()));
            let overlaps =
                heads.crop_code.as_ref().map(|code| match_crops(project(code, features.clone().mean_dim(0))));
            let others = heads.at_anchors(features.select(0, indices(anchors(), &Device::flex())), &batch);
            let loss = heads.weigh(overlaps.into_iter().chain(others).map(|outcome| outcome.loss).collect());
            found.assert_match(&Gradients::of(loss, &learner), &learner);
        }
    }

    #[test]
    fn a_crop_must_pick_its_partner_and_may_not_pick_itself() {
        let outcome = |codes: [f32; 8]| {
            let Outcome { loss, accuracy } = match_crops(tensor(codes.into(), [1, 4, 2], &Device::flex()));
            (values(loss)[0], values(accuracy.unwrap())[0])
        };
        let (loss, accuracy) = outcome([1.0, 0.0, 2.0, 0.0, 0.0, 1.0, 0.0, 3.0]);
        assert!(loss < 1e-3 && accuracy == 1.0, "{loss} {accuracy}");
        let (loss, accuracy) = outcome([1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0]);
        assert!((loss - 1.0 / TEMPERATURE).abs() < 1e-2 && accuracy == 0.0, "{loss} {accuracy}");
    }
}
