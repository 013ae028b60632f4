//! What proposes moves, and the two pilots that learn nothing.

use super::RouteError;
use super::airspace::{Airspace, METRE, Trip};
use super::fleet::Flight;
use super::grid::{Cell, MOVES, Move, SIDE};
use super::teacher::Teacher;

/// For each move, by its index. They are logits: higher is better, and only differences matter.
pub type Scores = [f32; MOVES];

/// The metres of extra cost that lower a move's score by one.
const REGRET: f64 = 4.0;

pub trait Pilot {
    /// What it keeps for one trip.
    type Memory<'a>;

    fn prepare<'a>(&self, airspace: &'a Airspace, trip: Trip) -> Self::Memory<'a>;

    /// Called once for each second of a flight.
    fn score(
        &mut self,
        airspace: &Airspace,
        flight: &Flight,
        memory: &mut Self::Memory<'_>,
    ) -> Result<Scores, RouteError>;
}

/// Zero for the best move, and minus infinity for one that is closed.
pub fn teacher_scores(teacher: &mut Teacher, cell: Cell) -> Scores {
    let least = teacher.cost_from(cell).unwrap_or_default() as f64;
    let score = |cost: u64| ((least - cost as f64) / METRE / REGRET) as f32;
    Move::all().map(|step| teacher.cost_after(cell, step).map_or(f32::NEG_INFINITY, score))
}

/// Follows the teacher, which knows the whole city.
pub struct AStar;

impl Pilot for AStar {
    type Memory<'a> = Teacher<'a>;

    fn prepare<'a>(&self, airspace: &'a Airspace, trip: Trip) -> Teacher<'a> {
        Teacher::new(airspace, trip)
    }

    fn score(&mut self, _: &Airspace, flight: &Flight, teacher: &mut Teacher) -> Result<Scores, RouteError> {
        Ok(teacher_scores(teacher, flight.cell()))
    }
}

/// Heads for the goal by the open move that ends nearest to it: the control that shows what the router has learnt.
pub struct Beeline;

impl Pilot for Beeline {
    type Memory<'a> = ();

    fn prepare(&self, _: &Airspace, _: Trip) {}

    fn score(&mut self, airspace: &Airspace, flight: &Flight, _: &mut ()) -> Result<Scores, RouteError> {
        let (cell, goal) = (flight.cell(), flight.trip.to.position());
        let score = |step: Move| {
            let [east, north, up] = (cell + step).position();
            let metres = (goal[0] - east).hypot(goal[1] - north).hypot(goal[2] - up);
            (-10.0 * metres / f64::from(SIDE)) as f32
        };
        Ok(Move::all().map(|step| if airspace.is_open(cell, step) { score(step) } else { f32::NEG_INFINITY }))
    }
}
