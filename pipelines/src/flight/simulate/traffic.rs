//! The routes of a made-up region, each with its busy hour.

use driftline_operators::time::{DAY, HOUR, Time};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::flight::geo::{Place, Vector};

/// Most routes pass within 60 km of it.
pub const CENTRE: Place = Place::new(47.0, 3.0);

/// Kilometres east and north of the centre.
const AIRPORTS: [[f64; 2]; 5] = [[-220.0, 30.0], [240.0, -10.0], [20.0, 200.0], [-30.0, -260.0], [170.0, 190.0]];
/// From, to, and the hour around which flights leave.
const SCHEDULE: [(usize, usize, Option<f64>); 6] =
    [(0, 1, Some(7.0)), (1, 0, Some(18.0)), (2, 3, None), (3, 2, Some(12.0)), (4, 3, Some(22.0)), (0, 4, None)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    pub from: Place,
    pub to: Place,
    /// In UTC. `None` for a route that is flown at all hours.
    pub busy_hour: Option<f64>,
}

pub fn routes() -> [Route; 6] {
    let airport = |number: usize| CENTRE.moved(1000.0 * Vector::from(AIRPORTS[number]));
    SCHEDULE.map(|(from, to, busy_hour)| Route { from: airport(from), to: airport(to), busy_hour })
}

impl Route {
    /// The time of day at which a flight leaves.
    pub fn departure(&self, seed: u64) -> Time {
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let hour = match self.busy_hour {
            Some(hour) => hour + 0.7 * rng.sample::<f64, _>(StandardNormal),
            None => rng.random_range(0.0..24.0),
        };
        ((hour * HOUR as f64) as Time).rem_euclid(DAY)
    }
}
