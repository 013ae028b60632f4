//! Discharges that were recorded once and sent twice.
//!
//! A cell repeats its curve, but a meter never repeats its noise. Slow warping of the values or the clock leaves that
//! noise as it was. A coarse voltmeter can repeat its pattern of rounding, so the current's noise must match as well.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::keep;
use driftline_operators::stored::rows;
use serde::{Deserialize, Serialize};

use crate::battery::evidence::Symptom;
use crate::battery::sample::{GAP, Phase, Sample, Scales};
use crate::battery::{VOLTAGE, seconds};

const LENGTH: usize = 32;
/// The voltage falls too steeply in the first readings for its noise to show.
const SKIPPED: usize = 12;
const NEEDED: usize = SKIPPED + LENGTH + 3;
const PRINTS_KEPT: usize = 1024;
/// For the correlation of each channel, and for their mean.
const LEAST_EACH: f64 = 0.85;
const LEAST_MEAN: f64 = 0.93;
/// Beyond this share of the current, its changes are the load's, which a test does repeat.
const STEADY_SHARE: f64 = 0.02;
/// A noise is stored as a vector of this length.
const NORM: f64 = 127.0;

/// The noise of voltage and of current.
type Print = [[i8; LENGTH]; 2];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Replays {
    /// The first samples of the discharge under way.
    opening: Vec<Sample>,
    last: Sample,
    #[serde(with = "rows")]
    prints: VecDeque<Print>,
}

impl Replays {
    pub fn push(&mut self, sample: Sample, scales: &Scales) -> Option<Symptom> {
        let is_discharging = scales.phase(sample.current) == Phase::Discharge;
        if sample.time - std::mem::replace(&mut self.last, sample).time > GAP || !is_discharging {
            self.opening.clear();
        }
        if !is_discharging || self.opening.len() == NEEDED {
            return None;
        }
        self.opening.push(sample);
        let print = (self.opening.len() == NEEDED).then(|| print_of(&self.opening[SKIPPED..]))??;
        let Some(back) = self.prints.iter().rev().position(|earlier| is_same(earlier, &print)) else {
            keep(&mut self.prints, print, PRINTS_KEPT);
            return None;
        };
        let symptom = Symptom::at(sample.time, Fault::Replay, VOLTAGE, (back + 1) as f64);
        Some(Symptom { from: self.opening[0].time, ..symptom })
    }
}

fn print_of(samples: &[Sample]) -> Option<Print> {
    let slope =
        |at: usize| (samples[at + 1].voltage - samples[at].voltage) / seconds(samples[at + 1].time - samples[at].time);
    let voltage = std::array::from_fn(|at| slope(at + 1) - (slope(at) + slope(at + 2)) / 2.0);
    let current: [f64; LENGTH] = std::array::from_fn(|at| samples[at + 1].current - samples[at].current);
    let is_steady = current.iter().all(|change| change.abs() < STEADY_SHARE * samples[0].current.abs());
    Some([normalised(voltage)?, normalised(current)?]).filter(|_| is_steady)
}

/// `None` if too few of the values carry the noise for a match to mean anything.
fn normalised(values: [f64; LENGTH]) -> Option<[i8; LENGTH]> {
    let mean = values.iter().sum::<f64>() / LENGTH as f64;
    let moment = |power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>();
    let is_spread = moment(2) > 1e-18 && moment(2).powi(2) / moment(4) > 4.0;
    is_spread.then(|| values.map(|value| (NORM * (value - mean) / moment(2).sqrt()).round() as i8))
}

fn is_same(first: &Print, second: &Print) -> bool {
    let [voltage, current] = [0, 1].map(|channel| {
        let products = first[channel].iter().zip(&second[channel]).map(|(a, b)| i32::from(*a) * i32::from(*b));
        f64::from(products.sum::<i32>()) / (NORM * NORM)
    });
    voltage.min(current) > LEAST_EACH && (voltage + current) / 2.0 > LEAST_MEAN
}
