//! Clones the router from A*, by dataset aggregation: the router flies, and the teacher labels wherever it gets to.

mod lessons;

use std::path::Path;

use anyhow::{Context, ensure};
use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::{log_softmax, relu, softmax};
use driftline_pipelines::route::grid::MOVES;
use driftline_pipelines::route::head::{Dense, Head, ROUTER_FILE};
use driftline_pipelines::route::{Airspace, City, Figures, Fleet, Perception, Router};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use self::lessons::{Batch, Lessons, Visits};
use crate::gradients::Gradients;
use crate::optimiser::minimise;
use crate::tensors::{seeded_linear, training_device, values};

const HIDDEN: [usize; 3] = [144, 64, 32];
const STEPS: usize = 30_000;
const PEAK_LEARNING_RATE: f64 = 2e-3;
/// Optimiser steps between one new city and the next.
const STEPS_A_CITY: usize = 10;
/// The teacher flies these first.
const FIRST_CITIES: usize = 40;
/// Of the expected regret, beside the cross-entropy. It makes a costly mistake count for more than a cheap one.
const REGRET_WEIGHT: f32 = 0.3;
/// A second, higher temperature teaches the order of the moves that are far from best.
const BROAD: f32 = 5.0;
const BROAD_WEIGHT: f32 = 4.0;
const HELD_OUT_CITIES: u64 = 5;
const TOLERANCE: f32 = 1e-3;

/// `driftline route` takes only smaller seeds, so its cities were never trained on.
pub fn training_city(rng: &mut impl Rng) -> City {
    City::generate(rng.random_range(1 << 32..=u64::MAX))
}

#[derive(Module, Debug)]
struct Policy {
    layers: Vec<Linear>,
}

impl Policy {
    fn new(inputs: usize, rng: &mut impl Rng, device: &Device) -> Self {
        let widths = [&[inputs], &HIDDEN[..], &[MOVES]].concat();
        Self { layers: widths.windows(2).map(|pair| seeded_linear(pair[0], pair[1], rng, device)).collect() }
    }

    fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        self.layers[1..].iter().fold(self.layers[0].forward(inputs), |signal, layer| layer.forward(relu(signal)))
    }

    /// The target is the teacher's whole ranking, so that the router has a good second choice after a veto.
    fn loss(&self, Batch { inputs, scores }: Batch) -> Tensor<1> {
        let (logits, regrets) = (self.forward(inputs), scores.clone().neg());
        let cross_entropy = |temperature: f32| {
            (log_softmax(logits.clone() / temperature, 1) * softmax(scores.clone() / temperature, 1)).neg()
        };
        let expected_regret = softmax(logits.clone(), 1) * regrets;
        (cross_entropy(1.0) + cross_entropy(BROAD) * BROAD_WEIGHT + expected_regret * REGRET_WEIGHT).sum_dim(1).mean()
    }

    fn head(&self, encoder: &str) -> Head {
        let dense = |layer: &Linear| Dense {
            weights: values(layer.weight.val()),
            biases: values(layer.bias.as_ref().expect("layers have biases").val()),
        };
        let layers = self.layers.iter().map(dense).collect();
        Head { encoder: encoder.into(), layers, training: serde_json::Value::Null }
    }
}

pub fn train(steps: Option<usize>, seed: u64, out: &Path) -> anyhow::Result<()> {
    let (steps, rng) = (steps.unwrap_or(STEPS), &mut ChaCha8Rng::seed_from_u64(seed));
    let (device, perception) = (training_device().autodiff(), Perception::built_in()?);
    let (policy, mut lessons) = (Policy::new(perception.width(), rng, &device), Lessons::new(perception.width()));
    let first_cities = FIRST_CITIES.min(1 + steps / STEPS_A_CITY);
    let (mut visits, mut step) = (Visits::default(), 0_usize);
    for _ in 0..first_cities {
        lessons.keep(visits.start(None, rng.random())?);
    }
    lessons.keep(visits.finish()?);
    let encoder = perception.encoder_hash();
    // A batch is drawn within its step, since the lessons change between steps.
    let take_step = |policy: &Policy, ()| {
        step += 1;
        if step.is_multiple_of(STEPS_A_CITY) {
            lessons.keep(visits.start((step > 1 + steps / 20).then(|| policy.head(encoder)), rng.random())?);
        }
        Ok(Gradients::of(policy.loss(lessons.batch(rng, &device)), policy))
    };
    let policy = minimise("train router", policy, (steps, PEAK_LEARNING_RATE), || (), take_step)?;
    lessons.keep(visits.finish()?);

    let (mut head, inputs) = (policy.head(encoder), lessons.batch(rng, &Device::flex()).inputs);
    let found = Vec::from_iter(values(inputs.clone()).chunks(perception.width()).flat_map(|row| head.forward(row)));
    let matches =
        found.iter().zip(values(policy.forward(inputs))).all(|(a, b)| (a - b).abs() <= TOLERANCE * (1.0 + b.abs()));
    ensure!(matches, "the export differs from the network by over {TOLERANCE:e}");

    let (mut router, mut figures) = (Router::new(perception, head.clone())?, Figures::default());
    for seed in (0..HELD_OUT_CITIES).map(|number| u64::from(u32::MAX) - number) {
        let (city, fleet) = (City::generate(seed), Fleet::default());
        let airspace = Airspace::new(&city)?;
        figures.add(
            &city,
            &airspace,
            &fleet.fly(&airspace, &airspace.random_trips(fleet.vehicles, seed)?, &mut router)?,
        );
    }
    head.training = json!({
        "trainer": concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")),
        "seed": seed,
        "optimiser_steps": steps,
        "cities": first_cities + steps / STEPS_A_CITY,
        "decisions": lessons.seen(),
        "parameters": head.parameters(),
        "held_out": figures,
    });
    println!("{:#}", head.training);
    let path = out.join(ROUTER_FILE);
    std::fs::write(&path, head.to_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}
