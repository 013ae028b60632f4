//! Aircraft and drones: fault tests, a verifier, jamming alerts, corridors and a simulator. `docs/flight.md` has the
//! method.

pub mod corridors;
mod evidence;
pub mod features;
mod front_end;
pub mod geo;
mod ground;
mod jamming;
mod manoeuvre;
mod plots;
mod screen;
pub mod simulate;
mod state;
mod trouble;
mod verify;

use std::sync::Arc;

use driftline_operators::domain::{Channel, Domain, FrontEnd, Overseer, Profile, Verifier};
use driftline_operators::pipeline::Settings;
use driftline_operators::stored::{self, StoredError};
use driftline_operators::time::{DAY, MINUTE, SECOND, Time, seconds};

use self::front_end::FlightFrontEnd;
pub use self::jamming::FleetCause;

pub const PROFILE: Profile = Profile {
    channels: &[
        Channel { name: "latitude", unit: "degrees", required: true },
        Channel { name: "longitude", unit: "degrees", required: true },
        Channel { name: "altitude", unit: "m", required: true },
        Channel { name: "ground_speed", unit: "m/s", required: true },
        Channel { name: "track", unit: "degrees", required: true },
        Channel { name: "vertical_rate", unit: "m/s", required: true },
        Channel { name: "geo_altitude", unit: "m", required: false },
        Channel { name: "on_ground", unit: "1", required: false },
        Channel { name: "position_age", unit: "s", required: false },
        Channel { name: "energy", unit: "1", required: false },
    ],
    features: &[
        Channel { name: "speed", unit: "asinh of 10 m/s, from 2", required: true },
        Channel { name: "climb", unit: "asinh of 3 m/s", required: true },
        Channel { name: "acceleration", unit: "asinh of 0.5 m/s²", required: true },
        Channel { name: "turn", unit: "asinh of 3°/s", required: true },
        Channel { name: "bank", unit: "asinh of 2 m/s² sideways", required: true },
        Channel { name: "heave", unit: "asinh of 0.5 m/s² upwards", required: true },
        Channel { name: "elapsed", unit: "ln of 10 s", required: true },
        Channel { name: "spent", unit: "share of energy", required: true },
    ],
    // The shortest step. `features::interval` lengthens it with speed.
    step: 5 * SECOND,
    starting_surprise: 4.0,
    least_surprise: 4.0,
};

/// The values of one reading, in the order of [`PROFILE`]'s channels.
pub type Values = [f64; PROFILE.channels.len()];

pub const LATITUDE: usize = 0;
pub const LONGITUDE: usize = 1;
pub const ALTITUDE: usize = 2;
pub const GROUND_SPEED: usize = 3;
pub const TRACK: usize = 4;
pub const VERTICAL_RATE: usize = 5;
pub const GEO_ALTITUDE: usize = 6;
pub const ON_GROUND: usize = 7;
pub const POSITION_AGE: usize = 8;
pub const ENERGY: usize = 9;

const GRAVITY: f64 = 9.81;
/// After so long without a report, the next is of another flight.
const ANOTHER_FLIGHT: Time = 20 * MINUTE;

/// Of a saved front end. Raise it for a change that `#[serde(default)]` cannot bridge.
const VERSION: u8 = 1;

/// The flight domain.
#[derive(Clone, Copy, Debug)]
pub struct Flight;

impl Domain for Flight {
    fn profile(&self) -> Profile {
        PROFILE
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(FlightFrontEnd::default())
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(Box::new(stored::decode_versioned::<FlightFrontEnd>("flight", VERSION, saved)?))
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        Some(Arc::new(verify::FlightVerifier))
    }

    fn overseer(&self) -> Option<Box<dyn Overseer>> {
        Some(Box::new(jamming::Jamming::default()))
    }

    /// Aircraft are many, and a report that comes again so much later is of no use.
    fn remembered_links(&self) -> usize {
        32
    }

    /// Aircraft fly out of range all the time, so one that goes quiet is retired long before that is a silence.
    fn settings(&self) -> Settings {
        Settings {
            reorder_allowance: 2 * SECOND,
            least_silence: 365 * DAY,
            retire_after: Some(ANOTHER_FLIGHT),
            ..Settings::default()
        }
    }
}
