//! Spikes and steps, by intervention analysis.
//!
//! Each leaves a known trace in the innovations. A few readings after an odd one, the traces are fitted and taken out.
//! The evidence is how much likelier the rest is as water: a squall leaves the water rough, and a fault does not.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};
use nalgebra::{SMatrix, SVector};
use serde::{Deserialize, Serialize};

use super::Suspicion;
use super::habit::Habit;
use super::motion::{Miss, Recent};
use super::stepwise::Stepwise;
use super::volatility::Volatility;
use crate::tide::evidence::{Sample, Span};
use crate::tide::hours;
use crate::tide::mean_level::MeanLevel;
use crate::tide::predictor::{Lags, Predictor};

const ODD_SIGMAS: f32 = 3.5;
/// How many readings after an odd one the closer looks are taken.
const LOOKS: [u32; 4] = [4, 7, 14, 27];
/// The readings that are searched, and the readings before them that say how rough the water was.
const SEARCHED: usize = 32;
const CONTEXT: usize = 24;

const SPIKE_NATS: f32 = 35.0;
/// Water makes the odd lone spike, but seldom several of one size. So a second and a third are each worth this much.
const REPEAT_NATS: f32 = 7.5;
/// A ship draws the water down and a squall piles it up, so spikes to both sides are worth up to this much more.
const BOTH_SIDES_NATS: f32 = 11.0;
/// Close readings catch more of the water's brief moves, so each e-fold by which they are closer than an hour costs this.
const CLOSENESS_NATS: f32 = 4.2;
/// A departure to one side that lasts this long is water, as when a hurricane fills a bay between hourly readings.
const SWELL: Time = HOUR;
const FURTHER_SPIKE_NATS: f32 = 5.0;
const MOST_SPIKES: usize = 7;
const FAINTEST_SIGMAS: f32 = 2.2;
const STEP_NATS: f32 = 23.5;
/// The evidence in each e-fold by which the water is calm after a step, and in each standard deviation by which the
/// step has left it away from its mean.
const CALM_NATS: f32 = 13.0;
const AWAY_NATS: f32 = 4.0;
/// The evidence that is worth one unit of strength.
const UNIT_NATS: f32 = 10.0;
/// The readings that must follow before a spike or a step is judged.
const AFTER_SPIKE: usize = 3;
const AFTER_STEP: usize = 10;
/// Smaller errors harm nobody, and boats make them.
const LEAST_METRES: f32 = 0.07;
/// Water makes small jumps far more often than large ones, so each e-fold of size from here is worth some evidence.
const TYPICAL_METRES: f32 = 0.15;
const SPIKE_SIZE_NATS: f32 = 4.0;
/// Beyond this size each e-fold of a lone spike is worth more again. A seiche never comes alone.
const GROSS_METRES: f32 = 0.5;
const GROSS_NATS: f32 = 12.0;
const STEP_SIZE_NATS: f32 = 5.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jumps {
    /// A bit for each of the last readings, set if it was odd and no look was already due.
    odd: u32,
    pub spikes: Option<Suspicion>,
    pub step: Option<Suspicion>,
    spike_habit: Habit,
    step_habit: Habit,
}

