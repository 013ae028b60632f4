//! The recent past of a gauge, as the front end keeps it and the verifier receives it.
//!
//! Rows travel as arrays of whole thousandths, which keeps a job near 20 KB and every number in it finite.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use driftline_operators::time::{MILLISECOND, Time};
use serde::{Deserialize, Serialize};

use super::screen::{Predictor, TideScatter};

pub const SAMPLES: usize = 600;
pub const HOURS: usize = 168;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The newest readings at the gauge's own cadence, suspect ones included.
    pub samples: Vec<Sample>,
    /// The newest hourly means, without gaps in time, and the end of the last.
    pub hours: VecDeque<Hour>,
    pub hours_end: Time,
    /// The latest span in which the gauge was stuck. It may have begun before the samples.
    pub stuck: Option<Span>,
    /// The newest reading that was stuck, out of range or jumped.
    pub last_broken: Option<Time>,
    pub usual: Usual,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

/// What is ordinary at this gauge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usual {
    /// How much history all this rests on.
    pub fitted_hours: f64,
    pub cadence: Time,
    pub mean_level: f64,
    /// Standard deviations in metres: of the residual, and of what `predictor` misses.
    pub residual: f64,
    pub innovation: f64,
    pub predictor: Predictor,
    pub tide_scatter: TideScatter,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
#[serde(from = "(i64, i32, i32)", into = "(i64, i32, i32)")]
pub struct Sample {
    pub time: Time,
    pub level: f32,
    pub tide: f32,
}

impl Sample {
    pub fn detided(&self) -> f64 {
        f64::from(self.level) - f64::from(self.tide)
    }
}

/// Means over an hour; NaN where nothing was measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
#[serde(from = "[Option<i32>; 7]", into = "[Option<i32>; 7]")]
pub struct Hour {
    pub residual: f32,
    pub tide: f32,
    /// The share of readings that were stuck, out of range or jumped.
    pub broken: f32,
    /// The wind's components from the east and the north, m/s.
    pub wind: [f32; 2],
    pub pressure: f32,
    pub discharge: f32,
}

fn thousandths(value: f32) -> i32 {
    (f64::from(value) * 1e3).round() as i32
}

fn units(thousandths: i32) -> f32 {
    (f64::from(thousandths) / 1e3) as f32
}

impl From<Sample> for (i64, i32, i32) {
    fn from(sample: Sample) -> Self {
        (sample.time.div_euclid(MILLISECOND), thousandths(sample.level), thousandths(sample.tide))
    }
}

impl From<(i64, i32, i32)> for Sample {
    fn from((time, level, tide): (i64, i32, i32)) -> Self {
        Self { time: time.saturating_mul(MILLISECOND), level: units(level), tide: units(tide) }
    }
}

impl From<[f32; 7]> for Hour {
    fn from([residual, tide, broken, east, north, pressure, discharge]: [f32; 7]) -> Self {
        Self { residual, tide, broken, wind: [east, north], pressure, discharge }
    }
}

impl From<Hour> for [Option<i32>; 7] {
    fn from(Hour { residual, tide, broken, wind: [east, north], pressure, discharge }: Hour) -> Self {
        [residual, tide, broken, east, north, pressure, discharge]
            .map(|value| value.is_finite().then(|| thousandths(value)))
    }
}

impl From<[Option<i32>; 7]> for Hour {
    fn from(row: [Option<i32>; 7]) -> Self {
        row.map(|value| value.map_or(f32::NAN, units)).into()
    }
}
