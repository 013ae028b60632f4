//! The shallow-water equations along one line, from the edge of a shelf to a gauge at the head of an estuary.
//!
//! With level `η`, transport `q` for each metre of width, depth `h`, wind stress `τ` and friction `r`:
//!
//! ```text
//! ∂η/∂t = −∂q/∂x        ∂q/∂t = −g·(h + η)·∂η/∂x + τ/ρ − r·q/h
//! ```
//!
//! The deep ocean holds the level at the edge, where air pressure acts as an inverse barometer. A river enters at the
//! head. The grid is staggered and stepped forward-backward, with implicit friction.

pub const GRAVITY: f64 = 9.81;
pub const WATER_DENSITY: f64 = 1025.0;
/// Metres of rise for each hectopascal of fall.
pub const INVERSE_BAROMETER: f64 = 100.0 / (WATER_DENSITY * GRAVITY);
pub const STEPS_PER_HOUR: usize = 10;

const STEP_SECONDS: f64 = 3600.0 / STEPS_PER_HOUR as f64;
const CELLS: usize = 8;
/// Air density times the drag coefficient of a rough sea.
const AIR_DRAG: f64 = 1.2 * 2e-3;

/// Pascals, from a wind in m/s. Both are signed.
pub fn wind_stress(wind: f64) -> f64 {
    AIR_DRAG * wind * wind.abs()
}

/// The inverse of [`wind_stress`].
pub fn wind_speed(stress: f64) -> f64 {
    (stress.abs() / AIR_DRAG).sqrt().copysign(stress)
}

/// A shelf that shoals evenly. Lengths are in metres.
#[derive(Clone, Copy, Debug)]
pub struct Shelf {
    pub length: f64,
    pub width: f64,
    pub edge_depth: f64,
    pub head_depth: f64,
    /// Linear bottom friction, m/s.
    pub friction: f64,
}

impl Shelf {
    /// The depth at the seaward face of each cell.
    fn depths(&self) -> [f64; CELLS] {
        std::array::from_fn(|face| self.edge_depth + (self.head_depth - self.edge_depth) * face as f64 / CELLS as f64)
    }

    /// The steady rise at the gauge for each pascal of onshore stress, in metres, while that is small beside the depth.
    pub fn set_up(&self) -> f64 {
        self.depths().iter().map(|depth| self.spacing() / (WATER_DENSITY * GRAVITY * depth)).sum()
    }

    fn spacing(&self) -> f64 {
        self.length / CELLS as f64
    }
}

/// Departures from ordinary conditions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forcing {
    /// Onshore, Pa.
    pub stress: f64,
    /// hPa.
    pub pressure: f64,
    /// m³/s.
    pub discharge: f64,
    /// The level of the open ocean, m.
    pub boundary: f64,
}

impl Forcing {
    /// The level that the ocean holds at the edge of the shelf.
    pub fn edge_level(&self) -> f64 {
        self.boundary - INVERSE_BAROMETER * self.pressure
    }

    /// This share of the way to `other`.
    pub fn towards(self, other: Self, share: f64) -> Self {
        let between = |from: f64, to: f64| from + (to - from) * share;
        Self {
            stress: between(self.stress, other.stress),
            pressure: between(self.pressure, other.pressure),
            discharge: between(self.discharge, other.discharge),
            boundary: between(self.boundary, other.boundary),
        }
    }
}

/// The water on a [`Shelf`].
#[derive(Clone, Debug)]
pub struct Water {
    /// The ocean's level, then each cell's.
    level: [f64; CELLS + 1],
    /// Landward, through each cell's seaward face and then through the head.
    transport: [f64; CELLS + 1],
    depths: [f64; CELLS],
    kept_by_friction: [f64; CELLS],
    flow_gain: f64,
    per_width: f64,
}

