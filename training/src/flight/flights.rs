//! The flight encoder's corpus: each simulated flight, as it would be seen in two random cities.

use std::ops::Range;

use driftline_operators::domain::Steps;
use driftline_operators::time::{SECOND, Time};
use driftline_pipelines::flight::features::{Motion, Sampler};
use driftline_pipelines::flight::simulate::{Aircraft, Craft, Plan};
use driftline_pipelines::flight::{ENERGY, GROUND_SPEED, ON_GROUND, TRACK, VERTICAL_RATE};
use driftline_pipelines::route::{Airspace, Teacher, Trip, grid};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::route::training_city;
use crate::transformer::masked::LENGTH;

/// Seconds between reports, as often as each is drawn.
const CADENCES: [usize; 8] = [1, 1, 1, 2, 3, 5, 5, 10];
/// Speeds, the steepest climb and the seconds flown: of jets low and high, light aircraft and helicopters.
const KINDS: [(Range<f64>, f64, usize); 5] = [
    (60.0..170.0, 18.0, 6000),
    (60.0..170.0, 13.0, 6000),
    (120.0..270.0, 17.0, 6000),
    (30.0..100.0, 5.0, 1500),
    (10.0..70.0, 6.0, 800),
];
/// Trips in a tour of a city.
const LEGS: usize = 6;

/// A flight's steps, and when each ended.
#[derive(Default)]
pub struct Sighting {
    pub steps: Steps,
    pub times: Vec<Time>,
}

pub type Pair = [Sighting; 2];

/// A flight as it was flown, a second at a time.
struct Flown {
    motions: Vec<Motion>,
    /// The share of a change in the wind that shows in its track. A multirotor corrects nearly all of it.
    drift: f64,
}

/// Half follow a plan, and half are steered about as near an airport.
pub fn aircraft(rng: &mut impl Rng) -> Pair {
    if rng.random() { planned(rng) } else { vectored(rng) }.seen_twice(rng)
}

/// An airliner, glider or drone from the pipeline's simulator.
fn planned(rng: &mut impl Rng) -> Flown {
    let craft = *Craft::ALL.choose(rng).expect("there are craft");
    let airborne = Aircraft::new(Plan::new(rng.random(), craft)).filter(|reading| reading.values[ON_GROUND] < 0.5);
    let motions = airborne.map(|reading| {
        let [ground_speed, track, vertical_rate, energy] =
            [GROUND_SPEED, TRACK, VERTICAL_RATE, ENERGY].map(|channel| reading.values[channel]);
        Motion { ground_speed, track, vertical_rate, energy: Some(energy).filter(|energy| energy.is_finite()) }
    });
    Flown { motions: motions.collect(), drift: if craft == Craft::Drone { 0.02 } else { 1.0 } }
}

/// It is given new speeds, climbs and headings at random. Plans alone mix them in few ways, and real traffic in all.
fn vectored(rng: &mut impl Rng) -> Flown {
    let (speeds, steepest, seconds) = KINDS.choose(rng).expect("there are kinds").clone();
    let (harshness, roughness) = (rng.random_range(0.2..0.9), rng.random_range(0.05..0.5));
    let mut motion = Motion { ground_speed: rng.random_range(speeds.clone()), ..Motion::default() };
    let (mut speed, mut climb, mut sideways, mut banked) = (motion.ground_speed, 0.0, 0.0, 0.0);
    let fly = |_| {
        if rng.random_bool(1.0 / 100.0) {
            speed = (motion.ground_speed * rng.random_range(0.75..1.33)).clamp(speeds.start, speeds.end);
        }
        if rng.random_bool(1.0 / 90.0) {
            let slope = rng.random_range(0.2..1.0) * [0.0, -0.7, 1.0].choose(rng).expect("there are three");
            climb = slope * steepest.min(0.18 * motion.ground_speed);
        }
        if rng.random_bool(if sideways == 0.0 { 1.0 / 180.0 } else { 1.0 / 30.0 }) {
            sideways = if sideways == 0.0 { rng.random_range(-5.0..5.0) } else { 0.0 };
        }
        banked += (sideways - banked) / 4.0;
        let [gust, bump] = [(); 2].map(|_| rng.random_range(-roughness..roughness));
        motion.ground_speed += ((speed - motion.ground_speed) / 30.0).clamp(-harshness, harshness) + gust;
        motion.vertical_rate += (climb - motion.vertical_rate) / 10.0 + bump;
        motion.track += (banked / motion.ground_speed.max(speeds.start)).to_degrees();
        motion
    };
    Flown { motions: (0..seconds).map(fly).collect(), drift: 1.0 }
}

/// A vehicle that follows A* around a random city, at its own pace and with its own inertia.
pub fn tour(rng: &mut impl Rng) -> anyhow::Result<Pair> {
    let airspace = Airspace::new(&training_city(rng))?;
    let (pads, seconds_a_cell, agility) = (airspace.pads(), rng.random_range(1..=4), rng.random_range(0.2..1.0));
    let (mut velocity, mut motions) = ([0.0; 3], Vec::new());
    for _ in 0..LEGS {
        let trip = Trip::towards(*pads.choose(rng).expect("a city has pads"), &pads, rng);
        for (_, step) in grid::moves(&Teacher::new(&airspace, trip).path().unwrap_or_default()) {
            for _ in 0..seconds_a_cell {
                let wanted = step.velocity().map(|speed| speed / f64::from(seconds_a_cell));
                velocity = [0, 1, 2].map(|axis| velocity[axis] + agility * (wanted[axis] - velocity[axis]));
                motions.push(Motion::from_velocity(velocity));
            }
        }
    }
    Ok(Flown { motions, drift: 0.02 }.seen_twice(rng))
}

impl Flown {
    fn seen_twice(&self, rng: &mut impl Rng) -> Pair {
        [(); 2].map(|_| self.seen(rng))
    }

    /// A city has its own wind and gusts, and its feed its own rate, gaps and noise.
    fn seen(&self, rng: &mut impl Rng) -> Sighting {
        let wind = [(); 2].map(|_| self.drift * rng.random_range(-8.0..8.0));
        let (cadence, lost) = (*CADENCES.choose(rng).expect("there are cadences"), rng.random_range(0.0..0.1));
        let noise = rng.random_range(0.01..0.4) * self.drift.max(0.2);
        let (mut sampler, mut sighting) = (Sampler::default(), Sighting::default());
        for (second, motion) in self.motions.iter().enumerate().skip(rng.random_range(0..cadence)).step_by(cadence) {
            if rng.random_bool(lost) {
                continue;
            }
            let (sin, cos) = motion.track.to_radians().sin_cos();
            let velocity =
                [motion.ground_speed * sin + wind[0], motion.ground_speed * cos + wind[1], motion.vertical_rate];
            let seen = Motion::from_velocity(velocity.map(|speed| speed + rng.random_range(-noise..noise)));
            let time = second as Time * SECOND;
            sampler.push(time, Motion { energy: motion.energy, ..seen }, false, &mut sighting.steps);
            sighting.times.resize(sighting.steps.len(), time);
        }
        sighting
    }
}

/// Where a random sequence of the first sighting starts, and that of the second which is centred on the same moment.
pub fn matching_starts([first, second]: &Pair, rng: &mut impl Rng) -> Option<[usize; 2]> {
    let start = rng.random_range(0..=first.times.len().checked_sub(LENGTH)?);
    let middle = second.times.partition_point(|time| *time < first.times[start + LENGTH / 2]);
    Some([start, middle.saturating_sub(LENGTH / 2).min(second.times.len().checked_sub(LENGTH)?)])
}
