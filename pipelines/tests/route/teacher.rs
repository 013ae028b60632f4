use std::collections::HashMap;

use driftline_pipelines::route::grid::{Cell, Move};
use driftline_pipelines::route::{AStar, Airspace, City, Fleet, Teacher, Trip, Wind};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::cluttered;

/// Relaxes every move until nothing improves.
fn slow_costs(airspace: &Airspace, cells: &[Cell], goal: Cell) -> HashMap<Cell, u64> {
    let mut costs = HashMap::from([(goal, 0)]);
    loop {
        let before = costs.clone();
        for cell in cells.iter().filter(|cell| **cell != goal) {
            let open = Move::all().into_iter().filter(|step| airspace.is_open(*cell, *step));
            let totals =
                open.filter_map(|step| Some(costs.get(&(*cell + step))? + u64::from(airspace.cost(cell.z, step))));
            costs.extend(totals.min().map(|least| (*cell, least)));
        }
        if costs == before {
            return costs;
        }
    }
}

#[test]
fn it_finds_the_least_cost_from_every_cell() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for seed in 0..12 {
        let airspace = Airspace::new(&cluttered(700.0, 10, rng)).unwrap();
        let trip = airspace.random_trips(1, seed).unwrap()[0];
        let cells = Vec::from_iter((0..14 * 14 * 7).map(|at| Cell { x: at % 14, y: at / 14 % 14, z: at / 196 }));
        let (costs, mut teacher) = (slow_costs(&airspace, &cells, trip.to), Teacher::new(&airspace, trip));

        let path = teacher.path().unwrap();
        assert_eq!((airspace.path_cost(&path) * 100.0).round() as u64, costs[&trip.from]);
        for cell in cells {
            assert_eq!(teacher.cost_from(cell), costs.get(&cell).copied(), "{cell:?} in city {seed}");
        }
        let alone = &Fleet::default().fly(&airspace, &[trip], &mut AStar).unwrap()[0];
        assert_eq!(airspace.path_cost(&alone.path), airspace.path_cost(&path));
    }
}

#[test]
fn it_climbs_into_a_tailwind_and_keeps_under_a_headwind() {
    let city = City { wind: Wind { speed: 12.0, from: 270.0 }, ..City::empty([3000.0, 200.0]) };
    let (airspace, [west, east]) = (Airspace::new(&city).unwrap(), [0, 59].map(|x| Cell { x, y: 1, z: 0 }));
    let highest = |from, to| Teacher::new(&airspace, Trip { from, to }).path().unwrap().iter().map(|at| at.z).max();
    assert_eq!((highest(west, east), highest(east, west)), (Some(11), Some(0)));
}
