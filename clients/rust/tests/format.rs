//! The parser and the canonical form, against serde_json and an independent RFC 8785 implementation.

use driftline_client::{Chain, Decoder, FormatError, MAX_MESSAGE_BYTES, SecretKey, canonicalize};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

fn random_string(rng: &mut ChaCha8Rng) -> String {
    let pieces = [
        "a",
        "b",
        "Z",
        " ",
        "é",
        "€",
        "\u{fb33}",
        "\u{e000}",
        "😂",
        "\\n",
        "\\\"",
        "\\/",
        "\\u000f",
        "\\ud83d\\ude02",
        "\u{7f}",
    ];
    format!("\"{}\"", (0..rng.random_range(0..4)).map(|_| *pieces.choose(rng).unwrap()).collect::<String>())
}

fn random_number(rng: &mut ChaCha8Rng) -> String {
    let sign = if rng.random() { "-" } else { "" };
    let (magnitude, decimals) = (rng.random::<f64>() * 10f64.powi(rng.random_range(-12..16)), rng.random_range(0..18));
    if rng.random_bool(0.2) {
        format!("{sign}{magnitude:.decimals$e}")
    } else {
        format!("{sign}{magnitude:.decimals$}")
    }
}

fn random_json(rng: &mut ChaCha8Rng, depth: usize) -> String {
    let count = rng.random_range(0..5);
    match rng.random_range(if depth == 0 { 2..6 } else { 0..6 }) {
        0 => format!("[ {}]", (0..count).map(|_| random_json(rng, depth - 1)).collect::<Vec<_>>().join(" ,")),
        1 => {
            let member = |index| {
                format!("{}{index}\" :{}", random_string(rng).strip_suffix('"').unwrap(), random_json(rng, depth - 1))
            };
            format!("{{{}\n}}", (0..count).map(member).collect::<Vec<_>>().join(",\t"))
        }
        2 => random_string(rng),
        3 => ["null", "true", "false", "-0", "0.0", "1E30", "100"].choose(rng).unwrap().to_string(),
        _ => random_number(rng),
    }
}

fn independent(text: &[u8]) -> Option<Vec<u8>> {
    serde_json_canonicalizer::to_vec(&serde_json::from_slice::<Value>(text).ok()?).ok()
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    let at = rng.random_range(0..bytes.len());
    let byte = if rng.random() { *b"{}[]\",:\\-+.eE0u ".choose(rng).unwrap() } else { rng.random() };
    match rng.random_range(0..7) {
        0 | 1 => bytes[at] = byte,
        2 | 3 => bytes.insert(at, byte),
        4 | 5 if bytes.len() > 1 => drop(bytes.remove(at)),
        _ => bytes.truncate(at + 1),
    }
}

/// `DRIFTLINE_FUZZ_CASES` makes the mutation tests run for longer.
fn cases() -> usize {
    std::env::var("DRIFTLINE_FUZZ_CASES").map_or(100_000, |cases| cases.parse().unwrap())
}

#[test]
fn agrees_with_an_independent_implementation_on_valid_and_mutated_json() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..cases() {
        let mut text = random_json(&mut rng, 3).into_bytes();
        assert_eq!(canonicalize(&text).ok(), independent(&text), "{}", String::from_utf8_lossy(&text));
        mutate(&mut text, &mut rng);
        match canonicalize(&text) {
            // Only these are refused here and allowed by JSON.
            Err(error) if ["appears twice", "past 2^53"].iter().any(|cause| error.to_string().contains(cause)) => {}
            ours => assert_eq!(ours.ok(), independent(&text), "{}", String::from_utf8_lossy(&text)),
        }
    }
}

#[test]
fn a_mutated_message_verifies_only_if_it_means_the_same() {
    let (key, mut rng) = (SecretKey::from_seed([7; 32]), ChaCha8Rng::seed_from_u64(2));
    let readings = json!([{"timestamp": "1965-10-30T01:24:00Z", "level": 4.23, "note": "caf\u{e9}\n"}]);
    let original = Chain::begin_at("default/tide", "harbour-7", "8518750", 1).sign(&key, &readings).unwrap();
    let (mut decoder, public_key, mut survivors) = (Decoder::default(), key.public_key(), 0);
    let canonical = decoder.decode(&original).unwrap().canonical().to_vec();
    for _ in 0..cases() {
        let mut bytes = original.clone();
        (0..rng.random_range(1..4)).for_each(|_| mutate(&mut bytes, &mut rng));
        let Ok(message) = decoder.decode(&bytes) else { continue };
        if let (Ok(_), Ok(seal), Ok(_)) = (message.stream(), message.seal(), message.readings(&["level"]))
            && message.hash_matches(&seal)
            && seal.claim(&public_key).holds()
        {
            assert_eq!(message.canonical(), canonical);
            survivors += 1;
        }
    }
    assert!(survivors > 0, "added whitespace should survive");
}

#[test]
fn names_what_it_refuses() {
    let deep = "[".repeat(100_000);
    let huge = format!("\"{}\"", "x".repeat(MAX_MESSAGE_BYTES));
    let cases = [
        (r#"{"a":1,"\u0061":2}"#, "appears twice"),
        (r#"{"signature":1,"signature":1}"#, "appears twice"),
        (r#"{"a":9007199254740993}"#, "past 2^53"),
        (r#"{"a":-1000000000000000000000001}"#, "past 2^53"),
        (r#"{"a":1e999}"#, "too large for a double"),
        (r#"{"a":NaN}"#, "expected a value at byte 5"),
        (r#"{"a":"\ud800"}"#, "in the string at byte 5"),
        ("[1]", "a JSON object"),
        (&deep, "nested over 32"),
        (&huge, "over the limit"),
    ];
    for (text, cause) in cases {
        let error = Decoder::default().decode(text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{text:.40}: {error}");
        assert_eq!(matches!(error, FormatError::TooLarge(_)), text.len() > 1000);
    }
    assert!(canonicalize(b"9007199254740992").is_ok());
}

#[test]
fn reads_channels_by_name() {
    let read = |readings: Value| {
        let bytes = json!({"readings": readings}).to_string();
        Decoder::default().decode(bytes.as_bytes()).unwrap().readings(&["level", "pressure"])
    };
    let readings =
        read(json!([{"pressure": 990, "timestamp": "1969-12-31T19:59:59-04:00", "level": null, "x": "y"}])).unwrap();
    assert_eq!((readings.times[0], readings.values[0].is_nan(), readings.values[1]), (-1_000_000, true, 990.0));

    let time = "2020-01-01T00:00:00Z";
    for (readings, cause) in [
        (json!([{"timestamp": "2020-01-01T00:00:00", "level": 1}]), "with a zone"),
        (json!([{"timestamp": time, "level": "1"}]), "`level` must be a number"),
        (json!([{"timestamp": time, "Level": 1}]), "channels: level, pressure"),
        (json!({}), "must be an array"),
    ] {
        assert!(read(readings).unwrap_err().to_string().contains(cause), "{cause}");
    }
}
