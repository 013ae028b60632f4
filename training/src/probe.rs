//! How well embeddings separate classes that training never saw, by a linear classifier on held-out streams.

use std::fmt;

use driftline_operators::mining::windows::{Embedded, Windows};
use driftline_operators::record::rounded;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;

use crate::corpus::Labels;

/// As a share of the embeddings' mean square.
const RIDGE: f64 = 1e-4;

/// Each is a balanced accuracy: the mean over classes of the share of windows that are classed rightly.
#[derive(Serialize)]
pub struct Separation {
    of: &'static str,
    chance: f64,
    untrained_encoder: f64,
    trained: f64,
}

type Example = (DVector<f64>, usize);

impl Separation {
    /// Each pair is the training windows and the held-out ones.
    pub fn measure(labels: &Labels, trained: [&Windows; 2], untrained: [&Windows; 2]) -> Self {
        let classes =
            labels.training.iter().chain(&labels.held_out).flatten().max().map_or(1, |last| *last as usize + 1);
        let score = |[training, held_out]: [&Windows; 2]| {
            rounded(accuracy(&examples(training, &labels.training), &examples(held_out, &labels.held_out), classes))
        };
        let chance = rounded(1.0 / classes as f64);
        Self { of: labels.name, chance, untrained_encoder: score(untrained), trained: score(trained) }
    }
}

fn examples(windows: &Windows, labels: &[Vec<u8>]) -> Vec<Example> {
    let example = |window: &Embedded| {
        let values = window.embedding.iter().map(|value| f64::from(*value)).chain([1.0]);
        (DVector::from_vec(values.collect()), labels[window.series][window.end - 1].into())
    };
    windows.embedded.iter().map(example).collect()
}

/// Of ridge regression onto the classes, each of which weighs the same.
fn accuracy(training: &[Example], held_out: &[Example], classes: usize) -> f64 {
    let Some(width) = training.first().map(|(values, _)| values.len()) else { return 0.0 };
    let (mut normal, mut targets) = (DMatrix::zeros(width, width), DMatrix::zeros(width, classes));
    let counts: Vec<_> = (0..classes).map(|class| training.iter().filter(|seen| seen.1 == class).count()).collect();
    for (values, class) in training {
        normal.ger(1.0 / counts[*class] as f64, values, values, 1.0);
        targets.column_mut(*class).axpy(1.0 / counts[*class] as f64, values, 1.0);
    }
    let ridge = DMatrix::identity(width, width) * (RIDGE * normal.trace() / width as f64);
    let Some(weights) = (normal + ridge).cholesky().map(|factors| factors.solve(&targets)) else { return 0.0 };
    let recall = |class: usize| {
        let members = held_out.iter().filter(|seen| seen.1 == class);
        let right = members.clone().filter(|(values, _)| weights.tr_mul(values).imax() == class).count();
        right as f64 / members.count().max(1) as f64
    };
    (0..classes).map(recall).sum::<f64>() / classes as f64
}

impl fmt::Display for Separation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [chance, untrained, trained] =
            [self.chance, self.untrained_encoder, self.trained].map(|share| 100.0 * share);
        write!(formatter, "{} told apart: {trained:.1}%; untrained {untrained:.1}%; chance {chance:.1}%", self.of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_class_counts_as_much_as_a_common_one() {
        let examples = |gap: f64| -> Vec<Example> {
            let example = |index: u32| {
                let class = u32::from(index < 10);
                (DVector::from_vec(vec![gap * f64::from(class) + f64::from(index % 10), 1.0]), class as usize)
            };
            (0..200).map(example).collect()
        };
        assert_eq!(accuracy(&examples(20.0), &examples(20.0), 2), 1.0);
        assert!((accuracy(&examples(20.0), &examples(0.0), 2) - 0.5).abs() < 1e-9);
    }
}
