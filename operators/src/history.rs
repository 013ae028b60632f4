//! A stream's latest encoder steps, and how far through them the encoder has come.
//!
//! They outlive their encoding for two reasons. Snapshots leave out the encoder's layer state, which is far larger
//! than the few strides that rebuild it. And a new model learns the stream's recent past from them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::domain::{Quality, Steps};
use crate::drift::RECENT_WINDOWS;
use crate::model::Manifest;

/// Steps are put away several strides at a time, since that moves all the rest.
const STRIDES_BETWEEN_TRIMS: usize = 8;

/// Why a stride is being encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Only to rebuild layer state.
    WarmUp,
    /// To show a new model the past, which raises no alert.
    Relearn,
    Judge,
}

/// The counts are from the start of `steps`, with `encoded <= pooled <= judged`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// What only a new model needs. It seldom changes, so a stream that is copied for a snapshot shares it.
    #[serde(default)]
    earlier: Arc<Steps>,
    pub steps: Steps,
    encoded: usize,
    pooled: usize,
    judged: usize,
}

impl History {
    pub fn all_steps(&self) -> Steps {
        let (earlier, steps) = (&self.earlier, &self.steps);
        Steps {
            features: [&earlier.features[..], &steps.features].concat(),
            quality: [&earlier.quality[..], &steps.quality].concat(),
        }
    }

    /// Whether a stride is ready to be judged. Older ones may have to be encoded again first.
    pub fn has_stride(&self, manifest: &Manifest) -> bool {
        self.steps.len() >= self.judged + manifest.stride
    }

    /// The features and qualities of the stride to encode next.
    pub fn stride(&self, manifest: &Manifest) -> (&[f32], &[Quality]) {
        let (steps, width) = (self.encoded..self.encoded + manifest.stride, manifest.inputs.len());
        (&self.steps.features[steps.start * width..steps.end * width], &self.steps.quality[steps])
    }

    /// The features of the last `count` steps that were judged, if that many are retained.
    pub fn last_judged(&self, count: usize) -> Option<Vec<f32>> {
        let end = self.earlier.len() + self.judged;
        Some(self.all_steps().slice(end.checked_sub(count)?..end).features)
    }

    pub fn purpose(&self) -> Purpose {
        match self.encoded {
            encoded if encoded < self.pooled => Purpose::WarmUp,
            encoded if encoded < self.judged => Purpose::Relearn,
            _ => Purpose::Judge,
        }
    }

    pub fn finish_stride(&mut self, manifest: &Manifest) {
        self.encoded += manifest.stride;
        self.pooled = self.pooled.max(self.encoded);
        self.judged = self.judged.max(self.encoded);

        let (at_hand, width) = (manifest.memory().max(manifest.window), manifest.inputs.len());
        let surplus = self.encoded.saturating_sub(at_hand);
        if surplus >= STRIDES_BETWEEN_TRIMS * manifest.stride {
            let end = self.earlier.len() + surplus;
            let start = end.saturating_sub(manifest.memory().min(manifest.window) + RECENT_WINDOWS * manifest.stride);
            self.earlier = Arc::new(self.all_steps().slice(start..end));
            self.steps.discard_oldest(surplus);
            self.steps.features.shrink_to((self.steps.len() + (STRIDES_BETWEEN_TRIMS + 1) * manifest.stride) * width);
            [&mut self.encoded, &mut self.pooled, &mut self.judged].into_iter().for_each(|count| *count -= surplus);
        }
    }

    /// The layer state is gone: go back far enough to rebuild it exactly.
    pub fn rewind_to_warm_up(&mut self, manifest: &Manifest) {
        self.encoded = self.pooled.saturating_sub(manifest.memory()).max(self.pooled % manifest.stride);
    }

    /// The model has changed: go back to the start, in strides that end where judging stopped.
    pub fn rewind_to_relearn(&mut self, manifest: &Manifest) {
        self.steps = self.all_steps();
        self.judged += std::mem::take(&mut self.earlier).len();
        self.pooled = self.judged % manifest.stride;
        self.encoded = self.pooled;
    }
}
