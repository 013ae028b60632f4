//! A point mass in wind, and the autopilot that flies it along its legs.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::legs::{Climb, Leg, Steer, Until, legs};
use super::{Craft, Route};
use crate::flight::GRAVITY;
use crate::flight::geo::{Place, Vector, bearing, direction, wrapped};

/// A leg that has not ended after so many seconds is given up, so every flight ends.
const LONGEST_LEG: f64 = 6.0 * 3600.0;
const DRONE_ENDURANCE: f64 = 2400.0;

/// The truth, which only the simulator knows.
#[derive(Clone, Copy, Debug, Default)]
pub struct State {
    pub place: Place,
    pub altitude: f64,
    /// Over the ground.
    pub velocity: Vector,
    pub climb: f64,
    pub on_ground: bool,
    pub energy: Option<f64>,
}

pub struct Pilot {
    craft: Craft,
    /// The last is under way.
    legs: Vec<Leg>,
    seconds_on_leg: f64,
    state: State,
    speed: f64,
    heading: f64,
    turn: f64,
    /// At the surface. It grows with height.
    wind: Vector,
    /// East, north and up, each of about `roughness`.
    gusts: [f64; 3],
    roughness: f64,
}

impl Pilot {
    pub fn new(craft: Craft, route: Route, rng: &mut ChaCha8Rng) -> Self {
        let mut legs = legs(craft, route, rng);
        legs.reverse();
        let energy = (craft == Craft::Drone).then(|| rng.random_range(0.8..1.0));
        Self {
            craft,
            legs,
            seconds_on_leg: 0.0,
            state: State { place: route.from, on_ground: true, energy, ..State::default() },
            speed: 0.0,
            heading: bearing(route.from.offset_to(route.to)) + rng.random_range(-90.0..90.0),
            turn: 0.0,
            wind: rng.random_range(0.0..7.0) * direction(rng.random_range(0.0..360.0)),
            gusts: [0.0; 3],
            roughness: rng.random_range(0.1..0.8) * if craft == Craft::Drone { 0.3 } else { 1.0 },
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// `None` once the flight is over.
    pub fn fly_one_second(&mut self, rng: &mut ChaCha8Rng) -> Option<()> {
        let leg = *self.legs.last()?;
        let ahead = match leg.steer {
            Steer::To(place) => self.state.place.offset_to(place),
            Steer::Turn(_) => Vector::zeros(),
        };
        self.speed += (leg.speed - self.speed).clamp(-leg.agility[0], leg.agility[0]);
        self.steer(leg.steer, ahead);
        self.gusts = self.gusts.map(|gust| 0.95 * gust + 0.31 * self.roughness * rng.sample::<f64, _>(StandardNormal));

        let before = self.state;
        let wanted = match leg.climb {
            Climb::Rate(rate) => rate,
            Climb::To(altitude, rate) => ((altitude - before.altitude) / 12.0).clamp(-rate, rate),
            Climb::Slope(altitude) => {
                ((altitude - before.altitude) * before.velocity.norm() / ahead.norm().max(200.0)).clamp(-18.0, 5.0)
            }
        };
        let exposure = if leg.on_ground { 0.0 } else { (before.altitude / 30.0).min(1.0) };
        let climb = before.climb
            + (wanted + 0.5 * exposure * self.gusts[2] - before.climb).clamp(-leg.agility[1], leg.agility[1]);
        // A drone holds its course over the ground.
        let wind =
            if self.craft == Craft::Drone { Vector::zeros() } else { self.wind * (1.0 + before.altitude / 1800.0) };
        let velocity =
            self.speed * direction(self.heading) + exposure * (wind + Vector::new(self.gusts[0], self.gusts[1]));
        self.state = State {
            place: before.place.moved((before.velocity + velocity) / 2.0),
            altitude: if leg.on_ground { 0.0 } else { (before.altitude + (before.climb + climb) / 2.0).max(0.0) },
            velocity,
            climb,
            on_ground: leg.on_ground,
            energy: before.energy.map(|energy| (energy - 1.0 / DRONE_ENDURANCE).max(0.0)),
        };

        self.seconds_on_leg += 1.0;
        let is_over = match leg.until {
            Until::Seconds(seconds) => self.seconds_on_leg >= seconds,
            Until::Within(metres) => ahead.norm() <= metres,
            Until::Altitude(altitude) => (self.state.altitude - altitude) * wanted >= 0.0,
        };
        if is_over || self.seconds_on_leg > LONGEST_LEG {
            self.legs.pop();
            self.seconds_on_leg = 0.0;
        }
        Some(())
    }

    fn steer(&mut self, steer: Steer, ahead: Vector) {
        // The tightest turn in degrees a second, the seconds taken to roll into it, and those to close on a heading.
        let (tightest, roll, close) = match self.craft {
            Craft::Drone => (45.0, 1.0, 1.5),
            Craft::Glider => (20.0, 3.0, 6.0),
            _ => ((0.5 * GRAVITY / self.speed.max(1.0)).to_degrees().min(3.0), 5.0, 12.0),
        };
        let wanted = match steer {
            Steer::Turn(rate) => rate,
            Steer::To(_) => {
                let course = if self.speed > 20.0 { bearing(self.state.velocity) } else { self.heading };
                wrapped(bearing(ahead) - course) / close
            }
        };
        self.turn += (wanted.clamp(-tightest, tightest) - self.turn).clamp(-tightest / roll, tightest / roll);
        self.heading = wrapped(self.heading + self.turn);
    }
}
