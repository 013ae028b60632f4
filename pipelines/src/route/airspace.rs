//! A city on the grid: which moves are open, and what each costs.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::city::{City, Request, Separation};
use super::grid::{self, Cell, LAYER, MOVES, Move, SIDE};
use super::outline::Point;
use super::{RouteError, invalid};

/// Costs are whole centimetres of flight through the air, so that sums are exact.
pub const METRE: f64 = 100.0;
/// The metres that a second aloft costs, on top of its distance.
const STAYING_UP: f64 = 15.0;
/// A metre up or down costs this many on the level.
const VERTICAL_WEIGHT: f64 = 2.0;
/// A random trip is the longer of this many draws, so that few are hops.
const DRAWS: usize = 2;
/// A column that no vehicle can be in.
const NO_REGION: u32 = u32::MAX;

/// From the lowest open cell above one pad to that above another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trip {
    pub from: Cell,
    pub to: Cell,
}

#[derive(Clone, Copy)]
struct Column {
    /// Its lowest open layer, or the number of layers if none is open.
    floor: u8,
    /// A no-fly zone touches it, so nothing may land.
    is_restricted: bool,
    /// Columns share it if a route joins them.
    region: u32,
}

pub struct Airspace {
    size: [i32; 3],
    columns: Vec<Column>,
    /// By layer.
    winds: Vec<[f64; 2]>,
    costs: Vec<[u32; MOVES]>,
    separation: Separation,
}

impl Airspace {
    /// Closes every cell that an obstacle touches, up to 10 m above its top.
    pub fn new(city: &City) -> Result<Self, RouteError> {
        city.check()?;
        let [width, depth] = city.size.map(|side| side as i32 / SIDE);
        let layers = city.ceiling as i32 / LAYER;
        let winds: Vec<_> = (1..=layers).map(|layer| city.wind.at(f64::from(layer * LAYER))).collect();
        let mut airspace = Self {
            size: [width, depth, layers],
            columns: vec![Column { floor: 0, is_restricted: false, region: NO_REGION }; (width * depth) as usize],
            costs: winds.iter().map(|wind| Move::all().map(|step| cost(step, *wind))).collect(),
            winds,
            separation: city.separation,
        };
        for (obstacles, is_zone) in [(&city.buildings, false), (&city.no_fly, true)] {
            for obstacle in obstacles {
                let (outline, floor) = (obstacle.outline(), (obstacle.top() / f64::from(LAYER)).ceil() as i32);
                let [low, high] = outline.bounds().map(column_at);
                for y in (low[1] - 1).max(0)..=high[1].min(depth - 1) {
                    for x in (low[0] - 1).max(0)..=high[0].min(width - 1) {
                        if outline.touches([[x, y], [x + 1, y + 1]].map(|at| at.map(|at| f64::from(at * SIDE)))) {
                            let column = &mut airspace.columns[(y * width + x) as usize];
                            column.floor = column.floor.max(floor.min(layers) as u8);
                            column.is_restricted |= is_zone;
                        }
                    }
                }
            }
        }
        airspace.find_regions();
        Ok(airspace)
    }

    /// Obstacles rise from the ground, so whatever can be reached can be reached along the top layer.
    fn find_regions(&mut self) {
        for (region, first) in self.all_columns().enumerate() {
            let mut waiting = vec![first];
            while let Some([x, y]) = waiting.pop() {
                if let Some(index) = self.index([x, y]).filter(|index| self.columns[*index].region == NO_REGION)
                    && self.floor([x, y]) < self.layers()
                {
                    self.columns[index].region = region as u32;
                    waiting.extend([[x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]]);
                }
            }
        }
    }

    fn all_columns(&self) -> impl Iterator<Item = [i32; 2]> + use<> {
        let [width, depth, _] = self.size;
        (0..depth).flat_map(move |y| (0..width).map(move |x| [x, y]))
    }

    fn index(&self, [x, y]: [i32; 2]) -> Option<usize> {
        ((0..self.size[0]).contains(&x) && (0..self.size[1]).contains(&y)).then(|| (y * self.size[0] + x) as usize)
    }

    /// In cells east, north and up.
    pub fn size(&self) -> [i32; 3] {
        self.size
    }

    pub fn layers(&self) -> i32 {
        self.size[2]
    }

    pub fn separation(&self) -> Separation {
        self.separation
    }

    pub fn wind(&self, layer: i32) -> [f64; 2] {
        self.winds[layer as usize]
    }

