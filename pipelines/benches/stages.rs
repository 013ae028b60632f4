//! The stages that take most of a reading's time, each on its own. `cargo bench --bench stages`

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use driftline_client::{BatchVerifier, Chain, Claim, Decoder, Readings, SecretKey};
use driftline_operators::admit::Admission;
use driftline_operators::domain::{Domain, Steps};
use driftline_operators::feed::{Epoch, Feed, Input, Origin, Parcel};
use driftline_operators::model::{BATCH, Encoder, LayerState, Model};
use driftline_operators::output::Output;
use driftline_operators::pipeline::{Pipeline, Setup};
use driftline_operators::registry::Registry;
use driftline_operators::time::{HOUR, MINUTE, SECOND, Time, YEAR, timestamp};
use driftline_operators::wire::{Encoding, Schema, Wire};
use driftline_pipelines::tide::Tide;
use driftline_pipelines::tide::simulate::Gauge;
use rand::{RngExt, SeedableRng};
use serde_json::json;

const KEYS: usize = 1024;
const SIGNATURES: usize = 16_384;
const MESSAGES: usize = 2048;
const AVRO: &str = r#"{"type": "record", "name": "Batch", "fields": [{"name": "stream", "type": "string"},
    {"name": "readings", "type": {"type": "array", "items": {"type": "record", "name": "Reading", "fields": [
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "level", "type": ["null", "double"]}]}}}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message Batch { string stream = 1; repeated Reading readings = 2; }
    message Reading { google.protobuf.Timestamp timestamp = 1; double level = 2; }"#;

fn parse_and_hash(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("parse and hash");
    for (name, count) in [("each", 1), ("batched", 24)] {
        let reading = |hour: Time| json!({"timestamp": timestamp(50 * YEAR + hour * HOUR), "level": 1.234});
        let mut chain = Chain::begin("default/tide", "harbour", "gauge-7");
        let bytes = chain.sign(&SecretKey::from_seed([1; 32]), &Vec::from_iter((0..count).map(reading))).unwrap();
        let (mut decoder, mut readings) = (Decoder::default(), Readings::default());
        group.throughput(Throughput::Elements(count as u64)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let message = decoder.decode(black_box(&bytes)).unwrap();
                assert!(message.hash_matches(&message.seal().unwrap()));
                message.read_into(&["level"], &mut readings).unwrap();
            })
        });
    }
}

fn varint(number: usize) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

/// The same readings in each encoding. `None` is driftline's own JSON.
fn value(encoding: Option<Encoding>, stream: &str, count: Time) -> Vec<u8> {
    let (times, level) = ((0..count).map(|hour| 50 * YEAR + hour * HOUR), 1.234_f64);
    let field = |tag: u8, bytes: &[u8]| [&[tag], &varint(bytes.len())[..], bytes].concat();
    match encoding {
        Some(Encoding::Avro) => {
            let mut bytes = [&[0, 0, 0, 0, 1], &varint(2 * stream.len())[..], stream.as_bytes()].concat();
            bytes.extend(varint(2 * count as usize));
            times.for_each(|time| bytes.extend([&varint(2 * time as usize)[..], &[2], &level.to_le_bytes()].concat()));
            [bytes, vec![0]].concat()
        }
        Some(Encoding::Protobuf) => {
            let stamp = |time: Time| field(0x0A, &[vec![0x08], varint((time / SECOND) as usize)].concat());
            let readings =
                times.flat_map(|time| field(0x12, &[&stamp(time)[..], &[0x11], &level.to_le_bytes()].concat()));
            [vec![0, 0, 0, 0, 1, 0], field(0x0A, stream.as_bytes()), readings.collect()].concat()
        }
        _ => {
            let readings = Vec::from_iter(times.map(|time| json!({"timestamp": timestamp(time), "level": level})));
            serde_json::to_vec(&json!({"stream": stream, "readings": readings})).unwrap()
        }
    }
}

fn epoch(encoding: Option<Encoding>, count: Time, is_signed: bool) -> Epoch {
    let (key, mut feed) = (SecretKey::from_seed([1; 32]), Feed::default());
    for position in 0..MESSAGES as i64 {
        let stream = format!("gauge-{position}");
        let (mut chain, mut value) =
            (Chain::begin("default/tide", "harbour", &stream), value(encoding, &stream, count));
        let mut seal = String::new();
        if is_signed && encoding.is_some() {
            seal = chain.sign_value(&key, &value).unwrap();
        } else if is_signed {
            value =
                chain.sign(&key, &serde_json::from_slice::<serde_json::Value>(&value).unwrap()["readings"]).unwrap();
        }
        let parcel = Parcel { key: stream.as_bytes(), seal: seal.as_bytes(), value: &value };
        feed.push_parcel(Origin { source: 0, position }, parcel);
    }
    let wire = encoding.map(|encoding| {
        let channels = json!({"level": {"field": "level", "scale": 1, "offset": 0, "missing": []}});
        let mapping = json!({"encoding": encoding, "stream": "stream", "readings": "readings", "time": "timestamp", "channels": channels});
        let text = if encoding == Encoding::Avro { AVRO } else { PROTOBUF }.into();
        let schemas = BTreeMap::from([(1, Schema { encoding, text, references: BTreeMap::new() })]);
        Wire::new(&serde_json::from_value(mapping).unwrap(), Tide.profile().channels, &schemas).unwrap()
    });
    let [manifest, codebook, onnx] = *driftline_pipelines::kind("tide").unwrap().model;
    let pipeline = Pipeline {
        name: "tide".into(),
        audience: is_signed.then(|| "default/tide".into()),
        kind: "tide".into(),
        domain: Arc::new(Tide),
        model: Model::from_files(manifest, codebook, onnx.into()).unwrap(),
        settings: Default::default(),
        neighbours: Default::default(),
        governance: Some(Default::default()),
        wire,
    };
    let grant =
        format!("[actors.harbour]\npublic_keys = ['{}']\npipelines = ['tide']\nstreams = ['*']", key.public_key());
    let setup = Setup {
        registry: Registry::parse(&grant).unwrap(),
        pipelines: vec![pipeline.into()],
        files: Default::default(),
    };
    Epoch { setup: setup.into(), input: Input { feeds: vec![feed], ..Input::default() } }
}

