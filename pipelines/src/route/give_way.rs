//! Looks a few seconds ahead, and marks down the moves that lead towards traffic.
//!
//! The shield is safe without it, but acts only at the last second, when the way out is to stop. A change of layer
//! that is made in time costs next to nothing.

use super::airspace::Airspace;
use super::fleet::Flight;
use super::grid::{Cell, LAYER, Move, SIDE};
use super::pilot::Scores;

/// In seconds.
const HORIZON: i32 = 5;
/// What a score loses for a meeting in the next second, for each layer that is lacking.
const MEETING: f32 = 6.0;
/// For a later meeting, that is divided by 1 plus this much for each second.
const FADE: f32 = 0.5;
/// Metres beyond the separation that still count in part, since the shield keeps clear of where a vehicle is as well as
/// of where it goes.
const MARGIN: f32 = 100.0;

/// A vehicle's cell after this second, if it carries on, and the level move that it would then repeat.
#[derive(Clone, Copy)]
pub struct Course {
    next: Cell,
    onward: [i32; 2],
}

impl Course {
    pub fn new(cell: Cell, step: Move) -> Self {
        let [x, y, _] = step.delta();
        Self { next: cell + step, onward: [x, y] }
    }

    pub fn a_second_later(self) -> Self {
        let [x, y] = self.onward;
        Self { next: Cell { x: self.next.x + x, y: self.next.y + y, ..self.next }, ..self }
    }
}

pub fn give_way(airspace: &Airspace, flight: &Flight, others: impl Iterator<Item = Course>, scores: &mut Scores) {
    let (cell, separation) = (flight.cell(), airspace.separation());
    let layers = (separation.vertical / f64::from(LAYER)).ceil() as i32;
    let reach = separation.horizontal as f32 + MARGIN;
    let best = Move::all().into_iter().max_by(|left, right| scores[left.index()].total_cmp(&scores[right.index()]));
    let onward = Course::new(cell, best.expect("there are moves")).onward;
    let [x, y, _] = cell.to(flight.trip.to);
    let horizon = x.abs().max(y.abs()).clamp(1, HORIZON);

    for other in others {
        let [x, y, z] = cell.to(other.next);
        if z.abs() > layers || ((x.abs().max(y.abs()) - 2 * horizon) * SIDE) as f32 > reach {
            continue;
        }
        for step in Move::all() {
            let [x, y, z] = (cell + step).to(other.next);
            let threat = |second: i32| {
                let [x, y] = [x + second * (other.onward[0] - onward[0]), y + second * (other.onward[1] - onward[1])];
                let metres = ((x * x + y * y) as f32).sqrt() * SIDE as f32;
                ((reach - metres) / MARGIN).clamp(0.0, 1.0) / (1.0 + FADE * second as f32)
            };
            if z.abs() < layers {
                scores[step.index()] -=
                    MEETING * (layers - z.abs()) as f32 * (0..horizon).map(threat).fold(0.0, f32::max);
            }
        }
    }
}
