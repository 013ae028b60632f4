//! Batched verification against single checks and against ed25519-dalek, and the key file.

use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{EdwardsPoint, Scalar};
use driftline_client::{BatchVerifier, Claim, KeyError, PublicKey, SecretKey};
use ed25519_dalek::{Signature, Verifier, VerifyingKey};
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha512};

#[test]
fn batches_agree_with_an_independent_verifier_at_any_forgery_rate() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let keys: Vec<_> = (0..20).map(|_| SecretKey::from_seed(rng.random())).map(|key| (key.public_key(), key)).collect();
    let mut verifier = BatchVerifier::new().unwrap();
    for forgery_rate in [0.0, 0.002, 0.05, 1.0, 0.0, 0.5] {
        let (mut claims, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..1500 {
            let ((public, secret), content) = (&keys[rng.random_range(0..keys.len())], rng.random::<[u8; 32]>());
            let mut signature = secret.sign(b"", &content);
            if rng.random_bool(forgery_rate) {
                signature[rng.random_range(0..64)] ^= 1 << rng.random_range(0..8);
            }
            let independent =
                VerifyingKey::from_bytes(&const_hex::decode_to_array(public.to_string()).unwrap()).unwrap();
            expected.push(independent.verify(&content, &Signature::from_bytes(&signature)).is_ok());
            claims.push(Claim::new(public, b"", &content, &signature));
        }
        assert_eq!(verifier.verify(&claims), expected, "rate {forgery_rate}");
    }
}

/// Such signatures are where cofactorless batch and single checks part ways.
#[test]
fn torsion_in_a_key_or_nonce_gets_one_verdict_alone_and_in_any_batch() {
    let (secret, nonce) = (Scalar::from(1_234_567u64), Scalar::from(7_654_321u64));
    let mut verifier = BatchVerifier::new().unwrap();
    for (key_torsion, nonce_torsion) in
        EIGHT_TORSION.iter().flat_map(|key| EIGHT_TORSION.iter().map(move |nonce| (key, nonce)))
    {
        let key = (EdwardsPoint::mul_base(&secret) + key_torsion).compress().to_bytes();
        let r = (EdwardsPoint::mul_base(&nonce) + nonce_torsion).compress().to_bytes();
        let k = Scalar::from_bytes_mod_order_wide(&Sha512::digest([&r[..], &key, b"m"].concat()).into());
        let signature = [r, (nonce + k * secret).to_bytes()].concat().try_into().unwrap();

        let key = PublicKey::from_bytes(key).unwrap();
        let (good, bad) = (Claim::new(&key, b"", b"m", &signature), Claim::new(&key, b"", b"n", &signature));
        assert!(good.holds() && !bad.holds());
        assert_eq!(verifier.verify(&[good; 200]), [true; 200]);
        assert_eq!(verifier.verify(&[good, good, bad, good, good]), [true, true, false, true, true]);
    }
}

#[test]
fn two_forgeries_cannot_cancel() {
    let key = SecretKey::from_seed([1; 32]);
    let (public, signature) = (key.public_key(), key.sign(b"", b"m"));
    let shifted = |by: Scalar| {
        let s = Scalar::from_bytes_mod_order(*signature.last_chunk().unwrap()) + by;
        Claim::new(&public, b"", b"m", &[&signature[..32], s.as_bytes()].concat().try_into().unwrap())
    };
    let mut claims = vec![shifted(Scalar::ZERO); 100];
    (claims[80], claims[81]) = (shifted(Scalar::ONE), shifted(-Scalar::ONE));
    let verdicts = BatchVerifier::new().unwrap().verify(&claims);
    assert_eq!((0..100).filter(|index| !verdicts[*index]).collect::<Vec<_>>(), [80, 81]);
}

#[test]
fn weak_keys_are_refused() {
    for point in EIGHT_TORSION {
        assert!(matches!(PublicKey::from_bytes(point.compress().to_bytes()), Err(KeyError::Weak)));
    }
}

#[test]
fn a_key_file_is_private_and_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (folder.path().join("a.key"), SecretKey::from_seed([171; 32]));
    key.save(&path).unwrap();
    assert!(SecretKey::generate().unwrap().save(&path).is_err());
    assert_eq!(SecretKey::load(&path).unwrap().public_key(), key.public_key());
    assert!(!["abab", "171, 171"].iter().any(|secret| format!("{key:?}").contains(secret)));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o777, 0o600);
}

#[test]
fn a_key_file_of_format_1_opens() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!(r#"{{"format":1,"seed":"{}","public_key":""}}"#, "07".repeat(32))).unwrap();
    assert_eq!(SecretKey::load(file.path()).unwrap().public_key(), SecretKey::from_seed([7; 32]).public_key());
}
