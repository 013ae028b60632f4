//! The fault tests. An aircraft reports both where it is and how it moves, and each must bear the other out.

mod altitude;
mod axis;
mod drift;
mod envelope;
mod hop;
mod jumps;
mod position;

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use self::altitude::Altitude;
pub use self::altitude::STEEPEST;
use self::envelope::Envelope;
pub use self::envelope::MOST_LOAD;
use self::position::Position;
use super::evidence::Symptom;
use super::state::State;

/// Over a longer time between fixes, the velocities at its ends do not say where the aircraft went.
pub const LONGEST_HOP: Time = 31 * SECOND;

#[derive(Clone, Copy, Debug, Default)]
struct Tested {
    is_fresh: bool,
    symptom: Option<Symptom>,
}

pub struct Screened {
    /// It is more than the last report over again.
    pub is_news: bool,
    pub has_new_position: bool,
    /// The weightiest first.
    pub symptoms: [Option<Symptom>; 3],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screen {
    position: Position,
    altitude: Altitude,
    envelope: Envelope,
    /// All but the position, and when any of it last changed.
    rest: [Option<f64>; 4],
    changed: Time,
}

impl Screen {
    pub fn fastest(&self) -> f64 {
        self.envelope.fastest()
    }

    /// Forgets the path, but not how fast the aircraft can fly.
    pub fn restart(&mut self) {
        *self = Self { envelope: std::mem::take(&mut self.envelope), ..Self::default() };
    }

    pub fn push(&mut self, state: &State) -> Screened {
        let rest = [state.altitude, state.speed, state.track, state.climb];
        if std::mem::replace(&mut self.rest, rest) != rest {
            self.changed = state.time;
        }
        let position = self.position.push(state, self.changed);
        let is_news = position.is_fresh || self.changed == state.time;
        let altitude = if is_news { self.altitude.push(state, self.position.slip()) } else { None };
        Screened {
            is_news,
            has_new_position: position.is_fresh,
            symptoms: [self.envelope.push(state), position.symptom, altitude],
        }
    }
}
