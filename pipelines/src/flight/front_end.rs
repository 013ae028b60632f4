//! One aircraft's reports, turned into encoder steps.

use driftline_operators::domain::{FrontEnd, Observation, Steps};
use driftline_operators::stored;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::features::{Motion, Sampler};
use super::{ENERGY, GROUND_SPEED, ON_GROUND, TRACK, VERSION, VERTICAL_RATE};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FlightFrontEnd {
    sampler: Sampler,
}

impl FrontEnd for FlightFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        let [ground_speed, track, vertical_rate] = [GROUND_SPEED, TRACK, VERTICAL_RATE].map(|channel| values[channel]);
        if values[ON_GROUND] > 0.5 {
            self.sampler = Sampler::default();
        } else if [ground_speed, track, vertical_rate].iter().all(|value| value.abs() < 1e4) {
            let energy = Some(values[ENERGY]).filter(|energy| (0.0..=1.0).contains(energy));
            self.sampler.push(time, Motion { ground_speed, track, vertical_rate, energy }, false, steps);
        }
        None
    }

    fn evidence(&self, _: Time) -> serde_json::Value {
        serde_json::Value::Null
    }

    fn save(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, self)
    }
}
