//! How this gauge's residual moves from one reading to the next, and how each new reading compares.

use std::collections::VecDeque;

use driftline_operators::time::{DAY, Time};
use serde::{Deserialize, Serialize};

use super::volatility::Volatility;
use crate::tide::average::Average;
use crate::tide::evidence::Sample;
use crate::tide::harmonics::STAGES;
use crate::tide::hours;
use crate::tide::predictor::{LAGS, Lags, Learner, Predictor, push_newest};

/// A jump this large is distrusted at once, before later readings can explain it.
const LEAP_SIGMAS: f64 = 10.0;
const LEAST_LEAP_METRES: f64 = 0.3;
/// Weather does not move water this far in a run of leaps.
const GROSS_LEAP_METRES: f64 = 2.5;
/// Water is rough when its innovations have this many times their usual variance.
const ROUGH_VARIANCE: f64 = 4.0;
const CALM_NATS: f32 = 0.3;
const MEMORY_HOURS: f64 = 180.0 * 24.0;

/// The change from one residual to another, shared out if readings are missing between them.
fn change_between(earlier: (Time, f64), later: (Time, f64), cadence: Time) -> f32 {
    let (elapsed, change) = (later.0.saturating_sub(earlier.0), later.1 - earlier.1);
    (if elapsed > cadence { change * cadence as f64 / elapsed as f64 } else { change }) as f32
}

/// What one reading's innovation was like.
#[derive(Clone, Copy, Debug, Default)]
pub struct Miss {
    /// In standard deviations, given the last readings.
    pub sigmas: f32,
    /// The negative log of its density in metres, if it was water.
    pub cost: f32,
}

/// Readings that are not believed, since a leap at `since` away from `from` metres.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Excursion {
    since: Time,
    from: f64,
    steady_readings: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Motion {
    last: Option<(Time, f64)>,
    changes: Lags,
    learner: Learner,
    /// The innovation's mean square, and its share of that at each stage of the tide: a fast flood is rougher.
    usual: Average,
    by_stage: [Average; STAGES],
    volatility: Volatility,
    excursion: Option<Excursion>,
}

impl Motion {
    pub fn new() -> Self {
        Self {
            last: None,
            changes: Lags::zeros(),
            learner: Learner::new(),
            usual: Average::guess(0.01, 0.5),
            by_stage: [Average::guess(1.0, 200.0); _],
            volatility: Volatility::USUAL,
            excursion: None,
        }
    }

    /// Lets the next reading pass, when the last is no guide to it.
    pub fn forget(&mut self) {
        (self.last, self.excursion) = (None, None);
    }

    /// Takes the newest reading as it is, even if it leapt.
    pub fn believe(&mut self) {
        self.excursion = None;
    }

    pub fn predictor(&self) -> &Predictor {
        &self.learner.predictor
    }

    /// The usual size of an innovation, in metres.
    pub fn usual(&self) -> f64 {
        self.usual.root().max(1e-3)
    }

    /// The same at one stage of the tide.
    pub fn usual_at(&self, stage: usize) -> f32 {
        (self.usual.mean * self.by_stage[stage].mean).sqrt().max(1e-3) as f32
    }

    /// How many times rougher than usual the last few dozen readings were.
    pub fn agitation(&self) -> f64 {
        f64::from(self.volatility.slow).sqrt()
    }

    /// Whether the readings have leapt and not come back. Water that stays where it leapt to is believed on the third
    /// reading, or after three days if the leap was gross.
    pub fn is_away(&self) -> bool {
        self.excursion.is_some()
    }

    pub fn push(&mut self, sample: &mut Sample, stage: usize, cadence: Time, learning: bool) -> Option<Miss> {
        let (time, detided) = (sample.time, sample.detided());
        let last = self.last.replace((time, detided))?;
        push_newest(&mut self.changes, change_between(last, (time, detided), cadence));
        let innovation = self.predictor().filter.dot(&self.changes);
        let expected = sample.roughness * self.volatility.variance().sqrt();
        // Calm water is possible even straight after a leap.
        let scaled = innovation / sample.roughness;
        let mut cost = self.volatility.push(scaled).min(Volatility::USUAL.cost(&[scaled]) + CALM_NATS);
        if f64::from(self.volatility.slow) > ROUGH_VARIANCE {
            // The prediction echoes the leaps, so it may be worse than none.
            cost = cost.min(Volatility::USUAL.cost(&[self.changes[0] / sample.roughness]) + CALM_NATS);
        }
        let cost = cost + sample.roughness.ln();

        let limit = (LEAP_SIGMAS * f64::from(expected.max(sample.roughness))).max(LEAST_LEAP_METRES);
        let leapt = f64::from(innovation.abs()) > limit;
        if leapt {
            self.changes[0] -= innovation;
            let from = last.1 + f64::from(self.changes[0]);
            self.excursion.get_or_insert(Excursion { since: time, from, steady_readings: 0 }).steady_readings = 0;
        }
        sample.smooth_change = self.changes[0];
        self.excursion.take_if(|excursion| {
            excursion.steady_readings += u32::from(!leapt);
            let believable = if excursion.steady_readings < 2 { limit } else { GROSS_LEAP_METRES.max(2.0 * limit) };
            (detided - excursion.from).abs() <= believable || time.saturating_sub(excursion.since) > 3 * DAY
        });
        if learning && !self.is_away() {
            self.learner.learn(self.changes[0]);
            self.by_stage[stage].add_square(f64::from(innovation) / self.usual(), 1.0, 1000.0);
            // A young gauge learns fast, and must not take a rough spell for its usual self.
            let weight = (ROUGH_VARIANCE / f64::from(self.volatility.slow)).min(1.0);
            self.usual.add_square(innovation.into(), weight * hours(cadence), MEMORY_HOURS);
        }
        Some(Miss { sigmas: innovation / expected, cost })
    }
}

/// The newest samples, ready for a closer look.
pub struct Recent {
    pub samples: Vec<Sample>,
    /// Into each sample, and into as many before them as the predictor needs.
    changes: Vec<f32>,
}

impl Recent {
    pub fn of(samples: &VecDeque<Sample>, count: usize, cadence: Time) -> Self {
        let at = |index: usize| (samples[index].time, samples[index].detided());
        let change = |index: usize| change_between(at(index.saturating_sub(1)), at(index), cadence);
        let changes = (samples.len().saturating_sub(count + LAGS)..samples.len()).map(change).collect();
        Self { samples: samples.range(samples.len().saturating_sub(count)..).copied().collect(), changes }
    }

    /// The same without leaps, whose echo in the innovations would pass for roughness.
    pub fn without_leaps(samples: &VecDeque<Sample>, count: usize) -> Self {
        let newest = |count: usize| samples.range(samples.len().saturating_sub(count)..);
        let changes = newest(count + LAGS).map(|sample| sample.smooth_change).collect();
        Self { samples: newest(count).copied().collect(), changes }
    }

    /// In metres, for the samples from `first` on.
    pub fn innovations(&self, predictor: &Predictor, first: usize) -> Vec<f32> {
        predictor.innovations(&self.changes, self.changes.len() - self.samples.len() + first)
    }

    /// For every sample, in units of their usual size.
    pub fn scaled_innovations(&self, predictor: &Predictor) -> Vec<f32> {
        self.innovations(predictor, 0).iter().zip(&self.samples).map(|(miss, sample)| miss / sample.roughness).collect()
    }
}
