//! Shapes on the ground.

/// Metres east and north of the city's south-west corner.
pub type Point = [f64; 2];

#[derive(Clone, Copy, Debug)]
pub enum Outline<'a> {
    Circle {
        centre: Point,
        radius: f64,
    },
    /// It closes by itself.
    Polygon(&'a [Point]),
}

pub fn edges(corners: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    corners.iter().copied().zip(corners.iter().copied().cycle().skip(1))
}

impl Outline<'_> {
    /// The south-west and north-east corners of the box around it.
    pub fn bounds(self) -> [Point; 2] {
        match self {
            Self::Circle { centre, radius } => [-radius, radius].map(|reach| centre.map(|at| at + reach)),
            Self::Polygon(corners) => [f64::min, f64::max]
                .map(|extreme| [0, 1].map(|axis| corners.iter().map(|corner| corner[axis]).fold(f64::NAN, extreme))),
        }
    }

    /// Whether it shares a point with that box, edges included.
    pub fn touches(self, [low, high]: [Point; 2]) -> bool {
        match self {
            Self::Circle { centre, radius } => {
                let [east, north] = [0, 1].map(|axis| centre[axis] - centre[axis].clamp(low[axis], high[axis]));
                east.hypot(north) <= radius
            }
            Self::Polygon(corners) => {
                edges(corners).any(|(from, to)| crosses(from, to, [low, high])) || winding(corners, low) != 0
            }
        }
    }
}

/// Whether a segment meets a box: it does unless one of the axes, or its own line, parts them.
fn crosses(from: Point, to: Point, [low, high]: [Point; 2]) -> bool {
    let overlaps = |axis: usize| from[axis].min(to[axis]) <= high[axis] && from[axis].max(to[axis]) >= low[axis];
    let sides = [low, [low[0], high[1]], high, [high[0], low[1]]].map(|corner| leftwards(from, to, corner));
    overlaps(0) && overlaps(1) && sides.iter().any(|side| *side <= 0.0) && sides.iter().any(|side| *side >= 0.0)
}

/// Positive if `point` lies left of the line.
fn leftwards(from: Point, to: Point, point: Point) -> f64 {
    (to[0] - from[0]) * (point[1] - from[1]) - (to[1] - from[1]) * (point[0] - from[0])
}

/// How often the outline goes round a point. Of the rules for one that crosses itself, this closes the most.
fn winding(corners: &[Point], point: Point) -> i32 {
    let turn = |(from, to): (Point, Point)| match (from[1] <= point[1], to[1] <= point[1]) {
        (true, false) if leftwards(from, to, point) > 0.0 => 1,
        (false, true) if leftwards(from, to, point) < 0.0 => -1,
        _ => 0,
    };
    edges(corners).map(turn).sum()
}