impl Water {
    /// Panics if a wave could cross a cell within one step.
    pub fn at_rest(shelf: &Shelf) -> Self {
        let (depths, flow_gain) = (shelf.depths(), STEP_SECONDS / shelf.spacing());
        let stable = |depth: &f64| (GRAVITY * depth).sqrt() * flow_gain < 1.0;
        assert!(depths.iter().all(stable), "{shelf:?} is too short for its depth");
        Self {
            level: [0.0; CELLS + 1],
            transport: [0.0; CELLS + 1],
            depths,
            kept_by_friction: depths.map(|depth| 1.0 / (1.0 + shelf.friction * STEP_SECONDS / depth)),
            flow_gain,
            per_width: 1.0 / shelf.width,
        }
    }

    /// Advances by one of [`STEPS_PER_HOUR`], and returns the level at the gauge.
    pub fn step(&mut self, forcing: Forcing) -> f64 {
        self.level[0] = forcing.edge_level();
        self.transport[CELLS] = -forcing.discharge * self.per_width;
        let push = forcing.stress * (STEP_SECONDS / WATER_DENSITY);
        for face in 0..CELLS {
            let (seaward, landward, still) = (self.level[face], self.level[face + 1], self.depths[face]);
            // The shelf never quite dries.
            let depth = (still + (seaward + landward) / 2.0).max(still / 4.0);
            let slope = GRAVITY * self.flow_gain * depth * (landward - seaward);
            self.transport[face] = (self.transport[face] + push - slope) * self.kept_by_friction[face];
        }
        for cell in 0..CELLS {
            self.level[cell + 1] += self.flow_gain * (self.transport[cell] - self.transport[cell + 1]);
        }
        self.level[CELLS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAT: Shelf = Shelf { length: 100e3, width: 5e3, edge_depth: 20.0, head_depth: 20.0, friction: 2e-3 };

    #[test]
    fn steady_forcing_gives_the_analytic_level() {
        let calm = Forcing::default();
        // Under a steady push, the square of the total depth grows evenly towards the head.
        let set_up = |push: f64| (20.0 * 20.0 + 2.0 * push * FLAT.length / GRAVITY).sqrt() - 20.0;
        let cases = [
            ("wind set-up", Forcing { stress: 1.5, ..calm }, set_up(1.5 / WATER_DENSITY)),
            ("inverse barometer", Forcing { pressure: -30.0, ..calm }, 0.2984),
            ("backwater", Forcing { discharge: 5e3, ..calm }, set_up(FLAT.friction / 20.0)),
            ("open boundary", Forcing { boundary: 0.4, ..calm }, 0.4),
        ];
        for (name, forcing, expected) in cases {
            let mut water = Water::at_rest(&FLAT);
            let level = (0..200 * STEPS_PER_HOUR).map(|_| water.step(forcing)).last().unwrap();
            assert!((level / expected - 1.0).abs() < 1e-3, "{name}: {level} against {expected}");
        }
    }

    #[test]
    fn a_seiche_has_the_quarter_wave_period() {
        let mut water = Water::at_rest(&Shelf { friction: 1e-4, ..FLAT });
        // A push lasting about half a period excites little but the first mode.
        let stress = |step: usize| if step < 50 { (step as f64 / 50.0 * std::f64::consts::PI).sin() } else { 0.0 };
        let levels: Vec<f64> =
            (0..2000).map(|step| water.step(Forcing { stress: stress(step), ..Forcing::default() })).collect();
        let rises: Vec<usize> = (100..2000).filter(|&step| levels[step - 1] < 0.0 && levels[step] >= 0.0).collect();
        let period = (rises[rises.len() - 1] - rises[0]) as f64 * STEP_SECONDS / (rises.len() - 1) as f64;
        // The ocean's level is held at the centre of a cell beyond the edge.
        let expected = 4.0 * (FLAT.length + FLAT.spacing() / 2.0) / (GRAVITY * 20.0).sqrt();
        assert!((period / expected - 1.0).abs() < 0.01, "{period} s against {expected} s");
    }
}
