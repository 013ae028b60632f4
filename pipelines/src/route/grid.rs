//! The grid that vehicles move on: 50 m by 50 m by 10 m by 1 s.

use std::ops::Add;

/// The side of a cell, and its height, in metres.
pub const SIDE: i32 = 50;
pub const LAYER: i32 = 10;
pub const MOVES: usize = 27;

/// Counted east and north from the city's south-west corner, and up from the lowest layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub x: i32,
    pub y: i32,
    pub z: i32,
}

impl Cell {
    /// Metres east, north and above the ground.
    pub fn position(self) -> [f64; 3] {
        [self.x * SIDE + SIDE / 2, self.y * SIDE + SIDE / 2, (self.z + 1) * LAYER].map(f64::from)
    }

    pub fn column(self) -> [i32; 2] {
        [self.x, self.y]
    }

    /// The cells along each axis from here to `other`.
    pub fn to(self, other: Self) -> [i32; 3] {
        [other.x - self.x, other.y - self.y, other.z - self.z]
    }
}

/// One second of flight: at most one cell along each axis, in a straight line at a steady speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move(u8);

impl Move {
    pub const HOVER: Self = Self(13);

    pub fn new(delta: [i32; 3]) -> Option<Self> {
        let [x, y, z] = delta;
        delta.iter().all(|cells| cells.abs() <= 1).then(|| Self((13 + 9 * x + 3 * y + z) as u8))
    }

    /// In the order of [`Self::index`].
    pub fn all() -> [Self; MOVES] {
        std::array::from_fn(|index| Self(index as u8))
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn delta(self) -> [i32; 3] {
        [self.0 / 9, self.0 / 3 % 3, self.0 % 3].map(|digit| i32::from(digit) - 1)
    }

    /// Metres a second east, north and up.
    pub fn velocity(self) -> [f64; 3] {
        let [x, y, z] = self.delta();
        [x * SIDE, y * SIDE, z * LAYER].map(f64::from)
    }

    pub fn reversed(self) -> Self {
        Self(MOVES as u8 - 1 - self.0)
    }
}

impl Add<Move> for Cell {
    type Output = Self;

    fn add(self, step: Move) -> Self {
        let [x, y, z] = step.delta();
        Self { x: self.x + x, y: self.y + y, z: self.z + z }
    }
}

/// Each cell of a path but the last, with the move that leaves it.
pub fn moves(path: &[Cell]) -> impl Iterator<Item = (Cell, Move)> {
    path.windows(2).map(|pair| (pair[0], Move::new(pair[0].to(pair[1])).expect("a path goes from cell to cell")))
}

/// In metres.
pub fn length(path: &[Cell]) -> f64 {
    moves(path).map(|(_, step)| step.velocity().iter().map(|metres| metres * metres).sum::<f64>().sqrt()).sum()
}
