//! Tide gauges: a harmonic front end, a shallow-water verifier, and a simulator. `docs/tide.md` has the method.

mod average;
mod character;
pub mod constituents;
mod evidence;
mod feature;
mod front_end;
pub mod harmonics;
mod mean_level;
mod plots;
mod predictor;
mod saved;
mod screen;
mod season;
pub mod shallow_water;
pub mod simulate;
mod verify;

use std::sync::Arc;

use driftline_operators::domain::{Channel, Domain, FrontEnd, Profile, Verifier};
use driftline_operators::stored::StoredError;
use driftline_operators::time::{HOUR, Time};

pub const PROFILE: Profile = Profile {
    channels: &[
        Channel { name: "level", unit: "m", required: true },
        Channel { name: "wind_speed", unit: "m/s", required: false },
        Channel { name: "wind_direction", unit: "degrees", required: false },
        Channel { name: "pressure", unit: "hPa", required: false },
        Channel { name: "wave_height", unit: "m", required: false },
        Channel { name: "wave_period", unit: "s", required: false },
        Channel { name: "discharge", unit: "m³/s", required: false },
        Channel { name: "carbonation", unit: "1", required: false },
    ],
    features: &[
        Channel { name: "residual", unit: "0.2 m", required: true },
        Channel { name: "trend", unit: "0.2 m", required: true },
        Channel { name: "observed", unit: "1", required: true },
    ],
    step: HOUR,
    starting_surprise: 4.0,
    least_surprise: 2.5,
};

// Positions in `PROFILE.channels`.
const LEVEL: usize = 0;
const WIND_SPEED: usize = 1;
const WIND_DIRECTION: usize = 2;
const PRESSURE: usize = 3;
const DISCHARGE: usize = 6;

const YEAR_HOURS: f64 = 8766.0;

/// The tide domain.
#[derive(Clone, Copy, Debug)]
pub struct Tide;

impl Domain for Tide {
    fn profile(&self) -> Profile {
        PROFILE
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(front_end::TideFrontEnd::new())
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(Box::new(saved::restore(saved)?))
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        Some(Arc::new(verify::TideVerifier))
    }
}

fn hours(span: Time) -> f64 {
    span as f64 * (1.0 / HOUR as f64)
}
