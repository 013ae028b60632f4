//! Training the flight encoder and the router, as their user does.

use std::path::Path;
use std::process::{Command, Output};

use driftline_operators::model::{BATCH, Encoder, Model};
use driftline_pipelines::flight;
use driftline_pipelines::route::Router;
use driftline_pipelines::route::head::ROUTER_FILE;

fn train(out: &Path, options: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_driftline-train"));
    command.arg("--out").arg(out).args(options.split(' ')).output().unwrap()
}

#[test]
fn a_short_run_gives_a_flight_model_with_no_state_that_ignores_its_batch() {
    let folder = tempfile::tempdir().unwrap();
    let output = train(folder.path(), "--pipeline flight --steps 60 --streams 40");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Model { manifest, onnx, .. } = Model::load(folder.path()).unwrap();
    assert!(manifest.states.is_empty() && manifest.inputs.len() == flight::PROFILE.features.len());
    assert_eq!(Encoder::new(&onnx, &manifest).unwrap().batch_size(), BATCH);
    let twins = |who: &str| manifest.training["held_out_accuracy"]["same_flight_in_another_city"][who].as_f64();
    assert!(twins("trained") > twins("untrained"));
}

#[test]
fn a_short_run_gives_a_router_that_loads_and_mostly_arrives() {
    let folder = tempfile::tempdir().unwrap();
    let output = train(folder.path(), "--pipeline route --steps 200");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let router = Router::from_bytes(&std::fs::read(folder.path().join(ROUTER_FILE)).unwrap()).unwrap();
    let held_out = |name: &str| router.head().training["held_out"][name].as_u64().unwrap();
    assert!(2 * held_out("arrived") > held_out("trips"));

    assert_eq!(train(folder.path(), "--pipeline route flights.csv").status.code(), Some(2));
}
