//! One gauge's readings to hourly encoder steps: the level less its tide and slow trend.

use std::collections::VecDeque;

use driftline_operators::domain::{Fault, FrontEnd, Observation, Quality, Steps};
use driftline_operators::resample::Resampler;
use driftline_operators::time::{HOUR, SECOND, Time};
use serde::{Deserialize, Serialize};

use super::average::Average;
use super::evidence::{Evidence, HOURS, Hour, SAMPLES, Sample, Usual};
use super::harmonics::HarmonicFit;
use super::screen::{FlatLine, Jumps, RANGE_METRES, SETTLED_HOURS, TideMatch};
use super::{DISCHARGE, LEVEL, PRESSURE, WIND_DIRECTION, WIND_SPEED, YEAR_HOURS, hours, saved};

/// Metres for one unit of a feature, and the value that features approach but never reach.
const FEATURE_METRES: f32 = 0.2;
const FEATURE_BOUND: f32 = 8.0;
const TREND_HOURS: f64 = 30.0 * 24.0;

/// No gauge is this far from its datum. Levels are held within it, which keeps every sum finite.
const FARTHEST_METRES: f64 = 1e4;
/// Noise or a changed tide that lasts this long is the gauge's new normal, and is learnt.
const PATIENCE_HOURS: f64 = 14.0 * 24.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TideFrontEnd {
    last_time: Option<Time>,
    /// The usual time between levels.
    cadence: Time,
    fit: HarmonicFit,
    /// Mean level over the last month, and over years.
    trend: Average,
    datum: Average,
    variance: Average,
    smoothed_residual: f64,
    sound_hours: f64,
    out_of_range_hours: f64,
    distorted_hours: f64,
    flat_line: FlatLine,
    jumps: Jumps,
    tide_match: TideMatch,
    /// The fields of an [`Hour`], then the share of readings that were suspect.
    resampler: Resampler<8>,
    #[serde(with = "saved::rows")]
    samples: VecDeque<Sample>,
    #[serde(with = "saved::rows")]
    hours: VecDeque<Hour>,
    hours_end: Time,
    last_broken: Option<Time>,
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
            smoothed_residual: 0.0,
            sound_hours: 0.0,
            out_of_range_hours: 0.0,
            distorted_hours: 0.0,
            flat_line: FlatLine::new(),
            jumps: Jumps::new(),
            tide_match: TideMatch::new(),
            resampler: Resampler::new(HOUR),
            samples: VecDeque::with_capacity(SAMPLES),
            hours: VecDeque::with_capacity(HOURS),
            hours_end: 0,
            last_broken: None,
        }
    }

    fn has_tide(&self) -> bool {
        self.fit.fitted_hours() > 0.0
    }

    fn is_settled(&self) -> bool {
        self.fit.fitted_hours() >= SETTLED_HOURS
    }

    fn usual_residual(&self) -> f64 {
        self.variance.root().max(0.01)
    }

    /// Returns the hours of water that the reading stands for.
    fn learn_cadence(&mut self, time: Time) -> f64 {
        let Some(last) = self.last_time.replace(time) else { return hours(SECOND) };
        let elapsed = time.saturating_sub(last).clamp(SECOND, HOUR);
        // Halving the distance forgets the starting guess quickly; capping the step keeps one gap from counting.
        self.cadence += (elapsed - self.cadence).min(self.cadence / 4) / 2;
        hours(elapsed.min(2 * self.cadence))
    }

    /// The tests that one reading can fail.
    fn breakage(&mut self, time: Time, level: f64, tide: f64, weight: f64) -> Option<Fault> {
        let stuck = self.flat_line.push(time, level, tide);
        let residual = level - tide - self.trend.mean;
        if residual.abs() > RANGE_METRES {
            self.out_of_range_hours += if stuck { 0.0 } else { weight };
            if stuck || level.abs() >= FARTHEST_METRES || self.out_of_range_hours < self.sound_hours.min(72.0) {
                return Some(Fault::Range);
            }
            // Moving water at a new height for this long means a new datum, or that the first readings were wrong.
            self.trend.mean += residual;
            self.datum.mean += residual;
            self.jumps.forget();
            self.samples.clear();
        }
        self.out_of_range_hours = 0.0;
        if stuck {
            self.jumps.forget();
            return Some(Fault::Flatline);
        }
        self.jumps.push(time, level - tide, self.cadence, !self.is_distorted())
    }

    /// The tests that only hours or days of readings can fail.
    fn distortion(&mut self, weight: f64) -> Option<Fault> {
        let fault = self.tide_match.fault.or(self.jumps.is_noisy().then_some(Fault::Noise));
        let fault = fault.filter(|_| self.is_settled());
        self.distorted_hours = if fault.is_some() { self.distorted_hours + weight } else { 0.0 };
        fault.filter(|_| self.is_distorted())
    }

    fn is_distorted(&self) -> bool {
        self.distorted_hours > 0.0 && self.distorted_hours < PATIENCE_HOURS
    }

    fn learn(&mut self, residual: f64, weight: f64) {
        self.sound_hours += weight;
        if !self.has_tide() {
            // The first day's mean swings with the tide, so the fit gets the level itself.
            self.fit.learn(self.trend.mean + residual, weight);
            let mean = self.trend.mean + residual * weight / self.sound_hours;
            self.trend = Average::guess(mean, 3.0 * self.sound_hours);
            self.datum = self.trend;
            if self.has_tide() {
                // The residual changes its meaning here.
                self.jumps.forget();
                self.samples.clear();
            }
            return;
        }
        // A storm should bend neither the tide nor the trend.
        let limit = if self.is_settled() { 4.0 * self.usual_residual() + 0.05 } else { RANGE_METRES };
        let residual = residual.clamp(-limit, limit);
        let level = self.trend.mean + residual;
        self.fit.learn(residual, weight);
        self.variance.add_square(residual, weight, YEAR_HOURS);
        self.trend.add(level, weight, TREND_HOURS);
        self.datum.add(level, weight, 10.0 * YEAR_HOURS);
    }

    /// Also returns the reading's residual, tide, and whether it was broken and suspect, for the hourly means.
    fn judge(&mut self, time: Time, observed: f64) -> (Observation, [f64; 4]) {
        let weight = self.learn_cadence(time);
        let level = observed.clamp(-FARTHEST_METRES, FARTHEST_METRES);
        let tide = self.fit.predict(time);
        let breakage = self.breakage(time, level, tide, weight);
        self.last_broken = breakage.map(|_| time).or(self.last_broken);
        let suspect = breakage.or(self.distortion(weight));
        keep(&mut self.samples, SAMPLES, Sample { time, level: level as f32, tide: tide as f32 });

        let expected = tide + self.trend.mean;
        let residual = (level - expected).clamp(-RANGE_METRES, RANGE_METRES);
        let mut observation = Observation { channel: LEVEL, expected, observed, surprise: 0.0, suspect };
        let mut row = [f64::NAN, f64::NAN, f64::NAN, f64::from(suspect.is_some())];
        if self.has_tide() {
            if breakage.is_none() {
                self.smoothed_residual += (residual - self.smoothed_residual) * weight / (weight + 0.5);
            }
            let departure = if breakage.is_some() { residual } else { self.smoothed_residual };
            observation.surprise = departure.abs() / self.usual_residual();
            row[..3].copy_from_slice(&[residual, tide, f64::from(breakage.is_some())]);
        }
        if suspect.is_none() {
            self.learn(residual, weight);
        }
        (observation, row)
    }
}

