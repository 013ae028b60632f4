//! Flies trips, a second at a time.

use std::collections::VecDeque;

use super::airspace::{Airspace, Trip};
use super::give_way::{Course, give_way};
use super::grid::{Cell, MOVES, Move};
use super::landing::Landings;
use super::pilot::{Pilot, Scores};
use super::shield::Shield;
use super::stand_off::{Delay, back_off};
use super::{RouteError, invalid};

/// Each move is tested against every other vehicle, which up to here costs less than choosing it.
pub const MOST_VEHICLES: usize = 1000;
/// What a move's score loses for each earlier visit to the column that it leads to. It breaks loops.
const REVISIT: f32 = 5.0;
/// And what one within a column loses for each second already spent in its cell. It breaks stand-offs.
const WAIT: f32 = 1.0;
/// A vehicle gives up after this many seconds over ground that it has already covered.
const PATIENCE: usize = 120;

/// One trip, as far as it has been flown.
#[derive(Clone, Debug, PartialEq)]
pub struct Flight {
    pub trip: Trip,
    /// The second at which it was at the first cell of its path.
    pub departure: usize,
    /// A cell for each second.
    pub path: Vec<Cell>,
    /// How often the shield refused the pilot's first choice.
    pub vetoes: usize,
    repeats: usize,
}

impl Flight {
    pub fn new(trip: Trip, departure: usize) -> Self {
        Self { trip, departure, path: vec![trip.from], vetoes: 0, repeats: 0 }
    }

    pub fn cell(&self) -> Cell {
        *self.path.last().expect("a path has its start")
    }

    pub fn arrived(&self) -> bool {
        self.cell() == self.trip.to
    }

    pub fn is_over(&self) -> bool {
        self.arrived() || self.repeats > PATIENCE
    }

    /// Every move, best first.
    pub fn preferences(&self, mut scores: Scores) -> [Move; MOVES] {
        let cell = self.cell();
        for stay in self.path.chunk_by(|left, right| left.column() == right.column()) {
            let [x, y, _] = cell.to(stay[0]);
            if [x, y] == [0, 0] {
                let steps = stay.iter().filter_map(|past| Move::new(cell.to(*past)));
                steps.for_each(|step| scores[step.index()] -= WAIT);
            } else if stay[0].column() != self.trip.to.column() {
                // It counts at every height, or the vehicle would try each layer of a dead end in turn.
                let steps = (-1..=1).filter_map(|z| Move::new([x, y, z]));
                steps.for_each(|step| scores[step.index()] -= REVISIT);
            }
        }
        let mut moves = Move::all();
        moves.sort_by(|left, right| scores[right.index()].total_cmp(&scores[left.index()]));
        moves
    }

    pub fn make(&mut self, step: Move) {
        let next = self.cell() + step;
        self.repeats += usize::from(self.path.iter().any(|past| past.column() == next.column()));
        self.path.push(next);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fleet {
    /// The most that are aloft at once.
    pub vehicles: usize,
    /// Off, each vehicle does as its pilot says, within the city's bounds. That is only for measuring the shield.
    pub is_shielded: bool,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { vehicles: 50, is_shielded: true }
    }
}

/// The vehicles that are aloft, in the order in which they decide.
struct Sky<'a, Memory> {
    airspace: &'a Airspace,
    shield: Option<Shield<'a>>,
    landings: Landings,
    /// Each one's flight, by index, and what its pilot keeps.
    vehicles: Vec<(usize, Memory)>,
    courses: Vec<Course>,
    remaining: Vec<Trip>,
    delays: Vec<Delay>,
}