impl Jumps {
    /// Call as each sample is added. Returns a fault when it is first proven. Samples up to `after` are not searched.
    pub fn push(
        &mut self,
        miss: Option<Miss>,
        samples: &VecDeque<Sample>,
        predictor: &Predictor,
        mean_level: &MeanLevel,
        cadence: Time,
        after: Time,
    ) -> Option<Fault> {
        let is_odd = miss.is_some_and(|miss| miss.sigmas.abs() > ODD_SIGMAS);
        self.odd = self.odd << 1 | u32::from(is_odd && self.odd & 1 == 0);
        if LOOKS.iter().all(|look| self.odd >> look & 1 == 0) || samples.len() < SEARCHED + CONTEXT {
            return None;
        }
        let recent = Recent::of(samples, SEARCHED + CONTEXT, cadence);
        let search = Search::new(&recent, predictor, after);
        let found = [search.spikes(&predictor.spike_trace(), cadence), search.step(&predictor.filter, mean_level)];
        let (_, mut found) = found.into_iter().flatten().max_by(|one, other| one.0.total_cmp(&other.0))?;

        let (latest, habit) = match found.fault {
            Fault::Spike => (&mut self.spikes, &mut self.spike_habit),
            _ => (&mut self.step, &mut self.step_habit),
        };
        found.strength = habit.discount(found.span.from, found.strength);
        let is_same = |old: Suspicion| match found.fault {
            Fault::Spike => old.span.to >= found.span.to,
            _ => old.span.from >= found.span.from,
        };
        let known = latest.is_some_and(|old| old.strength >= 1.0 && is_same(old));
        found.record(latest);
        (found.strength >= 1.0 && !known).then_some(found.fault)
    }
}

fn e_folds(metres: f32) -> f32 {
    (metres.abs() / TYPICAL_METRES).max(0.1).ln()
}

type Readings = SVector<f32, SEARCHED>;

struct Search<'a> {
    samples: &'a [Sample],
    /// In units of their usual size, with the weight that scaled each.
    innovations: Readings,
    weights: Readings,
    before: Volatility,
    as_water: f32,
    first: usize,
}

impl<'a> Search<'a> {
    fn new(recent: &'a Recent, predictor: &Predictor, after: Time) -> Self {
        let (all, samples) = (recent.scaled_innovations(predictor), &recent.samples[CONTEXT..]);
        let before = Volatility::after(&all[..CONTEXT]);
        Self {
            samples,
            innovations: Readings::from_row_slice(&all[CONTEXT..]),
            weights: Readings::from_fn(|index, _| 1.0 / samples[index].roughness),
            before,
            as_water: before.cost(&all[CONTEXT..]),
            first: recent.samples[CONTEXT - 1..].partition_point(|sample| sample.time <= after),
        }
    }

    /// What a metre of `trace`, from `index` on, adds to the innovations.
    fn shape(&self, trace: &Lags, index: usize) -> Readings {
        let mut shape = Readings::zeros();
        shape.as_mut_slice()[index..].copy_from_slice(&trace.as_slice()[..SEARCHED - index]);
        shape.component_mul(&self.weights)
    }

    /// How much likelier the readings are as water once only `left` remains of their innovations.
    fn nats(&self, left: Readings) -> f32 {
        self.as_water - self.before.cost(left.as_slice())
    }

    /// The evidence in nats, and the case.
    ///
    /// A sound reading between two spikes looks like a spike itself. So too many are chosen by least squares, and then
    /// dropped one at a time.
    fn spikes(&self, trace: &Lags, cadence: Time) -> Option<(f32, Suspicion)> {
        let mut system = SMatrix::<f32, SEARCHED, SEARCHED>::zeros();
        let candidates = self.first..SEARCHED - AFTER_SPIKE;
        candidates.clone().for_each(|index| system.set_column(index, &self.shape(trace, index)));
        let mut fit = Stepwise::new(&system, &self.innovations);
        while fit.chosen().count() < MOST_SPIKES && fit.add_best(candidates.clone(), FAINTEST_SIGMAS) {}

        let mut best = None::<(f32, Readings)>;
        while let Some(further) = fit.chosen().count().checked_sub(1) {
            let nats = self.nats(self.innovations - system * fit.sizes()) - FURTHER_SPIKE_NATS * further as f32;
            best = best.filter(|best| best.0 > nats).or(Some((nats, fit.sizes())));
            fit.drop_weakest();
        }
        let (nats, sizes) = best?;
        let metres = sizes[sizes.iamax()];
        let is_clear = |size: &f32| size.abs() >= 0.3 * metres.abs();
        let (first, last) = (sizes.iter().position(is_clear)?, sizes.as_slice().iter().rposition(is_clear)?);
        let repeats = sizes.iter().filter(|size| size.abs() >= 0.5 * metres.abs()).count().min(3) - 1;
        let gross_nats = if first == last { GROSS_NATS * (metres.abs() / GROSS_METRES).max(1.0).ln() } else { 0.0 };
        let size_nats = SPIKE_SIZE_NATS * e_folds(metres) + gross_nats;
        let both_sides = 1.0 - sizes.sum().abs() / sizes.abs().sum();
        let needed = SPIKE_NATS - CLOSENESS_NATS * (hours(cadence) as f32).max(0.1).ln();
        let margin = nats + size_nats + REPEAT_NATS * repeats as f32 + BOTH_SIDES_NATS * both_sides - needed;
        let margin = if self.is_swinging(&sizes, first) || self.is_swell(&sizes) { -UNIT_NATS } else { margin };
        Some((nats, self.case(Fault::Spike, first..=last, metres, margin)))
    }

