//! A stream's latest scores beside their thresholds, in 6 KB. It is only ever shown: no result depends on it.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::drift::RECENT_WINDOWS;
use crate::keep;
use crate::time::Time;

/// Nine days of a tide gauge's hours.
pub const STEPS_TRACED: usize = 216;

/// The most surprising reading of one step.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize)]
#[repr(C)]
pub struct Moment {
    pub time: Time,
    /// Infinite if it failed a fault test.
    pub surprise: f32,
    pub threshold: f32,
}

/// A window's scores, each with its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize)]
#[repr(C)]
pub struct Scored {
    pub time: Time,
    /// NaN if too much of it is missing, and then `cluster` means nothing.
    pub novelty: [f32; 2],
    /// The threshold is NaN while this raises no alert.
    pub jsd: [f32; 2],
    pub cluster: u32,
    /// 1 if part of it failed a fault test.
    pub suspect: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    #[serde(with = "crate::stored::rows")]
    pub moments: VecDeque<Moment>,
    #[serde(with = "crate::stored::rows")]
    pub windows: VecDeque<Scored>,
}

impl Trace {
    pub fn add_reading(&mut self, moment: Moment, step: Time) {
        match self.moments.back_mut() {
            Some(last) if last.time.div_euclid(step) == moment.time.div_euclid(step) => {
                if moment.surprise > last.surprise {
                    *last = moment;
                }
            }
            _ => keep(&mut self.moments, moment, STEPS_TRACED),
        }
    }

    pub fn add_window(&mut self, window: Scored) {
        keep(&mut self.windows, window, RECENT_WINDOWS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_worst_reading_of_each_of_the_latest_steps() {
        let mut trace = Trace::default();
        for time in -3000..3000 {
            let surprise = if time == 2981 { f32::INFINITY } else { f32::from(time % 10 == 4) };
            trace.add_reading(Moment { time, surprise, threshold: 4.0 }, 10);
        }
        assert_eq!(trace.moments.len(), STEPS_TRACED);
        assert_eq!(Vec::from_iter(trace.moments.iter().rev().take(3).map(|moment| moment.time)), [2994, 2981, 2974]);
    }
}
