use driftline_operators::registry::parse_toml;
use driftline_pipelines::route::{Airspace, Beeline, City, Fleet, Request, checker};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::block;

#[test]
fn a_trip_that_cannot_be_flown_is_refused_with_the_reason() {
    let city = City {
        buildings: vec![
            block([410.0, -10.0], [440.0, 1010.0], Some(115.0)),
            block([60.0, 60.0], [90.0, 90.0], Some(42.0)),
        ],
        no_fly: vec![block([210.0, 210.0], [240.0, 240.0], Some(30.0))],
        ..City::empty([1000.0; 2])
    };
    let airspace = Airspace::new(&city).unwrap();
    let trip = |to| airspace.trip(&Request { name: String::new(), from: [10.0, 10.0], to });
    assert_eq!(trip([70.0, 70.0]).unwrap().to.position(), [75.0, 75.0, 60.0]);
    let cases = [
        ([1000.0, 10.0], "outside"),
        ([f64::NAN, 10.0], "outside"),
        ([205.0, 205.0], "no-fly zone"),
        ([420.0, 500.0], "reaches the ceiling"),
        ([900.0, 500.0], "no route"),
    ];
    for (to, reason) in cases {
        assert!(trip(to).unwrap_err().to_string().contains(reason), "{to:?}");
    }
}

const TEMPLATE: &str = "size = [?400, ?450]\nceiling = ?60\nwind = { speed = ?5, from = ?90 }
separation = { horizontal = ?60, vertical = ?15 }\ntrips = [{ from = [?20, ?20], to = [?380, ?380] }]
no_fly = [{ centre = [?200, ?200], radius = ?60, height = ?30 }]
buildings = [{ corners = [[?100, ?300], [?160, ?300], [?130, ?360]], height = ?45 }]";

#[test]
fn any_numbers_in_a_file_give_an_error_or_safe_flights() {
    let odd =
        ["nan", "inf", "-inf", "0", "-1", "1e-300", "0.5", "50", "200", "1000", "1e6", "-1e6", "1e300", "''", "[]"];
    let (rng, mut flown) = (&mut ChaCha8Rng::seed_from_u64(0), 0);
    for _ in 0..std::env::var("DRIFTLINE_FUZZ_CASES").map_or(1500, |cases| cases.parse().unwrap()) {
        let mutate = |(index, part): (usize, &str)| match index > 0 && rng.random_bool(0.06) {
            true => format!("{}{}", odd.choose(rng).unwrap(), part.trim_start_matches(|c: char| c.is_ascii_digit())),
            false => part.into(),
        };
        let text: String = TEMPLATE.split('?').enumerate().map(mutate).collect();
        if let Ok(city) = parse_toml::<City>(&text)
            && let Ok(airspace) = Airspace::new(&city)
            && let Ok(trip) = airspace.trip(&city.trips[0])
        {
            let trips = [vec![trip], airspace.random_trips(3, 0).unwrap_or_default()].concat();
            let flights = Fleet::default().fly(&airspace, &trips, &mut Beeline).unwrap();
            assert_eq!(checker::check(&city, &flights).total(), 0, "{text}");
            flown += 1;
        }
    }
    assert!(flown > 300, "only {flown} were flown");
}
