//! The vector-quantising tokenizer: 8 state values to 64 to 32, and then the nearest of 256 codes.

use anyhow::Context;
use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::relu;
use driftline_operators::mining::kmeans;
use driftline_operators::mining::neighbours::Neighbours;
use driftline_pipelines::flight::features::WIDTH as INPUTS;
use rand::Rng;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use crate::gradients::Gradients;
use crate::onnx::Value;
use crate::optimiser::minimise;
use crate::tensors::{seeded_linear, tensor, training_device, values};
use crate::transformer::masked::Streaming;

pub const CODES: usize = 256;
const HIDDEN: usize = 64;
const LATENT: usize = 32;
const BATCH: usize = 512;
const PEAK_LEARNING_RATE: f64 = 5e-3;
/// The most states that the codes are fitted to.
const MOST_CLUSTERED: usize = 60_000;
/// States in one pass, so that memory does not grow with the corpus.
const CHUNK: usize = 4096;

pub type State = [f32; INPUTS];

#[derive(Module, Debug)]
struct Perceptron {
    hidden: Linear,
    output: Linear,
}

impl Perceptron {
    fn new(inputs: usize, outputs: usize, rng: &mut impl Rng, device: &Device) -> Self {
        Self { hidden: seeded_linear(inputs, HIDDEN, rng, device), output: seeded_linear(HIDDEN, outputs, rng, device) }
    }

    fn forward(&self, rows: Tensor<2>) -> Tensor<2> {
        self.output.forward(relu(self.hidden.forward(rows)))
    }
}

#[derive(Module, Debug)]
struct Autoencoder {
    encoder: Perceptron,
    decoder: Perceptron,
}

impl Autoencoder {
    /// Besides giving states back, it keeps the distances between them. The nearest code is then also the one that
    /// loses least, and states outside the corpus land near those that resemble them.
    fn loss(&self, states: Tensor<2>) -> Tensor<1> {
        let latents = self.encoder.forward(states.clone());
        let distances = |rows: Tensor<2>| {
            let gaps = rows.clone().narrow(0, 0, BATCH / 2) - rows.narrow(0, BATCH / 2, BATCH / 2);
            (gaps.square().sum_dim(1) + 1e-4).sqrt()
        };
        let stretch = (distances(latents.clone()) - distances(states.clone())).square().mean();
        (self.decoder.forward(latents) - states).square().sum_dim(1).mean() + stretch
    }
}

pub struct Tokenizer {
    encoder: Perceptron,
    pub codes: Vec<Vec<f32>>,
    neighbours: Neighbours,
    /// The state that each code decodes to.
    meanings: Vec<State>,
}

fn rows(states: &[State], device: &Device) -> Tensor<2> {
    tensor(states.as_flattened().into(), [states.len(), INPUTS], device)
}

impl Tokenizer {
    /// Trains the autoencoder, and then fits the codes to its latents by k-means, which leaves no code unused.
    pub fn fit(states: &[State], steps: usize, rng: &mut (impl Rng + Send)) -> anyhow::Result<Self> {
        let (device, training) = (Device::flex(), training_device().autodiff());
        let [encoder, decoder] =
            [(INPUTS, LATENT), (LATENT, INPUTS)].map(|it| Perceptron::new(it.0, it.1, rng, &training));
        let mut draw = |count| Vec::from_iter((0..count).filter_map(|_| states.choose(rng).copied()));
        let Autoencoder { encoder, decoder } = minimise(
            "train tokenizer",
            Autoencoder { encoder, decoder },
            (steps, PEAK_LEARNING_RATE),
            || draw(BATCH),
            |network, states| Ok(Gradients::of(network.loss(rows(&states, &training)), network)),
        )?;

        let latents = values(encoder.forward(rows(&draw(MOST_CLUSTERED.min(states.len())), &device)));
        let latents: Vec<_> = latents.chunks(LATENT).collect();
        let mut codes =
            kmeans::spread(&latents, CODES, rng).context("too few states differ\n  help: raise --streams")?;
        kmeans::settle(&latents, &mut codes, |_| true);
        let meanings = values(decoder.forward(tensor(codes.concat(), [CODES, LATENT], &device)));
        Ok(Self { encoder, neighbours: Neighbours::new(&codes), codes, meanings: meanings.as_chunks().0.into() })
    }

    /// The nearest code has the greatest `latent · code − |code|² / 2`, which is one more linear layer.
    fn nearness(&self) -> Linear {
        let codes = tensor(self.codes.concat(), [CODES, LATENT], &Device::flex());
        let bias = codes.clone().square().sum_dim(1).reshape([CODES]) * -0.5;
        let [weight, bias] = [values(codes.transpose()), values(bias)];
        Linear {
            weight: burn::module::Param::from_tensor(tensor(weight, [LATENT, CODES], &Device::flex())),
            bias: Some(burn::module::Param::from_tensor(tensor(bias, [CODES], &Device::flex()))),
        }
    }

    pub fn tokens(&self, states: &[State]) -> Vec<usize> {
        let nearest = |states: &[State]| {
            let (latents, mut token) = (values(self.encoder.forward(rows(states, &Device::flex()))), 0);
            // A state is like the one before it.
            let next = |latent| {
                token = self.neighbours.nearest(latent, token);
                token
            };
            Vec::from_iter(latents.chunks(LATENT).map(next))
        };
        states.par_chunks(CHUNK).flat_map_iter(nearest).collect()
    }

    /// The share of these states' variance that is left after each is replaced by the meaning of its token.
    pub fn variance_kept(&self, states: &[State]) -> f64 {
        let mean: [f64; INPUTS] = std::array::from_fn(|at| {
            states.iter().map(|state| f64::from(state[at])).sum::<f64>() / states.len() as f64
        });
        let squared = |state: &State, other: [f64; INPUTS]| -> f64 {
            state.iter().zip(other).map(|(value, other)| (f64::from(*value) - other).powi(2)).sum()
        };
        let decoded = self.tokens(states).into_iter().map(|token| self.meanings[token].map(f64::from));
        let lost: f64 = states.iter().zip(decoded).map(|(state, decoded)| squared(state, decoded)).sum();
        1.0 - lost / states.iter().map(|state| squared(state, mean)).sum::<f64>()
    }

    /// Of what is served, which leaves out the decoder.
    pub fn parameters(&self) -> usize {
        self.encoder.num_params() + CODES * LATENT
    }

    /// It stays in floating point: rounding here would swap whole tokens.
    pub fn export(&self, streaming: &mut Streaming, steps: &Value) -> Value {
        let hidden = streaming.linear(&self.encoder.hidden, steps);
        let hidden = streaming.graph.node("Relu", &[&hidden], &[]);
        let latents = streaming.linear(&self.encoder.output, &hidden);
        let nearness = streaming.linear(&self.nearness(), &latents);
        streaming.graph.node("ArgMax", &[&nearness], &[("axis", 2), ("keepdims", 0)])
    }
}
