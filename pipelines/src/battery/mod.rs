//! Lithium-ion cells: fault tests, capacity and remaining life, a verifier, and a simulator. `docs/battery.md` has the
//! method.

mod assessment;
mod curve;
mod discharge;
mod evidence;
mod features;
mod front_end;
mod gauge;
mod habits;
mod inverse;
mod life;
mod plots;
mod review;
mod sample;
mod saved;
mod screen;
mod segments;
pub mod simulate;
mod statistics;
pub mod supply;
mod symbol;
mod verify;

use std::sync::Arc;

use driftline_operators::domain::{Channel, Domain, FrontEnd, Profile, Verifier};
use driftline_operators::pipeline::Settings;
use driftline_operators::stored::StoredError;
use driftline_operators::time::{DAY, MINUTE, seconds};

pub use self::assessment::Assessment;

pub const PROFILE: Profile = Profile {
    channels: &[
        Channel { name: "voltage", unit: "V", required: true },
        Channel { name: "current", unit: "A", required: true },
        Channel { name: "temperature", unit: "°C", required: false },
        Channel { name: "rated_capacity", unit: "Ah", required: false },
    ],
    features: &[
        Channel { name: "voltage", unit: "0.3 V from 3.7 V", required: true },
        Channel { name: "rate", unit: "C", required: true },
        Channel { name: "temperature", unit: "10 °C from 25 °C", required: true },
        Channel { name: "elapsed", unit: "ln minutes", required: true },
        Channel { name: "observed", unit: "1", required: true },
    ],
    step: MINUTE,
    starting_surprise: 3.5,
    least_surprise: 3.0,
};

// Positions in `PROFILE.channels`.
const VOLTAGE: usize = 0;
const CURRENT: usize = 1;
const TEMPERATURE: usize = 2;
const RATED_CAPACITY: usize = 3;

/// The battery domain.
#[derive(Clone, Copy, Debug)]
pub struct Battery;

impl Domain for Battery {
    fn profile(&self) -> Profile {
        PROFILE
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(front_end::BatteryFrontEnd::default())
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(Box::new(saved::restore(saved)?))
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        Some(Arc::new(verify::BatteryVerifier))
    }

    /// Cells wait for weeks between tests, and loggers change their cadence at every step.
    fn settings(&self) -> Settings {
        Settings { least_silence: 30 * DAY, reorder_allowance: 2 * MINUTE, ..Settings::default() }
    }

    fn assessments_need(&self) -> Option<&'static str> {
        Some("one discharge from full to below 3.05 V, with a current that is negative meanwhile")
    }

    fn reports_shifts(&self) -> bool {
        true
    }
}
