//! Fault tests that judge each reading as it comes, at the gauge's own cadence.

use driftline_operators::time::{HOUR, MINUTE, Time};

use super::average::Average;
use super::hours;

/// A level that stays within `band` metres is stuck once `lasting` has passed and the tide should have moved it by
/// `travel` metres, or after four times as long whatever the tide.
struct Stillness {
    band: f64,
    lasting: Time,
    readings: u32,
    travel: f64,
}

const STILLNESS: [Stillness; 4] = [
    Stillness { band: 0.0005, lasting: 90 * MINUTE, readings: 5, travel: 0.04 },
    Stillness { band: 0.007, lasting: 3 * HOUR, readings: 5, travel: 0.12 },
    Stillness { band: 0.03, lasting: 5 * HOUR, readings: 6, travel: 0.3 },
    Stillness { band: 0.03, lasting: 2 * HOUR, readings: 4, travel: 0.8 },
];

/// The readings since the level last left a band.
#[derive(Clone, Copy, Debug)]
struct Still {
    since: Time,
    readings: u32,
    level: (f64, f64),
    tide: (f64, f64),
}

#[derive(Clone, Debug)]
pub struct FlatLine([Still; STILLNESS.len()]);

impl FlatLine {
    pub fn new() -> Self {
        Self([Still { since: 0, readings: 0, level: (f64::MIN, f64::MAX), tide: (0.0, 0.0) }; STILLNESS.len()])
    }

    /// Since when the gauge has been stuck, if it is.
    pub fn push(&mut self, time: Time, level: f64, tide: f64) -> Option<Time> {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let mut stuck_since = None;
        for (still, limit) in self.0.iter_mut().zip(&STILLNESS) {
            let levels = widen(still.level, level);
            if levels.1 - levels.0 > limit.band {
                *still = Still { since: time, readings: 1, level: (level, level), tide: (tide, tide) };
                continue;
            }
            (still.level, still.tide) = (levels, widen(still.tide, tide));
            still.readings = still.readings.saturating_add(1);
            let waits = if still.tide.1 - still.tide.0 >= limit.travel { 1 } else { 4 };
            if still.readings >= limit.readings && time.saturating_sub(still.since) >= waits * limit.lasting {
                stuck_since = stuck_since.or(Some(still.since));
            }
        }
        stuck_since
    }
}

/// Finds residuals that lie far from the last sound one.
#[derive(Clone, Debug)]
pub struct Jumps {
    last: Option<(Time, f64)>,
    refused: u32,
    /// Mean squares of the change from one reading to the next.
    pub usual: Average,
    pub recent: Average,
}

impl Jumps {
    const SIGMAS: f64 = 7.0;
    const LEAST_METRES: f64 = 0.1;

    pub fn new() -> Self {
        Self { last: None, refused: 0, usual: Average::guess(0.04, 0.5), recent: Average::guess(0.04, 0.5) }
    }

    /// Lets the next reading pass, when the last is no guide to it.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Whether the reading jumped. Water that stays where it jumped to is believed on the third reading.
    pub fn push(&mut self, time: Time, residual: f64, cadence: Time) -> bool {
        if let Some((then, last)) = self.last {
            let (weight, steps) = (hours(cadence), (time.saturating_sub(then) as f64 / cadence as f64).max(1.0));
            let change = (residual - last) / steps;
            let limit = (Self::SIGMAS.powi(2) * self.usual.mean.max(self.recent.mean)).max(Self::LEAST_METRES.powi(2));
            if change * change > limit && self.refused < 2 {
                self.refused += 1;
                return true;
            }
            self.usual.add_square(change, weight, 24.0 * 180.0);
            self.recent.add_square(change, weight, 12.0 * weight);
        }
        (self.last, self.refused) = (Some((time, residual)), 0);
        false
    }
}
