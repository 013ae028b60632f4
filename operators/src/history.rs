//! A stream's latest encoder steps, and how far through them the encoder has come.
//!
//! They outlive their encoding for two reasons. Snapshots leave out the encoder's layer state, which is far larger
//! than the few strides that rebuild it. And a new model learns the stream's recent past from them.

use serde::{Deserialize, Serialize};

use crate::domain::{Quality, Steps};
use crate::drift::RECENT_WINDOWS;
use crate::model::Manifest;

/// Old steps go several strides at a time, since each trim moves all the rest.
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

/// The counts are steps from the oldest, with `encoded <= pooled <= judged`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub steps: Steps,
    encoded: usize,
    pooled: usize,
    judged: usize,
}

impl History {
    /// Whether a stride is ready to be judged. Older ones may have to be encoded again first.
    pub fn has_stride(&self, manifest: &Manifest) -> bool {
        self.steps.len() >= self.judged + manifest.stride
    }

    /// The features and qualities of the stride to encode next.
    pub fn stride(&self, manifest: &Manifest) -> (&[f32], &[Quality]) {
        let (steps, width) = (self.encoded..self.encoded + manifest.stride, manifest.inputs.len());
        (&self.steps.features[steps.start * width..steps.end * width], &self.steps.quality[steps])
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

        let kept = manifest.memory() + manifest.window + RECENT_WINDOWS * manifest.stride;
        let surplus = self.encoded.saturating_sub(kept);
        if surplus >= STRIDES_BETWEEN_TRIMS * manifest.stride {
            self.steps.discard_oldest(surplus);
            self.steps.features.shrink_to((self.steps.len() + surplus + manifest.stride) * manifest.inputs.len());
            [&mut self.encoded, &mut self.pooled, &mut self.judged].into_iter().for_each(|count| *count -= surplus);
        }
    }

    /// The layer state is gone: go back far enough to rebuild it exactly.
    pub fn rewind_to_warm_up(&mut self, manifest: &Manifest) {
        self.encoded = self.pooled.saturating_sub(manifest.memory()).max(self.pooled % manifest.stride);
    }

    /// The model has changed: go back to the start, in strides that end where judging stopped.
    pub fn rewind_to_relearn(&mut self, manifest: &Manifest) {
        self.pooled = self.judged % manifest.stride;
        self.encoded = self.pooled;
    }
}
