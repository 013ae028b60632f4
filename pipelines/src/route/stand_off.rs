//! Breaks stand-offs, as in a gap that is one vehicle wide: whoever took off later backs away.

use super::airspace::Airspace;
use super::grid::{Cell, LAYER, Move, SIDE};
use super::pilot::Scores;

/// A vehicle is stuck once it has been held up for so many seconds. Its push then grows, up to a limit.
const TOLERATED: f32 = 4.0;
const MOST_PUSH: f32 = 30.0;
/// Each second that it flies freely takes this much off that time, so it keeps the way open until it is through.
const RELIEF: f32 = 2.0;
/// Metres beyond the separation at which it is still felt.
const ROOM: f32 = 200.0;
/// What a score loses for each cell of that room that it takes up, for each second of push.
const PUSH: f32 = 0.5;

/// How long a vehicle has been held up by others.
#[derive(Clone, Copy, Default)]
pub struct Delay(f32);

impl Delay {
    pub fn note(&mut self, is_held_up: bool) {
        self.0 = (self.0 + if is_held_up { 1.0 } else { -RELIEF }).clamp(0.0, TOLERATED + MOST_PUSH);
    }
}

/// `seniors` took off before the vehicle in this cell.
pub fn back_off(airspace: &Airspace, cell: Cell, seniors: impl Iterator<Item = (Cell, Delay)>, scores: &mut Scores) {
    let separation = airspace.separation();
    let (reach, layers) = (separation.horizontal as f32 + ROOM, (separation.vertical as f32 / LAYER as f32).ceil());
    for (senior, Delay(delay)) in seniors.filter(|(_, delay)| delay.0 > TOLERATED) {
        for step in Move::all() {
            let [x, y, z] = (cell + step).to(senior).map(|cells| cells as f32);
            // A layer more than the separation, since the senior may need to climb or sink.
            let level = (1.0 - z.abs() / (layers + 1.0)).max(0.0);
            let cells = (reach / SIDE as f32 - (x * x + y * y).sqrt()).max(0.0);
            scores[step.index()] -= PUSH * (delay - TOLERATED) * level * cells;
        }
    }
}
