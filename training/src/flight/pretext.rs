//! What the transformer learns: to name hidden tokens, and to know one stretch of flight in any city.

use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use rand::{Rng, RngExt};

use super::flights::{Pair, matching_starts};
use super::tokenizer::{CODES, Tokenizer};
use crate::optimiser::minimise;
use crate::tensors::seeded_linear;
use crate::transformer::masked::{LENGTH, MaskedTransformer, WIDTH, indices};

/// Stretches of flight in a batch. Each is there twice, from two cities.
pub const STRETCHES: usize = 64;
const HIDDEN_SHARE: f64 = 0.15;
const TEMPERATURE: f32 = 0.1;
const CITY_WEIGHT: f32 = 0.5;
const PEAK_LEARNING_RATE: f64 = 3e-3;

pub struct Tokenized<'a>(Vec<(&'a Pair, [Vec<usize>; 2])>);

pub struct Batch {
    /// The first city's sequences, and then the second's in the same order.
    pub tokens: Vec<usize>,
    hidden: Vec<usize>,
}

impl<'a> Tokenized<'a> {
    pub fn new(pairs: &'a [Pair], tokenizer: &Tokenizer) -> Self {
        let tokens = |pair: &Pair| pair.each_ref().map(|seen| tokenizer.tokens(seen.steps.features.as_chunks().0));
        Self(pairs.iter().map(|pair| (pair, tokens(pair))).collect())
    }

    pub fn batch(&self, rng: &mut impl Rng) -> Batch {
        let stretches = std::iter::repeat_with(|| {
            let (pair, tokens) = &self.0[rng.random_range(0..self.0.len())];
            matching_starts(pair, rng).map(|starts| [0, 1].map(|city| &tokens[city][starts[city]..][..LENGTH]))
        });
        let stretches: Vec<_> = stretches.flatten().take(STRETCHES).collect();
        let tokens: Vec<_> = (0..2).flat_map(|city| stretches.iter().flat_map(move |it| it[city])).copied().collect();
        let hidden = rand::seq::index::sample(rng, tokens.len(), (HIDDEN_SHARE * tokens.len() as f64) as usize);
        Batch { tokens, hidden: hidden.into_vec() }
    }
}

impl Batch {
    /// The share of hidden tokens that are the same as the one before them, or after them at the start: the control.
    pub fn repeats(&self) -> f32 {
        let neighbour = |at: usize| if at.is_multiple_of(LENGTH) { at + 1 } else { at - 1 };
        let repeats = self.hidden.iter().filter(|at| self.tokens[**at] == self.tokens[neighbour(**at)]);
        repeats.count() as f32 / self.hidden.len() as f32
    }
}

/// Choices, each among a row of logits.
pub struct Choices {
    logits: Tensor<2>,
    answers: Tensor<2, Int>,
}

impl Choices {
    fn new(logits: Tensor<2>, answers: impl IntoIterator<Item = usize>) -> Self {
        Self { answers: indices(answers, &logits.device()).unsqueeze_dim(1), logits }
    }

    fn loss(self) -> Tensor<1> {
        log_softmax(self.logits, 1).gather(1, self.answers).mean().neg()
    }

    pub fn accuracy(self) -> f32 {
        self.logits.argmax(1).equal(self.answers).float().mean().into_scalar()
    }
}

#[derive(Module, Debug)]
pub struct Pupil {
    pub transformer: MaskedTransformer,
    namer: Linear,
}

impl Pupil {
    pub fn new(tokenizer: &Tokenizer, rng: &mut impl Rng) -> Self {
        let device = Device::flex().autodiff();
        Self {
            transformer: MaskedTransformer::new(&tokenizer.codes, rng, &device),
            namer: seeded_linear(WIDTH, CODES, rng, &device),
        }
    }

    pub fn fit(self, flights: &Tokenized, steps: usize, rng: &mut impl Rng) -> anyhow::Result<Self> {
        minimise("train encoder", self, (steps, PEAK_LEARNING_RATE), |pupil, _| {
            let [tokens, cities] = pupil.choices(&flights.batch(rng));
            Ok(tokens.loss() + cities.loss() * CITY_WEIGHT)
        })
    }

    /// Of each hidden token, and of each sequence's twin from the other city.
    pub fn choices(&self, batch: &Batch) -> [Choices; 2] {
        let mut shown = batch.tokens.clone();
        batch.hidden.iter().for_each(|at| shown[*at] = CODES);
        let features = self.transformer.forward(&shown);
        let hidden = indices(batch.hidden.iter().copied(), &features.device());
        let names = self.namer.forward(features.clone().reshape([shown.len(), WIDTH]).select(0, hidden));

        // No projection comes between, so it is the embedding itself that ignores the city.
        let pooled = features.mean_dim(1).reshape([2 * STRETCHES, WIDTH]);
        let pooled = pooled.clone() / (pooled.square().sum_dim(1) + 1e-6).sqrt();
        let [first, second] = [0, STRETCHES].map(|start| pooled.clone().narrow(0, start, STRETCHES));
        [
            Choices::new(names, batch.hidden.iter().map(|at| batch.tokens[*at])),
            Choices::new(first.matmul(second.transpose()) / TEMPERATURE, 0..STRETCHES),
        ]
    }
}