impl<Memory> Sky<'_, Memory> {
    fn take_off(&mut self, index: usize, trip: Trip, prepare: impl FnOnce() -> Memory) -> bool {
        let is_clear = self.landings.has_slot(trip, &self.remaining)
            && self.shield.as_mut().is_none_or(|shield| shield.admit(trip.from));
        if is_clear {
            self.vehicles.push((index, prepare()));
            self.courses.push(Course::new(trip.from, Move::HOVER));
            self.remaining.push(trip);
            self.delays.push(Delay::default());
        }
        is_clear
    }

    fn decide(&mut self, vehicle: usize, flight: &mut Flight, mut scores: Scores) {
        self.landings.queue(vehicle, &self.remaining, &mut scores);
        let others = self.courses[..vehicle].iter().chain(&self.courses[vehicle + 1..]);
        give_way(self.airspace, flight, others.copied(), &mut scores);
        let seniors = self.remaining.iter().map(|trip| trip.from).zip(self.delays.iter().copied()).take(vehicle);
        back_off(self.airspace, flight.cell(), seniors, &mut scores);
        let (cell, preferred) = (flight.cell(), flight.preferences(scores));
        let first = preferred.into_iter().find(|step| self.airspace.contains(cell + *step)).expect("it can hover");
        let step = self.shield.as_mut().map_or(first, |shield| shield.clear(vehicle, preferred));
        flight.vetoes += usize::from(step != first);
        let repeats = flight.repeats;
        flight.make(step);
        self.delays[vehicle].note(flight.repeats > repeats);
        self.courses[vehicle] = Course::new(cell, step);
    }

    fn end_second(&mut self, flights: &[Flight]) {
        self.shield.iter_mut().for_each(Shield::advance);
        for vehicle in (0..self.vehicles.len()).rev() {
            let flight = &flights[self.vehicles[vehicle].0];
            self.courses[vehicle] = self.courses[vehicle].a_second_later();
            self.remaining[vehicle].from = flight.cell();
            if flight.is_over() {
                self.vehicles.remove(vehicle);
                self.courses.remove(vehicle);
                self.remaining.remove(vehicle);
                self.delays.remove(vehicle);
                self.shield.iter_mut().for_each(|shield| shield.release(vehicle));
            }
        }
    }
}

impl Fleet {
    /// Gives a flight for each trip, in their order. A trip begins once a vehicle is free and both its pads are.
    pub fn fly(self, airspace: &Airspace, trips: &[Trip], pilot: &mut impl Pilot) -> Result<Vec<Flight>, RouteError> {
        self.check(airspace, trips)?;
        let mut flights: Vec<_> = trips.iter().map(|trip| Flight::new(*trip, 0)).collect();
        let mut waiting: VecDeque<_> = (0..trips.len()).filter(|index| !flights[*index].arrived()).collect();
        let mut sky = Sky {
            airspace,
            shield: self.is_shielded.then(|| Shield::new(airspace)),
            landings: Landings::new(airspace),
            vehicles: Vec::new(),
            courses: Vec::new(),
            remaining: Vec::new(),
            delays: Vec::new(),
        };
        for second in 0.. {
            // Only the front of the queue is tried, so that a long one at a busy pad costs nothing.
            let mut held = Vec::new();
            while sky.vehicles.len() < self.vehicles
                && held.len() < self.vehicles
                && let Some(index) = waiting.pop_front()
            {
                flights[index].departure = second;
                if !sky.take_off(index, trips[index], || pilot.prepare(airspace, trips[index])) {
                    held.push(index);
                }
            }
            held.into_iter().rev().for_each(|index| waiting.push_front(index));
            if sky.vehicles.is_empty() {
                break;
            }
            for vehicle in 0..sky.vehicles.len() {
                let (index, memory) = &mut sky.vehicles[vehicle];
                let flight = &mut flights[*index];
                let scores = pilot.score(airspace, flight, memory)?;
                sky.decide(vehicle, flight, scores);
            }
            sky.end_second(&flights);
        }
        Ok(flights)
    }

    fn check(self, airspace: &Airspace, trips: &[Trip]) -> Result<(), RouteError> {
        if !(1..=MOST_VEHICLES).contains(&self.vehicles) {
            return Err(invalid(format!("a fleet of {}", self.vehicles), format!("fly 1 to {MOST_VEHICLES} vehicles")));
        }
        match trips.iter().flat_map(|trip| [trip.from, trip.to]).find(|cell| !airspace.is_open(*cell, Move::HOVER)) {
            Some(cell) => Err(invalid(format!("{cell:?} is closed"), "make trips with `Airspace::trip`")),
            None => Ok(()),
        }
    }
}
