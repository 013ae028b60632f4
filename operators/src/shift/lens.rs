//! Takes the weather out of a survey's traits, with the encoder's help.
//!
//! A stormy week raises a trait just as a lasting shift would, but it moves the embedding another way. Rehearsals show
//! which way a shift moves it. Whatever else the embedding does is weather, and the trait is regressed on that. The
//! correction averages zero with or without a shift, so it narrows a trait's scatter and leaves its size alone.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::domain::{Survey, Trait};
use crate::stored::rows;

/// An embedding is folded to this width, which keeps the covariance small.
const FOLDED: usize = 32;
/// In surveys: the memories of each column's mean, of the smoothing that favours lasting weather, and of the covariance.
const CENTRE_MEMORY: f32 = 75.0;
const SMOOTHING: f32 = 4.0;
const MEMORY: f32 = 1000.0;
/// The surveys that are learnt before the first rehearsal, and before the first correction.
const FIRST_REHEARSAL: u32 = 30;
const LEAST_LEARNT: f32 = 100.0;
/// Rehearsals grow rarer as they add up: the wait is this share of the surveys so far, within limits.
const WAIT_SHARE: f32 = 0.1;
const SHORTEST_WAIT: f32 = 16.0;
const LONGEST_WAIT: f32 = 150.0;
const REMEMBERED_REHEARSALS: f32 = 16.0;
const REFIT_SURVEYS: u32 = 16;
/// Added to each variance of the embedding, as a share of their mean, and more while there is little to go on.
const RIDGE: f32 = 0.17;
const YOUTH_SURVEYS: f32 = 300.0;
/// A few rehearsed weeks give a rough response, whose error lies along the embedding's own scatter. So that scatter counts
/// this many times.
const DOUBT: f64 = 1.3;

const CONDITION_RIDGE: f32 = 3.0;
/// A survey counts for no more than this many times the embedding's usual departure, so that no hurricane decides.
const WILDEST: f32 = 5.0;
/// In notable changes.
const LARGEST_CORRECTION: f32 = 1.0;

/// A change to rehearse: the frequencies in `band` grow by `e_folds`, and so does the trait at `index`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub index: usize,
    pub band: [f64; 2],
    pub e_folds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Focus {
    /// How far the folded embedding moves for each e-fold of the trait.
    #[serde(with = "rows")]
    response: Vec<f32>,
    rehearsals: f32,
    /// Their product with a survey's departures is the trait's correction. Empty until there is enough to go on.
    #[serde(with = "rows")]
    weights: Vec<f32>,
}

/// Its columns are the folded embedding, then a survey's conditions, then its traits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lens {
    /// The hash of the encoder that all this was learnt through.
    encoder: String,
    #[serde(with = "rows")]
    centre: Vec<f32>,
    #[serde(with = "rows")]
    smoothed: Vec<f32>,
    /// The lower triangle, row by row.
    #[serde(with = "rows")]
    covariance: Vec<f32>,
    /// The mean squared length of the embedding's departure.
    usual: f32,
    learnt: u32,
    next_rehearsal: u32,
    rehearsals: usize,
    /// One for each trait.
    focuses: Vec<Focus>,
}

impl Lens {
    pub fn new(encoder: &str) -> Self {
        Self { encoder: encoder.into(), next_rehearsal: FIRST_REHEARSAL, ..Self::default() }
    }

    pub fn has_encoder_of(&self, other: &Self) -> bool {
        self.encoder == other.encoder
    }

    /// Whether it has begun to correct any trait.
    pub fn is_in_use(&self) -> bool {
        self.focuses.iter().any(|focus| !focus.weights.is_empty())
    }

    /// Corrects a survey by the mean of the encoder's outputs over the same stride, and learns from the two.
    pub fn sharpen(&mut self, survey: &mut Survey, embedding: &[f32]) {
        let has_use = survey.traits.iter().any(|found| found.band.is_some());
        let Some(mut departures) = fold(embedding).filter(|_| has_use) else { return };
        let surveyed = survey.conditions.iter().copied().chain(survey.traits.iter().map(|found| found.value));

        departures.extend(surveyed.map(|value| value as f32));
        if self.centre.len() != departures.len() || self.focuses.len() != survey.traits.len() {
            self.start(&departures, survey.traits.len());
        }
        departures.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value -= centre);

