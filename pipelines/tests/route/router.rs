use driftline_pipelines::route::grid::Cell;
use driftline_pipelines::route::senses::{SENSES, View};
use driftline_pipelines::route::{Airspace, Beeline, City, Figures, Fleet, Pilot, Router, Wind};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::cluttered;

fn figures(pilot: &mut impl Pilot) -> Figures {
    let mut figures = Figures::default();
    for seed in 0..5 {
        let city = City::generate(seed);
        let airspace = Airspace::new(&city).unwrap();
        let flights = Fleet::default().fly(&airspace, &airspace.random_trips(60, seed).unwrap(), pilot).unwrap();
        figures.add(&city, &airspace, &flights);
    }
    figures
}

#[test]
fn the_built_in_router_flies_new_cities_nearly_as_a_star_does() {
    let (router, beeline) = (figures(&mut Router::built_in().unwrap()), figures(&mut Beeline));
    assert!(router.arrived >= 294 && router.close_in_length >= 276 && router.violations.total() == 0, "{router:?}");
    assert!(router.excess()[1] < 0.06 && router.excess()[1] < beeline.excess()[1] / 2.0, "{router:?} {beeline:?}");
}

#[test]
fn a_router_that_does_not_fit_is_refused() {
    let head = Router::built_in().unwrap().head().clone();
    let (bytes, mut other_encoder, mut other_shape) = (head.to_bytes(), head.clone(), head);
    other_encoder.encoder.insert(0, '0');
    other_shape.layers[1].biases.pop();
    let newer = [&[2], &bytes[1..]].concat();
    for bytes in [&bytes[..1000], &newer, &other_encoder.to_bytes(), &other_shape.to_bytes()] {
        assert!(Router::from_bytes(bytes).is_err_and(|error| error.to_string().contains("driftline-train")));
    }
}

#[test]
fn a_city_that_is_turned_a_quarter_looks_the_same() {
    let city = cluttered(1500.0, 40, &mut ChaCha8Rng::seed_from_u64(0));
    let mut turned = City { wind: Wind { from: (city.wind.from + 90.0) % 360.0, ..city.wind }, ..city.clone() };
    for obstacle in turned.buildings.iter_mut().chain(&mut turned.no_fly) {
        obstacle.corners.iter_mut().chain(&mut obstacle.centre).for_each(|at| *at = [at[1], 1500.0 - at[0]]);
    }
    let sensed = |city: &City, [from, to]: [Cell; 2]| {
        let mut values = Vec::new();
        View::new(from, to).sense(&Airspace::new(city).unwrap(), &mut values);
        values
    };
    let (ends, turn) =
        ([Cell { x: 4, y: 20, z: 2 }, Cell { x: 25, y: 9, z: 0 }], |at: Cell| Cell { x: at.y, y: 29 - at.x, ..at });
    let (before, after) = (sensed(&city, ends), sensed(&turned, ends.map(turn)));
    assert!(before.len() == SENSES && before.iter().zip(&after).all(|(before, after)| (before - after).abs() < 1e-5));
    assert_ne!(before, sensed(&turned, ends));
}
