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

    /// The mean of the newest stride's outputs, unless a gap or a fault in it or the one before colours them.
    pub fn newest_if_clear(&self, manifest: &Manifest) -> Option<Vec<f32>> {
        self.is_clear(2).then(|| self.mean(1, manifest))
    }

    /// The newest window's embedding, if all of its steps were observed and sound.
    pub fn window_if_clear(&self, manifest: &Manifest) -> Option<Vec<f32>> {
        let strides = manifest.window / manifest.stride;
        self.is_clear(strides).then(|| self.mean(strides, manifest))
    }

    fn newest(&self, count: usize) -> impl Iterator<Item = &Stride> {
        self.strides.range(self.strides.len().saturating_sub(count)..)
    }

    fn is_clear(&self, strides: usize) -> bool {
        !self.strides.is_empty() && self.newest(strides).all(|stride| stride.missing + stride.suspect == 0)
    }

    fn mean(&self, strides: usize, manifest: &Manifest) -> Vec<f32> {
        let mut mean = sum_rows(manifest.width, self.newest(strides).map(|stride| &stride.sum[..]));
        mean.iter_mut().for_each(|value| *value /= (strides * manifest.stride) as f32);
        mean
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

        let embedding = self.mean(self.strides.len(), manifest);
        let missing: usize = self.strides.iter().map(|stride| stride.missing).sum();
        let sufficient = 2 * missing <= manifest.window && embedding.iter().all(|value| value.is_finite());
        Some(Window { embedding, sufficient, suspect: self.strides.iter().any(|stride| stride.suspect > 0) })
    }
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn sum_rows<'a>(width: usize, rows: impl Iterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    for row in rows {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    }
    sum
}
