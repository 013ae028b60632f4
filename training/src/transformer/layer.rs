//! One pre-norm transformer layer, of any width.

use burn::module::Param;
use burn::nn::{LayerNorm, LayerNormConfig, Linear};
use burn::prelude::*;
use rand::Rng;

use crate::kernels::{gelu, layer_norm, softmax};
use crate::tensors::seeded_linear;

pub const HEADS: usize = 4;

#[derive(Module, Debug)]
pub struct Layer {
    pub attention_norm: LayerNorm,
    pub query: Linear,
    /// Side by side.
    pub key_and_value: Linear,
    pub merge: Linear,
    pub feed_norm: LayerNorm,
    pub widen: Linear,
    pub narrow: Linear,
}

pub fn scaled_linear([inputs, outputs]: [usize; 2], scale: f32, rng: &mut impl Rng, device: &Device) -> Linear {
    let layer = seeded_linear(inputs, outputs, rng, device);
    Linear { weight: Param::from_tensor((layer.weight.val() * scale).detach()), ..layer }
}

fn by_head(rows: Tensor<3>) -> Tensor<4> {
    let [count, steps, width] = rows.dims();
    rows.reshape([count, steps, HEADS, width / HEADS]).swap_dims(1, 2)
}

impl Layer {
    /// Each branch starts small, so that the inputs reach the heads from the first step of training.
    pub fn new(width: usize, hidden: usize, rng: &mut impl Rng, device: &Device) -> Self {
        let mut linear = |shape, scale| scaled_linear(shape, scale, rng, device);
        Self {
            attention_norm: LayerNormConfig::new(width).init(device),
            query: linear([width, width], 0.5),
            key_and_value: linear([width, 2 * width], 0.7),
            merge: linear([width, width], 0.3),
            feed_norm: LayerNormConfig::new(width).init(device),
            widen: linear([width, hidden], 0.7),
            narrow: linear([hidden, width], 0.3),
        }
    }

    /// `signal` is `[sequences, steps, width]`. `with_past` may put earlier keys and values before a sequence's own.
    /// Every linear layer is applied through `project`, which lets calibration see its inputs.
    pub fn forward(
        &self,
        signal: Tensor<3>,
        with_past: impl FnOnce(Tensor<3>) -> Tensor<3>,
        penalty: Option<&Tensor<4>>,
        mut project: impl FnMut(&Linear, Tensor<3>) -> Tensor<3>,
    ) -> Tensor<3> {
        let (shape @ [_, _, width], normal) = (signal.dims(), layer_norm(&self.attention_norm, signal.clone()));
        let queries = by_head(project(&self.query, normal.clone()) / ((width / HEADS) as f32).sqrt());
        let both = with_past(project(&self.key_and_value, normal));
        let [keys, values] = [0, width].map(|start| by_head(both.clone().narrow(2, start, width)));
        let mut scores = queries.matmul(keys.swap_dims(2, 3));
        if let Some(penalty) = penalty {
            scores = scores - penalty.clone();
        }
        let signal = signal + project(&self.merge, softmax(scores).matmul(values).swap_dims(1, 2).reshape(shape));
        let hidden = gelu(project(&self.widen, layer_norm(&self.feed_norm, signal.clone())));
        signal + project(&self.narrow, hidden)
    }
}
