//! One gauge's readings to hourly encoder steps: the level less its tide and slow trend.

use driftline_operators::domain::{Fault, FrontEnd, Observation, Quality, Steps};
use driftline_operators::resample::Resampler;
use driftline_operators::time::{HOUR, SECOND, Time};

use super::average::Average;
use super::harmonics::HarmonicFit;
use super::screen::{FlatLine, Jumps};
use super::{LEVEL, hours};

/// Metres for one unit of a feature, and the value that features approach but never reach.
const FEATURE_METRES: f64 = 0.2;
const FEATURE_BOUND: f64 = 8.0;
const TREND_HOURS: f64 = 30.0 * 24.0;
const YEAR_HOURS: f64 = 8766.0;
/// No gauge is this far from its datum. Levels are held within it, which keeps every sum finite.
const FARTHEST_METRES: f64 = 1e4;
/// Beyond the highest storm surges on record.
const RANGE_METRES: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct TideFrontEnd {
    last_time: Option<Time>,
    /// The usual time between levels.
    cadence: Time,
    fit: HarmonicFit,
    /// Mean level over the last month, and over years.
    trend: Average,
    datum: Average,
    variance: Average,
    sound_hours: f64,
    out_of_range_hours: f64,
    smoothed_residual: f64,
    flat_line: FlatLine,
    jumps: Jumps,
    hourly: Resampler<2>,
}

impl TideFrontEnd {
    pub fn new() -> Self {
        Self {
            last_time: None,
            cadence: HOUR,
            fit: HarmonicFit::default(),
            trend: Average::EMPTY,
            datum: Average::EMPTY,
            variance: Average::guess(0.04, 24.0),
            sound_hours: 0.0,
            out_of_range_hours: 0.0,
            smoothed_residual: 0.0,
            flat_line: FlatLine::new(),
            jumps: Jumps::new(),
            hourly: Resampler::new(HOUR),
        }
    }

    /// Returns the hours of water that the reading stands for.
    fn learn_cadence(&mut self, time: Time) -> f64 {
        let Some(last) = self.last_time.replace(time) else { return hours(SECOND) };
        let elapsed = time.saturating_sub(last).clamp(SECOND, HOUR);
        // Halving the distance forgets the starting guess quickly; capping the step keeps one gap from counting.
        self.cadence += (elapsed - self.cadence).min(self.cadence / 4) / 2;
        hours(elapsed.min(2 * self.cadence))
    }

    fn screen(&mut self, time: Time, level: f64, tide: f64, weight: f64) -> Option<Fault> {
        let stuck = self.flat_line.push(time, level, tide).is_some();
        if (level - tide - self.trend.mean).abs() > RANGE_METRES {
            self.out_of_range_hours += if stuck { 0.0 } else { weight };
            if self.out_of_range_hours < self.sound_hours.min(72.0) || level.abs() >= FARTHEST_METRES || stuck {
                return Some(Fault::Range);
            }
            // Moving water at a new height for this long means a new datum, or that the first readings were wrong.
            let shift = level - tide - self.trend.mean;
            self.trend.mean += shift;
            self.datum.mean += shift;
            self.jumps.forget();
        }
        self.out_of_range_hours = 0.0;
        if stuck {
            self.jumps.forget();
            return Some(Fault::Flatline);
        }
        self.jumps.push(time, level - tide, self.cadence).then_some(Fault::Spike)
    }

    fn learn(&mut self, residual: f64, weight: f64) {
        let had_tide = self.fit.fitted_hours() > 0.0;
        // A storm should bend neither the tide nor the trend.
        let limit =
            if self.fit.fitted_hours() > TREND_HOURS { 4.0 * self.variance.root() + 0.05 } else { RANGE_METRES };
        let level = self.trend.mean + residual.clamp(-limit, limit);
        // The first day's trend swings with the tide, so the fit gets the level itself.
        self.fit.learn(if had_tide { level - self.trend.mean } else { level }, weight);
        self.sound_hours += weight;
        if had_tide {
            self.variance.add_square(residual, weight, YEAR_HOURS);
            self.trend.add(level, weight, TREND_HOURS);
            self.datum.add(level, weight, 10.0 * YEAR_HOURS);
        } else {
            let mean = self.trend.mean + residual * weight / self.sound_hours;
            self.trend = Average::guess(mean, 3.0 * self.sound_hours);
            self.datum = self.trend;
            if self.fit.fitted_hours() > 0.0 {
                self.jumps.forget();
            }
        }
    }

    fn judge(&mut self, time: Time, observed: f64) -> Observation {
        let weight = self.learn_cadence(time);
        let level = observed.clamp(-FARTHEST_METRES, FARTHEST_METRES);
        let tide = self.fit.predict(time);
        let suspect = self.screen(time, level, tide, weight);
        let expected = tide + self.trend.mean;
        let residual = (level - expected).clamp(-RANGE_METRES, RANGE_METRES);

        let mut surprise = 0.0;
        if self.fit.fitted_hours() > 0.0 {
            if suspect.is_none() {
                self.smoothed_residual += (residual - self.smoothed_residual) * weight / (weight + 0.5);
            }
            let departure = if suspect.is_some() { residual } else { self.smoothed_residual };
            surprise = departure.abs() / self.variance.root().max(0.01);
        }
        if suspect.is_none() {
            self.learn(residual, weight);
        }
        Observation { channel: LEVEL, expected, observed, surprise, suspect }
    }
}

impl FrontEnd for TideFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        let has_tide = self.fit.fitted_hours() > 0.0;
        let observation = (!values[LEVEL].is_nan()).then(|| self.judge(time, values[LEVEL]));
        let row = match observation {
            Some(Observation { suspect: Some(_), .. }) => [f64::NAN, 1.0],
            Some(seen) if has_tide => [seen.observed - seen.expected, 0.0],
            _ => [f64::NAN; 2],
        };
        let trend = feature(self.trend.mean - self.datum.mean);
        self.hourly.push(time, row, |bin| match bin.mean {
            [_, suspect] if suspect > 0.0 => steps.push(&[0.0, trend, 0.0], Quality::Suspect),
            [residual, _] if residual.is_nan() => steps.push(&[0.0, trend, 0.0], Quality::Missing),
            [residual, _] => steps.push(&[feature(residual), trend, 1.0], Quality::Observed),
        });
        observation
    }

    fn evidence(&self, _onset: Time) -> serde_json::Value {
        serde_json::Value::Null
    }
}

fn feature(metres: f64) -> f32 {
    let units = (metres * (1.0 / FEATURE_METRES)) as f32;
    units / (1.0 + (units * (1.0 / FEATURE_BOUND) as f32).powi(2)).sqrt()
}
