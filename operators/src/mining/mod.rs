//! From windows to a codebook of verified patterns, for the trainer and the engine alike. See `docs/patterns.md`.

mod baseline;
pub mod kmeans;
pub mod neighbours;
mod patterns;
pub mod proposal;
pub mod schedule;
mod sweep;
pub mod windows;

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::Serialize;

use self::patterns::{Candidate, Examiner, points};
pub use self::patterns::{Outcome, Pattern};
use self::sweep::{Entry, Start};
use self::windows::{Embedded, Windows};
use crate::domain::Verifier;
use crate::model::{Baseline, Codebook, Manifest, ModelError};

/// Half of the training windows are clustered, up to this many. The planner draws on the rest.
const MOST_SAMPLED: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum MiningError {
    #[error("there are {0} sound windows, or too few that differ, to mine\n  help: wait for more streams or history")]
    TooFewWindows(usize),
    #[error(
        "next to no pattern passed verification, on {0}\n  help: look for a fault or a wrong unit that most streams share"
    )]
    NothingPassed(String),
    #[error(transparent)]
    Model(#[from] ModelError),
}

pub struct Task<'a> {
    pub manifest: &'a Manifest,
    /// `None` for a domain without physics.
    pub verifier: Option<&'a dyn Verifier>,
    pub training: &'a Windows<'a>,
    pub held_out: &'a Windows<'a>,
    /// The number of clusters to keep to, unless another does better.
    pub present_count: usize,
    /// The engine's online centroids, which compete as one more start.
    pub online: Option<&'a [Vec<f32>]>,
    pub seed: u64,
}

pub struct Mined {
    pub codebook: Codebook,
    pub baseline: Baseline,
    pub report: Report,
    chosen: Candidate,
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    pub summary: String,
    pub verified: bool,
    /// The count that was chosen, before pruning.
    pub clusters: usize,
    pub start: Start,
    pub training_windows: usize,
    pub held_out_windows: usize,
    pub sweep: Vec<Entry>,
    pub patterns: Vec<Pattern>,
}

impl Task<'_> {
    /// `earlier` supplies the thresholds that the held-out windows are too few to show.
    pub fn mine(&self, earlier: Option<&Baseline>) -> Result<Mined, MiningError> {
        let too_few = || MiningError::TooFewWindows(self.windows().count());
        let (mut candidates, sweep) = self.sweep();
        let Some(index) = sweep::choose(&sweep, self.present_count) else {
            let rounds = candidates.first().ok_or_else(too_few)?.patterns.iter().flat_map(|pattern| &pattern.rounds);
            let checks: BTreeSet<_> = rounds.flat_map(|round| round.failed.clone()).collect();
            return Err(MiningError::NothingPassed(Vec::from_iter(checks).join(", ")));
        };
        let (chosen, Entry { clusters, start, pruned, too_few: sparse, .. }) =
            (candidates.swap_remove(index), sweep[index].clone());

        let centroids = chosen.kept();
        let radius = kmeans::distance(&centroids, sound(&chosen, self.training)) as f32;
        let codebook = Some(Codebook { centroids, radius }).filter(|_| radius > 0.0).ok_or_else(too_few)?;
        let baseline = baseline::measure(self, &codebook, |window| chosen.is_sound(window), earlier);
        let verification = match self.verifier {
            Some(_) => format!("{} passed verification and {pruned} were pruned", clusters - pruned),
            None => "none was verified, since this kind of pipeline has no physics".into(),
        };
        let report = Report {
            summary: format!("Of {clusters} patterns, {verification}; {sparse} of those kept have too few windows."),
            verified: self.verifier.is_some(),
            clusters,
            start,
            training_windows: self.training.embedded.len(),
            held_out_windows: self.held_out.embedded.len(),
            sweep,
            patterns: chosen.patterns.clone(),
        };
        Ok(Mined { codebook, baseline: baseline.ok_or_else(too_few)?, report, chosen })
    }

    fn sweep(&self) -> (Vec<Candidate>, Vec<Entry>) {
        let (mut rng, mut shuffled) = (ChaCha8Rng::seed_from_u64(self.seed), Vec::from_iter(&self.training.embedded));
        shuffled.shuffle(&mut rng);
        let (sample, pool) = shuffled.split_at(MOST_SAMPLED.min(shuffled.len() / 2));
        let mut examiner = Examiner { task: self, sample, pool, judged: Default::default() };

        let counts = BTreeSet::from_iter(sweep::COUNTS.into_iter().chain([self.present_count]));
        let fresh = counts.into_iter().filter_map(|count| kmeans::spread(&points(sample), count, &mut rng));
        let online = self.online.filter(|_| !sample.is_empty()).map(|centroids| (Start::Online, centroids.to_vec()));
        let examine = |(start, centroids)| {
            let candidate = examiner.examine(centroids);
            let entry =
                Entry::new(&candidate, start, kmeans::distance(&candidate.kept(), sound(&candidate, self.held_out)));
            (candidate, entry)
        };
        fresh.map(|centroids| (Start::Fresh, centroids)).chain(online).map(examine).unzip()
    }

    fn windows(&self) -> impl Iterator<Item = &Embedded> {
        self.training.embedded.iter().chain(&self.held_out.embedded)
    }

    /// Over all windows, as the engine would assign them.
    fn count_by_cluster(&self, codebook: &Codebook) -> Vec<f64> {
        let mut counts = vec![0.0; codebook.centroids.len()];
        self.windows().for_each(|window| counts[codebook.assign(&window.embedding).0] += 1.0);
        counts
    }
}

/// The embeddings that belong to no pruned pattern.
fn sound<'a>(candidate: &'a Candidate, windows: &'a Windows) -> impl Iterator<Item = &'a [f32]> {
    windows.embedded.iter().filter(|window| candidate.is_sound(window)).map(|window| &window.embedding[..])
}
