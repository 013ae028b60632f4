//! Writes a model folder.

use std::path::Path;

use anyhow::Context;
use driftline_operators::domain::{Channel, Profile};
use driftline_operators::model::{
    Baseline, CODEBOOK_FILE, Codebook, ENCODER_FILE, FORMAT, Hashes, Input, MANIFEST_FILE, Manifest, Model, sha256_hex,
};
use driftline_operators::time::SECOND;

use crate::corpus::Corpus;
use crate::onnx::Export;

/// A manifest that is enough to run the export. What depends on the codebook is still empty.
pub fn draft_manifest(corpus: &Corpus, export: &Export) -> Manifest {
    manifest_for(corpus.name, &corpus.profile, [corpus.window, corpus.stride], export)
}

pub fn manifest_for(name: &str, profile: &Profile, [window, stride]: [usize; 2], export: &Export) -> Manifest {
    let input = |feature: &Channel| Input { name: feature.name.into(), unit: feature.unit.into() };
    Manifest {
        format: FORMAT,
        name: name.into(),
        inputs: profile.features.iter().map(input).collect(),
        step_seconds: profile.step as f64 / SECOND as f64,
        window,
        stride,
        width: export.width,
        states: export.states.clone(),
        baseline: Baseline { occupancy: Vec::new(), novelty: 0.0, jsd: 0.0 },
        training: serde_json::Value::Null,
        sha256: Hashes { encoder: sha256_hex(&export.onnx), codebook: String::new() },
    }
}

/// Writes the three files, and loads them back as the engine would.
pub fn write(folder: &Path, manifest: Manifest, codebook: &Codebook, onnx: &[u8]) -> anyhow::Result<Model> {
    let [manifest, codebook] = manifest.files_with(codebook);
    for (name, bytes) in [(ENCODER_FILE, onnx), (CODEBOOK_FILE, &codebook), (MANIFEST_FILE, &manifest)] {
        let path = folder.join(name);
        std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Model::load(folder)?)
}