        for (focus, found) in self.focuses.iter().zip(&mut survey.traits) {
            let correction: f32 = focus.weights.iter().zip(&departures).map(|(weight, value)| weight * value).sum();
            let limit = LARGEST_CORRECTION * found.notable as f32;
            found.value += f64::from(correction.clamp(-limit, limit));
        }
        self.learn(&departures);
        if self.learnt as f32 >= LEAST_LEARNT && self.learnt.is_multiple_of(REFIT_SURVEYS) {
            for index in 0..self.focuses.len() {
                self.focuses[index].weights = self.fit(index).unwrap_or_default();
            }
        }
    }

    /// The change to rehearse, if one is due. Traits take turns.
    pub fn wanted(&self, survey: &Survey) -> Option<Change> {
        let change =
            |(index, found): (usize, &Trait)| Some(Change { index, band: found.band?, e_folds: found.notable });
        let changes = survey.traits.iter().enumerate().filter_map(change);
        let is_due = self.learnt >= self.next_rehearsal && self.focuses.len() == survey.traits.len();
        changes.clone().nth(self.rehearsals.checked_rem(changes.count())?).filter(|_| is_due)
    }

    /// Takes how far a rehearsal moved a window's embedding.
    pub fn rehearsed(&mut self, change: Change, moved: &[f32]) {
        // Streams that began together must not all rehearse together. The low bits of their data are as good as dice.
        let stagger = self.centre.last().map_or(0, |centre| centre.to_bits() % 16);
        let wait = (WAIT_SHARE * self.learnt as f32).clamp(SHORTEST_WAIT, LONGEST_WAIT) as u32;
        (self.next_rehearsal, self.rehearsals) = (self.learnt + wait + stagger, self.rehearsals + 1);

        let (Some(moved), Some(focus)) = (fold(moved), self.focuses.get_mut(change.index)) else { return };
        focus.rehearsals = (focus.rehearsals + 1.0).min(REMEMBERED_REHEARSALS);
        focus.response.resize(FOLDED, 0.0);
        for (response, moved) in focus.response.iter_mut().zip(moved) {
            *response += (moved / change.e_folds as f32 - *response) / focus.rehearsals;
        }
    }

    fn start(&mut self, columns: &[f32], traits: usize) {
        *self = Self {
            centre: columns.into(),
            smoothed: vec![0.0; columns.len()],
            covariance: vec![0.0; columns.len() * (columns.len() + 1) / 2],
            focuses: vec![Focus::default(); traits],
            ..Self::new(&self.encoder)
        };
    }

    fn learn(&mut self, departures: &[f32]) {
        self.learnt += 1;
        let (count, square) = (self.learnt as f32, departures[..FOLDED].iter().map(|it| it * it).sum::<f32>());
        let limit = if self.learnt < FIRST_REHEARSAL { square } else { WILDEST * WILDEST * self.usual };
        let share = if square > limit { (limit / square).sqrt() } else { 1.0 };
        self.usual += (square.min(limit) - self.usual) / count.min(MEMORY);
        for ((centre, smoothed), departure) in self.centre.iter_mut().zip(&mut self.smoothed).zip(departures) {
            *centre += departure / count.min(CENTRE_MEMORY);
            *smoothed += (share * departure - *smoothed) / SMOOTHING;
        }
        let smoothed = &self.smoothed;
        let products =
            smoothed.iter().enumerate().flat_map(|(row, one)| smoothed[..=row].iter().map(move |it| one * it));
        let weight = count.min(MEMORY).recip();
        self.covariance.iter_mut().zip(products).for_each(|(entry, product)| *entry += weight * (product - *entry));
    }

    /// The weights that cancel as much of one trait's scatter as can be done without cancelling a shift.
    fn fit(&self, index: usize) -> Option<Vec<f32>> {
        let response = &self.focuses[index].response;
        if response.is_empty() {
            return None;
        }
        // The columns that can explain the trait, and then the trait itself.
        let (others, count) = (self.centre.len() - self.focuses.len(), self.learnt as f32);
        let column = |at: usize| if at == others { others + index } else { at };
        let entry = |row: usize, other: usize| self.covariance[row * (row + 1) / 2 + other];
        let mut covariance = DMatrix::from_fn(others + 1, others + 1, |one, other| {
            f64::from(entry(column(one.max(other)), column(one.min(other))))
        });
        covariance.view_mut((0, 0), (FOLDED, FOLDED)).scale_mut(DOUBT);
        let mean_variance = (0..FOLDED).map(|at| entry(at, at)).sum::<f32>() / FOLDED as f32;
        let ridges = [RIDGE * (1.0 + YOUTH_SURVEYS / count) * mean_variance, CONDITION_RIDGE / count];
        (0..others).for_each(|at| covariance[(at, at)] += f64::from(ridges[usize::from(at >= FOLDED)]));

        let mut shift = DVector::from_fn(others + 1, |at, _| response.get(at).map_or(0.0, |it| f64::from(*it)));
        shift[others] = 1.0;
        // The baseline allows for the conditions by itself, so the correction is only what the embedding adds to them.
        let (with, without) = (steadiest(&covariance, &shift, 0)?, steadiest(&covariance, &shift, FOLDED)?);
        let mut weights = vec![0.0; self.centre.len()];
        (with - without).iter().enumerate().for_each(|(at, weight)| weights[column(at)] = *weight as f32);
        weights.iter().all(|weight| weight.is_finite()).then_some(weights)
    }
}

