//! What the transformer learns: to name hidden tokens, and to know one stretch of flight in any city.

use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::flights::{Pair, matching_starts};
use super::tokenizer::{CODES, Tokenizer};
use crate::gradients::{Gradients, SHARDS};
use crate::optimiser::minimise;
use crate::tensors::{indices, seeded_linear, training_device};
use crate::transformer::masked::{LENGTH, MaskedTransformer, WIDTH};

/// Stretches of flight in a batch. Each is there twice, from two cities.
pub const STRETCHES: usize = 64;
const HIDDEN_SHARE: f64 = 0.15;
const HIDDEN_TOKENS: usize = (HIDDEN_SHARE * (2 * STRETCHES * LENGTH) as f64) as usize;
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
        Self(pairs.par_iter().map(|pair| (pair, tokens(pair))).collect())
    }

    pub fn batch(&self, rng: &mut impl Rng) -> Batch {
        let stretches = std::iter::repeat_with(|| {
            let (pair, tokens) = &self.0[rng.random_range(0..self.0.len())];
            matching_starts(pair, rng).map(|starts| [0, 1].map(|city| &tokens[city][starts[city]..][..LENGTH]))
        });
        let stretches: Vec<_> = stretches.flatten().take(STRETCHES).collect();
        let tokens: Vec<_> = (0..2).flat_map(|city| stretches.iter().flat_map(move |it| it[city])).copied().collect();
        let hidden = rand::seq::index::sample(rng, tokens.len(), HIDDEN_TOKENS);
        Batch { tokens, hidden: hidden.into_vec() }
    }
}

impl Batch {
    fn shards(&self) -> Vec<Self> {
        let length = self.tokens.len() / SHARDS;
        let shard = |(number, tokens): (usize, &[usize])| {
            let hidden = self.hidden.iter().filter(|at| *at / length == number).map(|at| at % length);
            Self { tokens: tokens.into(), hidden: hidden.collect() }
        };
        self.tokens.chunks(length).enumerate().map(shard).collect()
    }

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
        let device = training_device().autodiff();
        Self {
            transformer: MaskedTransformer::new(&tokenizer.codes, rng, &device),
            namer: seeded_linear(WIDTH, CODES, rng, &device),
        }
    }

    pub fn fit(self, flights: &Tokenized, steps: usize, rng: &mut (impl Rng + Send)) -> anyhow::Result<Self> {
        let draw = || flights.batch(rng);
        minimise("train encoder", self, (steps, PEAK_LEARNING_RATE), draw, |pupil, batch| Ok(pupil.gradients(&batch)))
    }

    fn gradients(&self, batch: &Batch) -> Gradients {
        let summarise = |pupil: &Self, shard: &Batch| {
            let (tokens, embeddings) = pupil.read(shard);
            vec![(tokens.loss() * (shard.hidden.len() as f32 / HIDDEN_TOKENS as f32)).unsqueeze(), embeddings]
        };
        Gradients::of_shards(self, &batch.shards(), summarise, |_, summaries| {
            summaries[0].clone().sum() + twins(summaries[1].clone()).loss() * CITY_WEIGHT
        })
    }

    /// Of each hidden token, and of each sequence's twin from the other city.
    pub fn choices(&self, batch: &Batch) -> [Choices; 2] {
        let (tokens, embeddings) = self.read(batch);
        [tokens, twins(embeddings)]
    }

    /// The choice of each hidden token, and each sequence's embedding at unit length.
    fn read(&self, batch: &Batch) -> (Choices, Tensor<2>) {
        let mut shown = batch.tokens.clone();
        batch.hidden.iter().for_each(|at| shown[*at] = CODES);
        let features = self.transformer.forward(&shown);
        let hidden = indices(batch.hidden.iter().copied(), &features.device());
        let names = self.namer.forward(features.clone().reshape([shown.len(), WIDTH]).select(0, hidden));

        // No projection comes between, so it is the embedding itself that ignores the city.
        let pooled = features.mean_dim(1).reshape([shown.len() / LENGTH, WIDTH]);
        let pooled = pooled.clone() / (pooled.square().sum_dim(1) + 1e-6).sqrt();
        (Choices::new(names, batch.hidden.iter().map(|at| batch.tokens[*at])), pooled)
    }
}

fn twins(embeddings: Tensor<2>) -> Choices {
    let [first, second] = [0, STRETCHES].map(|start| embeddings.clone().narrow(0, start, STRETCHES));
    Choices::new(first.matmul(second.transpose()) / TEMPERATURE, 0..STRETCHES)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::flight::{flights, states};

    #[test]
    fn shards_leave_the_loss_and_its_gradients_as_they_were() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let pairs = Vec::from_iter((0..6).map(|_| flights::aircraft(rng)));
        let tokenizer = Tokenizer::fit(&states(&pairs), 0, rng).unwrap();
        let (pupil, batch) = (Pupil::new(&tokenizer, rng), Tokenized::new(&pairs, &tokenizer).batch(rng));
        let (found, [tokens, cities]) = (pupil.gradients(&batch), pupil.choices(&batch));
        found.assert_match(&Gradients::of(tokens.loss() + cities.loss() * CITY_WEIGHT, &pupil), &pupil);
    }
}
