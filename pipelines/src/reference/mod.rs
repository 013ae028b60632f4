//! The benchmark's job: every reading is one encoder step, with no front end or physics for a peer to imitate.

use std::sync::Arc;

use driftline_operators::domain::{Channel, Domain, FrontEnd, Observation, Profile, Quality, Steps, Verifier};
use driftline_operators::stored::StoredError;
use driftline_operators::time::Time;

use crate::tide;

#[derive(Clone, Copy, Debug)]
pub struct Reference;

impl Domain for Reference {
    fn profile(&self) -> Profile {
        Profile { channels: &[Channel { name: "level", unit: "m", required: true }], ..tide::PROFILE }
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(Self)
    }

    fn restore(&self, _saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(self.front_end())
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        None
    }
}

impl FrontEnd for Reference {
    fn push(&mut self, _time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        match values[0] as f32 {
            level if level.is_finite() => steps.push(&[level, 0.0, 1.0], Quality::Observed),
            _ => steps.push(&[0.0; 3], Quality::Missing),
        }
        None
    }

    fn evidence(&self, _onset: Time) -> serde_json::Value {
        serde_json::Value::Null
    }

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}
