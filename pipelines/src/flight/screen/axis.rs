//! Both tests of one direction of movement.

use serde::{Deserialize, Serialize};

use super::drift::{Drift, Tolerance};
use super::hop::Hop;
use super::jumps::{Found, Gate, Jumps};
use crate::flight::evidence::Sign;

pub struct Limits {
    pub gate: Gate,
    pub tolerance: Tolerance,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Axis {
    jumps: Jumps,
    drift: Drift,
    /// The seconds, error and lever of fixes that are off the path, which the drift test gets once they are back.
    withheld: [f64; 3],
}

impl Axis {
    pub fn is_away(&self) -> bool {
        self.jumps.is_away()
    }

    pub fn restart(&mut self) {
        self.jumps.restart();
        self.drift.restart();
        self.withheld = [0.0; 3];
    }

    pub fn push(&mut self, hop: Hop, limits: &Limits) -> Option<Found> {
        let jump = self.jumps.push(hop, &limits.gate);
        let [seconds, error, lever] = std::mem::take(&mut self.withheld);
        let mut hop = Hop { seconds: hop.seconds + seconds, error: hop.error + error, lever: hop.lever + lever, ..hop };
        if self.jumps.is_away() {
            self.withheld = [hop.seconds, hop.error, hop.lever];
            return jump;
        }
        // A fast drift looks like one jump after another at a slow feed's pace, so the drift test sees a part of each.
        if let Some((Sign::Jump, ..)) = jump {
            let most = 0.5 * hop.speed.max(20.0) * hop.seconds;
            hop.error = if hop.error.abs() > most { 0.0 } else { hop.error };
        }
        self.drift.push(hop, &limits.tolerance).or(jump)
    }
}
