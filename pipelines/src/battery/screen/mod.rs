//! The fault tests that run on every reading.

mod flat_line;
mod jumps;
pub mod range;
mod replay;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use self::flat_line::{StuckCurrent, StuckVoltage};
use self::jumps::Jumps;
use self::replay::Replays;
use super::evidence::Symptom;
use super::sample::{Sample, Scales};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screen {
    stuck_voltage: StuckVoltage,
    stuck_current: StuckCurrent,
    jumps: Jumps,
    replays: Replays,
}

impl Screen {
    /// Judges the last of `recent`, which are the latest samples, oldest first.
    pub fn push(&mut self, recent: &VecDeque<Sample>, scales: &Scales) -> Option<Symptom> {
        let sample = *recent.back()?;
        let stuck = self.stuck_voltage.push(sample, scales);
        if stuck.is_some() {
            // Its release will be a jump, and no news.
            self.jumps.look_away();
        }
        let jump = self.jumps.push(recent, scales);
        let stuck_current = self.stuck_current.push(sample, jump.is_some(), scales);
        if stuck_current.is_some() {
            self.jumps.look_away();
        }
        self.replays.push(sample, scales).or(stuck).or(stuck_current).or(jump)
    }
}
