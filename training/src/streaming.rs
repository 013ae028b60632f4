//! Runs an export the way the engine will: through ONNX Runtime, a stride at a time, on carried state.

use anyhow::ensure;
use burn::prelude::*;
use driftline_operators::domain::Steps;
use driftline_operators::mining::windows::{Embedded, Windows, encode_side_by_side};
use driftline_operators::model::{BATCH, Encoder, Manifest};
use rayon::prelude::*;

use crate::tensors::{tensor, values};

/// Enough strides for every layer's ring to wrap several times.
const CHECKED_STRIDES: usize = 40;
/// As a share of the largest output. Rounding gives about 1e-6, and a misplaced tap or weight far more.
const TOLERANCE: f32 = 2e-5;

pub struct Streamer<'a> {
    encoder: Encoder,
    onnx: &'a [u8],
    manifest: &'a Manifest,
}

impl<'a> Streamer<'a> {
    pub fn new(onnx: &'a [u8], manifest: &'a Manifest) -> anyhow::Result<Self> {
        Ok(Self { encoder: Encoder::new(onnx, manifest)?, onnx, manifest })
    }

    /// Fails unless streaming gives what `forward` gives for whole series. Returns the largest relative difference.
    ///
    /// `forward` takes `[time, 1, inputs]`.
    pub fn check_against(&mut self, series: &[Steps], forward: impl Fn(Tensor<3>) -> Tensor<3>) -> anyhow::Result<f32> {
        let (inputs, stride) = (self.manifest.inputs.len(), self.manifest.stride);
        let series = &series[..series.len().min(BATCH)];
        let mut streamed = vec![Vec::new(); series.len()];
        encode_side_by_side(&mut self.encoder, self.manifest, series, CHECKED_STRIDES, |stream, _, features| {
            streamed[stream].extend_from_slice(features)
        })?;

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

    /// On every core. An encoder's results do not vary with the batch, so neither do they with the groups.
    pub fn embed<'s>(&self, series: &'s [Steps]) -> anyhow::Result<Windows<'s>> {
        let (onnx, manifest) = (self.onnx, self.manifest);
        let size = series.len().div_ceil(rayon::current_num_threads()).max(1);
        let embed = |(number, group)| {
            let mut windows = Windows::embed(&mut Encoder::new(onnx, manifest)?, manifest, group)?.embedded;
            windows.iter_mut().for_each(|window| window.series += number * size);
            anyhow::Ok(windows)
        };
        let groups: Vec<Vec<Embedded>> = series.par_chunks(size).enumerate().map(embed).collect::<Result<_, _>>()?;
        Ok(Windows { series, embedded: groups.into_iter().flatten().collect() })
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
            assert!(error.starts_with("the export ") || error.contains("are not numbers"), "{name}: {error}");
        }
    }

    #[test]
    fn embedding_in_groups_gives_the_windows_of_one_pass() {
        let (export, mut series) = (network().export(), CORPUS.training.clone());
        series.iter_mut().for_each(|steps| steps.quality.truncate(3000));
        let manifest = draft_manifest(&CORPUS, &export);
        let mut streamer = Streamer::new(&export.onnx, &manifest).unwrap();
        let list =
            |windows: Windows| Vec::from_iter(windows.embedded.into_iter().map(|it| (it.series, it.end, it.embedding)));
        let expected = list(Windows::embed(&mut streamer.encoder, &manifest, &series).unwrap());
        assert!(expected.last().is_some_and(|last| last.0 == 2) && list(streamer.embed(&series).unwrap()) == expected);
    }

    #[test]
    fn the_export_gives_the_same_bits_at_every_batch_size() {
        let export = network().export();
        assert_eq!(Encoder::new(&export.onnx, &draft_manifest(&CORPUS, &export)).unwrap().batch_size(), BATCH);
    }
}
