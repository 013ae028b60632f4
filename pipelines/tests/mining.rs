//! The planner and the mining, with the tide verifier and the built-in encoder.

use driftline_operators::domain::{AlertKind, Case, Domain, Steps, Verdict};
use driftline_operators::mining::proposal::{account, propose};
use driftline_operators::mining::schedule::Cause;
use driftline_operators::mining::windows::Windows;
use driftline_operators::model::{Encoder, Model, runtime};
use driftline_operators::pipeline::{Pipeline, Settings};
use driftline_operators::planner::Action;
use driftline_operators::time::{DAY, HOUR, Time};
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};
use driftline_pipelines::tide::{PROFILE, Tide};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde_json::Value;

const DAYS: Time = 75;

/// A residual feature, in units of 0.2 m, from the sound one and the hour.
type Fault = fn(f32, usize, &mut ChaCha8Rng) -> f32;
const FAULTS: [(&str, Fault); 4] = [
    ("noise", |sound, _, rng| sound + 0.75 * rng.sample::<f32, _>(StandardNormal)),
    ("spike", |sound, hour, _| if hour % 29 == 0 { sound + 4.0 } else { sound }),
    ("flatline", |_, _, _| 1.5),
    ("tide_locked", |_, hour, _| 3.0 * (hour as f32 * std::f32::consts::TAU / 12.42).sin()),
];

fn steps(seed: u64, script: Vec<Event>) -> Steps {
    let (mut front_end, mut steps) = (Tide.front_end(), Steps::default());
    for reading in Gauge::new(seed, 0, HOUR, script).take_while(|reading| reading.time < DAYS * DAY) {
        front_end.push(reading.time, &reading.values, &mut steps);
    }
    steps
}

fn stormy(seed: u64) -> Steps {
    let storm = |day| Event { at: day * DAY, duration: 36 * HOUR, what: Incident::Surge };
    steps(seed, [30, 50, DAYS - 4].map(storm).into())
}

/// As if the fault had got past the inline tests.
fn faulty(seed: u64, fault: Fault) -> Steps {
    let (mut steps, mut rng) = (steps(seed, Vec::new()), ChaCha8Rng::seed_from_u64(seed));
    let residuals = steps.features.iter_mut().step_by(PROFILE.features.len());
    residuals.enumerate().for_each(|(hour, residual)| *residual = fault(*residual, hour, &mut rng));
    steps
}

fn pipeline(kind: &str) -> Pipeline {
    runtime::load(None).unwrap();
    let known = driftline_pipelines::kind(kind).unwrap();
    let [manifest, codebook, onnx] = *known.model;
    let (domain, model) = ((known.domain)(), Model::from_files(manifest, codebook, onnx.into()).unwrap());
    Pipeline {
        name: kind.into(),
        audience: None,
        kind: kind.into(),
        domain,
        model,
        settings: Settings::default(),
        neighbours: Default::default(),
        governance: Some(Default::default()),
        wire: None,
    }
}

fn mine(pipeline: &Pipeline, series: &[Steps]) -> Model {
    let proposal = propose(pipeline, series, None, Cause::Operator, 0).unwrap();
    Model::from_files(&proposal.manifest, &proposal.codebook, pipeline.model.onnx.clone()).unwrap()
}

fn patterns(model: &Model) -> &[Value] {
    account(&model.manifest)["patterns"].as_array().unwrap()
}

#[test]
fn faulty_windows_fail_by_name_and_calm_or_stormy_ones_pass() {
    let failed = |steps: Steps| Tide.verifier().unwrap().try_window(&steps, 168, 0).1.failed;
    for seed in 0..12 {
        assert_eq!(failed(steps(seed, Vec::new())), [""; 0], "seed {seed}");
        for (name, fault) in FAULTS {
            assert!(failed(faulty(seed, fault)).contains(&name), "{name}, seed {seed}");
        }
    }
    let storms: Vec<_> = (0..12).map(|seed| failed(stormy(seed))).collect();
    assert!(storms.iter().filter(|failed| failed.is_empty()).count() >= 10, "{storms:?}");
}

