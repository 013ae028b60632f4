//! The stages that take most of a reading's time, each on its own. `cargo bench --bench stages`

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use driftline_client::{BatchVerifier, Chain, Claim, Decoder, Readings, SecretKey};
use driftline_operators::domain::{Domain, Steps};
use driftline_operators::model::{BATCH, Encoder, LayerState, Model};
use driftline_operators::time::{HOUR, MINUTE, Time, YEAR, timestamp};
use driftline_pipelines::tide::Tide;
use driftline_pipelines::tide::simulate::Gauge;
use rand::{RngExt, SeedableRng};
use serde_json::json;

const KEYS: usize = 1024;
const SIGNATURES: usize = 16_384;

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

criterion_group!(stages, parse_and_hash, signatures, encoder, tide_front_end);
criterion_main!(stages);
