//! Draws batches: crops of series with spans hidden, and what the objectives ask about them.

use std::ops::Range;

use anyhow::ensure;
use burn::prelude::*;
use driftline_operators::domain::{Quality, Steps};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::causal_conv::RECEPTIVE_FIELD;
use crate::corpus::{Role, inputs_with};
use crate::gradients::SHARDS;
use crate::tensors::tensor;

const CROPS: usize = 8;
const _: () = assert!(CROPS.is_multiple_of(SHARDS));
const CROP_STEPS: usize = 256;
/// The outputs that the objectives question in each crop. They are its last, so none of them sees padding.
const ANCHORS: usize = 32;
const ANCHOR_SPACING: usize = 4;
const _: () = assert!(ANCHORS * ANCHOR_SPACING + RECEPTIVE_FIELD <= CROP_STEPS + ANCHOR_SPACING);

pub const NEGATIVES: usize = 32;
/// Reconstruction covers this many steps, up to and including the anchor.
const RECALLED_STEPS: usize = 24;
const HIDDEN_SHARE: f64 = 0.15;
const LONGEST_HIDDEN_SPAN: usize = 12;

/// For [`Contrast::Overlaps`]: the mean share of a crop that is hidden, and how far apart the two of a pair may begin.
const PAIRED_HIDDEN_SHARE: f64 = 0.3;
const LONGEST_SHIFT: usize = 3 * CROP_STEPS / 4;
/// Bounds the draws that one sample may take.
const LEAST_WEIGHT: f32 = 1e-3;

/// What an encoder learns to tell apart, besides reconstructing what is hidden.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Contrast {
    /// A crop's own future, at three horizons, from other spans
    Futures,
    /// The crop that overlaps it, from other streams and other times
    Overlaps,
}

/// A contrastive target: the `span` raw steps that end `ahead` steps after the anchor.
///
/// The encoder's own output there would not do: at 12 or 96 steps its receptive field overlaps the anchor's.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub ahead: usize,
    pub span: usize,
}

pub const HORIZONS: [Horizon; 3] =
    [Horizon { ahead: 12, span: 12 }, Horizon { ahead: 96, span: 48 }, Horizon { ahead: 720, span: 168 }];
/// A crop and all of its targets.
const EXTENT: usize = CROP_STEPS + HORIZONS[HORIZONS.len() - 1].ahead;

/// Room for negatives on one side or the other of any crop.
pub const SHORTEST_SERIES: usize = 2 * EXTENT;

impl Horizon {
    fn target(self, anchor: usize) -> Range<usize> {
        anchor + 1 + self.ahead - self.span..anchor + 1 + self.ahead
    }
}

pub struct Batch {
    /// `[time, crops, inputs]`, in the front end's units. Everything else is scaled by the input gains.
    pub steps: Tensor<3>,
    /// One for each of the sampler's horizons.
    pub candidates: Vec<Candidates>,
    /// `[crops, anchors, recalled width]`: the true values before each anchor.
    pub recalled: Tensor<3>,
    /// The same shape: 1 where an observed value was hidden from the encoder, else 0.
    pub hidden: Tensor<3>,
    /// How many of those a crop has on average. A shard keeps its batch's, so that every hidden value weighs the same.
    pub hidden_per_crop: f32,
}

impl Batch {
    /// Equal parts, each of whole crops.
    pub fn shards(&self) -> Vec<Self> {
        let crops = CROPS / SHARDS;
        let shard = |first| {
            let part = |whole: &Tensor<3>| whole.clone().narrow(0, first, crops);
            let candidates =
                |all: &Candidates| Candidates { positives: part(&all.positives), negatives: part(&all.negatives) };
            Self {
                steps: self.steps.clone().narrow(1, first, crops),
                candidates: self.candidates.iter().map(candidates).collect(),
                recalled: part(&self.recalled),
                hidden: part(&self.hidden),
                hidden_per_crop: self.hidden_per_crop,
            }
        };
        (0..CROPS).step_by(crops).map(shard).collect()
    }
}

pub struct Candidates {
    /// `[crops, anchors, target width]`
    pub positives: Tensor<3>,
    /// `[crops, NEGATIVES, target width]`, shared by a crop's anchors.
    pub negatives: Tensor<3>,
}

struct Crop {
    series: usize,
    start: usize,
    hidden: Vec<bool>,
}

/// Indices into the time axis of a batch's steps.
pub fn anchors() -> impl Iterator<Item = usize> {
    (0..ANCHORS).rev().map(|from_end| CROP_STEPS - 1 - from_end * ANCHOR_SPACING)
}

