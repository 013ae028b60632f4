//! Runs an export the way the engine will: through ONNX Runtime, a stride at a time, on carried state.

use anyhow::ensure;
use burn::prelude::*;
use driftline_operators::domain::Steps;
use driftline_operators::model::{BATCH, Encoder, LayerState, Manifest};
use driftline_operators::window::{Pool, Window};

use crate::progress::Progress;
use crate::tensors::{tensor, values};

/// Enough strides for every layer's ring to wrap several times.
const CHECKED_STRIDES: usize = 40;
/// As a share of the largest output. Rounding gives about 1e-6, and a misplaced tap or weight far more.
const TOLERANCE: f32 = 2e-5;

pub struct Streamer<'a> {
    encoder: Encoder,
    manifest: &'a Manifest,
}

impl<'a> Streamer<'a> {
    pub fn new(onnx: &[u8], manifest: &'a Manifest) -> anyhow::Result<Self> {
        Ok(Self { encoder: Encoder::new(onnx, manifest)?, manifest })
    }

    /// Fails unless streaming gives what `forward` gives for whole series. Returns the largest relative difference.
    ///
    /// `forward` takes `[time, 1, inputs]`.
    pub fn check_against(&mut self, series: &[Steps], forward: impl Fn(Tensor<3>) -> Tensor<3>) -> anyhow::Result<f32> {
        let (inputs, stride) = (self.manifest.inputs.len(), self.manifest.stride);
        let series = &series[..series.len().min(BATCH)];
        let mut streamed = vec![Vec::new(); series.len()];
        self.stream(series, CHECKED_STRIDES, |stream, _, features| streamed[stream].extend_from_slice(features))?;

        let (mut largest_difference, mut largest_output) = (0.0_f32, 0.0_f32);
        for (series, streamed) in series.iter().zip(streamed) {
            let time = CHECKED_STRIDES.min(series.len() / stride) * stride;
            let steps = tensor(series.features[..time * inputs].to_vec(), [time, 1, inputs], &Device::flex());
            let expected = values(forward(steps));
            ensure!(expected.len() == streamed.len(), "the export and the network give outputs of different sizes");
            for (expected, found) in expected.iter().zip(streamed) {
                ensure!(expected.is_finite() && found.is_finite(), "the export gives {found}, the network {expected}");
                largest_difference = largest_difference.max((expected - found).abs());
                largest_output = largest_output.max(expected.abs());
            }
        }
        let error = largest_difference / largest_output;
        ensure!(error <= TOLERANCE, "the export differs from the network by {error:e}; the limit is {TOLERANCE:e}");
        Ok(error)
    }

    /// The embeddings of each series' windows, oldest first, without those that the engine keeps out of baselines.
    pub fn embed(&mut self, task: &'static str, series: &[Steps]) -> anyhow::Result<Vec<Vec<Vec<f32>>>> {
        let manifest = self.manifest;
        let mut progress = Progress::new(task, series.len());
        let mut embeddings = Vec::new();
        for group in series.chunks(BATCH) {
            let mut streams = vec![(Pool::default(), Vec::new()); group.len()];
            self.stream(group, usize::MAX, |stream, first_step, features| {
                let (pool, embeddings) = &mut streams[stream];
                let window = pool.push(manifest, features, &group[stream].quality[first_step..][..manifest.stride]);
                if let Some(Window { embedding, sufficient: true, suspect: false }) = window {
                    embeddings.push(embedding);
                }
            })?;
            for (_, stream) in streams {
                embeddings.push(stream);
                progress.advance(String::new());
            }
        }
        Ok(embeddings)
    }

    /// Encodes series side by side, and hands `visit` each stride's series index, first step and features.
    fn stream(
        &mut self,
        series: &[Steps],
        most_strides: usize,
        mut visit: impl FnMut(usize, usize, &[f32]),
    ) -> anyhow::Result<()> {
        let (inputs, stride) = (self.manifest.inputs.len(), self.manifest.stride);
        let mut running: Vec<_> = (0..series.len()).map(|stream| (stream, LayerState::new(self.manifest))).collect();
        for first_step in (0..most_strides).map(|index| index * stride) {
            running.retain(|(stream, _)| first_step + stride <= series[*stream].len());
            if running.is_empty() {
                break;
            }
            let steps_of = |stream: usize| &series[stream].features[first_step * inputs..][..stride * inputs];
            let steps: Vec<f32> = running.iter().flat_map(|(stream, _)| steps_of(*stream)).copied().collect();
            let mut states: Vec<_> = running.iter_mut().map(|(_, state)| state).collect();
            let features = self.encoder.encode(&steps, &mut states)?;
            for ((stream, _), features) in running.iter().zip(features.chunks(stride * self.manifest.width)) {
                visit(*stream, first_step, features);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use prost::Message;
    use rand::SeedableRng;

    use super::*;
    use crate::causal_conv::{CausalConv, WIDTH};
    use crate::corpus::Corpus;
    use crate::folder::draft_manifest;
    use crate::onnx::proto;
    use crate::tide::simulated_corpus;

    static CORPUS: LazyLock<Corpus> = LazyLock::new(|| simulated_corpus(4, 0));

    fn network() -> CausalConv {
        CausalConv::new(&[2.0, 5.0, 0.5], &mut rand_chacha::ChaCha8Rng::seed_from_u64(0), &Device::flex())
    }

    fn check(stride: usize, corrupt: fn(&mut proto::Graph)) -> anyhow::Result<f32> {
        let (network, mut export) = (network(), network().export());
        let mut model = proto::Model::decode(&export.onnx[..])?;
        corrupt(model.graph.as_mut().unwrap());
        export.onnx = model.encode_to_vec();
        let manifest = Manifest { stride, ..draft_manifest(&CORPUS, &export) };
        Streamer::new(&export.onnx, &manifest)?.check_against(&CORPUS.training, |steps| network.forward(steps))
    }

    fn constant(graph: &mut proto::Graph, wanted: impl Fn(&proto::Tensor) -> bool) -> &mut proto::Tensor {
        graph.initializer.iter_mut().rfind(|tensor| wanted(tensor)).unwrap()
    }

    fn bias(graph: &mut proto::Graph) -> &mut [f32] {
        &mut constant(graph, |tensor| tensor.float_data.len() == WIDTH).float_data
    }

    #[test]
    fn streaming_matches_the_whole_series_at_any_stride() {
        for stride in [1, 7, 24, 150] {
            check(stride, |_| {}).unwrap_or_else(|error| panic!("stride {stride}: {error}"));
        }
    }

    #[test]
    fn a_corrupted_export_fails_the_check() {
        type Corruption = fn(&mut proto::Graph);
        let cases: [(&str, Corruption); 4] = [
            ("one bias is a little off", |graph| bias(graph)[0] += 0.01),
            ("one bias is not a number", |graph| bias(graph)[0] = f32::NAN),
            ("a tap is a step early", |graph| constant(graph, |taps| taps.int64_data == [0, 8, 16]).int64_data[1] = 7),
            ("a state loses a row", |graph| constant(graph, |start| start.int64_data == [-4]).int64_data[0] = -3),
        ];
        for (name, corrupt) in cases {
            let error = check(24, corrupt).expect_err(name).to_string();
            assert!(error.starts_with("the export "), "{name}: {error}");
        }
    }

    #[test]
    fn the_export_gives_the_same_bits_at_every_batch_size() {
        let export = network().export();
        assert_eq!(Encoder::new(&export.onnx, &draft_manifest(&CORPUS, &export)).unwrap().batch_size(), BATCH);
    }
}
