//! What forgeries do to batched verification, beside checking every signature singly.

use std::time::Instant;

use driftline_client::{BatchVerifier, Claim, SecretKey};
use rand::{RngExt, SeedableRng};

const SIGNATURES: usize = 32_768;
const EPOCH: usize = 8192;

fn micros_each(work: impl Fn() -> usize) -> (f64, usize) {
    let timed = |_| {
        let began = Instant::now();
        let valid = work();
        (began.elapsed().as_secs_f64() * 1e6 / SIGNATURES as f64, valid)
    };
    (0..3).map(timed).min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are three")
}

fn main() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let secrets: Vec<_> = (0..1024).map(|_| SecretKey::from_seed(rng.random())).collect();
    let keys: Vec<_> = secrets.iter().map(SecretKey::public_key).collect();
    println!("forged  singly  batched  (µs a signature)");
    for share in [0.0, 0.001, 0.01, 0.1, 1.0] {
        let sign = |number: usize| {
            secrets[(number + usize::from(rng.random_bool(share))) % keys.len()].sign(b"", &number.to_le_bytes())
        };
        let signatures: Vec<_> = (0..SIGNATURES).map(sign).collect();
        let claims = || {
            (0..SIGNATURES)
                .map(|number| Claim::new(&keys[number % keys.len()], b"", &number.to_le_bytes(), &signatures[number]))
        };
        let singly = micros_each(|| claims().filter(Claim::holds).count());
        let batched = micros_each(|| {
            let (mut verifier, claims) = (BatchVerifier::new().expect("random numbers"), claims().collect::<Vec<_>>());
            claims.chunks(EPOCH).flat_map(|epoch| verifier.verify(epoch)).filter(|holds| *holds).count()
        });
        assert_eq!(singly.1, batched.1);
        println!("{:5.1}%  {:6.1}  {:7.1}", 100.0 * share, singly.0, batched.0);
    }
}
