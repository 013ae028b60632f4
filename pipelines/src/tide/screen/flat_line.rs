//! A level that stays put while the water should be moving it.
//!
//! For each of a few sizes of jitter, a running sum weighs "one level plus jitter" against the water's own motion.

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

use super::Suspicion;
use super::motion::Miss;
use crate::tide::evidence::{Sample, Span};
use crate::tide::hours;

/// Standard deviations in metres.
const JITTERS: [f32; 3] = [0.0004, 0.0015, 0.005];
const FLAT_NATS: f32 = 10.6;
/// No one reading proves more than this.
const MOST_FLAT_NATS: f32 = 4.5;
/// A level that does not change at all for this long is stuck, whatever the water might do.
const LONGEST_STILL: Time = 12 * HOUR;

/// The readings since the evidence was last against a stuck gauge.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Still {
    since: Time,
    readings: f32,
    level: f32,
    nats: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlatLine {
    stills: [Still; JITTERS.len()],
    unchanged: Still,
    /// The smallest change yet seen. Equal readings say little at a coarse gauge.
    resolution: f32,
    pub is_stuck: bool,
    pub latest: Option<Suspicion>,
}

impl FlatLine {
    pub fn new() -> Self {
        Self {
            stills: Default::default(),
            unchanged: Still::default(),
            resolution: 0.03,
            is_stuck: false,
            latest: None,
        }
    }

    pub fn push(&mut self, sample: &Sample, miss: Option<Miss>, cadence: Time) {
        let fresh = Still { since: sample.time, readings: 1.0, level: sample.level, nats: 0.0 };
        let change = (sample.level - self.unchanged.level).abs();
        if change > 0.0 || self.unchanged.readings == 0.0 {
            (self.unchanged, self.resolution) = (fresh, self.resolution.min(change.max(1e-4)));
        }
        self.unchanged.readings += 1.0;
        let frozen = self.unchanged.readings > 10.0 && sample.time - self.unchanged.since >= LONGEST_STILL;
        let mut stuck = frozen.then_some(Still { nats: 10.0 * FLAT_NATS, ..self.unchanged });

        // Close readings repeat what the predictor gets wrong, so each counts for less.
        let weight = hours(cadence).sqrt() as f32;
        for (still, jitter) in self.stills.iter_mut().zip(JITTERS) {
            let jitter = jitter.max(0.4 * self.resolution);
            let (was_stuck, off) = (still.nats >= FLAT_NATS, sample.level - still.level);
            let sigmas = off / jitter;
            if sigmas.abs() > 6.0 || still.readings == 0.0 {
                *still = fresh;
                continue;
            }
            if let Some(miss) = miss {
                let cost = jitter.ln() + sigmas * sigmas / (2.0 + 2.0 / still.readings) + 0.4 / still.readings;
                still.nats += weight * (miss.cost - cost).clamp(if was_stuck { 0.0 } else { f32::MIN }, MOST_FLAT_NATS);
            }
            still.readings = (still.readings + 1.0).min(1e4);
            still.level += off / still.readings;
            if still.nats >= FLAT_NATS {
                stuck = stuck.filter(|other| other.nats > still.nats).or(Some(*still));
            } else if still.nats <= 0.0 {
                *still = fresh;
            }
        }
        if let Some(Still { since, level, nats, .. }) = stuck {
            let span = Span { from: since, to: sample.time };
            Suspicion {
                fault: Fault::Flatline,
                span,
                metres: level.into(),
                strength: f64::from(nats / FLAT_NATS).min(10.0),
            }
            .record(&mut self.latest);
        }
        self.is_stuck = stuck.is_some();
    }
}
