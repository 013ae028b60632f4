//! What a sound feed does to the truth: it is late by a varying time, repeats positions, and rounds as ADS-B does.

use driftline_operators::time::{SECOND, Time};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::Craft;
use super::pilot::State;
use crate::flight::geo::{Place, Vector, bearing};
use crate::flight::{LATITUDE, LONGITUDE, Values};

const FOOT: f64 = 0.3048;
/// Of altitude, speed and vertical rate: 25 ft, 1 kt and 64 ft/min.
const ADS_B_STEPS: [f64; 3] = [25.0 * FOOT, 1852.0 / 3600.0, 64.0 * FOOT / 60.0];
const TELEMETRY_STEPS: [f64; 3] = [0.1, 0.05, 0.05];

pub struct Receiver {
    steps: [f64; 3],
    /// In seconds.
    most_delay: f64,
    stale_share: f64,
    /// Satellite altitude, as a multiple of barometric.
    warmth: f64,
    last: Option<Place>,
}

impl Receiver {
    pub fn new(craft: Craft, rng: &mut ChaCha8Rng) -> Self {
        let is_drone = craft == Craft::Drone;
        Self {
            steps: if is_drone { TELEMETRY_STEPS } else { ADS_B_STEPS },
            most_delay: if is_drone { 0.1 } else { rng.random_range(0.3..1.0) },
            stale_share: if is_drone { 0.0 } else { rng.random_range(0.0..0.12) },
            warmth: rng.random_range(0.97..1.04),
            last: None,
        }
    }

    pub fn report(&mut self, truth: &State, cadence: Time, rng: &mut ChaCha8Rng) -> Values {
        let delay = rng.random_range(0.0..self.most_delay);
        let noise = Vector::from_fn(|_, _| 0.3 * self.steps[0] * rng.sample::<f64, _>(StandardNormal));
        let is_stale = rng.random_bool(self.stale_share) && cadence <= 2 * SECOND;
        let place = self.last.filter(|_| is_stale).unwrap_or_else(|| truth.place.moved(noise - delay * truth.velocity));
        self.last = Some(place);

        let stepped = |value: f64, kind: usize| (value / self.steps[kind]).round() * self.steps[kind];
        let velocity = truth.velocity.map(|component| stepped(component, 1));
        let altitude = truth.altitude - delay * truth.climb;
        [
            place.latitude,
            place.longitude,
            stepped(altitude, 0),
            velocity.norm(),
            bearing(velocity),
            stepped(truth.climb, 2),
            stepped(altitude * self.warmth, 0),
            f64::from(truth.on_ground),
            f64::NAN,
            truth.energy.unwrap_or(f64::NAN),
        ]
    }
}

pub fn rounded(values: Values) -> Values {
    std::array::from_fn(|channel| {
        let scale = if [LATITUDE, LONGITUDE].contains(&channel) { 1e6 } else { 1e2 };
        // Adding zero turns -0 into 0.
        (values[channel] * scale).round() / scale + 0.0
    })
}
