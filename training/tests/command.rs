//! `driftline-train` as its user runs it.

use std::path::Path;
use std::process::{Command, Output};

use driftline_operators::domain::Domain;
use driftline_operators::model::{Encoder, Model};
use driftline_operators::time::{DAY, HOUR, Time, timestamp};
use driftline_pipelines::generic::simulate::Machine;
use driftline_pipelines::generic::{Declared, Generic};
use driftline_pipelines::tide;
use driftline_pipelines::tide::simulate::Gauge;

fn train(out: &Path, options: &str) -> Output {
    train_on(2, out, options)
}

fn train_on(threads: usize, out: &Path, options: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_driftline-train"));
    command.env("RAYON_NUM_THREADS", threads.to_string());
    command.arg("--out").arg(out).args(options.split(' ')).output().unwrap()
}

fn tiny_model(seed: u64, threads: usize) -> Model {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("new/model");
    let output = train_on(threads, &out, &format!("--pipeline tide --steps 2 --streams 4 --seed {seed}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stderr.contains("train encoder: 2/2"), "{stderr}");
    Model::load(&out).unwrap()
}

#[test]
fn a_tiny_run_gives_a_folder_that_loads_and_that_its_seed_decides_on_any_number_of_threads() {
    let model = tiny_model(0, 1);
    model.check_fits(&tide::PROFILE).unwrap();
    Encoder::new(&model.onnx, &model.manifest).unwrap();
    let patterns = model.manifest.training["mining"]["patterns"].as_array().unwrap();
    let passed = patterns.iter().filter(|pattern| pattern["result"] == "passed").count();
    assert_eq!((patterns.len(), passed), (24, model.codebook.centroids.len()));

    assert_eq!(tiny_model(0, 3).hash, model.hash);
    assert_ne!(tiny_model(1, 2).onnx, model.onnx);
}

/// Two gauges in feet, newest row first, under headings of their own.
fn table(days: Time) -> String {
    let rows = |seed: u64| {
        let readings = Gauge::new(seed, 0, HOUR, Vec::new()).take_while(move |reading| reading.time < days * DAY);
        readings.map(move |reading| format!("g{seed},{},{:.2}\n", timestamp(reading.time), reading.values[0] / 0.3048))
    };
    let mut lines: Vec<String> = rows(1).chain(rows(2)).chain(["stream,timestamp,height\n".into()]).collect();
    lines.reverse();
    lines.concat()
}

#[test]
fn the_users_own_table_gives_a_model_unless_it_is_too_short() {
    let folder = tempfile::tempdir().unwrap();
    let (out, file) = (folder.path().join("model"), folder.path().join("gauges.csv"));
    let options = format!("--pipeline tide --steps 2 --column level=height --unit level=ft {}", file.display());

    std::fs::write(&file, table(100)).unwrap();
    let refused = train(&out, &options);
    assert!(refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("too little"));

    std::fs::write(&file, table(400)).unwrap();
    let output = train(&out, &options);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let model = Model::load(&out).unwrap();
    model.check_fits(&tide::PROFILE).unwrap();
    let data = &model.manifest.training["data"];
    assert_eq!((&data["source"], &data["held_out"]["streams"]), (&"the files gauges.csv".into(), &2.into()));
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = tempfile::tempdir().unwrap();
    for options in ["--steps 1", "--pipeline lava", "--pipeline tide absent.csv", "--pipeline tide --streams 3"] {
        assert_eq!(train(folder.path(), options).status.code(), Some(2), "{options}");
    }
}

#[test]
fn an_unusable_folder_fails_before_training() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = train(file.path(), "--pipeline tide --steps 1 --streams 4");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr.contains("cannot create the folder") && !stderr.contains("train encoder"), "{stderr}");
}

#[test]
fn a_pytorch_encoder_gets_a_folder_that_fits_only_the_tables_channels() {
    let folder = tempfile::tempdir().unwrap();
    let (out, file) = (folder.path().join("model"), folder.path().join("pump.csv"));
    let row = |(hour, values): (Time, Vec<f64>)| format!("{},{},{},0\n", timestamp(hour * HOUR), values[0], values[1]);
    let rows: String = (0..8000).zip(Machine::new(0, 2)).map(row).collect();
    std::fs::write(&file, format!("time,flow,pressure,label\n{rows}")).unwrap();
    let with_encoder = |encoder: &str| {
        let encoder = format!("{}/../tests/fixtures/pytorch/model/{encoder}", env!("CARGO_MANIFEST_DIR"));
        train(&out, &format!("--pipeline generic --ignore label --encoder {encoder} {}", file.display()))
    };
    assert_eq!(with_encoder("codebook.json").status.code(), Some(2));

    let output = with_encoder("encoder.onnx");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let model = Model::load(&out).unwrap();
    assert_eq!((model.manifest.width, model.manifest.states[0].rows), (8, 4));
    let fits =
        |names: [&str; 2]| model.check_fits(&Generic::new(&names.map(Declared::named)).unwrap().profile()).is_ok();
    assert_eq!([fits(["pressure", "flow"]), fits(["flow", "speed"])], [true, false]);
}
