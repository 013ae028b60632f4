//! The recent past of a gauge, as the front end keeps it and the verifier receives it.
//!
//! Rows travel as arrays of whole thousandths, which keeps a job near 20 KB and every number in it finite.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use driftline_operators::time::{MILLISECOND, Time};
use serde::{Deserialize, Serialize};

use super::predictor::Predictor;
use super::screen::Suspicion;

pub const SAMPLES: usize = 300;
pub const HOURS: usize = 216;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The newest readings at the gauge's own cadence, suspect ones included.
    pub samples: Vec<Sample>,
    /// The newest hourly means, without gaps in time, and the end of the last.
    pub hours: VecDeque<Hour>,
    pub hours_end: Time,
    /// The latest case that each inline test made for a fault.
    pub suspicions: Vec<Suspicion>,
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
    pub mean_level: f64,
    /// Standard deviations in metres: of the residual, and of what the predictor of hourly means misses.
    pub residual: f64,
    pub hourly_innovation: f64,
    pub hourly_predictor: Predictor,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
#[serde(from = "(i64, i32, i32)", into = "(i64, i32, i32)")]
pub struct Sample {
    pub time: Time,
    pub level: f32,
    pub tide: f32,
    /// The usual size of an innovation at this stage of the tide. Jobs leave it out.
    pub roughness: f32,
    /// The change in the residual since the last reading, with any leap taken out. Jobs leave it out too.
    pub smooth_change: f32,
}

impl Sample {
    pub fn new(time: Time, level: f32, tide: f32, roughness: f32) -> Self {
        Self { time, level, tide, roughness, smooth_change: 0.0 }
    }

    pub fn detided(&self) -> f64 {
        f64::from(self.level) - f64::from(self.tide)
    }
}

/// Means over an hour; NaN where nothing was measured.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, Pod, Zeroable)]
#[repr(C)]
#[serde(from = "[Option<i32>; 8]", into = "[Option<i32>; 8]")]
pub struct Hour {
    pub residual: f32,
    pub tide: f32,
    /// The tide's, in metres an hour.
    pub rise: f32,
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
        Self::new(time.saturating_mul(MILLISECOND), units(level), units(tide), f32::NAN)
    }
}

impl From<[f32; 8]> for Hour {
    fn from([residual, tide, rise, broken, east, north, pressure, discharge]: [f32; 8]) -> Self {
        Self { residual, tide, rise, broken, wind: [east, north], pressure, discharge }
    }
}

impl From<Hour> for [Option<i32>; 8] {
    fn from(Hour { residual, tide, rise, broken, wind: [east, north], pressure, discharge }: Hour) -> Self {
        [residual, tide, rise, broken, east, north, pressure, discharge]
            .map(|value| value.is_finite().then(|| thousandths(value)))
    }
}

impl From<[Option<i32>; 8]> for Hour {
    fn from(row: [Option<i32>; 8]) -> Self {
        row.map(|value| value.map_or(f32::NAN, units)).into()
    }
}
