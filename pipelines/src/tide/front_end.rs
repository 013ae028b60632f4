//! One gauge's readings to hourly encoder steps: the level less its tide and slow trend.

use std::collections::VecDeque;

use driftline_operators::domain::{Fault, FrontEnd, Observation, Quality, Steps, Survey};
use driftline_operators::look::Plot;
use driftline_operators::resample::{Bin, Resampler};
use driftline_operators::time::{HOUR, SECOND, Time};
use serde::{Deserialize, Serialize};

use super::character::{Character, Setting};
use super::evidence::{Evidence, HOURS, Hour, SAMPLES, Sample, Usual};
use super::feature::feature;
use super::harmonics::HarmonicFit;
use super::mean_level::MeanLevel;
use super::screen::{RANGE_METRES, SETTLED_HOURS, Screens};
use super::{DISCHARGE, LEVEL, PRESSURE, WIND_DIRECTION, WIND_SPEED, hours, saved};

/// Water this many times rougher than usual is as surprising as one standard deviation of residual.
const AGITATION_PER_SIGMA: f64 = 2.0;

/// No gauge is this far from its datum. Levels are held within it, which keeps every sum finite.
const FARTHEST_METRES: f64 = 1e4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TideFrontEnd {
    last_time: Option<Time>,
    /// The usual time between levels.
    cadence: Time,
    fit: HarmonicFit,
    mean_level: MeanLevel,
    smoothed_residual: f64,
    out_of_range_hours: f64,
    screens: Screens,
    character: Character,
    /// The engine takes it before it can save.
    #[serde(skip)]
    survey: Option<Survey>,
    /// The fields of an [`Hour`], then the share of readings that were suspect.
    resampler: Resampler<9>,
    #[serde(with = "driftline_operators::stored::rows")]
    samples: VecDeque<Sample>,
    #[serde(with = "driftline_operators::stored::rows")]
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
            mean_level: MeanLevel::new(),
            smoothed_residual: 0.0,
            out_of_range_hours: 0.0,
            screens: Screens::new(),
            character: Character::default(),
            survey: None,
            resampler: Resampler::new(HOUR),
            samples: VecDeque::new(),
            hours: VecDeque::new(),
            hours_end: 0,
            last_broken: None,
        }
    }

    fn has_tide(&self) -> bool {
        self.fit.fitted_hours() > 0.0
    }

    /// Returns the hours of water that the reading stands for.
    fn learn_cadence(&mut self, time: Time) -> f64 {
        let Some(last) = self.last_time.replace(time) else { return hours(SECOND) };
        let elapsed = time.saturating_sub(last).clamp(SECOND, HOUR);
        // Halving the distance forgets the starting guess quickly; capping the step keeps one gap from counting.
        self.cadence += (elapsed - self.cadence).min(self.cadence / 4) / 2;
        hours(elapsed.min(2 * self.cadence))
    }

    /// For when earlier residuals are no guide to the next.
    fn start_afresh(&mut self) {
        self.screens.motion.forget();
        self.samples.clear();
    }

    fn is_out_of_range(&mut self, level: f64, tide: f64, weight: f64) -> bool {
        let residual = level - tide - self.mean_level.metres();
        if residual.abs() > RANGE_METRES {
            let moving = self.samples.back().is_none_or(|last| last.level != level as f32);
            self.out_of_range_hours += if moving { weight } else { 0.0 };
            if level.abs() >= FARTHEST_METRES || self.out_of_range_hours < self.mean_level.hours.min(72.0) {
                return true;
            }
            // Moving water at a new height for this long means a new datum, or that the first readings were wrong.
            self.mean_level.shift(residual);
            self.start_afresh();
        }
        self.out_of_range_hours = 0.0;
        false
    }

    fn learn(&mut self, residual: f64, weight: f64) {
        if !self.has_tide() {
            // The first day's mean swings with the tide, so the fit gets the level itself.
            self.fit.learn(self.mean_level.metres() + residual, weight);
            self.mean_level.learn_with_tide(residual, weight);
            if self.has_tide() {
                self.start_afresh();
            }
            return;
        }
        // A storm should bend neither the tide nor the trend.
        let is_settled = self.fit.fitted_hours() >= SETTLED_HOURS;
        let limit = if is_settled { 4.0 * self.mean_level.usual_residual() + 0.05 } else { RANGE_METRES };
        let residual = residual.clamp(-limit, limit);
        self.fit.learn(residual, weight);
        self.mean_level.learn(residual, weight);
    }

    /// Also returns the reading's residual, tide and rise, and whether it was broken and suspect, for the hourly means.
    fn judge(&mut self, time: Time, observed: f64) -> (Observation, [f64; 5]) {
        let weight = self.learn_cadence(time);
        let level = observed.clamp(-FARTHEST_METRES, FARTHEST_METRES);
        let tide = self.fit.predict(time);
        let (rise, stage) = self.fit.rise_and_stage(tide);
        let out_of_range = self.is_out_of_range(level, tide, weight);
        let expected = tide + self.mean_level.metres();
        let residual = (level - expected).clamp(-RANGE_METRES, RANGE_METRES);

        let roughness = self.screens.motion.usual_at(stage);
        keep(&mut self.samples, SAMPLES, Sample::new(time, level as f32, tide as f32, roughness));
        let breakage = self.screens.push_sample(&mut self.samples, &self.mean_level, stage, self.cadence, out_of_range);
        if breakage.is_none() {
            self.smoothed_residual += (residual - self.smoothed_residual) * weight / (weight + 0.5);
        } else {
            self.last_broken = Some(time);
        }
        if let Some(metres) = self.screens.follow_step(time, self.smoothed_residual) {
            self.mean_level.shift(metres);
        }
        let suspect = breakage.or(self.screens.distortion(weight));

        let mut observation = Observation { channel: LEVEL, expected, observed, surprise: self.unrest(), suspect };
        let mut row = [f64::NAN, f64::NAN, f64::NAN, f64::NAN, f64::from(suspect.is_some())];
        if self.has_tide() {
            let departure = if breakage.is_some() { residual } else { self.smoothed_residual };
            observation.surprise = observation.surprise.max(departure.abs() / self.mean_level.usual_residual());
            row[..4].copy_from_slice(&[residual, tide, rise, f64::from(breakage.is_some())]);
        }
        // A drift leaves the tide as it was, and a trend that stood still for it would be stranded if it is real.
        if suspect.is_none_or(|fault| fault == Fault::Drift) {
            self.learn(residual, weight);
        }
        (observation, row)
    }

    /// Surprise at water that swings far more than usual, as in a tsunami. It needs no tide, so it works on day one.
    fn unrest(&self) -> f64 {
        let motion = &self.screens.motion;
        (motion.agitation() / AGITATION_PER_SIGMA).min(motion.agitation() * motion.usual() / 0.02)
    }

    fn close_hour(&mut self, bin: Bin<9>, steps: &mut Steps) {
        let [hour @ .., suspect] = bin.mean.map(|mean| mean as f32);
        let (hour, trend) = (Hour::from(hour), feature(self.mean_level.trend() as f32));
        if suspect > 0.0 {
            steps.push(&[0.0, trend, 0.0], Quality::Suspect);
        } else if hour.residual.is_nan() {
            steps.push(&[0.0, trend, 0.0], Quality::Missing);
        } else {
            steps.push(&[feature(hour.residual), trend, 1.0], Quality::Observed);
        }
        keep(&mut self.hours, HOURS, hour);
        self.hours_end = bin.end;
        let whitened = self.screens.push_hour(&hour, bin.end, &self.mean_level);
        let setting = Setting {
            fitted_hours: self.fit.fitted_hours(),
            usual_residual: self.mean_level.usual_residual(),
            trend: self.mean_level.trend(),
        };
        if let Some(survey) = self.character.push(whitened, &hour, bin.end, setting) {
            self.survey = Some(survey);
        }
    }
}

