//! Series of encoder steps to the embeddings of their sound windows, as the engine would encode them.

use crate::domain::Steps;
use crate::model::{BATCH, Encoder, LayerState, Manifest, ModelError};
use crate::window::{Pool, Window};

/// A window that the engine would let into a baseline.
#[derive(Clone, Debug)]
pub struct Embedded {
    pub series: usize,
    /// The step after its last.
    pub end: usize,
    pub embedding: Vec<f32>,
}

/// In order of series, and then of time.
pub struct Windows<'a> {
    pub series: &'a [Steps],
    pub embedded: Vec<Embedded>,
}

impl<'a> Windows<'a> {
    pub fn embed(encoder: &mut Encoder, manifest: &Manifest, series: &'a [Steps]) -> Result<Self, ModelError> {
        let mut embedded = Vec::new();
        for (first, group) in (0..).step_by(BATCH).zip(series.chunks(BATCH)) {
            let mut pools = vec![Pool::default(); group.len()];
            encode_side_by_side(encoder, manifest, group, usize::MAX, |index, step, features| {
                let end = step + manifest.stride;
                let window = pools[index].push(manifest, features, &group[index].quality[step..end]);
                // Earlier outputs rest on a past that the series does not have.
                if let Some(Window { embedding, sufficient: true, suspect: false }) = window
                    && end >= manifest.memory() + manifest.window
                {
                    embedded.push(Embedded { series: first + index, end, embedding });
                }
            })?;
        }
        embedded.sort_by_key(|window| window.series);
        Ok(Self { series, embedded })
    }

    pub fn by_series(&self) -> impl Iterator<Item = &[Embedded]> {
        self.embedded.chunk_by(|left, right| left.series == right.series)
    }

    /// Takes out every fourth series or, where there are fewer, the last quarter of each.
    pub fn hold_out(&mut self) -> Self {
        let has_many = self.by_series().count() >= 4;
        let chosen = self.by_series().enumerate().flat_map(|(number, windows)| {
            (0..windows.len()).map(move |index| if has_many { number % 4 == 3 } else { 4 * index >= 3 * windows.len() })
        });
        let mut chosen = chosen.collect::<Vec<_>>().into_iter();
        let embedded = self.embedded.extract_if(.., |_| chosen.next() == Some(true)).collect();
        Self { series: self.series, embedded }
    }
}

/// Hands `visit` each stride's series index, first step and features.
pub fn encode_side_by_side(
    encoder: &mut Encoder,
    manifest: &Manifest,
    series: &[Steps],
    most_strides: usize,
    mut visit: impl FnMut(usize, usize, &[f32]),
) -> Result<(), ModelError> {
    let (inputs, stride) = (manifest.inputs.len(), manifest.stride);
    let mut running: Vec<_> = (0..series.len()).map(|stream| (stream, LayerState::new(manifest))).collect();
    for first_step in (0..most_strides).map(|index| index * stride) {
        running.retain(|(stream, _)| first_step + stride <= series[*stream].len());
        if running.is_empty() {
            break;
        }
        let steps_of = |stream: usize| &series[stream].features[first_step * inputs..][..stride * inputs];
        let steps: Vec<f32> = running.iter().flat_map(|(stream, _)| steps_of(*stream)).copied().collect();
        let mut states: Vec<_> = running.iter_mut().map(|(_, state)| state).collect();
        let features = encoder.encode(&steps, &mut states)?;
        for ((stream, _), features) in running.iter().zip(features.chunks(stride * manifest.width)) {
            visit(*stream, first_step, features);
        }
    }
    Ok(())
}
