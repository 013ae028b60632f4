//! A young gauge whose tide stops while its readings jitter, as when an acoustic sensor is flooded.
//!
//! Without a fitted tide, the gauge's own last day is the only guide. Water that turns rough still rises and falls.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::time::{MINUTE, Time};
use serde::{Deserialize, Serialize};

use super::Suspicion;
use crate::tide::evidence::{Sample, Span};

/// Readings this many times rougher than usual get a closer look.
const ROUGH: f64 = 1.3;
/// The level is averaged over parts of this length, and a stall lasts this many of them.
const PART: Time = 30 * MINUTE;
const PARTS: usize = 6;
/// The parts before a stall must hold a whole tide, with its high and low water.
const EARLIER_PARTS: usize = 25;
const LEAST_READINGS: usize = 18;
/// A stall moves this many times less than the stillest earlier hours, and jitters this many times more than they did.
const STILLER: f64 = 2.0;
const ROUGHER: f64 = 2.5;
const LEAST_JITTER_METRES: f64 = 0.01;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stall {
    /// Until the next look.
    wait: Time,
    pub is_stalled: bool,
    pub latest: Option<Suspicion>,
}

impl Stall {
    /// Call as each sample is added.  `agitation` is how many times rougher than usual the last ones were.
    pub fn push(&mut self, samples: &VecDeque<Sample>, agitation: f64, cadence: Time) {
        self.wait = (self.wait - cadence).max(0);
        if self.wait == 0 {
            self.wait = PART;
            let found = (agitation > ROUGH || self.is_stalled).then(|| examine(&Vec::from(samples.clone()))).flatten();
            self.is_stalled = found.is_some();
            found.inspect(|found| found.record(&mut self.latest));
        }
    }
}

/// The case that the newest hours are a stall, if it is proven.
fn examine(samples: &[Sample]) -> Option<Suspicion> {
    let newest = samples.last()?.time;
    let age = |sample: &Sample| (newest.saturating_sub(sample.time) / PART) as usize;
    let (earlier, stalled) = samples.split_at(samples.partition_point(|sample| age(sample) >= PARTS));
    let (before, during) = (part_means(earlier, age), part_means(stalled, age));
    if before.len() < EARLIER_PARTS || during.len() < PARTS || stalled.len() < LEAST_READINGS {
        return None;
    }
    let stillest = before.windows(PARTS).map(range).fold(f64::MAX, f64::min);
    let stillness = stillest / (STILLER * range(&during).max(1e-3));
    let roughness = jitter(stalled) / (ROUGHER * jitter(earlier)).max(LEAST_JITTER_METRES);
    let span = Span { from: stalled[0].time, to: newest };
    let (metres, strength) = (during.iter().sum::<f64>() / PARTS as f64, stillness.min(roughness));
    (strength >= 1.0).then_some(Suspicion { fault: Fault::Flatline, span, metres, strength })
}

fn part_means(samples: &[Sample], part: impl Fn(&Sample) -> usize) -> Vec<f64> {
    let mean = |part: &[Sample]| part.iter().map(|sample| f64::from(sample.level)).sum::<f64>() / part.len() as f64;
    samples.chunk_by(|one, other| part(one) == part(other)).map(mean).collect()
}

fn range(levels: &[f64]) -> f64 {
    levels.iter().copied().fold(f64::MIN, f64::max) - levels.iter().copied().fold(f64::MAX, f64::min)
}

/// The median distance of a reading from the mean of its neighbours.
fn jitter(samples: &[Sample]) -> f64 {
    let distance = |three: &[Sample]| (three[1].level - (three[0].level + three[2].level) / 2.0).abs();
    let mut distances: Vec<f32> = samples.windows(3).map(distance).collect();
    let middle = distances.len() / 2;
    (*distances.select_nth_unstable_by(middle, f32::total_cmp).1).into()
}