#[derive(Clone)]
pub struct Sampler<'a> {
    series: &'a [Steps],
    weights: &'a [Vec<f32>],
    pub contrast: Contrast,
    roles: &'a [Role],
    gains: &'a [f32],
    predicted: Vec<usize>,
    reconstructed: Vec<usize>,
    rng: ChaCha8Rng,
}

impl<'a> Sampler<'a> {
    pub fn new(series: &'a [Steps], roles: &'a [Role], gains: &'a [f32], seed: u64) -> anyhow::Result<Self> {
        let least = SHORTEST_SERIES;
        let shortest = series.iter().map(Steps::len).min().unwrap_or(0);
        ensure!(shortest >= least, "training needs series of at least {least} steps, and one has {shortest}");
        let predicted = inputs_with(roles, &[Role::Signal, Role::Rate]);
        let reconstructed = inputs_with(roles, &[Role::Signal, Role::Rate, Role::Slow]);
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Ok(Self { series, weights: &[], contrast: Contrast::Futures, roles, gains, predicted, reconstructed, rng })
    }

    /// Each step is then drawn in proportion to its weight. That weighs the loss, and wastes no part of a batch.
    pub fn weighted(self, weights: &'a [Vec<f32>]) -> Self {
        Self { weights, ..self }
    }

    pub fn contrasting(self, contrast: Contrast) -> Self {
        Self { contrast, ..self }
    }

