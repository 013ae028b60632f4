//! Lasting shifts in a stream's character, found in the surveys that its front end takes.
//!
//! Each trait is regressed on the survey's conditions, such as the season. What is left is averaged over spans of
//! several lengths, and each mean is judged against the way that means of that length have scattered before.

mod lens;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use self::lens::{Change, Lens};
use crate::domain::Survey;
use crate::stored::rows;

/// In surveys. A large shift shows in a short span, and a small one only in a long span.
const SPANS: [usize; 9] = [4, 6, 9, 13, 19, 28, 44, 70, 110];
/// A survey is learnt this many surveys late, so that a shift does not become the baseline before it is found.
const DELAY: usize = 30;
/// Years differ by more than the scatter of their weeks implies, so the baseline's variance counts this many times.
const DOUBT: f64 = 2.7;
/// Weather makes short departures. So an onset weighs as the root of its age, in units of this many surveys.
const LASTING_SURVEYS: f64 = 8.0;

const KEPT: usize = SPANS[SPANS.len() - 1] + DELAY;
const MEMORY: f64 = 1900.0;
/// The surveys that must have been learnt before any is judged.
const LEAST_LEARNT: f64 = 60.0;
/// A condition's effect is expected to be as large as the scatter of a mean of this many surveys.
const PRIOR_SURVEYS: f64 = 18.0;
/// A span's own scatter outweighs that of the next shorter one after this many lengths of it.
const TRUSTED_LENGTHS: f64 = 120.0;
/// A mean counts towards its span's scatter for no more than this many standard deviations.
const CLIPPED_SIGMAS: f64 = 2.8;
/// A trait is not reported again until its evidence has been under the threshold for this many surveys.
const REARM_SURVEYS: u32 = 45;
/// A survey departs by at most this many notable changes or standard deviations, so that one storm is no shift.
const WILDEST: f64 = 2.7;
const WILDEST_SIGMAS: f64 = 3.5;
/// The baseline's mean follows a trait over about this many surveys, and its other weights over far more.
const MEAN_MEMORY: f64 = 230.0;
/// The sizes of shift that are weighed, as multiples of a trait's notable change.
const SIZES: [f64; 4] = [-2.0, -1.0, 1.0, 2.0];
/// Real means have heavy tails and rough estimates of their scatter, so a Gaussian likelihood is tempered.
const TEMPER: f64 = 0.66;
/// The evidence that one trait of a real gauge reaches by chance once in 2,000 surveys, and how much more makes that
/// e times rarer.
const STARTING_NATS: f64 = 5.6;
const TAIL_NATS: f64 = 1.4;
/// A young stream alerts more often than an old one, so the threshold aims at this share of the budget.
const AIM: f64 = 0.82;
/// Each shift raises the stream's threshold this much, and it sinks as fast as the budget allows, within a limit.
const FEEDBACK_NATS: f64 = 0.42;
const MOST_FEEDBACK_NATS: f64 = 3.0;

