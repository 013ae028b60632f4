//! A differentiable stand-in for the shallow-water model, trained on its runs.
//!
//! Each forcing passes through a causal filter. Their sum `ζ` is the level `η` that water of fixed depth would reach,
//! and `ζ = η + bend·η²` corrects for the depth that the surge itself adds. Both are fitted by least squares.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::tide::shallow_water::{Forcing, STEPS_PER_HOUR, Shelf, Water};

/// The hours that each filter remembers.
const TAPS: usize = 32;
const INPUTS: usize = 3;
const TRAINING_HOURS: usize = 1000;

/// The library of shelves: this many shapes, each at depths that give these metres of set-up for a pascal.
pub const SHAPES: usize = 8;
const SET_UPS: [f64; 6] = [0.4, 0.52, 0.68, 0.88, 1.15, 1.5];

pub struct Surrogate {
    taps: DVector<f64>,
    bend: f64,
}

fn inputs(forcing: &Forcing) -> [f64; INPUTS] {
    [forcing.stress, forcing.edge_level(), forcing.discharge / 1e3]
}

/// What the filters see at the end of `hour`. There is no forcing before the first.
fn remembered(forcing: &[Forcing], hour: usize) -> impl Iterator<Item = f64> {
    (0..TAPS).flat_map(move |lag| hour.checked_sub(lag).map_or([0.0; _], |hour| inputs(&forcing[hour])))
}

impl Surrogate {
    /// For one of the [`SHAPES`], at about this set-up. Each is trained when it is first wanted.
    pub fn of(shape: usize, set_up: f64) -> &'static Self {
        static LIBRARY: [[OnceLock<Surrogate>; SET_UPS.len()]; SHAPES] = [const { [const { OnceLock::new() }; _] }; _];
        let depth = SET_UPS[..SET_UPS.len() - 1].partition_point(|nearest| 1.14 * nearest < set_up);
        LIBRARY[shape][depth].get_or_init(|| Self::train(&shelf(shape, SET_UPS[depth])))
    }

    fn train(shelf: &Shelf) -> Self {
        let forcing = stormy_weather(shelf, 0);
        let levels = DVector::from_vec(run(shelf, &forcing));
        let row = |hour: usize| remembered(&forcing, hour).chain([-levels[hour] * levels[hour]]);
        let design = DMatrix::from_iterator(TAPS * INPUTS + 1, TRAINING_HOURS, (0..TRAINING_HOURS).flat_map(row));
        let normal = (&design * design.transpose()).cholesky().expect("random forcing excites every tap");
        let fitted = normal.solve(&(design * levels));
        Self { taps: fitted.rows(0, TAPS * INPUTS).into(), bend: fitted[TAPS * INPUTS] }
    }

    /// `ζ` over each hour, from the forcing at the end of each. It is linear in the forcing.
    pub fn filtered(&self, forcing: &[Forcing]) -> Vec<f64> {
        let mut filtered = vec![0.0; forcing.len()];
        // Most forcing is a short pulse, so this goes from each input to the hours that remember it.
        for (hour, forcing) in forcing.iter().enumerate().rev() {
            for (kind, input) in inputs(forcing).into_iter().enumerate().filter(|(_, input)| *input != 0.0) {
                let taps = self.taps.as_slice()[kind..].iter().step_by(INPUTS);
                filtered[hour..].iter_mut().zip(taps).for_each(|(sum, tap)| *sum += input * tap);
            }
        }
        filtered
    }

    /// `η` from `ζ`. Below the turning point the shelf has run dry.
    pub fn level(&self, filtered: f64) -> f64 {
        2.0 * filtered / (1.0 + (1.0 + 4.0 * self.bend * filtered).max(0.0).sqrt())
    }

    /// `ζ` from `η`, and the derivative.
    pub fn unbent(&self, level: f64) -> (f64, f64) {
        let bend = (self.bend * level).clamp(-0.4, 0.4);
        (level * (1.0 + bend), 1.0 + 2.0 * bend)
    }
}

pub fn shelf(shape: usize, set_up: f64) -> Shelf {
    let rng = &mut ChaCha8Rng::seed_from_u64(shape as u64);
    let shelf = Shelf {
        length: rng.random_range(80e3..130e3),
        width: 5e3,
        edge_depth: 30.0,
        head_depth: rng.random_range(8.0..20.0),
        friction: rng.random_range(1.5e-3..3e-3),
    };
    let deeper = shelf.set_up() / set_up;
    Shelf { edge_depth: shelf.edge_depth * deeper, head_depth: shelf.head_depth * deeper, ..shelf }
}

/// Random forcing that raises surges of a few metres, with enough gusts to show the fast response.
fn stormy_weather(shelf: &Shelf, seed: u64) -> Vec<Forcing> {
    let (mut rng, mut slow) = (ChaCha8Rng::seed_from_u64(seed), [0.0; 4]);
    let hour = |_| {
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        slow = slow.map(|value| 0.95 * value + 0.3 * normal());
        let [wind, pressure, river, sea] = slow.map(|value| value + 0.1 * normal());
        let stress = 0.5 * wind.max(-2.0) * (1.0 + 0.3 * wind) / shelf.set_up();
        Forcing { stress, pressure: 10.0 * pressure, discharge: 1e3 * river, boundary: 0.1 * sea }
    };
    (0..TRAINING_HOURS).map(hour).collect()
}

/// The shallow-water model's mean level over each hour, from the forcing at the end of each.
pub fn run(shelf: &Shelf, forcing: &[Forcing]) -> Vec<f64> {
    let (mut water, mut from, steps) = (Water::at_rest(shelf), Forcing::default(), STEPS_PER_HOUR as f64);
    let mean = |&to: &Forcing| {
        let from = std::mem::replace(&mut from, to);
        (1..=STEPS_PER_HOUR).map(|step| water.step(from.towards(to, step as f64 / steps))).sum::<f64>() / steps
    };
    forcing.iter().map(mean).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tide::verify::rms;

    #[test]
    fn matches_the_model_on_weather_it_was_not_trained_on() {
        let mut shares = Vec::new();
        for (shape, set_up) in (0..SHAPES).flat_map(|shape| SET_UPS.map(|set_up| (shape, set_up))) {
            let (shelf, surrogate) = (shelf(shape, set_up), Surrogate::of(shape, set_up));
            let forcing = stormy_weather(&shelf, 1);
            let (levels, filtered) = (run(&shelf, &forcing), surrogate.filtered(&forcing));
            let error = rms(levels.iter().zip(filtered).map(|(level, filtered)| level - surrogate.level(filtered)));
            let share = error / rms(levels.into_iter());
            assert!(share < 0.06 && surrogate.bend > 0.0, "{shelf:?}: off by {share}, bend {}", surrogate.bend);
            shares.push(share);
        }
        assert!(rms(shares.iter().copied()) < 0.02, "{shares:.3?}");
    }
}
