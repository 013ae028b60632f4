use std::sync::Arc;

use driftline_client::{Chain, SecretKey};
use driftline_operators::domain::{Domain, FrontEnd, Observation, Profile, Steps, Verifier};
use driftline_operators::output::Reason;
use driftline_operators::record::Kind;
use driftline_operators::stored::StoredError;
use driftline_operators::time::{HOUR, MINUTE, Time, timestamp};
use driftline_pipelines::reference::Reference;
use driftline_pipelines::tide::Tide;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, START, feed_of, setup};

fn readings(time: Time, level: f64) -> Value {
    json!([{"timestamp": timestamp(time), "level": level, "pressure": 1013.2, "wind_speed": 4}])
}

fn registry(key: &SecretKey) -> String {
    format!("actors.a = {{ public_keys = ['{}'], pipelines = ['tide'], streams = ['*'] }}", key.public_key())
}

#[test]
fn forgeries_spread_through_the_feed_cost_no_honest_reading() {
    let ([key, forger], mut rng) = ([1, 2].map(|seed| SecretKey::from_seed([seed; 32])), ChaCha8Rng::seed_from_u64(1));
    let mut chains: Vec<_> =
        (0..20).map(|stream| Chain::begin_at("default/tide", "a", &stream.to_string(), 1)).collect();
    let (mut messages, mut forged) = (Vec::new(), Vec::new());
    for turn in 0..5000 {
        let (chain, time) = (&mut chains[turn % 20], START + turn as Time * MINUTE);
        if rng.random_ratio(1, 100) {
            forged.push((Some(messages.len() as u32), Reason::BadSignature));
            messages.push(chain.clone().sign(&forger, &readings(time, 9.0)).unwrap());
        }
        messages.push(chain.sign(&key, &readings(time, 1.0)).unwrap());
    }
    let output = Rig::new(&setup(Reference, Some(&registry(&key))), 2, false).run(feed_of(&messages));
    assert_eq!(
        output.rejections.iter().map(|rejection| (rejection.entry, rejection.refusal.reason)).collect::<Vec<_>>(),
        forged
    );
    assert_eq!(output.tally.readings, 5000);
}

/// Without signatures, mutations that still parse reach the front end.
#[test]
fn mutated_messages_cause_no_panic_and_no_nan() {
    const SPLICES: [&str; 14] =
        ["", "9", "-", "e30", "e308", "e-320", "\"", "[", "}", ",", "null", "\\u0000", "\\ud800", "é"];
    let cases: usize = std::env::var("DRIFTLINE_FUZZ_CASES").map_or(20_000, |cases| cases.parse().unwrap());
    let (key, mut rng) = (SecretKey::from_seed([1; 32]), ChaCha8Rng::seed_from_u64(2));
    let mut rigs = [Some(registry(&key)), None].map(|registry| Rig::new(&setup(Tide, registry.as_deref()), 1, false));
    let (mut chain, mut accepted) = (Chain::begin_at("default/tide", "a", "s", 1), [0; 2]);
    for first in (0..cases).step_by(5000) {
        let mutated = |turn: usize| {
            let time = START + turn as Time * 3 * MINUTE;
            let mut bytes = chain.sign(&key, &readings(time, (time as f64 / (2 * HOUR) as f64).sin())).unwrap();
            for _ in 0..rng.random_range(1..3) {
                let at = rng.random_range(0..bytes.len() - 1);
                match rng.random_range(0..3) {
                    0 => bytes[at] ^= 1 << rng.random_range(0..8),
                    replaced => _ = bytes.splice(at..at + replaced - 1, SPLICES.choose(&mut rng).unwrap().bytes()),
                }
            }
            bytes
        };
        let messages: Vec<_> = (first..first + 5000).map(mutated).collect();
        for (rig, accepted) in rigs.iter_mut().zip(&mut accepted) {
            let output = rig.run(feed_of(&messages));
            for record in &output.records {
                // serde_json writes NaN as null.
                assert!(record.kind != Kind::Quarantine && !record.json.contains("\"score\":null"), "{}", record.json);
                assert!(!record.json.contains("\"jsd\":null") && record.json.len() < 300_000);
            }
            *accepted += output.tally.readings as usize;
        }
    }
    assert!(accepted[0] < cases / 20 && accepted[1] > cases / 10, "{accepted:?}");
}

#[derive(Clone)]
struct Brittle;

impl Domain for Brittle {
    fn profile(&self) -> Profile {
        Reference.profile()
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(Self)
    }

    fn restore(&self, _saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        Ok(self.front_end())
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        None
    }
}

impl FrontEnd for Brittle {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        assert!(values[0] != 13.0, "a bug");
        Reference.push(time, values, steps)
    }

    fn evidence(&self, _onset: Time) -> Value {
        Value::Null
    }

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}

#[test]
fn a_panic_quarantines_one_stream_and_no_other() {
    let message = |stream: &str, hour: Time, level: f64| -> Vec<u8> {
        json!({"stream": stream, "readings": readings(START + hour * HOUR, level)}).to_string().into()
    };
    let both = |hour| [message("sound", hour, 1.0), message("unlucky", hour, if hour == 30 { 13.0 } else { 1.0 })];
    let mut rig = Rig::new(&setup(Brittle, None), 1, false);
    let output = rig.run(feed_of(&(0..168).flat_map(both).collect::<Vec<_>>()));
    let records = output.records.iter().filter(|record| !matches!(record.kind, Kind::Alert(..)));
    let records: Vec<_> = records.map(|record| (record.stream.as_str(), record.kind)).collect();
    assert_eq!(records, [("unlucky", Kind::Quarantine), ("sound", Kind::Score)]);
    let later = rig.run(feed_of(&both(168)));
    assert_eq!((later.tally.readings, later.rejections[0].refusal.reason), (1, Reason::Quarantined));
}
