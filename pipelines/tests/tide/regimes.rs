//! Regime alerts on simulated gauges, through a monitor and the built-in encoder.

use std::sync::Arc;

use driftline_client::Readings;
use driftline_operators::domain::Domain;
use driftline_operators::model::{Encoder, LayerState, Model};
use driftline_operators::monitor::{Context, Monitor};
use driftline_operators::pipeline::{Pipeline, Settings};
use driftline_operators::stored;
use driftline_operators::time::{DAY, HOUR, Time};
use driftline_pipelines::tide::Tide;
use driftline_pipelines::tide::simulate::Gauge;

const CHANGE_DAY: Time = 450;

fn pipeline() -> Pipeline {
    let [manifest, codebook, onnx] = *driftline_pipelines::kind("tide").unwrap().model;
    let model = Model::from_files(manifest, codebook, onnx.into()).unwrap();
    let settings = Settings { scores: true, ..Settings::default() };
    Pipeline {
        name: "tide".into(),
        audience: None,
        kind: "tide".into(),
        domain: Arc::new(Tide),
        model,
        settings,
        neighbours: Default::default(),
        governance: Some(Default::default()),
        wire: None,
    }
}

/// Each record and its day, from a gauge whose bay begins to ring by `metres` on [`CHANGE_DAY`]. `nightly` runs
/// before each day, and says whether the encoder's layer state is lost.
fn records(metres: f64, mut nightly: impl FnMut(Time, &mut Monitor, &mut Pipeline) -> bool) -> Vec<(Time, String)> {
    let mut pipeline = pipeline();
    let mut encoder = Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest).unwrap();
    let (mut monitor, mut layers) = (Monitor::new(&pipeline), LayerState::new(&pipeline.model.manifest));
    let mut rehearsed_layers = layers.clone();
    let (mut front_end, mut gauge, mut found) = (Tide.front_end(), Gauge::new(2, 0, HOUR, Vec::new()), Vec::new());
    for day in 0..CHANGE_DAY + 30 {
        if nightly(day, &mut monitor, &mut pipeline) {
            monitor.lose_layers(&pipeline);
            layers = LayerState::new(&pipeline.model.manifest);
        }
        let (mut readings, mut next, mut records) = (Readings::default(), 0, Vec::new());
        for mut reading in gauge.by_ref().take((DAY / HOUR) as usize) {
            let ringing = (1.37 * (reading.time / HOUR) as f64 + (day * day) as f64).sin();
            reading.values[0] += if day >= CHANGE_DAY { metres * ringing } else { 0.0 };
            readings.push(reading.time, &reading.values);
        }
        let context =
            &mut Context { pipeline: &pipeline, stream: "bay", front_end: &mut *front_end, records: &mut records };
        while monitor.advance(&readings, &mut next, context) {
            let layers = if monitor.is_rehearsing() { &mut rehearsed_layers } else { &mut layers };
            monitor.finish_stride(encoder.encode(monitor.stride(&pipeline), &mut [layers]).unwrap(), context);
        }
        found.extend(records.into_iter().map(|record| (day, record.json)));
    }
    found
}

fn shifts(records: &[(Time, String)]) -> Vec<&(Time, String)> {
    records.iter().filter(|(day, json)| *day >= CHANGE_DAY && json.contains(r#""statistic":"shift""#)).collect()
}

#[test]
fn a_bay_that_begins_to_ring_is_found_and_restarts_change_no_record() {
    let steady = records(0.04, |_, _, _| false);
    assert!(shifts(&steady).first().is_some_and(|(day, _)| *day < CHANGE_DAY + 25), "{:?}", shifts(&steady));
    let restart = |day: Time, monitor: &mut Monitor, _: &mut Pipeline| {
        *monitor = stored::decode(&stored::encode(monitor)).unwrap();
        day % 3 == 0
    };
    assert!(records(0.04, restart) == steady);
}

#[test]
fn a_new_codebook_keeps_what_was_learnt_and_a_new_encoder_starts_again_quietly() {
    let with_new = |encoder: bool| {
        records(0.04, |day, monitor, pipeline| {
            if day == CHANGE_DAY - 1 {
                pipeline.model.hash = "another model".into();
                if encoder {
                    pipeline.model.manifest.sha256.encoder = "another encoder".into();
                }
            }
            monitor.adopt(pipeline)
        })
    };
    assert!(!shifts(&with_new(false)).is_empty());
    assert!(shifts(&with_new(true)).is_empty());
}
