//! A level that stays put while the tide should be moving it.

use driftline_operators::time::{HOUR, MINUTE, Time};
use serde::{Deserialize, Serialize};

use crate::tide::evidence::Span;

/// A gauge is stuck if it stays within `band` metres, this long and for this many readings, while the tide travels
/// `travel` metres. Wind can hold real water against a small tide, so a wider band needs more travel.
struct Stillness {
    band: f64,
    lasting: Time,
    readings: u32,
    travel: f64,
}

const STILLNESS: [Stillness; 5] = [
    Stillness { band: 0.0005, lasting: 12 * HOUR, readings: 10, travel: 0.0 },
    Stillness { band: 0.0005, lasting: 90 * MINUTE, readings: 5, travel: 0.03 },
    Stillness { band: 0.007, lasting: 3 * HOUR, readings: 6, travel: 0.12 },
    Stillness { band: 0.025, lasting: 5 * HOUR, readings: 6, travel: 0.35 },
    Stillness { band: 0.025, lasting: 2 * HOUR, readings: 4, travel: 0.8 },
];

/// The readings since the level last left a band, with the lowest and highest level and tide among them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Still {
    since: Time,
    readings: u32,
    level: (f64, f64),
    tide: (f64, f64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FlatLine {
    stills: [Still; STILLNESS.len()],
    pub latest: Option<Span>,
}

impl FlatLine {
    pub fn new() -> Self {
        Self { stills: [Still { since: 0, readings: 0, level: (-1e9, 1e9), tide: (0.0, 0.0) }; _], latest: None }
    }

    /// Whether the gauge is stuck.
    pub fn push(&mut self, time: Time, level: f64, tide: f64) -> bool {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let mut stuck = false;
        for (still, limit) in self.stills.iter_mut().zip(&STILLNESS) {
            let levels = widen(still.level, level);
            if levels.1 - levels.0 > limit.band {
                *still = Still { since: time, readings: 1, level: (level, level), tide: (tide, tide) };
                continue;
            }
            (still.level, still.tide) = (levels, widen(still.tide, tide));
            still.readings = still.readings.saturating_add(1);
            if !stuck
                && still.readings >= limit.readings
                && still.tide.1 - still.tide.0 >= limit.travel
                && time.saturating_sub(still.since) >= limit.lasting
            {
                let from = self.latest.filter(|span| span.to >= still.since).map_or(still.since, |span| span.from);
                (stuck, self.latest) = (true, Some(Span { from, to: time }));
            }
        }
        stuck
    }
}