/// From a feed's bytes to readings that are ready for their streams, with every check.
fn admission(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("admission");
    let encodings = [None, Some(Encoding::Json), Some(Encoding::Avro), Some(Encoding::Protobuf)];
    for (is_signed, count) in [(true, 1), (true, 24), (false, 1), (false, 24)] {
        for (name, encoding) in ["own JSON", "mapped JSON", "Avro", "Protobuf"].into_iter().zip(encodings) {
            let (epoch, mut admission) = (epoch(encoding, count, is_signed), Admission::new().unwrap());
            let name = format!("{}, {count} a message, {name}", if is_signed { "signed" } else { "unsigned" });
            group.sample_size(10).throughput(Throughput::Elements(MESSAGES as u64 * count as u64));
            group.bench_function(name, |bencher| {
                bencher.iter(|| {
                    let mut output = Output::default();
                    let shipments = admission.admit(&epoch, 0, 0..MESSAGES, 1, &mut output);
                    assert_eq!(output.rejections, []);
                    shipments
                })
            });
        }
    }
}

fn signatures(criterion: &mut Criterion) {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let secrets = Vec::from_iter((0..KEYS).map(|_| SecretKey::from_seed(rng.random())));
    let keys = Vec::from_iter(secrets.iter().map(SecretKey::public_key));
    let mut group = criterion.benchmark_group("signatures");
    group.sample_size(10).throughput(Throughput::Elements(SIGNATURES as u64));
    for percent in [0.0, 0.1, 1.0, 100.0] {
        let is_forged = Vec::from_iter((0..SIGNATURES).map(|_| rng.random_bool(percent / 100.0)));
        let sign = |n: usize| secrets[(n + usize::from(is_forged[n])) % KEYS].sign(b"", &n.to_le_bytes());
        let signatures = Vec::from_iter((0..SIGNATURES).map(sign));
        let claims = || (0..SIGNATURES).map(|n| Claim::new(&keys[n % KEYS], b"", &n.to_le_bytes(), &signatures[n]));
        let (mut verifier, holds) = (BatchVerifier::new().unwrap(), Vec::from_iter(is_forged.iter().map(|it| !it)));
        group.bench_function(format!("{percent}% forged"), |bencher| {
            bencher.iter(|| assert!(verifier.verify(&Vec::from_iter(claims())) == holds))
        });
        if percent == 0.0 {
            group.bench_function("singly", |bencher| bencher.iter(|| assert!(claims().all(|claim| claim.holds()))));
            group.bench_function("decoding alone", |bencher| bencher.iter(|| Vec::from_iter(claims())));
        }
    }
}

fn encoder(criterion: &mut Criterion) {
    let [manifest, codebook, onnx] = *driftline_pipelines::kind("tide").unwrap().model;
    let Model { manifest, onnx, .. } = Model::from_files(manifest, codebook, onnx.into()).unwrap();
    let (mut encoder, mut rng) = (Encoder::new(&onnx, &manifest).unwrap(), rand_chacha::ChaCha8Rng::seed_from_u64(0));
    let mut group = criterion.benchmark_group("encoder");
    for streams in [1, BATCH] {
        let steps = Vec::from_iter((0..streams * manifest.stride * manifest.inputs.len()).map(|_| rng.random()));
        let mut layers = vec![LayerState::new(&manifest); streams];
        group.throughput(Throughput::Elements((streams * manifest.stride) as u64));
        group.bench_function(format!("{streams} at once"), |bencher| {
            bencher.iter(|| encoder.encode(&steps, &mut Vec::from_iter(&mut layers)).unwrap().len())
        });
    }
}

fn tide_front_end(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tide front end");
    for (name, cadence) in [("6 minutes", 6 * MINUTE), ("hourly", HOUR)] {
        let year = Vec::from_iter(Gauge::new(0, 50 * YEAR, cadence, Vec::new()).take((YEAR / cadence) as usize));
        group.sample_size(10).throughput(Throughput::Elements(year.len() as u64)).bench_function(name, |bencher| {
            bencher.iter(|| {
                let (mut front_end, mut steps) = (Tide.front_end(), Steps::default());
                year.iter().filter_map(|reading| front_end.push(reading.time, &reading.values, &mut steps)).count()
            })
        });
    }
}

criterion_group!(stages, parse_and_hash, admission, signatures, encoder, tide_front_end);
criterion_main!(stages);
