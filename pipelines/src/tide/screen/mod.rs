//! Fault tests that run as readings come. Each weighs one kind of fault against the way this gauge's water moves. They
//! raise suspicion; the verifier decides.

mod drift;
mod flat_line;
mod habit;
mod jumps;
mod motion;
mod noise;
mod stall;
mod stepwise;
mod tide_match;
mod volatility;

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::time::{DAY, HOUR, Time};
use serde::{Deserialize, Serialize};

use self::drift::Drift;
use self::flat_line::FlatLine;
use self::jumps::Jumps;
use self::motion::Motion;
use self::noise::Noise;
use self::stall::Stall;
use self::tide_match::TideMatch;
pub use self::tide_match::Whitened;
pub use self::volatility::water_cost;
use super::evidence::{Hour, Sample, Span};
use super::hours;
use super::mean_level::MeanLevel;
use super::season::Signs;

/// A residual beyond the highest storm surges on record, in metres.
pub const RANGE_METRES: f64 = 10.0;
/// Tests that compare a gauge with its past wait for this many hours of it.
pub const SETTLED_HOURS: f64 = 20.0 * 24.0;
/// No wind holds water this far below the tide: in metres, and in the gauge's standard deviations.
const DRAINED_METRES: f64 = 2.4;
const DRAINED_SIGMAS: f64 = 10.0;
/// A fault that leaves the water moving, and lasts this long, is the gauge's new normal and is learnt.
const PATIENCE_HOURS: f64 = 14.0 * 24.0;

/// The strength of a fault that no water could mimic.
pub const CERTAIN: f64 = 10.0;

/// The case for one fault.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Suspicion {
    pub fault: Fault,
    pub span: Span,
    /// The level that a stuck gauge holds, or the size of any other error.
    pub metres: f64,
    /// The evidence, as a share of what its test asks for.
    pub strength: f64,
}

impl Suspicion {
    /// Takes the place of `latest`, or joins it if they overlap. A weak case never displaces a proven one nearby.
    fn record(mut self, latest: &mut Option<Self>) {
        if let Some(old) = latest.filter(|old| old.strength >= 1.0 && old.span.to >= self.span.from) {
            if self.strength < 1.0 {
                return;
            }
            (self.span.from, self.strength) = (self.span.from.min(old.span.from), self.strength.max(old.strength));
        }
        *latest = Some(self);
    }
}

/// Sums over the day's sound hours.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Today {
    hours: f64,
    level: f64,
    /// Over those of them that were not distorted.
    clear_hours: f32,
    miss: f32,
    gain_evidence: f32,
}

impl Today {
    fn signs(&self, usual_miss: f64) -> Signs {
        if self.clear_hours < 12.0 {
            return Signs::default();
        }
        let roughness = (self.miss / self.clear_hours / (0.7 * usual_miss as f32)).ln();
        [roughness, 5.0 * self.gain_evidence / self.clear_hours].map(|sign| sign.clamp(-1.5, 1.5))
    }
}

/// Every test, for one gauge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Screens {
    pub motion: Motion,
    flat_line: FlatLine,
    #[serde(default)]
    stall: Stall,
    jumps: Jumps,
    noise: Noise,
    pub tide_match: TideMatch,
    drift: Drift,
    /// Whether the last hour was near the limit of draining, whether it was past it, and the last spell of that.
    was_low: bool,
    is_drained: bool,
    drained: Option<Suspicion>,
    /// Set for the one reading at which a spike or a step is proven.
    proven_jump: Option<Fault>,
    step_stands: bool,
    distorted_hours: f64,
    today: Today,
}

impl Screens {
    pub fn new() -> Self {
        Self {
            motion: Motion::new(),
            flat_line: FlatLine::new(),
            stall: Stall::default(),
            jumps: Jumps::default(),
            noise: Noise::default(),
            tide_match: TideMatch::new(),
            drift: Drift::new(),
            was_low: false,
            is_drained: false,
            drained: None,
            proven_jump: None,
            step_stands: false,
            distorted_hours: 0.0,
            today: Today::default(),
        }
    }

    pub fn suspicions(&self) -> Vec<Suspicion> {
        let Self { flat_line, stall, tide_match, noise, jumps, drift, .. } = self;
        let latest = [
            flat_line.latest,
            stall.latest,
            self.drained,
            tide_match.latest,
            noise.latest,
            jumps.spikes,
            jumps.step,
            drift.latest,
        ];
        latest.into_iter().flatten().collect()
    }

