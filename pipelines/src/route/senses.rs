//! What the router knows of its goal and of the airspace around it, out to 1.2 km.
//!
//! It sees the city mirrored so that the goal lies between east and north-east. The grid has those eight symmetries,
//! so one example teaches all eight.

use std::ops::Range;

use super::airspace::Airspace;
use super::detours::Detours;
use super::grid::{Cell, MOVES, Move};

const GOAL_VALUES: usize = 16;
/// Columns seen one by one, ahead and to the left.
const NEAR: [Range<i32>; 2] = [-3..10, -5..8];
/// Squares of two columns by two.
const FAR: [Range<i32>; 2] = [-2..10, -4..8];
/// A fan about the goal's bearing, in radians to each side. Each ray stops at a column that cannot be flown over.
const RAYS: usize = 48;
const FAN: f32 = 1.9;
const RANGE: f32 = 24.0;

/// Columns whose detour is compared with the vehicle's own.
const AROUND: [Range<i32>; 2] = [-2..4, -2..4];

const fn area([ahead, left]: &[Range<i32>; 2]) -> usize {
    ((ahead.end - ahead.start) * (left.end - left.start)) as usize
}

/// How many values [`View::sense`] gives.
pub const SENSES: usize = GOAL_VALUES + MOVES + 2 * area(&NEAR) + area(&FAR) + RAYS + area(&AROUND) + 1;

#[derive(Clone, Copy)]
pub struct View {
    cell: Cell,
    goal: Cell,
    /// The city's directions that are ahead and to the left in the mirror.
    axes: [[i32; 2]; 2],
}

fn squares([ahead, left]: [Range<i32>; 2]) -> impl Iterator<Item = [i32; 2]> {
    ahead.flat_map(move |ahead| left.clone().map(move |left| [ahead, left]))
}

impl View {
    pub fn new(cell: Cell, goal: Cell) -> Self {
        let [x, y, _] = cell.to(goal);
        let (along_x, along_y) = ([if x < 0 { -1 } else { 1 }, 0], [0, if y < 0 { -1 } else { 1 }]);
        Self { cell, goal, axes: if x.abs() >= y.abs() { [along_x, along_y] } else { [along_y, along_x] } }
    }

    fn in_city(&self, [ahead, left]: [i32; 2]) -> [i32; 2] {
        [0, 1].map(|axis| ahead * self.axes[0][axis] + left * self.axes[1][axis])
    }

    fn in_mirror(&self, [east, north]: [f64; 2]) -> [f32; 2] {
        self.axes.map(|[x, y]| (east * f64::from(x) + north * f64::from(y)) as f32)
    }

    /// The move in the city that each of the head's outputs stands for.
    pub fn moves(&self) -> [Move; MOVES] {
        Move::all().map(|step| {
            let [ahead, left, up] = step.delta();
            let [x, y] = self.in_city([ahead, left]);
            Move::new([x, y, up]).expect("a mirror keeps lengths")
        })
    }

    /// Appends [`SENSES`] values of about unit size.
    pub fn sense(&self, airspace: &Airspace, values: &mut Vec<f32>) {
        let (cell, layers) = (self.cell, airspace.layers());
        let floor = |offset| {
            let [x, y] = self.in_city(offset);
            airspace.floor([cell.x + x, cell.y + y])
        };
        let is_closed = |offset| floor(offset) == layers;

        let [x, y, up] = cell.to(self.goal);
        let ([ahead, left], up) = (self.in_mirror([x.into(), y.into()]), up as f32);
        let (distance, bearing) = (ahead.hypot(left), left.atan2(ahead));
        let soon = |cells: f32, most: f32| (cells / most).clamp(-1.0, 1.0);
        let wind = self.in_mirror(airspace.wind(cell.z)).map(|speed| speed / 7.0);
        let goal: [f32; GOAL_VALUES] = [
            2.5 * bearing,
            soon(distance, 60.0) * 2.0,
            soon(ahead, 12.0) * 2.0,
            soon(ahead, 3.0),
            soon(left, 12.0) * 2.0,
            soon(left, 2.0),
            soon(ahead - left, 12.0) * 2.0,
            soon(ahead - left, 2.0),
            soon(up, 12.0) * 3.0,
            soon(up, 1.0),
            soon(up / ahead.max(0.5), 1.5) * 2.0,
            soon(cell.z as f32, 15.0) * 2.0,
            soon((layers - 1 - cell.z) as f32, 12.0) * 2.0,
            soon((layers - 1 - cell.z) as f32, 2.0),
            wind[0],
            wind[1],
        ];
        values.extend(goal);
        values.extend(self.moves().map(|step| f32::from(!airspace.is_open(cell, step))));

        for offset in squares(NEAR) {
            // The climb that the column calls for. Room below is worth knowing too, but less finely.
            let climb = (floor(offset) - cell.z) as f32;
            let relief = if climb > 0.0 { 0.3 + 0.7 * soon(climb, 8.0) } else { 0.3 * soon(climb, 4.0) };
            values.extend(if is_closed(offset) { [1.0, 1.0] } else { [relief, 0.0] });
        }
        values.extend(squares(FAR).map(|[ahead, left]| {
            squares([0..2, 0..2]).filter(|[a, b]| is_closed([2 * ahead + a, 2 * left + b])).count() as f32 / 4.0
        }));
        values.extend((0..RAYS).map(|ray| {
            let (sin, cos) = (bearing + FAN * (2.0 * ray as f32 / (RAYS - 1) as f32 - 1.0)).sin_cos();
            let mut reaches = (1..=(2.0 * distance.min(RANGE)) as i32).map(|halves| halves as f32 / 2.0);
            // Rounds by truncating a positive number, which needs no library call.
            let nearest = |cells: f32| (cells + RANGE + 0.5) as i32 - RANGE as i32;
            let hit = reaches.find(|reach| is_closed([cos, sin].map(|share| nearest(reach * share))));
            hit.map_or(0.0, |reach| 1.5 - reach / RANGE)
        }));

        let detours = Detours::new([ahead as i32, left as i32], is_closed);
        let own = detours.at([0, 0]);
        values.push(soon(own, 8.0) * 2.0);
        values.extend(squares(AROUND).map(|offset| soon(detours.at(offset) - own, 2.0) * 2.0));
    }
}
