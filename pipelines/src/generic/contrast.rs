//! Finds where a series leaves its level, by contrasting its last few values with those before.
//!
//! No noise is assumed. A contrast is measured against its own earlier sizes, so cycles, wander and rounding count as
//! normal for a series that has them. Once it has changed, the series starts again from its new level.

use serde::{Deserialize, Serialize};

/// The values that a contrast's usual size is taken over.
const MEMORY: u32 = 2000;
/// The level before a contrast is taken over this many values, and two of its spans.
const LEVEL_SPAN: f64 = 60.0;
/// In usual sizes: the most that one contrast can teach.
const CLIP: f64 = 4.0;
/// Each recent change doubles that, up to this many times, so that what keeps happening becomes normal.
const MOST_RECENT_CHANGES: f64 = 8.0;
/// In values.
const CHANGES_FADE: f64 = 400.0;
/// Even with a long past, tails are taken to be as heavy as Student's t with this many degrees of freedom.
const MOST_FREEDOM: f64 = 50.0;
const MOST_SURPRISE: f64 = 20.0;
/// The rounding error of a value, in steps of its resolution.
const ROUNDING: f64 = 0.3;
/// The new level is the median of the last `KEPT` values, `HOLD` after a change. A spike of two does not move it.
const KEPT: usize = 5;
const HOLD: u8 = 3;

/// How far the recent values lie from the level before them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Departure {
    /// As the distance, in standard deviations, that is as rare in Gaussian noise.
    pub surprise: f64,
    pub expected: f64,
    pub observed: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Contrast {
    span: f64,
    recent: f64,
    level: f64,
    last: f64,
    /// Mean squares of the contrast, and of its change from one value to the next.
    power: f64,
    step_power: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contrasts {
    contrasts: Vec<Contrast>,
    count: u32,
    since_change: u32,
    /// Oldest first.
    kept: [f64; KEPT],
    /// The least step between two values. Zero until there has been one.
    resolution: f64,
    hold: u8,
    recent_changes: f64,
}

impl Contrasts {
    /// A contrast for each span, in values, having learnt from a `past` that is not empty and has no wild value.
    pub fn new(spans: &[f64], past: &[f64], resolution: f64) -> Self {
        let contrast = |&span: &f64| Contrast { span, recent: past[0], level: past[0], ..Contrast::default() };
        let mut this = Self {
            contrasts: spans.iter().map(contrast).collect(),
            kept: [past[0]; KEPT],
            resolution,
            ..Self::default()
        };
        past.iter().for_each(|value| _ = this.learn(*value, f64::INFINITY));
        this
    }

    pub fn level(&self) -> f64 {
        self.contrasts[0].level
    }

    pub fn resolution(&self) -> f64 {
        self.resolution
    }

    /// Gives the most surprising contrast. A surprise above `changed` makes for a new level.
    pub fn push(&mut self, value: f64, changed: f64) -> Departure {
        let departure = self.learn(value, CLIP * self.recent_changes.exp2());
        self.recent_changes *= 1.0 - 1.0 / CHANGES_FADE;
        if self.hold == 1 {
            self.start_again();
        }
        self.hold = if self.hold == 0 && departure.surprise > changed { HOLD } else { self.hold.saturating_sub(1) };
        departure
    }

    fn learn(&mut self, value: f64, clip: f64) -> Departure {
        (self.count, self.since_change) = ((self.count + 1).min(MEMORY), (self.since_change + 1).min(MEMORY));
        let (count, rounding) = (f64::from(self.count), (ROUNDING * self.resolution).powi(2));
        let mut most = Departure { surprise: 0.0, expected: self.level(), observed: value };
        for Contrast { span, recent, level, last, power, step_power } in &mut self.contrasts {
            *recent += (value - *recent) / span.min(count);
            let (contrast, usual) = (*recent - *level, *power + rounding / *span);
            let ratio = if contrast == 0.0 { 0.0 } else { contrast * contrast / usual };
            // The surprise is never above the root of the ratio, so most logarithms can be spared.
            if ratio > most.surprise * most.surprise {
                // A contrast that moves slowly has had few independent values, so its usual size is less sure.
                let independence = if *power > 0.0 { (*step_power / (2.0 * *power)).min(1.0) } else { 1.0 };
                let surprise = gaussian_equivalent(ratio, (0.3 * count * independence).clamp(1.0, MOST_FREEDOM));
                if surprise > most.surprise {
                    most = Departure { surprise, expected: *level, observed: *recent };
                }
            }
            let cap = if usual > 0.0 { clip * clip * usual } else { f64::INFINITY };
            *power += (contrast.powi(2).min(cap) - *power) / count;
            *step_power += ((contrast - *last).powi(2).min(cap) - *step_power) / count;
            *last = contrast;
            *level += (value - *level) / f64::from(self.since_change).min(LEVEL_SPAN + 2.0 * *span);
        }

        let step = (value - self.kept[KEPT - 1]).abs();
        if step > 0.0 && (self.resolution == 0.0 || step < self.resolution) {
            self.resolution = step;
        }
        self.kept.copy_within(1.., 0);
        self.kept[KEPT - 1] = value;
        most
    }

    fn start_again(&mut self) {
        let mut sorted = self.kept;
        sorted.sort_by(f64::total_cmp);
        for contrast in &mut self.contrasts {
            (contrast.recent, contrast.level, contrast.last) = (sorted[KEPT / 2], sorted[KEPT / 2], 0.0);
        }
        self.since_change = KEPT as u32;
        self.recent_changes = (self.recent_changes + 1.0).min(MOST_RECENT_CHANGES);
    }
}

/// The Gaussian deviate that is about as rare as a Student's t with this square (Wallace's bound).
fn gaussian_equivalent(squared: f64, freedom: f64) -> f64 {
    (freedom * (squared / freedom).ln_1p()).sqrt().min(MOST_SURPRISE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaussian_equivalent_follows_the_tables() {
        // One-sided tails of 0.001, where the Gaussian deviate is 3.09.
        for (freedom, quantile) in [(10.0, 4.144_f64), (30.0, 3.385), (50.0, 3.261)] {
            assert!((gaussian_equivalent(quantile.powi(2), freedom) - 3.09).abs() < 0.08, "{freedom}");
        }
    }
}
