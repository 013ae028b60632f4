//! Mines streams' recent past under the model in force, for a model that could take its place.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::schedule::Cause;
use super::windows::Windows;
use super::{MiningError, Report, Task, kmeans, sound};
use crate::domain::Steps;
use crate::drift::Divergence;
use crate::model::{Encoder, Manifest};
use crate::pipeline::Pipeline;
use crate::record::rounded;
use crate::time::{Time, rfc3339};

/// Below this, not even the fewest clusters would have windows enough.
const LEAST_WINDOWS: usize = 120;
/// A proposal is better if held-out windows lie within this share of their distance under the codebook in force.
const BETTER_WITHIN: f64 = 0.95;

/// The same encoder goes with these two files.
pub struct Proposal {
    pub manifest: Vec<u8>,
    pub codebook: Vec<u8>,
    pub is_better: bool,
}

/// What the manifest keeps under `training.mining`.
#[derive(Serialize, JsonSchema)]
pub struct Account<'a> {
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    mined: Time,
    cause: Cause,
    replaces: &'a str,
    streams: usize,
    fit: Fit,
    #[serde(flatten)]
    report: Report,
}

#[derive(Serialize, JsonSchema)]
struct Fit {
    distance: f64,
    distance_in_force: f64,
    /// Of all the windows that were mined, against the baseline in force.
    psi_in_force: f64,
    better: bool,
}

/// How a model's codebook was mined. Null for a model that does not say.
pub fn account(manifest: &Manifest) -> &Value {
    &manifest.training["mining"]
}

pub fn propose(
    pipeline: &Pipeline,
    series: &[Steps],
    online: Option<&[Vec<f32>]>,
    cause: Cause,
    time: Time,
) -> Result<Proposal, MiningError> {
    let (model, verifier) = (&pipeline.model, pipeline.domain.verifier().filter(|verifier| verifier.judges_patterns()));
    let mut training = Windows::embed(&mut Encoder::new(&model.onnx, &model.manifest)?, &model.manifest, series)?;
    if training.embedded.len() < LEAST_WINDOWS {
        return Err(MiningError::TooFewWindows(training.embedded.len()));
    }
    let (streams, held_out) = (training.by_series().count(), training.hold_out());
    // Counted before pruning, or each promotion would leave fewer clusters than the last.
    let chosen_before = account(&model.manifest)["clusters"].as_u64().filter(|count| (2..=1024).contains(count));
    let task = Task {
        manifest: &model.manifest,
        verifier: verifier.as_deref(),
        training: &training,
        held_out: &held_out,
        present_count: chosen_before.map_or(model.codebook.centroids.len(), |count| count as usize),
        online,
        seed: 0,
    };
    let mined = task.mine(Some(&model.manifest.baseline))?;

    let [distance, in_force] = [&mined.codebook, &model.codebook]
        .map(|codebook| kmeans::distance(&codebook.centroids, sound(&mined.chosen, &held_out)));
    let counts = task.count_by_cluster(&model.codebook);
    let is_better = distance < BETTER_WITHIN * in_force;
    let fit = Fit {
        distance: rounded(distance),
        distance_in_force: rounded(in_force),
        psi_in_force: rounded(Divergence::between(&model.manifest.baseline.occupancy, counts.into_iter()).psi),
        better: is_better,
    };
    let mut manifest = Manifest { baseline: mined.baseline, ..model.manifest.clone() };
    if !manifest.training.is_object() {
        manifest.training = json!({"encoder": manifest.training});
    }
    manifest.training["mining"] =
        json!(Account { mined: time, cause, replaces: &model.hash, streams, fit, report: mined.report });
    let [manifest, codebook] = manifest.files_with(&mined.codebook);
    Ok(Proposal { manifest, codebook, is_better })
}
