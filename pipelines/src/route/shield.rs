//! The deterministic shield: it vetoes any move that enters closed airspace or breaks separation.
//!
//! Vehicles are cleared one at a time. A move must be safe against the moves already cleared for this second, and
//! against every other vehicle holding still. Holding still is therefore always safe, so no vehicle is ever left
//! without a move. The test is exact, in integers, and covers the whole second and not only its ends.

use super::airspace::Airspace;
use super::grid::{Cell, LAYER, Move, SIDE};

pub struct Shield<'a> {
    airspace: &'a Airspace,
    /// The separation, rounded up to whole metres and whole layers.
    metres: i64,
    layers: i64,
    /// Each vehicle's cell, and its move for this second.
    vehicles: Vec<(Cell, Move)>,
}

impl<'a> Shield<'a> {
    pub fn new(airspace: &'a Airspace) -> Self {
        let separation = airspace.separation();
        let [metres, layers] =
            [separation.horizontal, separation.vertical / f64::from(LAYER)].map(|it| it.ceil() as i64);
        Self { airspace, metres, layers, vehicles: Vec::new() }
    }

    /// Lets a vehicle take off if that is safe. It then comes last in the order of vehicles.
    pub fn admit(&mut self, cell: Cell) -> bool {
        let is_safe = self.is_safe(self.vehicles.len(), cell, Move::HOVER);
        self.vehicles.extend(is_safe.then_some((cell, Move::HOVER)));
        is_safe
    }

    /// Clears a vehicle for the first safe move of those it prefers, or else to hover.
    pub fn clear(&mut self, vehicle: usize, preferred: impl IntoIterator<Item = Move>) -> Move {
        let (cell, cleared) = self.vehicles[vehicle];
        let step = preferred.into_iter().find(|step| self.is_safe(vehicle, cell, *step)).unwrap_or(cleared);
        self.vehicles[vehicle].1 = step;
        step
    }

    /// Ends the second: each vehicle has made its move.
    pub fn advance(&mut self) {
        self.vehicles.iter_mut().for_each(|(cell, step)| (*cell, *step) = (*cell + *step, Move::HOVER));
    }

    /// Forgets a vehicle that has landed. Those after it move up in the order.
    pub fn release(&mut self, vehicle: usize) {
        self.vehicles.remove(vehicle);
    }

    fn is_safe(&self, vehicle: usize, cell: Cell, step: Move) -> bool {
        let mut others = self.vehicles.iter().enumerate().filter(|(other, _)| *other != vehicle);
        self.airspace.is_open(cell, step) && !others.any(|(_, other)| self.conflict((cell, step), *other))
    }

    fn conflict(&self, (cell, step): (Cell, Move), (other_cell, other_step): (Cell, Move)) -> bool {
        let [x, y, z] = cell.to(other_cell).map(i64::from);
        if (x.abs().max(y.abs()) - 2) * i64::from(SIDE) >= self.metres {
            return false;
        }
        let (ours, theirs) = (step.delta(), other_step.delta());
        let [dx, dy, dz] = [0, 1, 2].map(|axis| i64::from(theirs[axis] - ours[axis]));
        // The gap in height changes by at most two layers, so it passes a whole number of them only at the ends of a
        // half second. The middle of each half speaks for all of it.
        (0..2).any(|half| {
            (4 * z + (2 * half + 1) * dz).abs() < 4 * self.layers
                && self.passes_near([2 * x + half * dx, 2 * y + half * dy], [dx, dy])
        })
    }

    /// Whether the segment from `start` to `start + change`, in half cells, comes too near the origin.
    fn passes_near(&self, start: [i64; 2], change: [i64; 2]) -> bool {
        let dot = |a: [i64; 2], b: [i64; 2]| a[0] * b[0] + a[1] * b[1];
        let (closing, span) = (-dot(start, change), dot(change, change));
        // The least squared distance, as a fraction.
        let (numerator, denominator) = match closing {
            ..=0 => (dot(start, start), 1),
            _ if closing >= span => (dot(start, start) - 2 * closing + span, 1),
            _ => (dot(start, start) * span - closing * closing, span),
        };
        numerator * i64::from(SIDE / 2).pow(2) < self.metres.pow(2) * denominator
    }
}
