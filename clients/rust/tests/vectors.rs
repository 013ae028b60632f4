//! Published test vectors: a signed chain made with libsodium, RFC 8785 and RFC 8032.

use std::path::PathBuf;

use driftline_client::{BatchVerifier, Chain, Claim, Decoder, PublicKey, SecretKey, canonicalize};
use serde_json::Value;

fn vectors() -> Option<PathBuf> {
    let shared = std::env::var_os("DRIFTLINE_SHARED").map(PathBuf::from);
    let folder =
        shared.unwrap_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared").into()).join("data/vectors");
    if !folder.exists() {
        eprintln!("skipped: {} is absent", folder.display());
    }
    folder.exists().then_some(folder)
}

fn json(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn bytes<const COUNT: usize>(hex: &Value) -> [u8; COUNT] {
    const_hex::decode_to_array(hex.as_str().unwrap()).unwrap()
}

#[test]
fn reproduces_the_signed_chain() {
    let Some(folder) = vectors() else { return };
    let vector = json(folder.join("message.json"));
    let key = SecretKey::from_seed(bytes(&vector["seed"]));
    assert_eq!(key.public_key().to_string(), vector["public_key"]);

    let mut chain = Chain::begin_at("default/tide", "harbour-7", "8518750", 1_351_550_000_000);
    for seq in 0..2 {
        let expected = &vector["messages"][seq];
        let signed = chain.sign(&key, &expected["readings"]).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&signed).unwrap(), *expected);

        let (pretty, mut decoder) = (serde_json::to_vec_pretty(expected).unwrap(), Decoder::default());
        let message = decoder.decode(&pretty).unwrap();
        let seal = message.seal().unwrap();
        assert_eq!(message.canonical(), vector["canonical"][seq].as_str().unwrap().as_bytes());
        assert!(message.hash_matches(&seal) && seal.claim(&key.public_key()).holds());
    }
}

#[test]
fn reproduces_rfc_8785() {
    let Some(folder) = vectors() else { return };
    for name in ["arrays", "french", "structures", "unicode", "values", "weird"] {
        let read = |side| std::fs::read(folder.join(format!("rfc8785/{side}/{name}.json"))).unwrap();
        assert_eq!(canonicalize(&read("input")).unwrap(), read("output"), "{name}");
    }
}

#[test]
fn reproduces_rfc_8032() {
    let Some(folder) = vectors() else { return };
    for case in json(folder.join("rfc8032/ed25519.json")).as_array().unwrap() {
        let message = const_hex::decode(case["message"].as_str().unwrap()).unwrap();
        let (key, signature) = (PublicKey::from_bytes(bytes(&case["public_key"])).unwrap(), bytes(&case["signature"]));
        assert_eq!(SecretKey::from_seed(bytes(&case["secret_key"])).sign(b"", &message), signature);
        assert_eq!(
            BatchVerifier::new().unwrap().verify(&[Claim::new(&key, b"", &message, &signature); 64]),
            [true; 64]
        );
        assert!(!Claim::new(&key, b"x", &message, &signature).holds());
    }
}
