//! Picks the number of clusters by how many patterns fail.

use schemars::JsonSchema;
use serde::Serialize;

use super::patterns::{Candidate, Outcome};
use crate::record::rounded;

pub const COUNTS: [usize; 7] = [4, 8, 12, 16, 24, 32, 48];
/// Standard errors by which a rate must be lower to count: one time in a hundred by chance, for each rival.
const BEYOND_CHANCE: f64 = 2.33;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// k-means++.
    Fresh,
    /// The engine's online centroids.
    Online,
}

/// How one candidate did.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Entry {
    pub clusters: usize,
    pub start: Start,
    pub pruned: usize,
    /// Patterns that were kept, although they still have too few windows. They count as failures.
    pub too_few: usize,
    pub failure_rate: f64,
    /// From held-out windows to the centroids that were kept.
    pub distance: f64,
}

impl Entry {
    pub fn new(candidate: &Candidate, start: Start, distance: f64) -> Self {
        let (patterns, clusters) = (&candidate.patterns, candidate.patterns.len());
        let pruned = patterns.iter().filter(|pattern| pattern.result == Outcome::Pruned).count();
        let too_few = patterns.iter().filter(|pattern| pattern.too_few && pattern.result != Outcome::Pruned).count();
        let failure_rate = rounded((pruned + too_few) as f64 / clusters as f64);
        Self { clusters, start, pruned, too_few, failure_rate, distance: rounded(distance) }
    }

    /// The two-proportion z-test, with a pattern as the trial.
    fn is_worse_than(&self, other: &Self) -> bool {
        let (own, theirs) = (self.clusters as f64, other.clusters as f64);
        let pooled = (self.failure_rate * own + other.failure_rate * theirs) / (own + theirs);
        let error = (pooled * (1.0 - pooled) * (1.0 / own + 1.0 / theirs)).sqrt();
        self.failure_rate - other.failure_rate > BEYOND_CHANCE * error
    }
}

/// The present count, unless another fails less by more than chance. Then the one that fails least.
///
/// `None` if no candidate kept two patterns.
pub fn choose(entries: &[Entry], present: usize) -> Option<usize> {
    let usable = || entries.iter().enumerate().filter(|(_, entry)| entry.clusters - entry.pruned >= 2);
    let departure = |entry: &Entry| if entry.start == Start::Online { 0 } else { entry.clusters.abs_diff(present) };
    let rank = |entry: &Entry| {
        let may_stay = departure(entry) == 0 && !usable().any(|(_, rival)| entry.is_worse_than(rival));
        // Neither float is negative, so their bits sort as they do.
        (!may_stay, entry.failure_rate.to_bits(), departure(entry), entry.distance.to_bits())
    };
    usable().min_by_key(|(_, entry)| rank(entry)).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry((clusters, pruned): (usize, usize)) -> Entry {
        let failure_rate = pruned as f64 / clusters as f64;
        Entry { clusters, start: Start::Fresh, pruned, too_few: 0, failure_rate, distance: 1.0 }
    }

    #[test]
    fn the_present_count_stays_unless_another_fails_less_beyond_chance() {
        let cases = [
            ("nothing fails", [(12, 0), (24, 0), (48, 0)], Some(24)),
            ("it fails a little more", [(12, 0), (24, 3), (48, 2)], Some(24)),
            ("fewer fail far less", [(12, 0), (24, 12), (48, 40)], Some(12)),
            ("more fail far less", [(12, 6), (24, 9), (48, 2)], Some(48)),
            ("the nearest among equals", [(8, 0), (16, 0), (24, 15)], Some(16)),
            ("there are too few windows for it", [(4, 1), (8, 1), (12, 5)], Some(8)),
            ("next to nothing is left", [(4, 4), (8, 7), (24, 24)], None),
        ];
        for (name, sweep, expected) in cases {
            assert_eq!(choose(&sweep.map(entry), 24).map(|index| sweep[index].0), expected, "{name}");
        }
    }

    #[test]
    fn the_online_centroids_win_if_they_fit_better() {
        for (distance, expected) in [(0.9, 1), (1.1, 0)] {
            let online = Entry { start: Start::Online, distance, ..entry((22, 0)) };
            assert_eq!(choose(&[entry((24, 0)), online], 24), Some(expected));
        }
    }
}
