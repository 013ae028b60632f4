//! A daily survey of how the water behaves, in which the engine looks for changes of regime.

use driftline_operators::domain::{Survey, Trait};
use driftline_operators::time::Time;
use nalgebra::Complex;
use serde::{Deserialize, Serialize};

use super::evidence::Hour;
use super::screen::Whitened;
use super::season;

const HOURS: usize = 24;
/// The cycles a day at which bays and harbours ring.
const RINGING: std::ops::RangeInclusive<usize> = 4..=7;
/// The fit and the predictor are still settling until then.
const LEAST_FITTED_HOURS: f64 = 40.0 * 24.0;
/// How far roughness leans on the day's calmest quarter, and on its shortest periods.
const CALMEST_SHARE: f64 = 0.2;
const FASTEST_SHARE: f64 = 0.2;
/// The changes that are worth an alert, in e-folds.
const NOTABLE_ROUGHNESS: f64 = 0.43;
const NOTABLE_RINGING: f64 = 0.54;
const NOTABLE_TIDE: f64 = 0.048;
/// The weights of a day's conditions: their expected effect, against that of the yearly cycle.
const HALF_YEAR_WEIGHT: f64 = 0.5;
const RANGE_WEIGHT: f64 = 0.8;
const CHANGEABILITY_WEIGHT: f64 = 3.0;
const SURGE_WEIGHT: f64 = 0.5;
const TREND_WEIGHT: f64 = 0.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Character {
    /// Today's sound hours.
    hours: Vec<(Whitened, f32)>,
    /// The last survey's.
    roughness: Option<f64>,
    /// Days are counted from the stream's first hour, so that each ends with one of the encoder's strides.
    #[serde(default)]
    hour_of_day: usize,
}

/// What the front end knows of the gauge as a day ends.
pub struct Setting {
    pub fitted_hours: f64,
    /// In metres.
    pub usual_residual: f64,
    pub trend: f64,
}

impl Character {
    /// Takes each hour that ends at `end`. A day gets a survey only if all of it was sound.
    pub fn push(&mut self, whitened: Option<Whitened>, hour: &Hour, end: Time, setting: Setting) -> Option<Survey> {
        self.hours.extend(whitened.map(|whitened| (whitened, hour.residual)));
        self.hour_of_day = (self.hour_of_day + 1) % HOURS;
        if self.hour_of_day != 0 {
            return None;
        }
        let is_whole = self.hours.len() == HOURS && setting.fitted_hours >= LEAST_FITTED_HOURS;
        let survey = is_whole.then(|| self.survey(end, &setting));
        self.hours.clear();
        survey
    }

    fn mean(&self, of: impl Fn(&Whitened) -> f32) -> f64 {
        self.hours.iter().map(|(hour, _)| f64::from(of(hour))).sum::<f64>() / HOURS as f64
    }

    /// The log of the innovations' amplitude at these numbers of cycles a day.
    fn log_amplitude(&self, cycles: std::ops::RangeInclusive<usize>) -> f64 {
        let power = |cycles: usize| {
            let turn = Complex::cis(std::f32::consts::TAU * cycles as f32 / HOURS as f32);
            f64::from(self.hours.iter().fold(Complex::<f32>::ZERO, |sum, (hour, _)| sum * turn + hour.miss).norm_sqr())
        };
        (cycles.clone().map(power).sum::<f64>() / cycles.count() as f64 + 1e-8).ln() / 2.0
    }

    fn survey(&mut self, end: Time, setting: &Setting) -> Survey {
        let whole = self.mean(|hour| hour.miss.abs()).max(1e-4).ln();
        let sum = |quarter: &[(Whitened, f32)]| quarter.iter().map(|(hour, _)| f64::from(hour.miss.abs())).sum();
        let calmest = (self.hours.chunks(HOURS / 4).map(sum).fold(f64::MAX, f64::min) / 6.0).max(1e-4).ln();
        let fastest = self.log_amplitude(RINGING.end() + 2..=12);
        // Storms raise these two less than they raise the whole.
        let roughness = whole + CALMEST_SHARE * (calmest - whole) + FASTEST_SHARE * (fastest - whole);
        let changeability = self.roughness.replace(whole).map_or(0.0, |last| (whole - last).abs() - 0.25);
        let beside = (self.log_amplitude(0..=RINGING.start() - 2) + self.log_amplitude(RINGING.end() + 2..=12)) / 2.0;
        let tide = self.mean(|hour| hour.gain_evidence).clamp(-1.0, 1.0);
        let traits = vec![
            Trait {
                name: "hour-to-hour movement",
                value: roughness,
                notable: NOTABLE_ROUGHNESS,
                band: Some([0.0, 0.5]),
            },
            Trait {
                name: "share of movement at periods of 3 to 6 hours",
                value: self.log_amplitude(RINGING) - beside,
                notable: NOTABLE_RINGING,
                band: Some(
                    [*RINGING.start() as f64 - 0.5, *RINGING.end() as f64 + 0.5].map(|edge| edge / HOURS as f64),
                ),
            },
            Trait { name: "tidal range", value: tide, notable: NOTABLE_TIDE, band: None },
        ];

        let surge = self.hours.iter().map(|(_, residual)| f64::from(*residual)).sum::<f64>() / HOURS as f64;
        let [cos, sin, twice_cos, twice_sin] = season::harmonics(end);
        let conditions = vec![
            cos,
            sin,
            HALF_YEAR_WEIGHT * twice_cos,
            HALF_YEAR_WEIGHT * twice_sin,
            RANGE_WEIGHT * (self.mean(|hour| hour.tide_share).sqrt().min(3.0) - 1.0),
            CHANGEABILITY_WEIGHT * changeability.min(1.0),
            SURGE_WEIGHT * (surge / setting.usual_residual).clamp(-4.0, 4.0),
            TREND_WEIGHT * (setting.trend / setting.usual_residual).clamp(-3.0, 3.0),
        ];
        Survey { traits, conditions }
    }
}
