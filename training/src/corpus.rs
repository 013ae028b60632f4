//! The series that a model learns from, as its pipeline's front end gives them.

use std::sync::Arc;

use driftline_operators::domain::{Profile, Steps, Verifier};

/// How the objectives treat one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Predicted and reconstructed. Zero in a gap.
    Signal,
    /// A signal that also tells the action: charge above zero, discharge below it, and rest near it.
    Rate,
    /// Reconstructed, which keeps it in the embedding, but never part of a contrastive target: it changes so slowly
    /// that it would give the answer away. It carries on through a gap.
    Slow,
    /// Says whether the step was observed. Zero in a gap.
    Presence,
    /// The logarithm of the time since the step before, in steps. A corpus that has one is learnt by the transformer.
    Interval,
}

impl Role {
    /// The root mean square that an input is scaled to.
    fn size(self) -> f64 {
        // Pooling averages a signal down but leaves a slow input whole, which at equal size would fill the embedding.
        if matches!(self, Self::Slow | Self::Interval) { 0.2 } else { 1.0 }
    }
}

/// A class for every step of each sound series. They take no part in training, and only test the embeddings.
pub struct Labels {
    pub name: &'static str,
    pub training: Vec<Vec<u8>>,
    pub held_out: Vec<Vec<u8>>,
}

pub struct Corpus {
    /// Becomes the model's name.
    pub name: &'static str,
    /// Where the series came from, for the manifest.
    pub source: String,
    pub profile: Profile,
    pub verifier: Option<Arc<dyn Verifier>>,
    /// One for each of the profile's features.
    pub roles: &'static [Role],
    /// Steps in a window, and between windows.
    pub window: usize,
    pub stride: usize,
    /// The first `sound_count` are free of incidents.
    pub training: Vec<Steps>,
    pub sound_count: usize,
    /// For each step of each training series, the trust in its actor. Empty if all count alike.
    pub weights: Vec<Vec<f32>>,
    /// Sound streams that take no part in fitting the encoder or the codebook.
    pub held_out: Vec<Steps>,
    /// Where a simulator knows them.
    pub labels: Option<Labels>,
}

impl Corpus {
    /// What the codebook is fitted to. A cluster for each kind of incident would make incidents look ordinary.
    pub fn sound_training(&self) -> &[Steps] {
        &self.training[..self.sound_count]
    }

    /// What brings each input to the size for its role, over the training series.
    pub fn input_gains(&self) -> Vec<f32> {
        let inputs = self.roles.len();
        let gain = |input: usize| {
            let values = self.training.iter().flat_map(|series| series.features.iter().skip(input).step_by(inputs));
            let power = values.map(|value| f64::from(*value).powi(2)).sum::<f64>() / total_steps(&self.training) as f64;
            if power > 0.0 { (self.roles[input].size() / power.sqrt()) as f32 } else { 1.0 }
        };
        (0..inputs).map(gain).collect()
    }
}

pub fn total_steps(series: &[Steps]) -> usize {
    series.iter().map(Steps::len).sum()
}

/// The indices of the inputs that have one of the `wanted` roles.
pub fn inputs_with(roles: &[Role], wanted: &[Role]) -> Vec<usize> {
    (0..roles.len()).filter(|input| wanted.contains(&roles[*input])).collect()
}
