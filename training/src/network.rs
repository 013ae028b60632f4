//! The encoder that a corpus calls for.

use burn::prelude::*;
use rand::Rng;

use crate::actions::Actions;
use crate::causal_conv::CausalConv;
use crate::corpus::{Corpus, Role, inputs_with};
use crate::onnx::Export;
use crate::tensors::indices;
use crate::transformer::Transformer;

// There are only ever a few.
#[allow(clippy::large_enum_variant)]
#[derive(Module, Debug)]
pub enum Network {
    CausalConv(CausalConv),
    Transformer(Transformer),
}

impl Network {
    pub fn new(corpus: &Corpus, input_gains: &[f32], rng: &mut impl Rng, device: &Device) -> Self {
        match inputs_with(corpus.roles, &[Role::Interval]).first() {
            Some(interval) => {
                let mut transformer = Transformer::new(input_gains, *interval, rng, device);
                transformer.actions = Actions::new(corpus.roles, rng, device);
                Self::Transformer(transformer)
            }
            None => Self::CausalConv(CausalConv::new(input_gains, rng, device)),
        }
    }

    pub fn architecture(&self) -> &'static str {
        match self {
            Self::CausalConv(_) => "causal convolution",
            Self::Transformer(_) => "irregular-time transformer",
        }
    }

    /// Encodes whole series: `[time, series, inputs]` to `[time, series, WIDTH]`.
    pub fn forward(&self, steps: Tensor<3>) -> Tensor<3> {
        match self {
            Self::CausalConv(network) => network.forward(steps),
            Self::Transformer(network) => network.forward(steps),
        }
    }

    /// The rows of [`Self::forward`] at a crop's anchors.
    pub fn forward_at(&self, steps: Tensor<3>, anchors: &[usize]) -> Tensor<3> {
        let device = steps.device();
        match self {
            Self::CausalConv(network) => network.forward_at(steps, anchors),
            Self::Transformer(network) => network.forward(steps).select(0, indices(anchors.to_vec(), &device)),
        }
    }

    pub fn export(&self, stride: usize) -> Export {
        match self {
            Self::CausalConv(network) => network.export(),
            Self::Transformer(network) => network.export(stride),
        }
    }
}
