//! The A* planner that the router is cloned from.
//!
//! It searches backwards from the goal, and resumes when asked about a cell that it has not settled. So one search
//! gives the best move from wherever a vehicle has strayed, which is what training needs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::airspace::{Airspace, Trip};
use super::grid::{Cell, Move};

/// Anticlockwise, so that each and the next span an eighth of the plane.
const DIRECTIONS: [[i32; 2]; 8] = [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]];
/// Flags in a cell's entry, above its cost. An untouched entry is zero, so a large city's pages stay unmapped.
const REACHED: u64 = 1 << 62;
const SETTLED: u64 = 1 << 63;
const COST: u64 = REACHED - 1;

pub struct Teacher<'a> {
    airspace: &'a Airspace,
    trip: Trip,
    entries: Vec<u64>,
    /// By estimated total cost.
    frontier: BinaryHeap<Reverse<(u64, [i16; 3])>>,
    slopes: [[i64; 2]; 8],
}

impl<'a> Teacher<'a> {
    pub fn new(airspace: &'a Airspace, trip: Trip) -> Self {
        let entries = vec![0; airspace.size().iter().product::<i32>() as usize];
        let mut teacher = Self { airspace, trip, entries, frontier: BinaryHeap::new(), slopes: slopes(airspace) };
        if airspace.is_open(trip.to, Move::HOVER) {
            teacher.reach(trip.to, 0);
        }
        teacher
    }

    fn index(&self, cell: Cell) -> usize {
        let [width, _, layers] = self.airspace.size();
        ((cell.y * width + cell.x) * layers + cell.z) as usize
    }

    fn reach(&mut self, cell: Cell, cost: u64) {
        let index = self.index(cell);
        if self.entries[index] == 0 || cost < self.entries[index] & COST {
            self.entries[index] = REACHED | cost;
            let [x, y, _] = self.trip.from.to(cell).map(i64::from);
            let from_start = self.slopes.iter().map(|slope| slope[0] * x + slope[1] * y).fold(0, i64::max);
            self.frontier.push(Reverse((cost + from_start as u64, [cell.x, cell.y, cell.z].map(|at| at as i16))));
        }
    }

    /// The least cost from a cell to the goal, in centimetres. `None` if no route leads there.
    pub fn cost_from(&mut self, wanted: Cell) -> Option<u64> {
        let wanted = self.airspace.is_open(wanted, Move::HOVER).then(|| self.index(wanted))?;
        while self.entries[wanted] & SETTLED == 0 {
            let [x, y, z] = self.frontier.pop()?.0.1.map(i32::from);
            let cell = Cell { x, y, z };
            let index = self.index(cell);
            if self.entries[index] & SETTLED == 0 {
                self.entries[index] |= SETTLED;
                self.expand(cell, self.entries[index] & COST);
            }
        }
        Some(self.entries[wanted] & COST)
    }

    fn expand(&mut self, cell: Cell, cost: u64) {
        for back in Move::all() {
            let before = cell + back;
            if self.airspace.contains(before)
                && self.entries[self.index(before)] & SETTLED == 0
                && self.airspace.is_open(cell, back)
            {
                self.reach(before, cost + u64::from(self.airspace.cost(before.z, back.reversed())));
            }
        }
    }

    /// The least cost to the goal for a vehicle that first makes this move.
    pub fn cost_after(&mut self, cell: Cell, step: Move) -> Option<u64> {
        let first = self.airspace.is_open(cell, step).then(|| self.airspace.cost(cell.z, step))?;
        Some(u64::from(first) + self.cost_from(cell + step)?)
    }

    /// The cheapest path for a vehicle that has the sky to itself.
    pub fn path(&mut self) -> Option<Vec<Cell>> {
        let (mut cell, mut path) = (self.trip.from, vec![self.trip.from]);
        while cell != self.trip.to {
            // A cell was settled through one of its neighbours, so there is no need to search on.
            let cost = self.cost_from(cell)?;
            let is_best = |step: &Move| {
                let rest = cost.checked_sub(self.airspace.cost(cell.z, *step).into());
                self.airspace.is_open(cell, *step)
                    && rest.is_some_and(|rest| self.entries[self.index(cell + *step)] == SETTLED | REACHED | rest)
            };
            cell = cell + Move::all().into_iter().find(is_best)?;
            path.push(cell);
        }
        Some(path)
    }
}

/// Planes that no move climbs by more than its cost. The highest is then a consistent heuristic, and knows the wind.
fn slopes(airspace: &Airspace) -> [[i64; 2]; 8] {
    let least_costs = DIRECTIONS.map(|[x, y]| {
        let level = Move::new([x, y, 0]).expect("it is one cell");
        (0..airspace.layers()).map(|layer| f64::from(airspace.cost(layer, level))).fold(f64::INFINITY, f64::min)
    });
    let directions = DIRECTIONS.map(|direction| direction.map(f64::from));
    std::array::from_fn(|first| {
        let [(a, a_cost), (b, b_cost)] = [first, (first + 1) % 8].map(|it| (directions[it], least_costs[it]));
        let slope = [a_cost * b[1] - b_cost * a[1], b_cost * a[0] - a_cost * b[0]];
        // Two centimetres leave room for rounding the slope.
        let excess = |([x, y], cost): (&[f64; 2], f64)| (slope[0] * x + slope[1] * y) / (cost - 2.0);
        let worst = directions.iter().zip(least_costs).map(excess).fold(1.0, f64::max);
        slope.map(|slope| (slope / worst) as i64)
    })
}
