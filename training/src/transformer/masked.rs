//! The flight encoder's transformer. It reads one stride of tokens at a time, so a stream keeps no layer state.

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig, Linear};
use burn::prelude::*;
use rand::{Rng, RngExt};

pub use super::export::{Ranges, Streaming};
use super::layer::Layer;
use crate::kernels::layer_norm;
use crate::onnx::Value;
use crate::tensors::{indices, project, seeded_linear, tensor, values};

pub const WIDTH: usize = 64;
/// Tokens in a sequence.
pub const LENGTH: usize = 8;
const LAYERS: usize = 2;
const HIDDEN: usize = 128;

#[derive(Module, Debug)]
pub struct MaskedTransformer {
    /// A row for each code, and a last one for a token that is hidden.
    tokens: Param<Tensor<2>>,
    positions: Param<Tensor<2>>,
    layers: Vec<Layer>,
    last_norm: LayerNorm,
}

impl MaskedTransformer {
    /// A token's row starts as a projection of its code, so that near states start with near rows.
    pub fn new(codes: &[Vec<f32>], rng: &mut impl Rng, device: &Device) -> Self {
        let code_width = codes[0].len();
        let codes = tensor(codes.concat(), [codes.len(), code_width], device);
        let rows = seeded_linear(code_width, WIDTH, rng, device).forward(codes.clone() - codes.mean_dim(0));
        let mut noise =
            |rows| tensor((0..rows * WIDTH).map(|_| rng.random_range(-0.3..0.3)).collect(), [rows, WIDTH], device);
        Self {
            tokens: Param::from_tensor(Tensor::cat(vec![rows, noise(1)], 0).detach()),
            positions: Param::from_tensor(noise(LENGTH)),
            layers: (0..LAYERS).map(|_| Layer::new(WIDTH, HIDDEN, rng, device)).collect(),
            last_norm: LayerNormConfig::new(WIDTH).init(device),
        }
    }

    /// Sequences of [`LENGTH`] tokens, end to end, to `[sequences, LENGTH, WIDTH]`.
    pub fn forward(&self, tokens: &[usize]) -> Tensor<3> {
        self.forward_through(tokens, project)
    }

    fn forward_through(&self, tokens: &[usize], mut project: impl FnMut(&Linear, Tensor<3>) -> Tensor<3>) -> Tensor<3> {
        let table = self.tokens.val();
        let rows = table.clone().select(0, indices(tokens.iter().copied(), &table.device()));
        let mut signal = rows.reshape([tokens.len() / LENGTH, LENGTH, WIDTH]) + self.positions.val().unsqueeze();
        for layer in &self.layers {
            signal = layer.forward(signal, |rows| rows, None, &mut project);
        }
        layer_norm(&self.last_norm, signal)
    }

    /// What each linear layer is given for these sequences.
    pub fn calibrate(&self, tokens: &[usize]) -> Ranges {
        let mut ranges = Ranges::new();
        self.forward_through(tokens, |layer, input| {
            ranges.insert(layer.weight.id, [input.clone().min().into_scalar(), input.clone().max().into_scalar()]);
            project(layer, input)
        });
        ranges
    }

    /// From `[batch, LENGTH]` tokens.
    pub fn export(&self, streaming: &mut Streaming, tokens: &Value) -> Value {
        let table = streaming.graph.floats(&self.tokens.dims(), values(self.tokens.val()));
        let rows = streaming.graph.node("Gather", &[&table, tokens], &[]);
        let start = streaming.with("Add", &rows, &[LENGTH, WIDTH], values(self.positions.val()));
        let signal = self.layers.iter().fold(start, |signal, layer| streaming.layer(layer, &signal, None));
        streaming.norm(&self.last_norm, &signal)
    }
}