    /// Takes the newest of `samples`. Returns a fault if that reading says nothing about the water.
    pub fn push_sample(
        &mut self,
        samples: &mut VecDeque<Sample>,
        mean_level: &MeanLevel,
        stage: usize,
        cadence: Time,
        out_of_range: bool,
    ) -> Option<Fault> {
        let sample = samples.back_mut()?;
        let learning = !self.is_distorted() && !self.flat_line.is_stuck;
        let miss = if out_of_range { None } else { self.motion.push(sample, stage, cadence, learning) };
        let was_stuck = self.flat_line.is_stuck;
        self.flat_line.push(sample, miss, cadence);
        if was_stuck {
            self.motion.believe();
        }
        self.proven_jump = None;
        if out_of_range {
            return Some(Fault::Range);
        } else if self.flat_line.is_stuck {
            return Some(Fault::Flatline);
        }

        // A gauge that comes unstuck jumps back to the water.
        let after = self.flat_line.latest.map_or(Time::MIN, |stuck| stuck.span.to + 2 * cadence);
        self.proven_jump = self.jumps.push(miss, samples, self.motion.predictor(), mean_level, cadence, after);
        self.step_stands |= self.proven_jump == Some(Fault::Offset);
        if self.tide_match.is_settled() {
            self.noise.push(samples, &self.motion, cadence, after, self.jumps.spikes);
            self.stall.is_stalled = false;
        } else {
            self.stall.push(samples, self.motion.agitation(), cadence);
        }
        self.stall.is_stalled.then_some(Fault::Flatline).or(self.motion.is_away().then_some(Fault::Spike))
    }

    /// A step stands while the residual stays on its side. Returns its metres once it has become the new datum.
    pub fn follow_step(&mut self, time: Time, residual: f64) -> Option<f64> {
        let step = self.jumps.step.as_mut().filter(|_| self.step_stands)?;
        self.step_stands = step.strength >= 1.0 && residual / step.metres > 0.5;
        if !self.step_stands {
            return None;
        }
        step.span.to = time;
        self.step_stands = hours(time - step.span.from) < PATIENCE_HOURS;
        (!self.step_stands).then_some(step.metres)
    }

    /// A fault that only several readings can show. The reading stands for `weight` hours.
    pub fn distortion(&mut self, weight: f64) -> Option<Fault> {
        let lasting = self.tide_match.fault().or(self.noise.is_noisy().then_some(Fault::Noise));
        self.distorted_hours = if lasting.is_some() { self.distorted_hours + weight } else { 0.0 };
        let lasting = lasting.filter(|_| self.is_distorted());
        let lasting = self.is_drained.then_some(Fault::Range).or(self.proven_jump).or(lasting);
        lasting.or(self.step_stands.then_some(Fault::Offset)).or(self.drift.is_drifting().then_some(Fault::Drift))
    }

    fn is_distorted(&self) -> bool {
        self.distorted_hours > 0.0 && self.distorted_hours < PATIENCE_HOURS
    }

    /// One hour could be the trough of a tsunami, so the hour before must be low too.
    fn check_drained(&mut self, residual: f64, end: Time, mean_level: &MeanLevel) {
        let limit = DRAINED_METRES.max(DRAINED_SIGMAS * mean_level.usual_residual());
        // A large tide that shows late also lies far below the prediction.
        let is_late = matches!(self.tide_match.fault(), Some(Fault::Clock | Fault::Clog));
        let is_low = residual < -0.75 * limit && self.tide_match.is_settled() && !is_late;
        self.is_drained = std::mem::replace(&mut self.was_low, is_low) && is_low && residual < -limit;
        if self.is_drained {
            let span = Span { from: end - 2 * HOUR, to: end };
            Suspicion { fault: Fault::Range, span, metres: residual, strength: CERTAIN }.record(&mut self.drained);
        }
    }

    /// Takes each hour, its end, and the mean level that its residual is measured from. Returns its innovation
    /// if it says how the water behaves.
    pub fn push_hour(&mut self, hour: &Hour, end: Time, mean_level: &MeanLevel) -> Option<Whitened> {
        let whitened = self.tide_match.push(hour, end, !self.is_distorted());
        self.check_drained(hour.residual.into(), end, mean_level);
        if hour.broken == 0.0 && !self.step_stands {
            self.today.hours += 1.0;
            self.today.level += f64::from(hour.residual) + mean_level.metres();
        }
        let whitened = whitened.filter(|_| !self.is_distorted());
        if let Some(Whitened { miss, gain_evidence, .. }) = whitened {
            self.today.clear_hours += 1.0;
            self.today.miss += miss.abs();
            self.today.gain_evidence += gain_evidence;
        }
        if end.rem_euclid(DAY) == 0 {
            let today = std::mem::take(&mut self.today);
            let level = if today.hours >= 12.0 { today.level / today.hours } else { f64::NAN };
            self.drift.push(end, level, today.signs(self.tide_match.usual()));
        }
        whitened
    }
}
