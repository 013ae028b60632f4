use driftline_pipelines::route::checker::{Violations, check};
use driftline_pipelines::route::grid::{Cell, Move};
use driftline_pipelines::route::{
    AStar, Airspace, City, Fleet, Flight, Pilot, RouteError, Scores, Separation, Shield, Trip,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{block, cluttered};

fn one_second(from: Cell, step: Move) -> Flight {
    let mut flight = Flight::new(Trip { from, to: from }, 0);
    flight.make(step);
    flight
}

#[test]
fn the_checker_sees_what_happens_between_waypoints() {
    let city = City {
        separation: Separation { horizontal: 30.0, vertical: 10.0 },
        no_fly: vec![block([248.0, 248.0], [252.0, 252.0], None)],
        buildings: vec![block([398.0, 0.0], [402.0, 100.0], Some(15.0))],
        ..City::empty([500.0; 2])
    };
    let leg = |[x, y, z]: [i32; 3], delta| one_second(Cell { x, y, z }, Move::new(delta).unwrap());
    let mut later = leg([0, 0, 0], [1, 0, 0]);
    later.departure = 1;
    let cases = [
        ("they swap places", vec![leg([0, 0, 0], [1, 0, 0]), leg([1, 0, 0], [-1, 0, 0])], [1, 0, 0]),
        ("one passes over", vec![leg([0, 0, 0], [1, 0, 0]), leg([1, 0, 1], [-1, 0, 0])], [0, 0, 0]),
        ("one follows a second later", vec![leg([0, 0, 0], [1, 0, 0]), later], [0, 0, 0]),
        ("it cuts a zone's corner", vec![leg([4, 4, 9], [1, 1, 0])], [0, 1, 0]),
        ("it goes through a wall", vec![leg([7, 0, 0], [1, 0, 0])], [0, 0, 1]),
        ("it goes over the wall", vec![leg([7, 0, 1], [1, 0, 0])], [0, 0, 0]),
        ("it leaves by the ceiling", vec![leg([0, 0, 11], [0, 0, 1])], [0, 0, 1]),
    ];
    for (name, flights, [separation, no_fly, building]) in cases {
        assert_eq!(check(&city, &flights), Violations { separation, no_fly, building }, "{name}");
    }
}

/// Every encounter of two vehicles, up to symmetry.
#[test]
fn the_shield_vetoes_a_move_if_it_breaks_separation_and_only_then() {
    for (horizontal, vertical) in [(100.0, 20.0), (60.0, 10.0)] {
        let city = |margin| City {
            separation: Separation { horizontal: horizontal + margin, vertical },
            ..City::empty([1000.0; 2])
        };
        // Sampling can miss a graze.
        let (city, wider, first) = (city(0.0), city(0.5), Cell { x: 8, y: 8, z: 3 });
        let (airspace, mut vetoes) = (Airspace::new(&city).unwrap(), 0);
        for second in (0..5 * 5 * 5).map(|at| Cell { x: 8 + at % 5, y: 8 + at / 5 % 5, z: 3 + at / 25 }) {
            for (ours, theirs) in Move::all().into_iter().flat_map(|ours| Move::all().map(|theirs| (ours, theirs))) {
                let mut shield = Shield::new(&airspace);
                if shield.admit(first) && shield.admit(second) {
                    let ours = shield.clear(0, [ours]);
                    let flights = [one_second(first, ours), one_second(second, theirs)];
                    let is_vetoed = shield.clear(1, [theirs]) != theirs;
                    let violations = check(if is_vetoed { &wider } else { &city }, &flights).separation;
                    assert_eq!(violations, usize::from(is_vetoed), "{flights:?}");
                    vetoes += violations;
                }
            }
        }
        assert!(vetoes > 1000);
    }
}

/// Lurches at random, and mostly towards the middle of the city, where the others are.
struct Reckless(ChaCha8Rng);

impl Pilot for Reckless {
    type Memory<'a> = ();

    fn prepare(&self, _: &Airspace, _: Trip) {}

    fn score(&mut self, airspace: &Airspace, flight: &Flight, _: &mut ()) -> Result<Scores, RouteError> {
        let from_middle =
            |cell: Cell| (cell.x - airspace.size()[0] / 2).abs() + (cell.y - airspace.size()[1] / 2).abs();
        Ok(Move::all().map(|step| self.0.random_range(0.0..20.0) - 3.0 * from_middle(flight.cell() + step) as f32))
    }
}

/// `DRIFTLINE_FUZZ_CASES` is the number of seconds for which all 50 are aloft.
#[test]
fn fifty_reckless_pilots_break_no_rule_under_the_shield() {
    let wanted: usize = std::env::var("DRIFTLINE_FUZZ_CASES").map_or(2000, |cases| cases.parse().unwrap());
    let (mut pilot, mut seconds, mut steps) = (Reckless(ChaCha8Rng::seed_from_u64(0)), 0, 0);
    for seed in 0.. {
        let city = cluttered(1200.0, 24, &mut pilot.0);
        let airspace = Airspace::new(&city).unwrap();
        let trips = airspace.random_trips(300, seed).unwrap();
        if seed == 0 {
            let unshielded = Fleet { vehicles: 50, is_shielded: false }.fly(&airspace, &trips, &mut pilot).unwrap();
            let Violations { separation, no_fly, building } = check(&city, &unshielded);
            assert!(separation.min(no_fly).min(building) > 100, "the pilots should be a danger");
        }
        let flights = Fleet::default().fly(&airspace, &trips, &mut pilot).unwrap();
        assert_eq!(check(&city, &flights), Violations::default(), "city {seed}");

        let mut aloft = vec![0; flights.iter().map(|flight| flight.departure + flight.path.len()).max().unwrap()];
        for flight in &flights {
            aloft[flight.departure..][..flight.path.len() - 1].iter_mut().for_each(|count| *count += 1);
        }
        assert!(aloft.iter().all(|count| *count <= 50));
        seconds += aloft.iter().filter(|count| **count == 50).count();
        steps += aloft.iter().sum::<usize>();
        if seconds >= wanted {
            println!("{steps} moves in {} cities, with 50 aloft for {seconds} s", seed + 1);
            break;
        }
    }
}

#[test]
fn vehicles_that_share_both_pads_take_turns_and_all_arrive() {
    let city = City::empty([1000.0; 2]);
    let (airspace, [west, east]) = (Airspace::new(&city).unwrap(), [2, 17].map(|x| Cell { x, y: 10, z: 0 }));
    let trips = [Trip { from: west, to: east }, Trip { from: east, to: west }].repeat(10);
    let flights = Fleet::default().fly(&airspace, &trips, &mut AStar).unwrap();
    assert!(flights.iter().all(Flight::arrived) && flights[18].departure >= 18);
    assert_eq!(check(&city, &flights), Violations::default());
}
