//! Encoder steps: eight values that say how a vehicle moves, and nothing of where it is or which way it points.
//!
//! Each is compressed by asinh, so that a drone's drift and an airliner's climb are both of about unit size.

use driftline_operators::domain::{Quality, Steps};
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::geo::{Vector, bearing, wrapped};
use super::{PROFILE, seconds};

pub const WIDTH: usize = PROFILE.features.len();

/// The units of speed, climb, acceleration, turn, bank and heave.
const UNITS: [f64; 6] = [10.0, 3.0, 0.5, 3.0, 2.0, 0.5];
const SPEED_CENTRE: f64 = 2.0;
const ELAPSED_UNIT: f64 = 10.0;
/// Below this speed, in m/s, a track means nothing.
const HOVERING: f64 = 1.0;
/// In seconds. Over a longer gap the mean accelerations say nothing, and the step counts as missing.
const LONGEST_STEP: f64 = 60.0;

/// A vehicle's kinematic state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Motion {
    /// m/s.
    pub ground_speed: f64,
    /// Degrees clockwise from north.
    pub track: f64,
    /// m/s, upwards.
    pub vertical_rate: f64,
    /// What is left, from 0 to 1.
    pub energy: Option<f64>,
}

impl Motion {
    /// From a velocity in m/s.
    pub fn from_velocity([east, north, up]: [f64; 3]) -> Self {
        let level = Vector::new(east, north);
        Self { ground_speed: level.norm(), track: bearing(level), vertical_rate: up, energy: None }
    }

    fn turn_from(&self, before: &Self) -> f64 {
        if before.ground_speed.min(self.ground_speed) < HOVERING { 0.0 } else { wrapped(self.track - before.track) }
    }
}

/// The step that takes a vehicle from one state to another in so many seconds.
pub fn between(before: &Motion, now: &Motion, seconds: f64) -> [f32; WIDTH] {
    encode(before, now, now.turn_from(before), seconds)
}

fn encode(before: &Motion, now: &Motion, degrees_turned: f64, seconds: f64) -> [f32; WIDTH] {
    let turn = degrees_turned / seconds;
    let physical = [
        now.ground_speed,
        now.vertical_rate,
        (now.ground_speed - before.ground_speed) / seconds,
        turn,
        turn.to_radians() * (now.ground_speed + before.ground_speed) / 2.0,
        (now.vertical_rate - before.vertical_rate) / seconds,
    ];
    let [speed, climb, acceleration, turn, bank, heave] = std::array::from_fn(|at| (physical[at] / UNITS[at]).asinh());
    let (elapsed, spent) = ((seconds.min(LONGEST_STEP) / ELAPSED_UNIT).ln(), 1.0 - now.energy.unwrap_or(1.0));
    [speed - SPEED_CENTRE, climb, acceleration, turn, bank, heave, elapsed, spent].map(|value| value as f32)
}

/// A step in m/s, m/s² and degrees a second.
#[derive(Clone, Copy, Debug)]
pub struct Physical {
    pub speed: f64,
    pub climb: f64,
    pub acceleration: f64,
    pub turn: f64,
    pub bank: f64,
    pub heave: f64,
    pub seconds: f64,
}

impl Physical {
    pub fn of(step: &[f32]) -> Self {
        let centre = |at: usize| if at == 0 { SPEED_CENTRE } else { 0.0 };
        let [speed, climb, acceleration, turn, bank, heave] =
            std::array::from_fn(|at| (f64::from(step[at]) + centre(at)).sinh() * UNITS[at]);
        Self { speed, climb, acceleration, turn, bank, heave, seconds: f64::from(step[6]).exp() * ELAPSED_UNIT }
    }
}

/// The time between steps: dense when slow, so that a hover differs from a drift, and sparse when fast.
pub fn interval(ground_speed: f64) -> Time {
    match ground_speed {
        ..40.0 => PROFILE.step,
        ..65.0 => 2 * PROFILE.step,
        ..160.0 => 4 * PROFILE.step,
        _ => 6 * PROFILE.step,
    }
}

/// Makes steps from states that come at any rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sampler {
    began: Option<(Time, Motion)>,
    latest: Motion,
    /// Summed state by state, as a glider can turn past half a circle in one step.
    degrees_turned: f64,
    is_suspect: bool,
}

impl Sampler {
    pub fn push(&mut self, time: Time, motion: Motion, is_suspect: bool, steps: &mut Steps) {
        if let Some((began, first)) = self.began {
            self.degrees_turned += motion.turn_from(&self.latest);
            (self.latest, self.is_suspect) = (motion, self.is_suspect || is_suspect);
            // A feed that is polled at the interval often comes a little early.
            if time - began < interval(motion.ground_speed) - PROFILE.step / 10 {
                return;
            }
            let quality = match seconds(time - began) {
                _ if self.is_suspect => Quality::Suspect,
                ..=LONGEST_STEP => Quality::Observed,
                _ => Quality::Missing,
            };
            steps.push(&encode(&first, &motion, self.degrees_turned, seconds(time - began)), quality);
        }
        *self = Self { began: Some((time, motion)), latest: motion, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use driftline_operators::time::SECOND;

    use super::*;

    fn circling(ground_speed: f64, first_track: f64) -> Steps {
        let (mut sampler, mut steps) = (Sampler::default(), Steps::default());
        for second in 0..=120 {
            let track = (first_track + 40.0 * second as f64) % 360.0;
            let motion = Motion { ground_speed, track, vertical_rate: 2.0, energy: None };
            sampler.push(second * SECOND, motion, false, &mut steps);
        }
        steps
    }

    #[test]
    fn steps_are_dense_when_slow_and_blind_to_direction() {
        assert_eq!([5.0, 50.0, 100.0, 250.0].map(|speed| circling(speed, 0.0).len()), [24, 12, 6, 4]);
        assert_eq!(circling(20.0, 0.0), circling(20.0, 135.0));
    }

    #[test]
    fn a_step_gives_back_its_physical_values() {
        let step = Physical::of(&circling(20.0, 0.0).features);
        let found = [step.speed, step.climb, step.turn, step.bank, step.heave, step.seconds];
        let expected = [20.0, 2.0, 40.0, 13.963, 0.0, 5.0];
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3), "{step:?}");
    }
}