    /// The lowest open layer of a column. It is [`Self::layers`] where none is open, and outside the city.
    pub fn floor(&self, column: [i32; 2]) -> i32 {
        self.index(column).map_or(self.layers(), |index| self.columns[index].floor.into())
    }

    pub fn contains(&self, cell: Cell) -> bool {
        self.index(cell.column()).is_some() && (0..self.layers()).contains(&cell.z)
    }

    /// Whether every cell of the box that the move spans is open, so that it cuts no corner.
    pub fn is_open(&self, from: Cell, step: Move) -> bool {
        let to = from + step;
        let columns = [from.column(), to.column(), [from.x, to.y], [to.x, from.y]];
        from.z.max(to.z) < self.layers() && columns.iter().all(|column| self.floor(*column) <= from.z.min(to.z))
    }

    /// In centimetres.
    pub fn cost(&self, layer: i32, step: Move) -> u32 {
        self.costs[layer as usize][step.index()]
    }

    /// In metres.
    pub fn path_cost(&self, path: &[Cell]) -> f64 {
        grid::moves(path).map(|(cell, step)| f64::from(self.cost(cell.z, step))).sum::<f64>() / METRE
    }

    /// The cell above a pad, and its region.
    fn pad(&self, [x, y]: [i32; 2]) -> Result<(Cell, u32), &'static str> {
        match self.columns[self.index([x, y]).ok_or("is outside the city's whole cells")?] {
            Column { is_restricted: true, .. } => Err("is in a cell that a no-fly zone touches"),
            Column { region: NO_REGION, .. } => Err("is in a cell with a building that reaches the ceiling"),
            Column { floor, region, .. } => Ok((Cell { x, y, z: floor.into() }, region)),
        }
    }

    pub fn trip(&self, request: &Request) -> Result<Trip, RouteError> {
        let pad = |point: Point| {
            let pad = self.pad(column_at(point.map(|at| if at.is_nan() { -1.0 } else { at })));
            pad.map_err(|problem| invalid(format!("{point:?} {problem}"), "move it to an open 50 m cell of the city"))
        };
        let ((from, region), (to, other_region)) = (pad(request.from)?, pad(request.to)?);
        if region != other_region {
            let problem = format!("no route leads from {:?} to {:?}", request.from, request.to);
            return Err(invalid(problem, "raise the ceiling, or leave a gap of 100 m between the obstacles"));
        }
        Ok(Trip { from, to })
    }

    /// Every pad of the largest region: a route joins any two.
    pub fn pads(&self) -> Vec<Cell> {
        let mut pads: Vec<_> = self.all_columns().filter_map(|column| self.pad(column).ok()).collect();
        pads.sort_by_key(|(_, region)| *region);
        let largest = pads.chunk_by(|left, right| left.1 == right.1).max_by_key(|region| region.len());
        largest.unwrap_or_default().iter().map(|(cell, _)| *cell).collect()
    }

    pub fn random_trips(&self, count: usize, seed: u64) -> Result<Vec<Trip>, RouteError> {
        let (pads, rng) = (self.pads(), &mut ChaCha8Rng::seed_from_u64(seed));
        if pads.len() < 2 {
            return Err(invalid("the city has no two open cells that a route joins", "raise the ceiling"));
        }
        Ok((0..count).map(|_| Trip::towards(*pads.choose(rng).expect("there are pads"), &pads, rng)).collect())
    }
}

impl Trip {
    /// From a random one of at least two pads.
    pub fn towards(to: Cell, pads: &[Cell], rng: &mut impl Rng) -> Self {
        let others = std::iter::repeat_with(|| *pads.choose(rng).expect("there are pads")).filter(|pad| *pad != to);
        let from = others.take(DRAWS).max_by_key(|pad| (pad.x - to.x).pow(2) + (pad.y - to.y).pow(2));
        Self { from: from.expect("some were drawn"), to }
    }
}

fn column_at(point: Point) -> [i32; 2] {
    point.map(|at| (at / f64::from(SIDE)).floor() as i32)
}

/// A vehicle holds its track in wind, and pays for the distance that it covers through the air.
fn cost(step: Move, wind: [f64; 2]) -> u32 {
    let [east, north, up] = step.velocity();
    (((east - wind[0]).hypot(north - wind[1]).hypot(VERTICAL_WEIGHT * up) + STAYING_UP) * METRE).round() as u32
}
