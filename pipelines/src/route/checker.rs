//! Counts violations the slow, obvious way: it samples each second of flight, in metres, against the city as written.
//!
//! It uses neither the grid's closed cells nor the shield's arithmetic, so that it can catch a mistake in either.

use std::collections::BTreeMap;

use serde::Serialize;

use super::city::{City, Obstacle, Separation};
use super::fleet::Flight;
use super::outline::{Outline, edges};

/// Instants tried in each second, after its start. No vehicle moves more than 2.3 m from one to the next.
const SAMPLES: u32 = 32;

type Position = [f64; 3];
/// Where a vehicle is at the start of a second, and at its end.
type Leg = [Position; 2];

/// Each counts seconds: of a pair of vehicles, or of one vehicle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Violations {
    pub separation: usize,
    pub no_fly: usize,
    /// Also the ground, the ceiling and the city's edge.
    pub building: usize,
}

impl Violations {
    pub fn total(self) -> usize {
        self.separation + self.no_fly + self.building
    }
}

pub fn check(city: &City, flights: &[Flight]) -> Violations {
    let mut seconds = BTreeMap::<usize, Vec<Leg>>::new();
    let mut violations = Violations::default();
    for flight in flights {
        let positions: Vec<_> = flight.path.iter().map(|cell| cell.position()).collect();
        let [zones, buildings] = [&city.no_fly, &city.buildings].map(|obstacles| near(obstacles, &positions));
        for (second, leg) in (flight.departure..).zip(positions.array_windows::<2>()) {
            violations.no_fly += usize::from(enters(*leg, &zones));
            violations.building += usize::from(enters(*leg, &buildings) || !is_within(city, leg[1]));
            seconds.entry(second).or_default().push(*leg);
        }
    }
    for legs in seconds.values() {
        for (index, leg) in legs.iter().enumerate() {
            violations.separation += legs[..index].iter().filter(|other| meet(*leg, **other, city.separation)).count();
        }
    }
    violations
}

fn samples([from, to]: Leg) -> impl Iterator<Item = Position> {
    let at = move |share: f64| [0, 1, 2].map(|axis| from[axis] + share * (to[axis] - from[axis]));
    (0..=SAMPLES).map(move |sample| at(f64::from(sample) / f64::from(SAMPLES)))
}

fn meet(leg: Leg, other: Leg, separation: Separation) -> bool {
    let squared = |a: Position, b: Position| (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2);
    let is_near = |(a, b): (Position, Position)| {
        squared(a, b) < separation.horizontal.powi(2) && (a[2] - b[2]).abs() < separation.vertical
    };
    // Two vehicles close by less than 150 m in a second.
    squared(leg[0], other[0]) < (separation.horizontal + 150.0).powi(2) && samples(leg).zip(samples(other)).any(is_near)
}

fn is_within(city: &City, position: Position) -> bool {
    position.iter().zip([city.size[0], city.size[1], city.ceiling]).all(|(at, limit)| *at > 0.0 && *at <= limit)
}

type Boxed<'a> = (&'a Obstacle, [[f64; 2]; 2]);

fn box_around(positions: &[Position]) -> [[f64; 2]; 2] {
    [f64::min, f64::max].map(|extreme| [0, 1].map(|axis| positions.iter().map(|at| at[axis]).fold(f64::NAN, extreme)))
}

fn overlap([low, high]: [[f64; 2]; 2], other: &[[f64; 2]; 2]) -> bool {
    (0..2).all(|axis| low[axis] <= other[1][axis] && high[axis] >= other[0][axis])
}

fn near<'a>(obstacles: &'a [Obstacle], positions: &[Position]) -> Vec<Boxed<'a>> {
    let around = box_around(positions);
    obstacles.iter().map(|it| (it, it.outline().bounds())).filter(|(_, bounds)| overlap(around, bounds)).collect()
}

fn enters(leg: Leg, obstacles: &[Boxed]) -> bool {
    let around = box_around(&leg);
    obstacles.iter().any(|(it, bounds)| overlap(around, bounds) && samples(leg).any(|at| is_inside(it, at)))
}

fn is_inside(obstacle: &Obstacle, [east, north, altitude]: Position) -> bool {
    altitude <= obstacle.top()
        && match obstacle.outline() {
            Outline::Circle { centre, radius } => (east - centre[0]).hypot(north - centre[1]) <= radius,
            Outline::Polygon(corners) => {
                let straddling = edges(corners).filter(|(a, b)| (a[1] > north) != (b[1] > north));
                straddling.filter(|(a, b)| east < a[0] + (north - a[1]) / (b[1] - a[1]) * (b[0] - a[0])).count() % 2
                    == 1
            }
        }
}
