//! Random cities: a street grid at an angle, centres where towers pierce the ceiling, parks and no-fly zones.

use std::f64::consts::TAU;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::city::{City, Obstacle, Wind};
use super::grid::{LAYER, SIDE};
use super::outline::Point;

/// A round part of the city.
struct District {
    centre: Point,
    radius: f64,
}

impl District {
    fn new(size: Point, radii: std::ops::Range<f64>, rng: &mut impl Rng) -> Self {
        Self { centre: size.map(|side| side * rng.random_range(0.12..0.88)), radius: rng.random_range(radii) }
    }

    /// In radii.
    fn distance(&self, point: Point) -> f64 {
        (point[0] - self.centre[0]).hypot(point[1] - self.centre[1]) / self.radius
    }
}

fn turned([east, north]: Point, angle: f64, origin: Point) -> Point {
    let (sin, cos) = angle.sin_cos();
    [(origin[0] + east * cos - north * sin).round(), (origin[1] + east * sin + north * cos).round()]
}

fn rectangle([east, north]: Point) -> [Point; 4] {
    [[-east, -north], [east, -north], [east, north], [-east, north]]
}

impl City {
    /// The same seed always gives the same city. Routers are trained on seeds of 2^32 and over.
    pub fn generate(seed: u64) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let size = [rng.random_range(56..=80), rng.random_range(48..=64)].map(|cells| f64::from(cells * SIDE));
        Self {
            name: format!("Generated city {seed}"),
            ceiling: f64::from(rng.random_range(9..=15) * LAYER),
            wind: Wind { speed: rng.random_range(0..=14).into(), from: rng.random_range(0..360).into() },
            no_fly: (0..rng.random_range(3..=6)).map(|_| zone(size, rng)).collect(),
            buildings: buildings(size, rng),
            ..Self::empty(size)
        }
    }
}

fn buildings(size: Point, rng: &mut impl Rng) -> Vec<Obstacle> {
    let centres: Vec<_> = (0..rng.random_range(1..=3)).map(|_| District::new(size, 350.0..700.0, rng)).collect();
    let parks: Vec<_> = (0..rng.random_range(2..=5)).map(|_| District::new(size, 120.0..320.0, rng)).collect();
    let (tallest, suburban) = (rng.random_range(120.0..260.0), rng.random_range(12.0..40.0));
    let (angle, pitch) = (rng.random_range(0.0..TAU), [(); 2].map(|_| rng.random_range(110.0..190.0_f64)));
    let [columns, rows] = pitch.map(|pitch| (size[0].hypot(size[1]) / pitch / 2.0) as i32);

    let mut buildings = Vec::new();
    for (column, row) in (-columns..=columns).flat_map(|column| (-rows..=rows).map(move |row| (column, row))) {
        let block = [f64::from(column) * pitch[0], f64::from(row) * pitch[1]];
        let site = turned(block, angle, size.map(|side| side / 2.0));
        let is_inside = (0..2).all(|axis| (60.0..size[axis] - 60.0).contains(&site[axis]));
        if !is_inside || parks.iter().any(|park| park.distance(site) < 1.0) || rng.random_bool(0.08) {
            continue;
        }
        let centrality = centres.iter().map(|centre| (-centre.distance(site).powi(2)).exp()).fold(0.0, f64::max);
        let height: f64 = (suburban + tallest * centrality) * rng.random_range(0.3..1.2);
        let stands_alone = rng.random_bool(0.015);
        let half_sides = pitch.map(|pitch| pitch * rng.random_range(0.2..0.38));
        buildings.push(Obstacle {
            corners: rectangle(half_sides).map(|corner| turned(corner, angle, site)).into(),
            height: Some(if stands_alone { tallest } else { height }.round()),
            ..Obstacle::default()
        });
    }
    buildings
}

fn zone(size: Point, rng: &mut impl Rng) -> Obstacle {
    let District { centre, radius } = District::new(size, 120.0..320.0, rng);
    let (angle, width) = (rng.random_range(0.0..TAU), rng.random_range(0.25..0.5) * radius);
    let polygon = |corners: &[Point]| Obstacle {
        corners: corners.iter().map(|corner| turned(*corner, angle, centre)).collect(),
        ..Obstacle::default()
    };
    let (near, far) = (2.0 * width - radius, radius);
    let zone = match rng.random_range(0..4) {
        0 => polygon(&rectangle([1.6 * radius, width])),
        // An L, whose inner corner traps a vehicle that only heads for its goal.
        1 => polygon(&[[-far, -far], [far, -far], [far, near], [near, near], [near, far], [-far, far]]),
        _ => Obstacle { centre: Some(centre.map(f64::round)), radius: Some(radius.round()), ..Obstacle::default() },
    };
    Obstacle { height: rng.random_bool(0.15).then(|| f64::from(rng.random_range(5..=8) * LAYER)), ..zone }
}
