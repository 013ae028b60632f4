//! The usual time between a stream's readings.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The median of the last three intervals, so that one gap does not change it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cadence {
    intervals: [Time; 3],
}

impl Cadence {
    pub fn observe(&mut self, interval: Time) {
        self.intervals = [self.intervals[1], self.intervals[2], interval];
    }

    /// Keeps only the shortest interval, for when the others may have come from false times.
    pub fn forget_gaps(&mut self) {
        self.intervals = [self.intervals.into_iter().filter(|interval| *interval > 0).min().unwrap_or(0); 3];
    }

    /// Whether so long without a reading is more than a hiccup.
    pub fn has_missed_several(&self, quiet: Time) -> bool {
        self.usual() > 0 && quiet / 4 > self.usual()
    }

    /// Zero until two intervals have been seen.
    pub fn usual(&self) -> Time {
        let [a, b, c] = self.intervals;
        a.min(b).max(a.max(b).min(c))
    }
}