impl FrontEnd for TideFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        let judged = (!values[LEVEL].is_nan()).then(|| self.judge(time, values[LEVEL]));
        let [residual, tide, rise, broken, suspect] = judged.map_or([f64::NAN; _], |judged| judged.1);
        let [east, north, pressure, discharge] = weather(values);
        let row = [residual, tide, rise, broken, east, north, pressure, discharge, suspect];
        let mut resampler = self.resampler.clone();
        resampler.push(time, row, |bin| self.close_hour(bin, steps));
        self.resampler = resampler;
        judged.map(|judged| judged.0)
    }

    fn take_survey(&mut self) -> Option<Survey> {
        self.survey.take()
    }

    /// The same for any onset: the verifier judges the newest days of an episode.
    fn evidence(&self, _onset: Time) -> serde_json::Value {
        serde_json::json!(Evidence {
            samples: self.samples.clone().into(),
            hours: self.hours.clone(),
            hours_end: self.hours_end,
            suspicions: self.screens.suspicions(),
            last_broken: self.last_broken,
            usual: Usual {
                fitted_hours: self.fit.fitted_hours(),
                mean_level: self.mean_level.metres(),
                residual: self.mean_level.usual_residual(),
                hourly_innovation: self.screens.tide_match.usual(),
                hourly_predictor: self.screens.tide_match.predictor().clone(),
            },
        })
    }

    fn plots(&self) -> Vec<Plot> {
        super::plots::of(&self.hours, self.hours_end, &self.samples, self.mean_level.metres())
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