impl FrontEnd for TideFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        let judged = (!values[LEVEL].is_nan()).then(|| self.judge(time, values[LEVEL]));
        let [residual, tide, broken, suspect] = judged.map_or([f64::NAN; 4], |judged| judged.1);
        let [east, north, pressure, discharge] = weather(values);
        let (trend, learning) = (feature((self.trend.mean - self.datum.mean) as f32), !self.is_distorted());
        self.resampler.push(time, [residual, tide, broken, east, north, pressure, discharge, suspect], |bin| {
            let [hour @ .., suspect] = bin.mean.map(|mean| mean as f32);
            let hour = Hour::from(hour);
            if suspect > 0.0 {
                steps.push(&[0.0, trend, 0.0], Quality::Suspect);
            } else if hour.residual.is_nan() {
                steps.push(&[0.0, trend, 0.0], Quality::Missing);
            } else {
                steps.push(&[feature(hour.residual), trend, 1.0], Quality::Observed);
            }
            keep(&mut self.hours, HOURS, hour);
            self.hours_end = bin.end;
            self.tide_match.push(&self.hours, learning);
        });
        judged.map(|judged| judged.0)
    }

    /// The same for any onset: the verifier judges the newest days of an episode.
    fn evidence(&self, _onset: Time) -> serde_json::Value {
        serde_json::json!(Evidence {
            samples: self.samples.clone().into(),
            hours: self.hours.clone(),
            hours_end: self.hours_end,
            stuck: self.flat_line.latest,
            last_broken: self.last_broken,
            usual: Usual {
                fitted_hours: self.fit.fitted_hours(),
                cadence: self.cadence,
                mean_level: self.trend.mean,
                residual: self.usual_residual(),
                innovation: self.jumps.usual(),
                predictor: self.jumps.predictor(),
                tide_scatter: self.tide_match.scatter(),
            },
        })
    }

    fn save(&self) -> Vec<u8> {
        saved::save(self)
    }
}

/// Wind from the east and the north, pressure and discharge. Impossible values, such as 999, count as missing.
fn weather(values: &[f64]) -> [f64; 4] {
    let within = |channel: usize, low, high| Some(values[channel]).filter(|value| (low..=high).contains(value));
    let wind = within(WIND_SPEED, 0.0, 90.0).zip(within(WIND_DIRECTION, 0.0, 360.0));
    let (east, north) =
        wind.map(|(speed, from)| (speed * from.to_radians().sin(), speed * from.to_radians().cos())).unzip();
    [east, north, within(PRESSURE, 850.0, 1100.0), within(DISCHARGE, -1e6, 1e6)].map(|value| value.unwrap_or(f64::NAN))
}

fn keep<Row>(newest: &mut VecDeque<Row>, most: usize, row: Row) {
    if newest.len() == most {
        newest.pop_front();
    }
    // Doubling would overshoot after a clone or a restore.
    newest.reserve_exact(most - newest.len());
    newest.push_back(row);
}

fn feature(metres: f32) -> f32 {
    let units = metres / FEATURE_METRES;
    units / (1.0 + (units / FEATURE_BOUND).powi(2)).sqrt()
}
