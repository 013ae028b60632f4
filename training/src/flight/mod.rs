//! Trains the flight encoder: a tokenizer, and a masked-token transformer that is served in INT8.

mod flights;
mod pretext;
mod tokenizer;

use std::path::Path;
use std::time::Instant;

use anyhow::ensure;
use burn::module::Module;
use driftline_operators::domain::{Domain, Steps};
use driftline_operators::mining::{Mined, Task};
use driftline_operators::model::{BATCH, Baseline, Encoder, LayerState, Manifest};
use driftline_operators::record::rounded;
use driftline_pipelines::flight::features::WIDTH as INPUTS;
use driftline_pipelines::flight::{Flight, PROFILE};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use self::flights::Pair;
use self::pretext::{Pupil, STRETCHES, Tokenized};
use self::tokenizer::{State, Tokenizer};
use crate::corpus::total_steps;
use crate::folder;
use crate::onnx::Axis::{Dynamic, Fixed};
use crate::onnx::Export;
use crate::progress::Progress;
use crate::streaming::Streamer;
use crate::tensors::values;
use crate::transformer::masked::{LENGTH, MaskedTransformer, Ranges, Streaming, WIDTH};

const STEPS: usize = 3000;
/// There is one tour of a city for so many flights.
const FLIGHTS_A_TOUR: usize = 8;
const WINDOW: usize = 2 * LENGTH;
const USUAL_CLUSTERS: usize = 24;
/// For calibration, and for held-out scores.
const BATCHES: usize = 32;
const CHECKED_SEQUENCES: usize = 2048;
/// How far a sequence's outputs may be from the network's, as a share of their size: in floating point, and in INT8.
const TOLERANCES: [f32; 2] = [2e-5, 0.08];
/// Rounding can swap a token between two codes that are equally near, so the worst sequences are not held to that.
const CHECKED_SHARE: f64 = 0.99;

pub fn train(count: usize, steps: Option<usize>, seed: u64, out: &Path) -> anyhow::Result<()> {
    let (steps, rng) = (steps.unwrap_or(STEPS), &mut ChaCha8Rng::seed_from_u64(seed));
    let mut progress = Progress::new("simulate flights", count);
    let mut training =
        Vec::from_iter((0..count).map(|_| flights::aircraft(rng)).inspect(|_| progress.advance(String::new())));
    let held_out = training.split_off(count - count / 4);
    let aircraft = training.len();
    for _ in 0..count / FLIGHTS_A_TOUR {
        training.push(flights::tour(rng)?);
    }

    let (tokenizer, held_out_states) = (Tokenizer::fit(&states(&training), steps / 2, rng)?, states(&held_out));
    let variance_kept = tokenizer.variance_kept(&held_out_states);
    println!("the tokens keep {:.1}% of the variance of held-out flights", 100.0 * variance_kept);
    let (untrained, tokenized) = (Pupil::new(&tokenizer, rng), Tokenized::new(&training, &tokenizer));
    let pupil = untrained.clone().fit(&tokenized, steps, rng)?;
    let scores = score(&pupil, &untrained.valid(), &Tokenized::new(&held_out, &tokenizer), rng);
    println!("held-out accuracy: {scores:#}");

    let network = Network { tokenizer, transformer: pupil.transformer };
    let ranges = network.transformer.calibrate(&Vec::from_iter((0..BATCHES).flat_map(|_| tokenized.batch(rng).tokens)));
    let (float, int8) = (network.export(Ranges::new()), network.export(ranges));
    let errors = [
        network.check(&float, &held_out_states, TOLERANCES[0])?,
        network.check(&int8, &held_out_states, TOLERANCES[1])?,
    ];
    println!(
        "the export matches the network within {:.1e} in floating point, and {:.1e} in INT8",
        errors[0], errors[1]
    );

    let mut manifest = draft_manifest(&int8);
    // Tours keep to a grid, as no real vehicle does, so they stay out of the clusters.
    let Mined { codebook, baseline, report, .. } = mine(&int8, &manifest, [&training[..aircraft], &held_out], rng)?;
    println!("{}", report.summary);
    manifest.baseline = baseline;
    manifest.training = json!({
        "trainer": concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")),
        "architecture": "tokenizer and masked-token transformer, in INT8",
        "parameters": network.tokenizer.parameters() + network.transformer.num_params(),
        "seed": seed,
        "optimiser_steps": steps,
        "data": {
            "source": "simulated aircraft, drones and tours of cities, each seen in two random cities",
            "training": { "flights": aircraft, "tours": training.len() - aircraft },
            "held_out": { "flights": held_out.len(), "steps": held_out_states.len() },
        },
        "variance_kept": rounded(variance_kept),
        "held_out_accuracy": scores,
        "export_error": { "float": format!("{:.1e}", errors[0]).parse::<f64>()?, "int8": rounded(errors[1].into()) },
        "mining": report,
    });
    let model = folder::write(out, manifest, &codebook, &int8.onnx)?;
    model.check_fits(&PROFILE)?;
    println!("wrote model {} to {}", model.hash, out.display());
    Ok(())
}

fn states(pairs: &[Pair]) -> Vec<State> {
    pairs.iter().flatten().flat_map(|seen| seen.steps.features.as_chunks().0).copied().collect()
}

