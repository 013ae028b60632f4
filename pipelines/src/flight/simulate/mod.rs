//! Simulated flights: a point mass in wind that an autopilot flies along legs, seen through a receiver that can fail.

mod faults;
mod legs;
mod pilot;
mod receiver;
mod traffic;

use driftline_operators::time::{SECOND, Time};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::faults::Faults;
pub use self::faults::{Event, Incident, Jammer};
use self::pilot::Pilot;
use self::receiver::Receiver;
pub use self::traffic::{CENTRE, Route, routes};
use super::Values;
use super::geo::Place;

/// What flies, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Craft {
    Airliner,
    /// An airliner that flies a racetrack before its approach.
    Hold,
    /// An airliner that abandons its first approach.
    GoAround,
    /// Climbs in thermals, and glides between them.
    Glider,
    /// An airliner that flies weightless arcs.
    Parabolas,
    /// A multirotor that flies between waypoints and hovers.
    Drone,
}

impl Craft {
    pub const ALL: [Self; 6] = [Self::Airliner, Self::Hold, Self::GoAround, Self::Glider, Self::Parabolas, Self::Drone];
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub craft: Craft,
    pub start: Time,
    /// Between reports: a whole number of seconds.
    pub cadence: Time,
    /// Gliders and drones stay near its start.
    pub route: Route,
    pub script: Vec<Event>,
    pub jammers: Vec<Jammer>,
}

impl Plan {
    /// A sound flight that reports every second from time 0, on one of the [`routes`].
    pub fn new(seed: u64, craft: Craft) -> Self {
        let routes = routes();
        let route = routes[(seed % routes.len() as u64) as usize];
        Self { seed, craft, start: 0, cadence: SECOND, route, script: Vec::new(), jammers: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time: Time,
    pub values: Values,
    /// Where the aircraft really is.
    pub place: Place,
    /// An event or a jammer has altered it.
    pub is_faulty: bool,
}

/// The reports of one flight, from the ground to the ground.
pub struct Aircraft {
    time: Time,
    cadence: Time,
    pilot: Pilot,
    receiver: Receiver,
    faults: Faults,
    rng: ChaCha8Rng,
}

impl Aircraft {
    pub fn new(plan: Plan) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(plan.seed);
        Self {
            time: plan.start,
            cadence: plan.cadence,
            pilot: Pilot::new(plan.craft, plan.route, &mut rng),
            receiver: Receiver::new(plan.craft, &mut rng),
            faults: Faults::new(plan.script, plan.jammers, &mut rng),
            rng,
        }
    }
}

impl Iterator for Aircraft {
    type Item = Reading;

    fn next(&mut self) -> Option<Reading> {
        for _ in 0..(self.cadence / SECOND).max(1) {
            self.pilot.fly_one_second(&mut self.rng)?;
        }
        let (time, truth) = (self.time, self.pilot.state());
        self.time += self.cadence;
        let mut values = self.receiver.report(&truth, self.cadence, &mut self.rng);
        let is_faulty = self.faults.apply(time, &truth, &mut values);
        Some(Reading { time, values: receiver::rounded(values), place: truth.place, is_faulty })
    }
}