    pub fn horizons(&self) -> &'static [Horizon] {
        if self.contrast == Contrast::Futures { &HORIZONS } else { &[] }
    }

    pub fn target_width(&self, horizon: Horizon) -> usize {
        horizon.span * self.predicted.len()
    }

    pub fn recalled_width(&self) -> usize {
        RECALLED_STEPS * self.reconstructed.len()
    }

    pub fn batch(&mut self, device: &Device) -> Batch {
        let crops = match self.contrast {
            Contrast::Futures => (0..CROPS).map(|_| self.crop()).collect(),
            Contrast::Overlaps => self.pairs(),
        };
        let candidates = self.horizons().iter().map(|horizon| self.candidates(&crops, *horizon, device)).collect();
        let (recalled, hidden) = self.recalled(&crops, device);
        let hidden_per_crop = hidden.clone().sum().into_scalar::<f32>().max(1.0) / CROPS as f32;
        Batch { steps: self.visible_steps(&crops, device), candidates, recalled, hidden, hidden_per_crop }
    }

    fn any_series(&mut self) -> usize {
        self.rng.random_range(0..self.series.len())
    }

    /// True as often as the mean weight of these steps.
    fn keeps(&mut self, series: usize, steps: Range<usize>) -> bool {
        let Some(weights) = self.weights.get(series) else { return true };
        weights[self.rng.random_range(steps)].max(LEAST_WEIGHT) > self.rng.random()
    }

    fn crop(&mut self) -> Crop {
        loop {
            let (series, hidden) = (self.any_series(), self.hidden_spans());
            let start = self.rng.random_range(0..=self.series[series].len() - EXTENT);
            if self.keeps(series, start..start + EXTENT) {
                return Crop { series, start, hidden };
            }
        }
    }

    /// Crops 0 and 1 overlap, 2 and 3, and so on. Every other pair is from the stream of the one before, or the encoder
    /// would learn to recognise a cell whatever its age.
    fn pairs(&mut self) -> Vec<Crop> {
        let mut crops: Vec<Crop> = Vec::new();
        let mut is_retry = false;
        while crops.len() < CROPS {
            let before = crops.last().filter(|_| !is_retry && !crops.len().is_multiple_of(4));
            let series = before.map(|crop| crop.series).unwrap_or_else(|| self.any_series());
            let shift = self.rng.random_range(1..=LONGEST_SHIFT);
            let start = self.rng.random_range(0..=self.series[series].len() - CROP_STEPS - shift);
            is_retry = !self.keeps(series, start..start + shift + CROP_STEPS);
            if !is_retry {
                crops.extend([start, start + shift].map(|start| Crop { series, start, hidden: self.hidden_share() }));
            }
        }
        crops
    }

    /// Spans that cover a share of a crop, however they overlap. It varies, as in [`Self::hidden_spans`].
    fn hidden_share(&mut self) -> Vec<bool> {
        let (mut hidden, share) = (vec![false; CROP_STEPS], self.rng.random_range(0.0..2.0 * PAIRED_HIDDEN_SHARE));
        while (hidden.iter().filter(|is_hidden| **is_hidden).count() as f64) < share * CROP_STEPS as f64 {
            self.hide_a_span(&mut hidden);
        }
        hidden
    }

    fn hide_a_span(&mut self, hidden: &mut [bool]) {
        let span = self.rng.random_range(1..=LONGEST_HIDDEN_SPAN);
        hidden[self.rng.random_range(0..=CROP_STEPS - span)..][..span].fill(true);
    }

    fn hidden_spans(&mut self) -> Vec<bool> {
        let mut hidden = vec![false; CROP_STEPS];
        // The share varies by crop, so that the encoder also meets the unbroken series that it will mostly be given.
        let share = self.rng.random_range(0.0..2.0 * HIDDEN_SHARE);
        let mean_span = (1 + LONGEST_HIDDEN_SPAN) as f64 / 2.0;
        for _ in 0..(share * CROP_STEPS as f64 / mean_span).round() as usize {
            self.hide_a_span(&mut hidden);
        }
        hidden
    }

    /// The crops as the encoder sees them: a hidden step looks like a gap.
    fn visible_steps(&self, crops: &[Crop], device: &Device) -> Tensor<3> {
        let mut steps = Vec::new();
        for time in 0..CROP_STEPS {
            for crop in crops {
                let row = self.row(crop.series, crop.start + time).iter().zip(self.roles);
                steps.extend(
                    row.map(|(value, role)| if crop.hidden[time] && *role != Role::Slow { 0.0 } else { *value }),
                );
            }
        }
        tensor(steps, [CROP_STEPS, crops.len(), self.roles.len()], device)
    }

    fn recalled(&self, crops: &[Crop], device: &Device) -> (Tensor<3>, Tensor<3>) {
        let (mut recalled, mut hidden) = (Vec::new(), Vec::new());
        for crop in crops {
            for times in anchors().map(|anchor| anchor + 1 - RECALLED_STEPS..anchor + 1) {
                let steps = crop.start + times.start..crop.start + times.end;
                self.append_scaled(&mut recalled, crop.series, steps.clone(), &self.reconstructed);
                for (is_hidden, quality) in crop.hidden[times].iter().zip(&self.series[crop.series].quality[steps]) {
                    let counts = *is_hidden && *quality == Quality::Observed;
                    hidden.resize(hidden.len() + self.reconstructed.len(), f32::from(counts));
                }
            }
        }
        let shape = [crops.len(), ANCHORS, self.recalled_width()];
        (tensor(recalled, shape, device), tensor(hidden, shape, device))
    }

    fn candidates(&mut self, crops: &[Crop], horizon: Horizon, device: &Device) -> Candidates {
        let width = self.target_width(horizon);
        let [mut positives, mut negatives] = [ANCHORS, NEGATIVES].map(|rows| Vec::with_capacity(CROPS * rows * width));
        for crop in crops {
            for anchor in anchors() {
                self.append_scaled(&mut positives, crop.series, horizon.target(crop.start + anchor), &self.predicted);
            }
            for negative in 0..NEGATIVES {
                // Half are from the crop's own stream, or recognising the sensor would be enough.
                let (series, steps) = loop {
                    let series = if negative % 2 == 0 { crop.series } else { self.any_series() };
                    let steps = self.span_apart_from(crop, series, horizon.span);
                    if self.keeps(series, steps.clone()) {
                        break (series, steps);
                    }
                };
                self.append_scaled(&mut negatives, series, steps, &self.predicted);
            }
        }
        Candidates {
            positives: tensor(positives, [CROPS, ANCHORS, width], device),
            negatives: tensor(negatives, [CROPS, NEGATIVES, width], device),
        }
    }

    /// A span of `series` that touches neither the crop nor its targets.
    fn span_apart_from(&mut self, crop: &Crop, series: usize, span: usize) -> Range<usize> {
        loop {
            let start = self.rng.random_range(0..=self.series[series].len() - span);
            if series != crop.series || start + span <= crop.start || start >= crop.start + EXTENT {
                return start..start + span;
            }
        }
    }

    fn append_scaled(&self, values: &mut Vec<f32>, series: usize, steps: Range<usize>, inputs: &[usize]) {
        let (width, first) = (self.roles.len(), values.len());
        let rows = &self.series[series].features[steps.start * width..steps.end * width];
        values.resize(first + steps.len() * inputs.len(), 0.0);
        for (place, input) in inputs.iter().enumerate() {
            let column = values[first..].chunks_exact_mut(inputs.len()).zip(rows.chunks_exact(width));
            column.for_each(|(values, row)| values[place] = row[*input] * self.gains[*input]);
        }
    }

    fn row(&self, series: usize, step: usize) -> &'a [f32] {
        &self.series[series].features[step * self.roles.len()..][..self.roles.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensors::values;

    const ROLES: [Role; 3] = [Role::Signal, Role::Slow, Role::Presence];

    /// A series whose values are their own step numbers, so that a batch shows where each value came from.
    fn numbered(length: usize) -> [Steps; 1] {
        let mut series = Steps::default();
        (0..length).for_each(|step| series.push(&[step as f32, step as f32, 1.0], Quality::Observed));
        [series]
    }

    fn batches() -> Vec<Batch> {
        let series = numbered(2 * EXTENT);
        let mut sampler = Sampler::new(&series, &ROLES, &[1.0; 3], 0).unwrap();
        (0..10).map(|_| sampler.batch(&Device::flex())).collect()
    }

    fn step_at(batch: &Batch, time: usize, crop: usize) -> Vec<f32> {
        values(batch.steps.clone().narrow(0, time, 1).narrow(1, crop, 1))
    }

    fn row_at(tensor: &Tensor<3>, crop: usize, row: usize) -> Vec<f32> {
        values(tensor.clone().narrow(0, crop, 1).narrow(1, row, 1))
    }

    #[test]
    fn no_target_overlaps_its_context() {
        for (batch, crop) in batches().iter().flat_map(|batch| (0..CROPS).map(move |crop| (batch, crop))) {
            let number_at = |time| step_at(batch, time, crop)[1];
            let context = number_at(0)..=number_at(CROP_STEPS - 1);
            for (candidates, ahead) in batch.candidates.iter().zip([12.0, 96.0, 720.0]) {
                for (row, anchor) in anchors().enumerate() {
                    let target = row_at(&candidates.positives, crop, row);
                    assert!(target.iter().all(|step| *step > number_at(anchor)));
                    assert_eq!(target.last(), Some(&(number_at(anchor) + ahead)));
                }
                let negatives = values(candidates.negatives.clone().narrow(0, crop, 1));
                assert!(!negatives.iter().any(|step| context.contains(step)));
            }
        }
    }

    #[test]
    fn reconstruction_asks_for_exactly_the_steps_that_look_like_gaps() {
        let mut gaps = 0;
        for (batch, crop) in batches().iter().flat_map(|batch| (0..CROPS).map(move |crop| (batch, crop))) {
            let (recalled, hidden) =
                (row_at(&batch.recalled, crop, ANCHORS - 1), row_at(&batch.hidden, crop, ANCHORS - 1));
            for (index, time) in (CROP_STEPS - RECALLED_STEPS..CROP_STEPS).enumerate() {
                let (truth, is_hidden) = (recalled[2 * index], hidden[2 * index] == 1.0);
                assert_eq!(step_at(batch, time, crop), if is_hidden { [0.0, truth, 0.0] } else { [truth, truth, 1.0] });
                gaps += usize::from(is_hidden);
            }
        }
        assert!(gaps > 100, "only {gaps} steps were hidden");
    }

    #[test]
    fn a_stretch_is_drawn_in_proportion_to_its_weight() {
        const HALF: usize = 50 * EXTENT;
        let (series, weights) = (numbered(2 * HALF), [[vec![1.0; HALF], vec![0.25; HALF]].concat()]);
        let mut sampler = Sampler::new(&series, &ROLES, &[1.0; 3], 0).unwrap().weighted(&weights);
        let single: Vec<_> = (0..4000).map(|_| sampler.crop()).collect();
        for crops in [single, (0..1000).flat_map(|_| sampler.pairs()).collect()] {
            let share = crops.iter().filter(|crop| crop.start >= HALF).count() as f64 / crops.len() as f64;
            assert!((share - 0.2).abs() < 0.025, "{share}");
        }
    }

    #[test]
    fn pairs_overlap_and_have_three_tenths_hidden() {
        let series = vec![numbered(2 * EXTENT)[0].clone(); 20];
        let mut sampler = Sampler::new(&series, &ROLES, &[1.0; 3], 0).unwrap();
        let crops: Vec<_> = (0..200).flat_map(|_| sampler.pairs()).collect();
        for [first, second] in crops.as_chunks().0 {
            assert!(first.series == second.series && (1..CROP_STEPS).contains(&(second.start - first.start)));
        }
        let hidden = crops.iter().flat_map(|crop| &crop.hidden).filter(|is_hidden| **is_hidden).count();
        let share = hidden as f64 / (crops.len() * CROP_STEPS) as f64;
        assert!((share - 0.3).abs() < 0.025, "{share}");
    }

    #[test]
    fn a_short_series_is_refused() {
        assert!(Sampler::new(&numbered(EXTENT), &ROLES, &[1.0; 3], 0).is_err());
    }
}
