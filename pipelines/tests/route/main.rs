mod airspace;
mod router;
mod shield;
mod teacher;

use driftline_pipelines::route::{City, Obstacle, Wind};
use rand::{Rng, RngExt};

/// Small and awkward: slivers, polygons that cross themselves, tiny circles and a strong wind.
fn cluttered(side: f64, obstacles: usize, rng: &mut impl Rng) -> City {
    let mut obstacle = || {
        let site = [(); 2].map(|_| rng.random_range(0.0..side));
        let height = rng.random_bool(0.7).then(|| rng.random_range(0.0..60.0));
        if rng.random_bool(0.3) {
            return Obstacle {
                centre: Some(site),
                radius: Some(rng.random_range(1.0..90.0)),
                height,
                ..Obstacle::default()
            };
        }
        let corners = (0..rng.random_range(3..7)).map(|_| site.map(|at| at + rng.random_range(-90.0..90.0))).collect();
        Obstacle { corners, height, ..Obstacle::default() }
    };
    let [buildings, no_fly] = [(); 2].map(|_| (0..obstacles / 2).map(|_| obstacle()).collect());
    let wind = Wind { speed: rng.random_range(0.0..20.0), from: rng.random_range(0.0..360.0) };
    City { ceiling: 70.0, wind, buildings, no_fly, ..City::empty([side; 2]) }
}

fn block([west, south]: [f64; 2], [east, north]: [f64; 2], height: Option<f64>) -> Obstacle {
    Obstacle {
        corners: vec![[west, south], [east, south], [east, north], [west, north]],
        height,
        ..Obstacle::default()
    }
}
