//! One candidate codebook: clusters a sample of the windows, verifies each pattern, and does what the planner says.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::windows::Embedded;
use super::{Task, kmeans};
use crate::domain::Steps;
use crate::model::nearest;
use crate::planner::{Action, Planner, Round, Trial};
use crate::record::rounded;
use crate::time::{SECOND, Time};

/// A centroid that rests on fewer training windows is sparse. They overlap, so this is about three separate ones.
pub const LEAST_WINDOWS: usize = 20;
/// What one request for more windows may draw.
const MOST_DRAWN: usize = 3 * LEAST_WINDOWS;
/// A pattern fails if most of these do.
const TYPICAL_WINDOWS: usize = 5;
/// A verifier sees this many window lengths: the window, and its history.
const SPANS_SHOWN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Pruned,
    /// The domain has no physics.
    Unverified,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Pattern {
    /// Its place in the codebook, unless it was pruned.
    pub cluster: Option<usize>,
    pub result: Outcome,
    /// Of its most typical window.
    pub description: String,
    /// The training windows near it, how many of those were drawn on request, and whether they are still too few.
    pub windows: usize,
    pub drawn: usize,
    pub too_few: bool,
    /// Of the first sample.
    pub share: f64,
    pub typical_windows: usize,
    pub typical_failed: usize,
    pub rounds: Vec<Round>,
}

pub struct Candidate {
    /// One for each pattern, the pruned among them.
    pub centroids: Vec<Vec<f32>>,
    pub patterns: Vec<Pattern>,
}

impl Candidate {
    pub fn kept(&self) -> Vec<Vec<f32>> {
        let kept = self.centroids.iter().zip(&self.patterns).filter(|(_, pattern)| pattern.cluster.is_some());
        kept.map(|(centroid, _)| centroid.clone()).collect()
    }

    /// Whether it belongs to a pattern that was kept.
    pub fn is_sound(&self, window: &Embedded) -> bool {
        self.patterns[nearest(&self.centroids, &window.embedding).0].cluster.is_some()
    }
}

pub fn points<'a>(windows: &[&'a Embedded]) -> Vec<&'a [f32]> {
    windows.iter().map(|window| &window.embedding[..]).collect()
}

/// Each cluster's windows, nearest first.
fn members<'a>(windows: &[&'a Embedded], centroids: &[Vec<f32>]) -> Vec<Vec<&'a Embedded>> {
    let mut assigned: Vec<_> = windows.iter().map(|window| (nearest(centroids, &window.embedding), *window)).collect();
    assigned.sort_by(|((_, left), _), ((_, right), _)| left.total_cmp(right));
    let mut members = vec![Vec::new(); centroids.len()];
    assigned.into_iter().for_each(|((cluster, _), window)| members[cluster].push(window));
    members
}

pub struct Examiner<'a> {
    pub task: &'a Task<'a>,
    /// What is clustered first, and what more can be drawn from.
    pub sample: &'a [&'a Embedded],
    pub pool: &'a [&'a Embedded],
    /// By series, end and reach. Candidates share many of their typical windows.
    pub judged: BTreeMap<(usize, usize, usize), (String, Trial)>,
}

impl Examiner<'_> {
    pub fn examine(&mut self, mut centroids: Vec<Vec<f32>>) -> Candidate {
        let count = centroids.len();
        let (mut training, mut planners) = (self.sample.to_vec(), vec![Planner::default(); count]);
        let (mut patterns, mut drawn, mut are_free) = (vec![None; count], vec![0; count], vec![true; count]);
        let mut has_been_drawn = BTreeSet::new();
        while planners.iter().any(|planner| !planner.is_done()) {
            // A centroid that has been judged stays where it was judged.
            kmeans::settle(&points(&training), &mut centroids, |cluster| are_free[cluster]);
            for (cluster, windows) in members(&training, &centroids).iter().enumerate() {
                let planner = &mut planners[cluster];
                if !planner.is_done() {
                    patterns[cluster] = Some(self.try_pattern(windows, planner));
                }
                are_free[cluster] = planner.rounds().last().is_some_and(|round| round.action == Action::MoreWindows);
            }
            if are_free.contains(&true) {
                for (cluster, near) in members(self.pool, &centroids).into_iter().enumerate() {
                    let unused = near.into_iter().filter(|window| has_been_drawn.insert((window.series, window.end)));
                    let before = training.len();
                    training.extend(unused.take(if are_free[cluster] { MOST_DRAWN } else { 0 }));
                    drawn[cluster] += training.len() - before;
                }
            }
        }

        let (mut places, mut patterns) = (0.., patterns.into_iter().flatten().collect::<Vec<Pattern>>());
        for ((pattern, sampled), drawn) in patterns.iter_mut().zip(members(self.sample, &centroids)).zip(drawn) {
            pattern.cluster = if pattern.result == Outcome::Pruned { None } else { places.next() };
            (pattern.share, pattern.drawn) = (rounded(sampled.len() as f64 / self.sample.len() as f64), drawn);
        }
        Candidate { centroids, patterns }
    }

    /// One round. `windows` are the pattern's, nearest first.
    fn try_pattern(&mut self, windows: &[&Embedded], planner: &mut Planner) -> Pattern {
        let typical = self.typical(windows);
        let judged: Vec<_> = typical.iter().map(|window| self.judge(window, planner.reach())).collect();
        let failures: Vec<_> = judged.iter().map(|(_, trial)| trial).filter(|trial| !trial.failed.is_empty()).collect();
        let failed: BTreeSet<_> = match failures.len() {
            _ if windows.is_empty() => ["empty"].into(),
            count if 2 * count > judged.len() => failures.iter().flat_map(|trial| trial.failed.clone()).collect(),
            _ => BTreeSet::new(),
        };
        let trial = Trial {
            window: judged.first().map_or(0, |(_, trial)| trial.window),
            failed: failed.into_iter().collect(),
            can_lengthen: failures.iter().any(|trial| trial.can_lengthen),
            is_sparse: windows.len() < LEAST_WINDOWS,
        };
        let result = match planner.decide(&trial) {
            Action::Reject => Outcome::Pruned,
            _ if self.task.verifier.is_none() => Outcome::Unverified,
            _ => Outcome::Passed,
        };
        Pattern {
            cluster: None,
            result,
            description: judged.first().map_or("No window lies near it.".into(), |(words, _)| words.clone()),
            windows: windows.len(),
            drawn: 0,
            too_few: trial.is_sparse,
            share: 0.0,
            typical_windows: typical.len(),
            typical_failed: failures.len(),
            rounds: planner.rounds().into(),
        }
    }

    /// The nearest that do not overlap, so that one event does not get every vote.
    fn typical<'a>(&self, windows: &[&'a Embedded]) -> Vec<&'a Embedded> {
        let mut typical: Vec<&Embedded> = Vec::new();
        for window in windows {
            let overlaps = |other: &&Embedded| {
                other.series == window.series && other.end.abs_diff(window.end) < self.task.manifest.window
            };
            if typical.len() < TYPICAL_WINDOWS && !typical.iter().any(overlaps) {
                typical.push(window);
            }
        }
        typical
    }

    fn judge(&mut self, window: &Embedded, reach: usize) -> (String, Trial) {
        let (task, length) = (self.task, self.task.manifest.window);
        let shown = |length| task.training.series[window.series].slice(window.end.saturating_sub(length)..window.end);
        let judge = || match task.verifier {
            Some(verifier) => verifier.try_window(&shown(SPANS_SHOWN * length), length, reach),
            None => {
                let window = (length as f64 * task.manifest.step_seconds * SECOND as f64) as Time;
                (describe_inputs(task, &shown(length)), Trial { window, ..Trial::default() })
            }
        };
        self.judged.entry((window.series, window.end, reach)).or_insert_with(judge).clone()
    }
}