    /// Whether the largest spike is part of a long run to one side.
    fn is_swell(&self, sizes: &Readings) -> bool {
        let peak = sizes.iamax();
        let is_part = |index: &usize| sizes[*index] / sizes[peak] > 0.3;
        let (first, last) = ((0..peak).rev().take_while(is_part).last(), (peak..SEARCHED).take_while(is_part).last());
        self.samples[last.unwrap_or(peak)].time - self.samples[first.unwrap_or(peak)].time >= SWELL
    }

    /// Whether the water, without the spikes, still swings by a good part of their size, as in a tsunami.
    fn is_swinging(&self, sizes: &Readings, first: usize) -> bool {
        let mended = |index: usize| self.samples[index].detided() as f32 - sizes[index];
        let least = |index: usize| (0.15 * sizes.amax()).max(5.0 * self.samples[index].roughness);
        let swings =
            (first.max(3) - 2..SEARCHED).filter(|&index| (mended(index) - mended(index - 1)).abs() > least(index));
        let (swings, in_a_row) = (swings.count(), sizes.as_slice().windows(2).any(|pair| pair[0] * pair[1] != 0.0));
        in_a_row && swings >= 3
    }

    /// A step has no strength until enough readings follow it.
    fn step(&self, trace: &Lags, mean_level: &MeanLevel) -> Option<(f32, Suspicion)> {
        let fits = (self.first..SEARCHED).map(|index| {
            let shape = self.shape(trace, index);
            let metres = shape.dot(&self.innovations) / shape.norm_squared();
            (index, metres, self.innovations - shape * metres)
        });
        let (index, metres, left) =
            fits.min_by(|one, other| one.2.norm_squared().total_cmp(&other.2.norm_squared()))?;
        let nats = self.nats(left);
        let following = SEARCHED - index;
        let roughness = left.rows(index, following).norm() / (following as f32).sqrt();
        let level = self.samples[index..].iter().map(Sample::detided).sum::<f64>() / following as f64;
        let away = ((level - mean_level.metres()) / mean_level.usual_residual()) as f32 * metres.signum();
        let evidence = nats + STEP_SIZE_NATS * e_folds(metres).min(0.7) - CALM_NATS * roughness.max(0.4).ln()
            + AWAY_NATS * away.clamp(-3.0, 3.0);
        let margin = if following > AFTER_STEP { evidence - STEP_NATS } else { -UNIT_NATS };
        Some((nats, self.case(Fault::Offset, index..=SEARCHED - 1, metres, margin)))
    }

    /// `margin` is the evidence beyond what is needed, in nats.
    fn case(&self, fault: Fault, indices: RangeInclusive<usize>, metres: f32, margin: f32) -> Suspicion {
        let span = Span { from: self.samples[*indices.start()].time, to: self.samples[*indices.end()].time };
        let strength = (1.0 + margin / UNIT_NATS).min((metres / LEAST_METRES).powi(4)).clamp(0.0, 100.0).into();
        Suspicion { fault, span, metres: metres.into(), strength }
    }
}
