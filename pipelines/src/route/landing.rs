//! Lines up the vehicles that are bound for one pad. Left to themselves they would ring it, and none could land.

use super::airspace::{Airspace, Trip};
use super::grid::{Cell, Move, SIDE};
use super::pilot::Scores;

/// What a score loses for each cell by which a move jumps the queue.
const JUMPING: f32 = 25.0;

pub struct Landings {
    /// In cells, and so in seconds. Pads that are nearer to each other than this count as one.
    spacing: i32,
}

/// The fewest seconds from one column to another.
fn seconds(from: Cell, to: Cell) -> i32 {
    let [x, y, _] = from.to(to);
    x.abs().max(y.abs())
}

impl Landings {
    pub fn new(airspace: &Airspace) -> Self {
        Self { spacing: (airspace.separation().horizontal / f64::from(SIDE)).ceil() as i32 + 1 }
    }

    /// For each of the trips, as they now remain, that ends at this pad: its place in the list, and its seconds to go.
    fn inbound(&self, pad: Cell, remaining: &[Trip]) -> impl Iterator<Item = (usize, i32)> {
        let inbound = remaining.iter().enumerate().filter(move |(_, trip)| seconds(trip.to, pad) < self.spacing);
        inbound.map(|(vehicle, trip)| (vehicle, seconds(trip.from, trip.to)))
    }

    /// Whether a trip that began now would get in no landing's way, at either end. Waiting on the ground is free.
    pub fn has_slot(&self, trip: Trip, remaining: &[Trip]) -> bool {
        let due = seconds(trip.from, trip.to);
        self.inbound(trip.to, remaining).all(|(_, other)| (other - due).abs() >= 2 * self.spacing)
            && self.inbound(trip.from, remaining).all(|(_, other)| other > 2 * self.spacing)
    }

    /// Keeps a vehicle off its pad while one that is nearer has yet to land.
    pub fn queue(&self, vehicle: usize, remaining: &[Trip], scores: &mut Scores) {
        let Trip { from, to } = remaining[vehicle];
        let ahead = self.inbound(to, remaining).filter(|(other, due)| (*due, *other) < (seconds(from, to), vehicle));
        if let Some(due) = ahead.map(|(_, due)| due).max() {
            let distance = (due + self.spacing).min(3 * self.spacing);
            for step in Move::all() {
                scores[step.index()] -= JUMPING * (distance - seconds(from + step, to)).max(0) as f32;
            }
        }
    }
}