/// For a domain that cannot describe its own windows.
fn describe_inputs(task: &Task, steps: &Steps) -> String {
    let inputs = &task.manifest.inputs;
    let ranges = inputs.iter().enumerate().map(|(index, input)| {
        let values = || steps.features.iter().skip(index).step_by(inputs.len()).copied();
        let (least, most) = (values().fold(f32::MAX, f32::min), values().fold(f32::MIN, f32::max));
        format!("{} {least:.2} to {most:.2} ({})", input.name, input.unit)
    });
    format!("Its inputs span: {}.", ranges.collect::<Vec<_>>().join("; "))
}

#[cfg(test)]
mod tests {
    use super::super::windows::Windows;
    use super::*;
    use crate::domain::{Case, Finding, Quality, Verifier};
    use crate::model::Manifest;

    /// Windows near 100 never pass, and those near 200 pass when longer.
    struct ByValue;

    impl Verifier for ByValue {
        fn try_case(&self, _: &Case, _: usize) -> Result<(Finding, Trial), String> {
            Err("it judges only windows".into())
        }

        fn try_window(&self, steps: &Steps, _: usize, reach: usize) -> (String, Trial) {
            let fails = matches!((steps.features[0] as u32 / 100, reach), (1, _) | (2, 0));
            (
                String::new(),
                Trial { failed: fails.then_some("fit").into_iter().collect(), can_lengthen: true, ..Trial::default() },
            )
        }
    }

    #[test]
    fn patterns_are_retried_pruned_or_given_more_windows() {
        // Each region's place, and its windows in the sample and in the pool.
        let regions = [(0, 30, 30), (100, 30, 30), (200, 30, 30), (300, 5, 90), (400, 5, 3)];
        let (mut series, mut embedded, mut is_sampled) = (Vec::new(), Vec::new(), Vec::new());
        for (place, sampled, pooled) in regions {
            for number in 0..sampled + pooled {
                let embedding = vec![place as f32 + number as f32 / 10.0];
                series.push(Steps { features: embedding.clone(), quality: vec![Quality::Observed] });
                embedded.push(Embedded { series: embedded.len(), end: 1, embedding });
                is_sampled.push(number < sampled);
            }
        }
        let manifest = Manifest::for_tests(1, &[]);
        let (training, verifier) = (&Windows { series: &series, embedded }, Some(&ByValue as &dyn Verifier));
        let task = Task {
            manifest: &manifest,
            verifier,
            training,
            held_out: training,
            present_count: 5,
            online: None,
            seed: 0,
        };
        let (sample, pool): (Vec<_>, Vec<_>) = training.embedded.iter().partition(|window| is_sampled[window.series]);
        let mut examiner = Examiner { task: &task, sample: &sample, pool: &pool, judged: BTreeMap::new() };
        let candidate = examiner.examine(regions.map(|(place, ..)| vec![place as f32]).into());

        let course = |pattern: &Pattern| {
            let actions: Vec<_> = pattern.rounds.iter().map(|round| round.action).collect();
            (pattern.cluster, actions, pattern.drawn, pattern.too_few)
        };
        use Action::*;
        let expected = [
            (Some(0), vec![Accept], 0, false),
            (None, vec![LongerWindow, LongerWindow, Reject], 0, false),
            (Some(1), vec![LongerWindow, Accept], 0, false),
            (Some(2), vec![MoreWindows, Accept], 60, false),
            (Some(3), vec![MoreWindows, Accept], 3, true),
        ];
        assert_eq!(candidate.patterns.iter().map(course).collect::<Vec<_>>(), expected);
        assert!((candidate.kept()[2][0] - 303.2).abs() < 1e-3, "the drawn windows move their centroid");
    }
}
