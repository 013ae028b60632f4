//! The causal convolution encoder: dilated layers that see only the past.

mod export;

use burn::nn::Linear;
use burn::prelude::*;
use rand::Rng;

use crate::kernels::gelu;
use crate::tensors::{indices, project, seeded_linear, tensor};

pub const WIDTH: usize = 128;
const LAYERS: usize = 6;
const KERNEL: usize = 3;
/// The steps that one output depends on, its own included.
pub const RECEPTIVE_FIELD: usize = 1 + (KERNEL - 1) * (dilation(LAYERS) - 1);

const fn dilation(layer: usize) -> usize {
    1 << layer
}

/// The rows of its input's past that a layer needs.
const fn memory(layer: usize) -> usize {
    (KERNEL - 1) * dilation(layer)
}

#[derive(Module, Debug)]
pub struct CausalConv {
    /// Multiplies each input. It has no shift, so that zero padding means the same once it is folded into the weights.
    input_gains: Tensor<1>,
    /// Each takes its kernel's taps side by side, oldest first.
    layers: Vec<Linear>,
}

impl CausalConv {
    pub fn new(input_gains: &[f32], rng: &mut impl Rng, device: &Device) -> Self {
        let channels = |layer| if layer == 0 { input_gains.len() } else { WIDTH };
        Self {
            input_gains: tensor(input_gains.to_vec(), [input_gains.len()], device),
            layers: (0..LAYERS).map(|layer| seeded_linear(KERNEL * channels(layer), WIDTH, rng, device)).collect(),
        }
    }

    /// Encodes whole series: `[time, series, inputs]` to `[time, series, WIDTH]`.
    ///
    /// Time comes first so that every tap is one contiguous run of memory.
    pub fn forward(&self, steps: Tensor<3>) -> Tensor<3> {
        let mut signal = steps * self.input_gains.clone().unsqueeze();
        for (layer, linear) in self.layers.iter().enumerate() {
            let [time, series, channels] = signal.dims();
            let padding = Tensor::zeros([memory(layer), series, channels], &signal.device());
            let padded = Tensor::cat(vec![padding, signal], 0);
            let taps = (0..KERNEL).map(|tap| padded.clone().narrow(0, tap * dilation(layer), time));
            signal = gelu(project(linear, Tensor::cat(taps.collect(), 2)));
        }
        signal
    }

    /// The rows of [`Self::forward`] at these rising times, each of which must have a whole receptive field.
    ///
    /// A layer works out only the rows that the next one reads. For every fourth step of a crop, that is a fifth.
    pub fn forward_at(&self, steps: Tensor<3>, times: &[usize]) -> Tensor<3> {
        let ([length, series, inputs], device) = (steps.dims(), steps.device());
        let taps = |layer, time: usize| (0..KERNEL).map(move |tap| time + tap * dilation(layer) - memory(layer));
        let mut wanted = vec![times.to_vec(); LAYERS];
        for layer in (1..LAYERS).rev() {
            wanted[layer - 1] = wanted[layer].iter().flat_map(|time| taps(layer, *time)).collect();
            wanted[layer - 1].sort_unstable();
            wanted[layer - 1].dedup();
        }

        let mut rows = (steps * self.input_gains.clone().unsqueeze()).reshape([length * series, inputs]);
        let mut held = Vec::from_iter(0..length);
        for (layer, (linear, wanted)) in self.layers.iter().zip(wanted).enumerate() {
            let mut sources = Vec::with_capacity(wanted.len() * series * KERNEL);
            for time in &wanted {
                let places = Vec::from_iter(taps(layer, *time).map(|tap| held.partition_point(|time| *time < tap)));
                sources.extend((0..series).flat_map(|one| places.iter().map(move |place| place * series + one)));
            }
            let shape = [wanted.len() * series, KERNEL * rows.dims()[1]];
            rows = gelu(linear.forward(rows.select(0, indices(sources, &device)).reshape(shape)));
            held = wanted;
        }
        rows.reshape([times.len(), series, WIDTH])
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::tensors::values;

    #[test]
    fn a_step_reaches_exactly_the_127_outputs_from_its_own_on() {
        let (mut rng, device) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), Device::flex());
        let network = CausalConv::new(&[1.0], &mut rng, &device);
        let encode = |steps: &[f32]| values(network.forward(tensor(steps.to_vec(), [steps.len(), 1, 1], &device)));

        let mut steps: Vec<f32> = (0..300).map(|_| rng.random()).collect();
        let before = encode(&steps);
        steps[100] += 10.0;
        let after = encode(&steps);

        let differs = |time: &usize| before[time * WIDTH..][..WIDTH] != after[time * WIDTH..][..WIDTH];
        assert_eq!((0..300).filter(differs).collect::<Vec<_>>(), (100..227).collect::<Vec<_>>());
        assert_eq!(RECEPTIVE_FIELD, 127);
    }
}
