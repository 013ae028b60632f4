//! Any numeric channels, at any cadence, without physics. `docs/generic.md` has the method.

mod channels;
mod contrast;
mod front_end;
mod lanes;
mod recent;
mod screen;
pub mod simulate;
mod tracker;
mod verify;

use std::sync::Arc;

use driftline_operators::domain::{Domain, FrontEnd, Profile, Verifier};
use driftline_operators::pipeline::Settings;
use driftline_operators::stored::StoredError;
use driftline_operators::time::{SECOND, Time, YEAR};

use self::channels::Table;
pub use self::channels::{Declared, MOST_CHANNELS};
use self::front_end::GenericFrontEnd;

pub const NAME: &str = "generic";

/// A step is one reading, so whatever the engine counts by the year is counted by 10,000 readings.
const STEP: Time = YEAR / 10_000;
/// The surprise at which a channel is taken to have changed.
const CHANGED: f64 = 4.0;

/// The generic domain, for one list of channels.
#[derive(Clone, Copy, Debug)]
pub struct Generic(&'static Table);

impl Generic {
    /// The channels' order does not matter. An error says what is wrong with them.
    pub fn new(channels: &[Declared]) -> Result<Self, String> {
        Table::intern(channels).map(Self)
    }

    /// [`NAME`], then the channels as JSON. Stored state is tied to its kind, so other channels never read it.
    pub fn kind(&self) -> String {
        NAME.to_owned() + &serde_json::to_string(&self.0.declared).expect("they have string keys")
    }

    /// Takes what follows [`NAME`] in [`Self::kind`].
    pub(crate) fn parse(channels: &str) -> Result<Self, String> {
        Self::new(&serde_json::from_str::<Vec<Declared>>(channels).map_err(|error| error.to_string())?)
    }
}

/// With one channel, `value`.
impl Default for Generic {
    fn default() -> Self {
        Self::new(&[Declared::named("value")]).expect("it is a good name")
    }
}

impl Domain for Generic {
    fn profile(&self) -> Profile {
        let Table { channels, features, .. } = self.0;
        Profile { channels, features, step: STEP, starting_surprise: CHANGED, least_surprise: CHANGED }
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(GenericFrontEnd::new(self.0))
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(Box::new(GenericFrontEnd::restore(self.0, saved)?))
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        Some(Arc::new(verify::FaultTests))
    }

    /// A slow stream waits for two more readings anyway, and a fast one must not wait long.
    fn settings(&self) -> Settings {
        Settings {
            novelty_alerts_per_year: 2.0,
            regime_alerts_per_year: 0.1,
            reorder_allowance: 5 * SECOND,
            ..Settings::default()
        }
    }

    fn steps_by_reading(&self) -> bool {
        true
    }
}
