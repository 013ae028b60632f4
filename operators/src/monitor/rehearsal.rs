//! Shows the encoder a stream's last window again, as it would have been after a shift.

use std::f64::consts::{PI, TAU};

use crate::model::Manifest;
use crate::shift::Change;

/// The band-pass filter reaches this many steps each way.
const REACH: isize = 12;

#[derive(Clone, Debug)]
pub struct Rehearsal {
    pub change: Change,
    /// The changed steps: enough to replace the encoder's layer state, and then the window.
    features: Vec<f32>,
    encoded: usize,
    /// The changed window's embedding so far, less the true one.
    moved: Vec<f32>,
}

impl Rehearsal {
    /// How many steps it takes.
    pub fn steps(manifest: &Manifest) -> usize {
        manifest.memory() + manifest.window
    }

    /// `features` are the last [`Self::steps`], and `embedding` is that of the window which ends with them.
    pub fn new(change: Change, mut features: Vec<f32>, embedding: &[f32], manifest: &Manifest) -> Self {
        let width = manifest.inputs.len();
        let signal: Vec<f32> = features.iter().step_by(width).copied().collect();
        for (value, part) in features.iter_mut().step_by(width).zip(band_pass(&signal, change.band)) {
            *value += change.e_folds.exp_m1() as f32 * part;
        }
        Self { change, features, encoded: 0, moved: embedding.iter().map(|value| -value).collect() }
    }

    /// The encoder's next input.
    pub fn stride(&self, manifest: &Manifest) -> &[f32] {
        &self.features[self.encoded * manifest.inputs.len()..][..manifest.stride * manifest.inputs.len()]
    }

    /// Takes the encoder's output for it. After the last, returns how far the change moved the embedding.
    pub fn finish_stride(&mut self, outputs: &[f32], manifest: &Manifest) -> Option<&[f32]> {
        if self.encoded >= manifest.memory() {
            for row in outputs.chunks(manifest.width) {
                self.moved.iter_mut().zip(row).for_each(|(moved, value)| *moved += value / manifest.window as f32);
            }
        }
        self.encoded += manifest.stride;
        (self.encoded == Self::steps(manifest)).then_some(&self.moved)
    }
}

/// The part of `signal` between two frequencies, by a windowed sinc.
fn band_pass(signal: &[f32], [low, high]: [f64; 2]) -> Vec<f32> {
    let tap = |lag: f64| {
        let below = |edge: f64| if lag == 0.0 { 2.0 * edge } else { (TAU * edge * lag).sin() / (PI * lag) };
        ((below(high) - below(low)) * (PI * lag / (2 * REACH + 2) as f64).cos().powi(2)) as f32
    };
    let taps: Vec<f32> = (-REACH..=REACH).map(|lag| tap(lag as f64)).collect();
    let at = |step: isize| signal[step.clamp(0, signal.len() as isize - 1) as usize];
    let filtered = |step: isize| taps.iter().zip(step - REACH..).map(|(tap, step)| tap * at(step)).sum();
    (0..signal.len() as isize).map(filtered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_keeps_only_its_band() {
        let cases =
            [([0.0, 0.5], 0.01, 1.0), ([0.0, 0.5], 0.4, 1.0), ([0.15, 0.3], 0.22, 1.0), ([0.15, 0.3], 0.04, 0.0)];
        for (band, frequency, gain) in cases {
            let wave: Vec<f32> = (0..100).map(|step| (TAU * frequency * f64::from(step)).sin() as f32).collect();
            let kept = band_pass(&wave, band);
            assert!((20..80).all(|step| (kept[step] - gain * wave[step]).abs() < 0.03), "{band:?} at {frequency}");
        }
    }
}