/// The mix of the columns from `first` on that scatters least among those that `shift` moves by one: Fisher's
/// discriminant.
fn steadiest(covariance: &DMatrix<f64>, shift: &DVector<f64>, first: usize) -> Option<DVector<f64>> {
    let shift = shift.rows_range(first..).into_owned();
    let weights = covariance.view_range(first.., first..).cholesky()?.solve(&shift);
    Some((&weights / weights.dot(&shift)).insert_rows(0, first, 0.0))
}

/// `None` for values so large that their products might overflow.
fn fold(embedding: &[f32]) -> Option<Vec<f32>> {
    let folded: Vec<f32> = (0..FOLDED).map(|at| embedding.iter().skip(at).step_by(FOLDED).sum()).collect();
    folded.iter().all(|value| value.abs() < 1e12).then_some(folded)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The mean and standard deviation of a trait in the two weeks after it rises by 1, over many streams. Weather of
    /// unit size moves the trait, and shows in the embedding by `insight`.
    fn after_a_shift(insight: f32) -> (f64, f64) {
        let mut values = Vec::new();
        for seed in 0..20 {
            let (mut rng, mut lens) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), Lens::new("encoder"));
            let mut normal = || rng.sample::<f32, _>(rand_distr::StandardNormal);
            for day in 0..614 {
                let (weather, shift) = (normal(), f32::from(day >= 600));
                let embedding = [shift + weather, insight * weather, 0.0].map(|value| value + 0.1 * normal());
                let found =
                    Trait { name: "size", value: (shift + weather).into(), notable: 2.0, band: Some([0.0, 0.5]) };
                let mut survey = Survey { traits: vec![found], conditions: vec![normal().into()] };
                lens.sharpen(&mut survey, &embedding);
                if let Some(change) = lens.wanted(&survey) {
                    lens.rehearsed(change, &[change.e_folds as f32, 0.0, 0.0]);
                }
                values.extend((day >= 600).then_some(survey.traits[0].value));
            }
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
    }

    #[test]
    fn it_takes_out_the_weather_that_the_encoder_sees_and_leaves_the_shift() {
        let (seeing, blind) = (after_a_shift(1.0), after_a_shift(0.0));
        assert!((0.8..1.2).contains(&seeing.0) && (0.8..1.2).contains(&blind.0), "{seeing:?}, {blind:?}");
        assert!(seeing.1 < 0.7 && (0.85..1.15).contains(&blind.1), "{seeing:?}, {blind:?}");
    }
}