fn score(trained: &Pupil, untrained: &Pupil, held_out: &Tokenized, rng: &mut impl Rng) -> serde_json::Value {
    let mut means = [0.0; 4];
    for batch in (0..BATCHES).map(|_| held_out.batch(rng)) {
        let ([tokens, cities], [_, untrained_cities]) = (trained.choices(&batch), untrained.choices(&batch));
        let shares = [tokens.accuracy(), batch.repeats(), cities.accuracy(), untrained_cities.accuracy()];
        means = std::array::from_fn(|at| means[at] + f64::from(shares[at]) / BATCHES as f64);
    }
    let [tokens, repeats, cities, untrained_cities] = means.map(rounded);
    json!({
        "hidden_token": { "trained": tokens, "copying_a_neighbour": repeats },
        "same_flight_in_another_city": { "trained": cities, "untrained": untrained_cities, "among": STRETCHES },
    })
}

fn draft_manifest(export: &Export) -> Manifest {
    folder::manifest_for("flight", &PROFILE, [WINDOW, LENGTH], export)
}

fn mine(export: &Export, manifest: &Manifest, pairs: [&[Pair]; 2], rng: &mut impl Rng) -> anyhow::Result<Mined> {
    let [training, held_out]: [Vec<Steps>; 2] =
        pairs.map(|pairs| pairs.iter().flatten().map(|seen| seen.steps.clone()).collect());
    let (streamer, started) = (Streamer::new(&export.onnx, manifest)?, Instant::now());
    let windows = streamer.embed(&training)?;
    println!("it encodes and pools a step in {:.2?}", started.elapsed().div_f64(total_steps(&training) as f64));
    let verifier = Flight.verifier();
    let task = Task {
        manifest,
        verifier: verifier.as_deref(),
        training: &windows,
        held_out: &streamer.embed(&held_out)?,
        present_count: USUAL_CLUSTERS,
        online: None,
        seed: rng.random(),
    };
    // A flight's mix of patterns changes wholly from climb to cruise, so no divergence is news.
    Ok(task.mine(Some(&Baseline { occupancy: Vec::new(), novelty: f64::EPSILON, jsd: 1.0 }))?)
}

struct Network {
    tokenizer: Tokenizer,
    transformer: MaskedTransformer,
}

impl Network {
    fn export(&self, ranges: Ranges) -> Export {
        let mut streaming = Streaming { stride: LENGTH, ranges, ..Streaming::default() };
        let steps = streaming.graph.input("steps", &[Dynamic("batch"), Fixed(LENGTH), Fixed(INPUTS)]);
        let tokens = self.tokenizer.export(&mut streaming, &steps);
        let features = self.transformer.export(&mut streaming, &tokens);
        streaming.graph.output("features", &features, &[Dynamic("batch"), Fixed(LENGTH), Fixed(WIDTH)]);
        Export { onnx: streaming.graph.finish("flight"), width: WIDTH, states: streaming.states }
    }

    /// Runs an export as the engine will, and gives the error that [`CHECKED_SHARE`] of the sequences stay within.
    fn check(&self, export: &Export, states: &[State], tolerance: f32) -> anyhow::Result<f32> {
        let sequences = states.chunks_exact(LENGTH).step_by(states.len().div_ceil(LENGTH * CHECKED_SEQUENCES));
        let (states, manifest) = (Vec::from_iter(sequences.flatten().copied()), draft_manifest(export));
        let mut encoder = Encoder::new(&export.onnx, &manifest)?;
        ensure!(encoder.batch_size() == BATCH, "the export gives results that vary with the batch");
        let mut layers = vec![LayerState::new(&manifest); states.len() / LENGTH];
        let found = encoder.encode(states.as_flattened(), &mut Vec::from_iter(&mut layers))?;

        let expected = values(self.transformer.forward(&self.tokenizer.tokens(&states)));
        let error = |(found, expected): (&[f32], &[f32])| {
            let squared: f32 = found.iter().zip(expected).map(|(found, expected)| (found - expected).powi(2)).sum();
            (squared / expected.iter().map(|value| value * value).sum::<f32>()).sqrt().abs()
        };
        let mut errors = Vec::from_iter(found.chunks(LENGTH * WIDTH).zip(expected.chunks(LENGTH * WIDTH)).map(error));
        errors.sort_by(f32::total_cmp);
        let error = errors[(CHECKED_SHARE * (errors.len() - 1) as f64) as usize];
        ensure!(error <= tolerance, "the export differs from the network by {error:e}; the limit is {tolerance:e}");
        Ok(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_exports_match_the_network_and_wrong_scales_do_not() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let states = states(&Vec::from_iter((0..6).map(|_| flights::aircraft(rng))));
        let tokenizer = Tokenizer::fit(&states, 20, rng).unwrap();
        let network = Network { transformer: Pupil::new(&tokenizer, rng).valid().transformer, tokenizer };
        let ranges =
            network.transformer.calibrate(&network.tokenizer.tokens(&states[..states.len() / LENGTH * LENGTH]));
        let check = |ranges, tolerance| network.check(&network.export(ranges), &states, tolerance);

        check(Ranges::new(), TOLERANCES[0]).unwrap();
        assert!(check(ranges.clone(), TOLERANCES[1]).unwrap() > TOLERANCES[0], "it should really be quantised");
        let narrow = ranges.into_iter().map(|(id, range)| (id, range.map(|end| end / 10.0))).collect();
        assert!(check(narrow, TOLERANCES[1]).is_err());
    }
}
