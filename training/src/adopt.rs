//! Makes a model folder around an encoder that was trained elsewhere.

use std::path::Path;

use driftline_input::usage;
use driftline_operators::mining::{Mined, Task};
use driftline_operators::model::{Encoder, Model};
use serde_json::json;

use crate::corpus::Corpus;
use crate::folder;
use crate::onnx::Export;
use crate::streaming::Streamer;

const USUAL_CLUSTERS: usize = 24;

/// The codebook and the starting thresholds come from the corpus.
pub fn adopt(corpus: &Corpus, encoder: &Path, seed: u64, out: &Path) -> anyhow::Result<Model> {
    let refuse = |error: &dyn std::fmt::Display| {
        let (stride, inputs) = (corpus.stride, corpus.profile.features.len());
        let remedy = format!("it must map `steps` [batch, {stride}, {inputs}] to `features` [batch, {stride}, width]");
        usage(format!("{}: {error}", encoder.display()), remedy)
    };
    let onnx =
        std::fs::read(encoder).map_err(|error| usage(format!("{}: {error}", encoder.display()), "check the path"))?;
    let (width, states) = Encoder::shapes(&onnx).map_err(|error| refuse(&error))?;
    let export = Export { onnx, width, states };
    let mut manifest = folder::draft_manifest(corpus, &export);
    let streamer = Streamer::new(&export.onnx, &manifest).map_err(|error| refuse(&error))?;

    let task = Task {
        manifest: &manifest,
        verifier: corpus.verifier.as_deref(),
        training: &streamer.embed(corpus.sound_training())?,
        held_out: &streamer.embed(&corpus.held_out)?,
        present_count: USUAL_CLUSTERS,
        online: None,
        seed,
    };
    let Mined { codebook, baseline, report, .. } = task.mine(None)?;
    println!("{}", report.summary);
    manifest.baseline = baseline;
    manifest.training = json!({
        "encoder": encoder.file_name().map(|name| name.to_string_lossy()),
        "seed": seed,
        "data": { "source": corpus.source },
        "mining": report,
    });
    folder::write(out, manifest, &codebook, &export.onnx)
}
