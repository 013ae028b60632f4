//! Pools an encoder's outputs into one embedding for each window.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::domain::Quality;
use crate::model::Manifest;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stride {
    #[serde(with = "crate::stored::rows")]
    sum: Vec<f32>,
    missing: usize,
    suspect: usize,
}

/// The mean of the encoder's last `window` outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub embedding: Vec<f32>,
    /// At least half of the steps were observed.
    pub sufficient: bool,
    /// Some step failed an inline fault test.
    pub suspect: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pool {
    strides: VecDeque<Stride>,
}

impl Pool {
    /// The share of the latest steps that were observed, once they fill a window.
    pub fn coverage(&self, manifest: &Manifest) -> Option<f64> {
        let missing: usize = self.strides.iter().map(|stride| stride.missing).sum();
        (self.strides.len() * manifest.stride == manifest.window).then(|| 1.0 - missing as f64 / manifest.window as f64)
    }

    /// Takes one stride's outputs, `[stride, width]`, and gives the window that ends with it, once there is one.
    pub fn push(&mut self, manifest: &Manifest, features: &[f32], quality: &[Quality]) -> Option<Window> {
        let count = |wanted| quality.iter().filter(|quality| **quality == wanted).count();
        let sum = sum_rows(manifest.width, features.chunks(manifest.width));
        if self.strides.len() * manifest.stride == manifest.window {
            self.strides.pop_front();
        }
        self.strides.push_back(Stride { sum, missing: count(Quality::Missing), suspect: count(Quality::Suspect) });
        if self.strides.len() * manifest.stride < manifest.window {
            return None;
        }

        let mut embedding = sum_rows(manifest.width, self.strides.iter().map(|stride| &stride.sum[..]));
        embedding.iter_mut().for_each(|value| *value /= manifest.window as f32);
        let missing: usize = self.strides.iter().map(|stride| stride.missing).sum();
        let sufficient = 2 * missing <= manifest.window && embedding.iter().all(|value| value.is_finite());
        Some(Window { embedding, sufficient, suspect: self.strides.iter().any(|stride| stride.suspect > 0) })
    }
}

fn sum_rows<'a>(width: usize, rows: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    for row in rows {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    }
    sum
}