/// One trait's mean departure from its baseline over the newest surveys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    /// Index into [`Survey::traits`].
    pub index: usize,
    pub surveys: usize,
    pub size: f64,
    /// The log of the Shiryaev-Roberts statistic: the likelihood ratio, summed over every onset.
    pub nats: f64,
    pub threshold: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Track {
    weights: Vec<f64>,
    /// Newest first.
    #[serde(with = "rows")]
    departures: VecDeque<f32>,
    /// For each span: the mean square of its means, each scaled to the variance of a single survey.
    scatter: [f64; SPANS.len()],
    /// The mean square of a single departure.
    square: f64,
    /// The surveys left until it may be reported again.
    resting: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shifts {
    tracks: Vec<Track>,
    /// The covariance of any track's weights, row by row, in units of a survey's variance.
    #[serde(with = "rows")]
    covariance: Vec<f64>,
    /// The baseline's variance at each of the newest surveys, in the same units.
    #[serde(with = "rows")]
    doubts: VecDeque<f32>,
    /// The regressors and traits of each survey that is still to be learnt, oldest first.
    #[serde(with = "rows")]
    waiting: VecDeque<f64>,
    learnt: f64,
    /// What the stream's own record has added to its threshold.
    feedback: f64,
}

impl Shifts {
    /// Whether any survey has come.
    pub fn is_in_use(&self) -> bool {
        !self.tracks.is_empty()
    }

    /// Takes the next survey. Returns the clearest shift that has not been reported yet. `budget` is in shifts a survey.
    pub fn push(&mut self, survey: &Survey, budget: f64) -> Option<Shift> {
        let regressors: Vec<f64> = [1.0].into_iter().chain(survey.conditions.iter().copied()).collect();
        if self.tracks.len() != survey.traits.len() || self.covariance.len() != regressors.len().pow(2) {
            *self = Self::new(survey.traits.len(), regressors.len());
        }
        if self.learnt > 0.0 {
            self.record(survey, &regressors);
        }
        self.waiting.extend(regressors.iter().copied().chain(survey.traits.iter().map(|found| found.value)));
        let width = regressors.len() + survey.traits.len();
        if self.waiting.len() > DELAY * width {
            let oldest: Vec<f64> = self.waiting.drain(..width).collect();
            self.learn(&oldest[..regressors.len()], &oldest[regressors.len()..]);
        }
        if self.learnt < LEAST_LEARNT {
            return None;
        }

        let budget = AIM * budget;
        let rarity = (self.tracks.len() as f64 / (2e3 * budget)).ln();
        let (threshold, mut found) = (STARTING_NATS + TAIL_NATS * rarity + self.feedback, None::<Shift>);
        for (index, notable) in survey.traits.iter().map(|found| found.notable).enumerate() {
            let shift = self.scan(index, notable);
            let resting = &mut self.tracks[index].resting;
            *resting = resting.saturating_sub(1);
            if shift.nats > threshold && std::mem::replace(resting, REARM_SURVEYS) == 0 {
                found = found.filter(|other| other.nats > shift.nats).or(Some(Shift { threshold, ..shift }));
            }
        }
        let surplus = f64::from(found.is_some()) - budget;
        self.feedback = (self.feedback + FEEDBACK_NATS * surplus).clamp(-MOST_FEEDBACK_NATS, MOST_FEEDBACK_NATS);
        found
    }

    fn new(traits: usize, regressors: usize) -> Self {
        let mut covariance = vec![0.0; regressors * regressors];
        covariance.iter_mut().step_by(regressors + 1).for_each(|variance| *variance = 1.0 / PRIOR_SURVEYS);
        // Nothing is assumed of a trait's mean.
        covariance[0] = 1e6;
        let track = Track { weights: vec![0.0; regressors], ..Track::default() };
        Self { tracks: vec![track; traits], covariance, ..Self::default() }
    }

    fn gains(&self, regressors: &[f64]) -> Vec<f64> {
        self.covariance.chunks(regressors.len()).map(|row| dot(row, regressors)).collect()
    }

    fn record(&mut self, survey: &Survey, regressors: &[f64]) {
        let keep = |newest: &mut VecDeque<f32>, value: f64| {
            newest.truncate(KEPT - 1);
            newest.push_front(value as f32);
        };
        let doubt = dot(&self.gains(regressors), regressors);
        keep(&mut self.doubts, doubt);
        for (track, found) in self.tracks.iter_mut().zip(&survey.traits) {
            let departure = found.value - dot(&track.weights, regressors);
            track.square += (departure.powi(2) - track.square) / self.learnt.min(MEAN_MEMORY);
            let limit = (WILDEST_SIGMAS * track.square.sqrt()).max(WILDEST * found.notable);
            keep(&mut track.departures, departure.clamp(-limit, limit));
        }
    }

    /// One step of a Kalman filter whose mean wanders, and of each span's scatter.
    fn learn(&mut self, regressors: &[f64], values: &[f64]) {
        let gains = self.gains(regressors);
        let variance = 1.0 + dot(&gains, regressors);
        for (row, gain) in self.covariance.chunks_mut(gains.len()).zip(&gains) {
            row.iter_mut().zip(&gains).for_each(|(entry, other)| *entry -= gain * other / variance);
        }
        self.covariance.iter_mut().step_by(gains.len() + 1).for_each(|variance| *variance += MEMORY.powi(-2));
        self.covariance[0] += MEAN_MEMORY.powi(-2);
        self.learnt += 1.0;

        let doubts = self.doubts.make_contiguous();
        for (track, value) in self.tracks.iter_mut().zip(values) {
            let miss = (value - dot(&track.weights, regressors)) / variance;
            track.weights.iter_mut().zip(&gains).for_each(|(weight, gain)| *weight += gain * miss);
            let variances = track.variances(self.learnt);
            let departures = track.departures.make_contiguous();
            for (index, span) in SPANS.into_iter().enumerate().filter(|(_, span)| DELAY + span <= doubts.len()) {
                let square = mean(&departures[DELAY..][..span]).powi(2) / spread(&doubts[DELAY..][..span]);
                let count = seen(self.learnt, span).clamp(1.0, MEMORY);
                let limit = if self.learnt < LEAST_LEARNT { square } else { CLIPPED_SIGMAS.powi(2) * variances[index] };
                track.scatter[index] += (square.min(limit) - track.scatter[index]) / count;
            }
        }
    }

    /// The evidence for a shift of one trait, with the span that makes the best case.
    fn scan(&mut self, index: usize, notable: f64) -> Shift {
        let (track, doubts) = (&mut self.tracks[index], self.doubts.make_contiguous());
        let variances = track.variances(self.learnt);
        let departures = track.departures.make_contiguous();
        let (mut best, mut total, mut shorter) = (Shift { index, ..Shift::default() }, f64::MIN_POSITIVE, 0);
        let mut best_ratio = 0.0;
        for (surveys, variance) in SPANS.into_iter().zip(variances).filter(|(span, _)| *span <= departures.len()) {
            let (size, variance) = (mean(&departures[..surveys]), variance * spread(&doubts[..surveys]));
            let nats = |times: f64| TEMPER * times * notable * (size - times * notable / 2.0) / variance;
            let ratio = SIZES.into_iter().map(|times| nats(times).min(100.0).exp()).sum::<f64>() / SIZES.len() as f64;
            total += ratio
                * (surveys - std::mem::replace(&mut shorter, surveys)) as f64
                * (surveys as f64 / LASTING_SURVEYS).sqrt();
            if ratio > best_ratio {
                (best_ratio, best.surveys, best.size) = (ratio, surveys, size);
            }
        }
        Shift { nats: total.ln(), ..best }
    }
}

impl Track {
    /// Each span's scatter, blended with the next shorter one's while little of it has been seen.
    fn variances(&self, learnt: f64) -> [f64; SPANS.len()] {
        let mut blended = self.scatter[0];
        std::array::from_fn(|index| {
            let lengths = seen(learnt, SPANS[index]).min(MEMORY) / SPANS[index] as f64;
            blended += (self.scatter[index] - blended) * lengths / (lengths + TRUSTED_LENGTHS);
            blended.max(1e-12)
        })
    }
}

/// How many means of a span have gone into its scatter.
fn seen(learnt: f64, span: usize) -> f64 {
    (learnt - (DELAY + span) as f64).max(0.0)
}

/// The variance of a mean of these surveys' departures, in units of a survey's.
fn spread(doubts: &[f32]) -> f64 {
    1.0 / doubts.len() as f64 + DOUBT * mean(doubts)
}

fn mean(values: &[f32]) -> f64 {
    f64::from(values.iter().sum::<f32>()) / values.len() as f64
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::domain::Trait;

    /// The days on which a seasonal, autocorrelated trait is found to shift. It rises by `rise` on day 1,000.
    fn shifts(seed: u64, days: usize, rise: f64, alerts_per_year: f64) -> Vec<(usize, Shift)> {
        let (mut rng, mut shifts, mut weather) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), Shifts::default(), 0.0);
        let survey = |day: usize| {
            let (sin, cos) = (day as f64 / 365.25 * std::f64::consts::TAU).sin_cos();
            weather = 0.4 * weather + rng.sample::<f64, _>(rand_distr::StandardNormal);
            let value = 5.0 + sin + weather + if day >= 1000 { rise } else { 0.0 };
            let traits = vec![Trait { name: "size", value, notable: 1.2, band: None }];
            let survey = Survey { traits, conditions: vec![sin, cos] };
            Some((day, shifts.push(&survey, alerts_per_year / 365.25)?))
        };
        (0..days).filter_map(survey).collect()
    }

    #[test]
    fn a_shift_is_found_soon_and_with_its_size() {
        for seed in 0..10 {
            let found = shifts(seed, 1100, 2.5, 0.2);
            let (day, shift) = found.iter().find(|(day, _)| *day >= 1000).unwrap();
            assert!(*day < 1015 && (1.0..4.5).contains(&shift.size), "seed {seed}: {found:?}");
        }
    }

    #[test]
    fn seasons_and_weather_stay_within_the_budget() {
        for budget in [0.3, 0.5, 1.5] {
            let count: usize = (0..20).map(|seed| shifts(seed, 7305, 0.0, budget).len()).sum();
            let ratio = count as f64 / 400.0 / budget;
            assert!((1.0 / 1.5..1.5).contains(&ratio), "{ratio} times a budget of {budget}");
        }
    }
}
