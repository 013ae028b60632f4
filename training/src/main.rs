//! `driftline-train`: trains a pipeline's encoder and writes a model folder. `docs/models.md` is its manual.

mod actions;
mod adopt;
mod battery;
mod causal_conv;
mod corpus;
mod evaluation;
mod flight;
mod folder;
mod generic;
mod gradients;
mod kernels;
mod learner;
mod network;
mod objectives;
mod onnx;
mod optimiser;
mod probe;
mod progress;
mod records;
mod route;
mod sampler;
mod streaming;
mod tensors;
mod tide;
mod train;
mod transformer;

use std::ops::RangeBounds;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use driftline_input::usage;
use driftline_operators::model::runtime;
use driftline_pipelines::KINDS;

// The system's allocator hands each large tensor back to the kernel, which then has to zero it again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains a pipeline's encoder on your files or on simulated streams, and writes a model folder for driftline.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The pipeline that the model is for, or `route` for the router of `driftline route`
    #[arg(long, value_parser = PossibleValuesParser::new(KINDS.iter().map(|kind| kind.name).chain(["route"])))]
    pipeline: String,
    /// The model folder; a model already in it is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Optimiser steps; 0 leaves the weights random, as a control [default: by the amount of data, up to 5000;
    /// 3000 for `flight`, and 30000 for `route`]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Train nothing, and make the folder around this ONNX file
    #[arg(long, value_name = "FILE", conflicts_with = "steps")]
    encoder: Option<PathBuf>,
    /// Simulated streams, of which a quarter are held out (for `flight`, the default is 2000)
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = count(4..=10_000), conflicts_with = "files")]
    #[arg(default_value_if("pipeline", "flight", "2000"))]
    streams: usize,
    /// What the encoder learns to tell apart, besides reconstructing hidden spans
    #[arg(long, value_name = "KIND", default_value = "futures")]
    contrast: sampler::Contrast,
    /// Decides the streams, the starting weights and the batches
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    recordings: records::Recordings,
}

fn count(range: impl RangeBounds<u64>) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(range)
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<driftline_input::Usage>() { 2 } else { 1 })
        }
    }
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { pipeline, out, steps, encoder, streams, seed, recordings, .. } = arguments;
    let files = &recordings.files;
    tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    // Both are first needed after training, which is too late to learn that they fail.
    runtime::load(None)?;
    std::fs::create_dir_all(out).with_context(|| format!("cannot create the folder {}", out.display()))?;

    match (pipeline.as_str(), files.is_empty() && encoder.is_none()) {
        ("flight", true) => return flight::train(*streams, *steps, *seed, out),
        ("route", true) => return route::train(*steps, *seed, out),
        ("route", false) => return Err(usage("the router learns in generated cities", "name no files and no encoder")),
        _ => {}
    }
    let corpus = match driftline_pipelines::kind(pipeline).context("no such kind")?.name {
        "tide" if files.is_empty() => tide::simulated_corpus(*streams, *seed),
        "tide" => tide::recorded_corpus(recordings)?,
        "battery" if files.is_empty() => battery::simulated_corpus(*streams, *seed),
        "battery" => battery::recorded_corpus(recordings)?,
        "generic" if files.is_empty() => generic::simulated_corpus(*streams, *seed),
        other => generic::recorded_corpus(other, recordings)?,
    };
    let model = match encoder {
        Some(encoder) => adopt::adopt(&corpus, encoder, *seed, out)?,
        None => train::train(
            &corpus,
            arguments.contrast,
            steps.unwrap_or_else(|| train::fitting_steps(&corpus)),
            *seed,
            out,
        )?,
    };
    println!("wrote model {} to {}", model.hash, out.display());
    Ok(())
}
