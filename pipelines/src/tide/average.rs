//! A running mean that needs no starting value.

use serde::{Deserialize, Serialize};

/// An exponential mean whose memory grows with its age, so that a stream's rough first days soon stop counting.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Average {
    pub mean: f64,
    age: f64,
}

impl Average {
    pub const EMPTY: Self = Self::guess(0.0, 0.0);

    /// Starts at `mean`, as if that had been seen for `age` hours.
    pub const fn guess(mean: f64, age: f64) -> Self {
        Self { mean, age }
    }

    /// Adds a value that held for `hours`. The memory is a third of the age, up to `longest_memory` hours.
    pub fn add(&mut self, value: f64, hours: f64, longest_memory: f64) {
        self.age += hours;
        self.mean += (value - self.mean) * hours / (self.age * (1.0 / 3.0)).min(longest_memory).max(hours);
    }

    /// Like [`Self::add`] for a squared deviation, which counts for no more than four standard deviations.
    pub fn add_square(&mut self, deviation: f64, hours: f64, longest_memory: f64) {
        self.add((deviation * deviation).min(16.0 * self.mean + 1e-6), hours, longest_memory);
    }

    pub fn root(&self) -> f64 {
        self.mean.sqrt()
    }
}
