//! From a corpus to a model folder.

use std::path::Path;
use std::time::Instant;

use driftline_operators::mining::{Mined, Outcome, Report, Task};
use driftline_operators::model::Model;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::corpus::{Corpus, total_steps};
use crate::evaluation::Evaluation;
use crate::learner::Learner;
use crate::network::Network;
use crate::sampler::{Contrast, Sampler};
use crate::streaming::Streamer;
use crate::{folder, probe};

/// Another count is chosen only if fewer of its patterns fail.
const USUAL_CLUSTERS: usize = 24;
const HELD_OUT_STEPS_PER_BATCH: usize = 1000;

/// As many optimiser steps as the corpus can take before the encoder learns it by heart.
pub fn fitting_steps(corpus: &Corpus) -> usize {
    (total_steps(&corpus.training) / 60).clamp(200, 5000)
}

/// Trains a model, prints its figures and writes it into `out`, which must exist.
pub fn train(corpus: &Corpus, contrast: Contrast, steps: usize, seed: u64, out: &Path) -> anyhow::Result<Model> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (encoder, control, evaluation) = fit_encoder(corpus, contrast, steps, &mut rng)?;
    print!("{evaluation}");

    let export = encoder.export(corpus.stride);
    let mut manifest = folder::draft_manifest(corpus, &export);
    let mut streamer = Streamer::new(&export.onnx, &manifest)?;
    let export_error = streamer.check_against(&corpus.held_out, |steps| encoder.forward(steps))?;
    println!("the streaming export matches the network within {export_error:.1e} of its largest output");

    let (sound, started) = (corpus.sound_training(), Instant::now());
    let training = streamer.embed(sound)?;
    println!("it encodes and pools a step in {:.2?}", started.elapsed().div_f64(total_steps(sound) as f64));
    let held_out = streamer.embed(&corpus.held_out)?;
    let separation = corpus.labels.as_ref().map(|labels| {
        let export = control.export(corpus.stride);
        let control = Streamer::new(&export.onnx, &manifest)?;
        let untrained = [control.embed(sound)?, control.embed(&corpus.held_out)?];
        anyhow::Ok(probe::Separation::measure(labels, [&training, &held_out], untrained.each_ref()))
    });
    let (separation, started) = (separation.transpose()?, Instant::now());
    separation.iter().for_each(|separation| println!("{separation}"));
    let task = Task {
        manifest: &manifest,
        verifier: corpus.verifier.as_deref(),
        training: &training,
        held_out: &held_out,
        present_count: USUAL_CLUSTERS,
        online: None,
        seed: rng.random(),
    };
    let Mined { codebook, baseline, report, .. } = task.mine(None)?;
    print_mining(&report);
    println!("mining took {:.1?}", started.elapsed());
    manifest.baseline = baseline;
    println!("passed once a year: novelty {:.2}, divergence {:.3}", manifest.baseline.novelty, manifest.baseline.jsd);

    manifest.training = json!({
            "trainer": concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")),
            "architecture": encoder.architecture(),
            "seed": seed,
            "optimiser_steps": steps,
            "data": {
                "source": corpus.source,
                "training": { "streams": corpus.training.len(), "steps": total_steps(&corpus.training) },
                "training_streams_with_incidents": corpus.training.len() - corpus.sound_count,
                "held_out": { "streams": corpus.held_out.len(), "steps": total_steps(&corpus.held_out) },
            },
            "held_out_scores": evaluation,
            "export_error": format!("{export_error:.1e}").parse::<f64>()?,
            "mining": report,
    });
    if let Some(separation) = separation {
        manifest.training["separation"] = json!(separation);
    }
    let model = folder::write(out, manifest, &codebook, &export.onnx)?;
    model.check_fits(&corpus.profile)?;
    Ok(model)
}

fn print_mining(report: &Report) {
    println!("clusters  pruned  too few  held-out distance");
    for entry in &report.sweep {
        println!("{:8}  {:6}  {:7}  {:17.3}", entry.clusters, entry.pruned, entry.too_few, entry.distance);
    }
    println!("{}", report.summary);
    for pattern in &report.patterns {
        match pattern.rounds.last().filter(|_| pattern.result == Outcome::Pruned) {
            Some(round) => println!("pruned, on {}: {}", round.failed.join(" and "), pattern.description),
            None if pattern.too_few => println!("only {} windows: {}", pattern.windows, pattern.description),
            None => {}
        }
    }
}

/// Also gives the encoder as it was before training.
fn fit_encoder(
    corpus: &Corpus,
    contrast: Contrast,
    steps: usize,
    rng: &mut ChaCha8Rng,
) -> anyhow::Result<(Network, Network, Evaluation)> {
    let gains = corpus.input_gains();
    let training = Sampler::new(&corpus.training, corpus.roles, &gains, rng.random())?
        .weighted(&corpus.weights)
        .contrasting(contrast);
    let held_out = Sampler::new(&corpus.held_out, corpus.roles, &gains, rng.random())?.contrasting(contrast);
    let weights_seed = rng.random();
    let start = || Learner::new(corpus, &gains, &training, &mut ChaCha8Rng::seed_from_u64(weights_seed));

    let trained = start().fit("train encoder", training.clone(), steps)?;
    // Random features alone take heads a long way. The control's get the same start and the same batches, so what
    // separates the two is what the encoder learnt.
    let control = start().with_frozen_encoder().fit("train control", training.clone(), steps)?;
    let batches = (total_steps(&corpus.held_out) / HELD_OUT_STEPS_PER_BATCH).clamp(16, 256);
    let evaluation = Evaluation::new(&trained, &control, held_out, batches);
    Ok((trained.encoder, control.encoder, evaluation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tide::simulated_corpus;

    #[test]
    fn a_short_run_beats_chance_and_the_untrained_encoder_on_held_out_streams() {
        let corpus = simulated_corpus(8, 1);
        let (_, _, Evaluation(scores)) =
            fit_encoder(&corpus, Contrast::Futures, 120, &mut ChaCha8Rng::seed_from_u64(1)).unwrap();
        for name in ["predict_12", "reconstruct"] {
            let score = scores.iter().find(|score| score.objective == name).unwrap();
            let (trained, rival) = (score.trained.loss, score.chance.loss.min(score.untrained_encoder.loss));
            assert!(trained < 0.95 * rival, "{name}: {trained} against {rival}");
        }
    }
}
