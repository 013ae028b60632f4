//! The irregular-time transformer: each step attends to the few before it, and less across a pause.
//!
//! It has no table of positions. Each head loses interest at its own rate with *distance*: the steps between two, plus
//! the logarithms of the pauses between them.

mod export;
mod layer;
pub mod masked;

use burn::nn::{LayerNorm, LayerNormConfig, Linear};
use burn::prelude::*;
use rand::Rng;

use crate::actions::Actions;
use crate::causal_conv::{RECEPTIVE_FIELD, WIDTH};
use crate::kernels::layer_norm;
use crate::tensors::{project, tensor};
use crate::transformer::layer::{HEADS, Layer, scaled_linear};

const LAYERS: usize = 3;
const HIDDEN: usize = 256;
/// The steps before its own that a layer attends to.
const SPAN: usize = 32;
// The sampler's crops leave room for that much past.
const _: () = assert!(LAYERS * SPAN < RECEPTIVE_FIELD);
/// What a head's score loses with each step of distance.
const SLOPES: [f32; HEADS] = [1.0, 0.25, 0.06, 0.015];
/// The distance of a pause, for each e-fold of its length.
const PAUSE_STEPS: f32 = 4.0;
/// A distance that no head sees across.
const OUT_OF_SIGHT: f32 = 1e6;

#[derive(Module, Debug)]
pub struct Transformer {
    input_gains: Tensor<1>,
    /// Turns a step's inputs into the distance of the pause before it.
    pause_weights: Tensor<1>,
    embed: Linear,
    pub actions: Option<Actions>,
    layers: Vec<Layer>,
    last_norm: LayerNorm,
}

/// `[queries, SPAN + queries]`: the steps from each key to each query, the last of which are the queries' own.
fn lags(queries: usize) -> Vec<f32> {
    let lag = |query: usize, key| (query + SPAN).checked_sub(key).filter(|lag| *lag <= SPAN);
    let row = |query| (0..SPAN + queries).map(move |key| lag(query, key).map_or(OUT_OF_SIGHT, |lag| lag as f32));
    (0..queries).flat_map(row).collect()
}

/// `[time, series, width]` to `[blocks × series, SPAN, width]`.
fn blocks(rows: Tensor<3>) -> Tensor<3> {
    let [time, series, width] = rows.dims();
    rows.reshape([time / SPAN, SPAN, series, width]).swap_dims(1, 2).reshape([time / SPAN * series, SPAN, width])
}

/// Puts the block before each one in front of it.
fn with_past(blocks: Tensor<3>, series: usize) -> Tensor<3> {
    let [count, _, width] = blocks.dims();
    let padded = Tensor::cat(vec![Tensor::zeros([series, SPAN, width], &blocks.device()), blocks.clone()], 0);
    Tensor::cat(vec![padded.narrow(0, 0, count), blocks], 1)
}

impl Transformer {
    /// `interval` is the input that holds the logarithm of the time since the step before.
    pub fn new(input_gains: &[f32], interval: usize, rng: &mut impl Rng, device: &Device) -> Self {
        let (inputs, norm) = (input_gains.len(), || LayerNormConfig::new(WIDTH).init(device));
        let embed = scaled_linear([inputs, WIDTH], 0.7, rng, device);
        let layer = |_| Layer::new(WIDTH, HIDDEN, rng, device);
        let pause_weights = (0..inputs).map(|input| if input == interval { PAUSE_STEPS } else { 0.0 }).collect();
        Self {
            input_gains: tensor(input_gains.to_vec(), [inputs], device),
            pause_weights: tensor(pause_weights, [inputs], device),
            embed,
            actions: None,
            layers: (0..LAYERS).map(layer).collect(),
            last_norm: norm(),
        }
    }

    /// Encodes whole series: `[time, series, inputs]` to `[time, series, WIDTH]`.
    ///
    /// It works in blocks of [`SPAN`] steps, so that the cost grows with the length and not with its square.
    pub fn forward(&self, steps: Tensor<3>) -> Tensor<3> {
        let ([time, series, inputs], device) = (steps.dims(), steps.device());
        let whole = time.next_multiple_of(SPAN);
        let padding = (whole > time).then(|| Tensor::zeros([whole - time, series, inputs], &device));
        let steps = blocks(Tensor::cat([steps].into_iter().chain(padding).collect(), 0));
        let count = steps.dims()[0];

        let clock = with_past((steps.clone() * self.pause_weights.clone().unsqueeze()).sum_dim(2), series).cumsum(1);
        let paused = clock.clone().narrow(1, SPAN, SPAN) - clock.swap_dims(1, 2);
        let distance = (paused + tensor(lags(SPAN), [1, SPAN, 2 * SPAN], &device)).reshape([count, 1, SPAN, 2 * SPAN]);
        let penalty = distance * tensor(SLOPES.into(), [1, HEADS, 1, 1], &device);

        let mut signal = project(&self.embed, steps.clone() * self.input_gains.clone().unsqueeze());
        if let Some(actions) = &self.actions {
            signal = signal + actions.forward(steps);
        }
        for layer in &self.layers {
            signal = layer.forward(signal, |rows| with_past(rows, series), Some(&penalty), project);
        }
        let features = layer_norm(&self.last_norm, signal).reshape([whole / SPAN, series, SPAN, WIDTH]);
        features.swap_dims(1, 2).reshape([whole, series, WIDTH]).narrow(0, 0, time)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::battery::simulated_corpus;
    use crate::folder::draft_manifest;
    use crate::streaming::Streamer;
    use crate::tensors::values;

    /// How far a change to step 100 moves each output, with a pause of so many e-folds before step 105.
    fn influence(pause: f32) -> Vec<f32> {
        let (mut rng, device) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), Device::flex());
        // With no gain, the pause acts through attention alone.
        let network = Transformer::new(&[1.0, 0.0], 1, &mut rng, &device);
        let encode = |steps: &[f32]| values(network.forward(tensor(steps.to_vec(), [250, 1, 2], &device)));
        let mut steps: Vec<f32> = (0..250).flat_map(|_| [rng.random_range(0.5..1.0), 0.0]).collect();
        steps[2 * 105 + 1] = pause;
        let before = encode(&steps);
        steps[2 * 100] = -10.0;
        let moved = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum();
        before.chunks(WIDTH).zip(encode(&steps).chunks(WIDTH)).map(moved).collect()
    }

    #[test]
    fn a_step_reaches_only_the_outputs_after_it_and_less_across_a_pause() {
        let (unbroken, paused) = (influence(0.0), influence(9.0));
        assert!(unbroken[..100].iter().chain(&unbroken[101 + LAYERS * SPAN..]).all(|moved| *moved == 0.0));
        assert!(unbroken[100..160].iter().all(|moved| *moved > 0.0));
        assert!(paused[105..130].iter().sum::<f32>() < 0.7 * unbroken[105..130].iter().sum::<f32>());
    }

    #[test]
    fn streaming_matches_the_whole_series_at_any_stride() {
        let (corpus, mut rng) = (simulated_corpus(4, 0), rand_chacha::ChaCha8Rng::seed_from_u64(0));
        let network = Transformer::new(&corpus.input_gains(), 3, &mut rng, &Device::flex());
        for stride in [7, 48] {
            let export = network.export(stride);
            let manifest = driftline_operators::model::Manifest { stride, ..draft_manifest(&corpus, &export) };
            let mut streamer = Streamer::new(&export.onnx, &manifest).unwrap();
            streamer.check_against(&corpus.training, |steps| network.forward(steps)).unwrap();
        }
    }
}
