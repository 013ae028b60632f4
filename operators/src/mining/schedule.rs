//! When the engine mines again without being asked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{DAY, HOUR, Time};

/// The wait after a start, or after a mining that came to nothing, unless the rest is shorter.
const PAUSE: Time = HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Occasion")]
pub enum Cause {
    Operator,
    Schedule,
    /// The fleet's stability index.
    Stability,
}

/// A pipeline's `mining` table in the config. Zero turns `every_days` or `psi` off.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub every_days: f64,
    pub psi: f64,
    pub rest_days: f64,
    pub auto_promote: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { every_days: 30.0, psi: 0.25, rest_days: 7.0, auto_promote: false }
    }
}

/// One pipeline's. Times are the wall clock's.
pub struct Schedule {
    tried: Time,
}

impl Schedule {
    pub fn starting(now: Time) -> Self {
        Self { tried: now }
    }

    /// Says why to mine now, if at all. `mined` is when the last proposal was made.
    pub fn poll(&mut self, policy: &Policy, now: Time, mined: Option<Time>, excess_psi: f64) -> Option<Cause> {
        let span = |days: f64| (days * DAY as f64) as Time;
        let is_older = |days| mined.is_none_or(|mined| now - mined >= span(days));
        let cause = if now - self.tried < PAUSE.min(span(policy.rest_days)) || !is_older(policy.rest_days) {
            return None;
        } else if policy.psi > 0.0 && excess_psi > policy.psi {
            Cause::Stability
        } else if policy.every_days > 0.0 && is_older(policy.every_days) {
            Cause::Schedule
        } else {
            return None;
        };
        self.tried = now;
        Some(cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first three minings, by hour, of an engine that starts at hour 0 and whose minings succeed or fail.
    fn minings(policy: Policy, mut mined: Option<Time>, psi: f64, succeeds: bool) -> Vec<(Time, Cause)> {
        let mut schedule = Schedule::starting(0);
        let poll = |hour: Time| {
            let cause = schedule.poll(&policy, hour * HOUR, mined, psi)?;
            mined = if succeeds { Some(hour * HOUR) } else { mined };
            Some((hour, cause))
        };
        (0..24 * 365).filter_map(poll).take(3).collect()
    }

    #[test]
    fn mines_on_schedule_and_sooner_when_the_fleet_has_moved() {
        let (usual, by) = (Policy::default(), |cause, hours: [Time; 3]| hours.map(|hour| (hour, cause)).to_vec());
        let cases = [
            ("a stable fleet", minings(usual, None, 0.1, true), by(Cause::Schedule, [1, 721, 1441])),
            ("a restart", minings(usual, Some(-10 * DAY), 0.1, true), by(Cause::Schedule, [480, 1200, 1920])),
            ("a fleet that has moved", minings(usual, Some(0), 0.3, true), by(Cause::Stability, [168, 336, 504])),
            ("too little history", minings(usual, None, 0.0, false), by(Cause::Schedule, [1, 2, 3])),
            ("turned off", minings(Policy { every_days: 0.0, psi: 0.0, ..usual }, None, 9.0, true), Vec::new()),
        ];
        for (name, found, expected) in cases {
            assert_eq!(found, expected, "{name}");
        }
    }
}