#[test]
fn a_sound_fleet_keeps_its_patterns_and_always_gives_the_same_model() {
    let pipeline = pipeline("tide");
    let fleet: Vec<_> =
        (0..40).map(|seed| if seed % 2 == 0 { stormy(seed) } else { steps(seed, Vec::new()) }).collect();
    let model = mine(&pipeline, &fleet);
    let passed = patterns(&model).iter().filter(|pattern| pattern["result"] == "passed").count();
    assert!(
        passed + 1 >= patterns(&model).len() && passed == model.codebook.centroids.len(),
        "{:#?}",
        patterns(&model)
    );
    assert_eq!(mine(&pipeline, &fleet).hash, model.hash);
}

#[test]
fn faulty_patterns_are_pruned_so_their_windows_stay_novel() {
    let pipeline = pipeline("tide");
    let broken: Vec<_> = (100..).zip(FAULTS.iter().cycle().take(12)).map(|(seed, it)| faulty(seed, it.1)).collect();
    let mut fleet: Vec<_> = (0..36).map(|seed| steps(seed, Vec::new())).collect();
    broken.iter().enumerate().for_each(|(number, steps)| fleet.insert(4 * number, steps.clone()));
    let model = mine(&pipeline, &fleet);

    let pruned: Vec<_> = patterns(&model).iter().filter(|pattern| pattern["result"] == "pruned").collect();
    assert_eq!(model.codebook.centroids.len() + pruned.len(), patterns(&model).len());
    let mut encoder = Encoder::new(&model.onnx, &model.manifest).unwrap();
    for ((name, _), steps) in FAULTS.iter().zip(broken.chunks(1)) {
        let names_it = |pattern: &&Value| pattern["rounds"][2]["failed"].to_string().contains(name);
        assert!(pruned.iter().any(names_it), "{name}: {:#}", account(&model.manifest));
        let windows = Windows::embed(&mut encoder, &model.manifest, steps).unwrap().embedded;
        let novel = windows.iter().filter(|window| model.codebook.assign(&window.embedding).1 > 1.0).count();
        assert!(10 * novel > 9 * windows.len(), "{name}: {novel} of {}", windows.len());
    }
}

#[test]
fn a_fleet_with_nothing_sound_or_too_little_history_gets_no_proposal() {
    let noisy: Vec<_> = (0..8).map(|seed| faulty(seed, FAULTS[0].1)).collect();
    for (fleet, cause) in [(&noisy[..], "noise"), (&noisy[..1], "more streams or history"), (&[], "0 sound windows")] {
        let error = propose(&pipeline("tide"), fleet, None, Cause::Operator, 0).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_domain_without_physics_verifies_nothing_and_says_so() {
    let model = mine(&pipeline("reference"), &(0..8).map(|seed| faulty(seed, FAULTS[0].1)).collect::<Vec<_>>());
    assert!(patterns(&model).iter().all(|pattern| pattern["result"] == "unverified"));
    assert!(account(&model.manifest)["summary"].as_str().unwrap().contains("no physics"));
}

#[test]
fn an_alert_is_retried_only_while_its_checks_fail() {
    let finding = |swing: f64| {
        let storm = Event { at: 39 * DAY, duration: 2 * DAY, what: Incident::Surge };
        let gauge = Gauge::new(3, 0, HOUR / 10, if swing == 0.0 { vec![storm] } else { Vec::new() });
        let mut front_end = Tide.front_end();
        for mut reading in gauge.take_while(|reading| reading.time < 40 * DAY) {
            let hours = (reading.time - 39 * DAY).max(0) as f64 / HOUR as f64;
            reading.values[0] += swing * (hours / 6.0).min(1.0) * (hours * std::f64::consts::TAU / 5.0).sin();
            front_end.push(reading.time, &reading.values, &mut Steps::default());
        }
        let (onset, evidence) = (39 * DAY, front_end.evidence(39 * DAY));
        let case = Case { kind: AlertKind::Novelty, onset, time: 40 * DAY, seed: 1, evidence, neighbours: Vec::new() };
        let finding = Tide.verifier().unwrap().verify(&case).unwrap();
        (finding.verdict, finding.rounds.iter().map(|it| (it.window_seconds / 3600, it.action)).collect::<Vec<_>>())
    };
    assert_eq!(finding(0.0), (Verdict::Physical, vec![(72, Action::Accept)]));
    let retried = vec![(72, Action::LongerWindow), (108, Action::LongerWindow), (144, Action::Reject)];
    assert_eq!(finding(1.0), (Verdict::Inconclusive, retried), "no wind swings the sea every five hours");
}
