//! `driftline-train --trust`, on a cell whose custody changed.

use std::path::Path;
use std::process::{Command, Output};

use driftline_client::{Chain, SecretKey};
use driftline_operators::model::Model;
use driftline_operators::time::{MINUTE, timestamp};
use driftline_pipelines::battery::simulate::{Bench, Plan};
use serde_json::json;

const STRETCH: usize = 9000;

/// One cell's `number`th stretch of readings, in the actor's name and under the key of this seed.
fn stretch(number: usize, actor: &str, seed: u8) -> String {
    let bench = Bench::new(Plan { cadence: MINUTE, ..Plan::new(0) }).skip(number * STRETCH).take(STRETCH);
    let readings: Vec<_> = bench
        .map(|reading| json!({"timestamp": timestamp(reading.time), "voltage": reading.values[0], "current": reading.values[1]}))
        .collect();
    let (mut chain, key) = (Chain::begin("default/battery", actor, "cell"), SecretKey::from_seed([seed; 32]));
    readings
        .chunks(100)
        .map(|part| String::from_utf8(chain.sign(&key, &json!(part)).unwrap()).unwrap() + "\n")
        .collect()
}

fn trust(actor: &str, weight: f64) -> String {
    format!(
        "{}\n",
        json!({"type": "trust", "pipeline": "battery", "actor_id": actor, "standing": "trusted", "weight": weight})
    )
}

fn run(folder: &Path, messages: &str, trust: &str) -> Output {
    let grant = |(actor, seed)| {
        let key = SecretKey::from_seed([seed; 32]).public_key();
        format!("[actors.{actor}]\npublic_keys = [\"{key}\"]\npipelines = [\"battery\"]\nstreams = [\"*\"]\n")
    };
    let keys = [("maker", 1), ("fleet", 2), ("recycler", 3)].map(grant).concat();
    for (name, text) in [("messages", messages), ("trust", trust), ("keys", &keys)] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let options =
        "--pipeline battery --steps 2 --contrast overlaps --out model --trust trust --keys keys messages".split(' ');
    Command::new(env!("CARGO_BIN_EXE_driftline-train")).current_dir(folder).args(options).output().unwrap()
}

fn model(messages: &str, trust: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = run(folder.path(), messages, trust);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Model::load(&folder.path().join("model")).unwrap().hash
}

#[test]
fn weight_zero_is_absence_no_record_is_one_and_a_lower_weight_tells() {
    let honest = stretch(0, "maker", 1) + &stretch(2, "fleet", 2);
    let without = model(&honest, "");
    // The recycler also signs a stretch in the name of the fleet.
    let all = [stretch(1, "recycler", 3), stretch(3, "fleet", 3), honest.clone()].concat();
    assert_eq!(model(&all, &[trust("recycler", 1.0), trust("fleet", 1.0), trust("recycler", 0.0)].concat()), without);
    assert_ne!(model(&honest, &trust("maker", 0.5)), without);
}

#[test]
fn a_table_or_a_bad_weight_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = "stream,timestamp,voltage,current\ncell,2020-01-01T00:00:00Z,3.7,0\n";
    for (trust, problem) in [(trust("maker", 0.5), "names no actors"), (trust("maker", 7.0), "line 1: `weight` is 7")] {
        let output = run(folder.path(), table, &trust);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(problem), "{stderr}");
    }
}
