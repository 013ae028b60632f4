//! Scores on held-out streams, beside chance and beside an encoder that was never trained.

use std::fmt;

use burn::prelude::*;
use rayon::prelude::*;
use serde::Serialize;

use crate::learner::Learner;
use crate::objectives::{self, Outcome};
use crate::sampler::{Batch, Sampler};
use crate::tensors::values;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Score {
    pub loss: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub objective: String,
    pub learnt_weight: f64,
    pub chance: Score,
    pub untrained_encoder: Score,
    pub trained: Score,
}

#[derive(Serialize)]
pub struct Evaluation(pub Vec<Comparison>);

impl Evaluation {
    /// Scores each contender on the same batches.
    pub fn new(trained: &Learner, untrained_encoder: &Learner, mut held_out: Sampler, batches: usize) -> Self {
        // Batches are drawn in order and dropped once scored: all of them together can take a gigabyte.
        let score = |(number, batch): (usize, Batch)| {
            let outcomes = [objectives::chance(&batch), untrained_encoder.outcomes(&batch), trained.outcomes(&batch)];
            (number, outcomes)
        };
        let drawn = (0..batches).map(|number| (number, held_out.batch(&Device::flex())));
        let mut scored: Vec<_> = drawn.par_bridge().map(score).collect();
        scored.sort_by_key(|(number, _)| *number);
        let weights = values(trained.heads.weights());
        let [chance, untrained_encoder, trained] = [0, 1, 2]
            .map(|contender| mean_scores(scored.iter().map(|(_, outcomes)| &outcomes[contender][..]).collect()));
        let compare = |(index, objective): (usize, String)| Comparison {
            objective,
            learnt_weight: rounded(weights[index].into()),
            chance: chance[index],
            untrained_encoder: untrained_encoder[index],
            trained: trained[index],
        };
        Self(objectives::names(&held_out).enumerate().map(compare).collect())
    }
}

/// From the outcomes of each batch.
fn mean_scores(outcomes: Vec<&[Outcome]>) -> Vec<Score> {
    let mean = |parts| rounded(Tensor::<1>::cat(parts, 0).mean().into_scalar());
    let score = |objective: usize| {
        let outcomes = outcomes.iter().map(|outcomes| &outcomes[objective]);
        let accuracies: Option<_> = outcomes.clone().map(|outcome| outcome.accuracy.clone()).collect();
        Score { loss: mean(outcomes.map(|outcome| outcome.loss.clone()).collect()), accuracy: accuracies.map(mean) }
    };
    (0..outcomes[0].len()).map(score).collect()
}

/// To four decimals, since the figures are for people.
fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let accuracy = self.accuracy.map(|share| format!(" ({:.1}%)", 100.0 * share)).unwrap_or_default();
        formatter.pad(&format!("{:.3}{accuracy}", self.loss))
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut row = |cells: [&dyn fmt::Display; 4]| {
            writeln!(formatter, "{:26}{:16}{:20}{}", cells[0], cells[1], cells[2], cells[3])
        };
        row([&"held-out loss (accuracy)", &"chance", &"untrained encoder", &"trained"])?;
        self.0.iter().try_for_each(|line| row([&line.objective, &line.chance, &line.untrained_encoder, &line.trained]))
    }
}
