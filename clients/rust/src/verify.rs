//! Ed25519 verification under the cofactored equation of ZIP-215, `[8]([s]B - [k]A - R) = 0`.
//!
//! Single and batched checks state that one equation, so a verdict never depends on the batch.

use std::ops::Range;

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::{CompressedEdwardsY, EdwardsPoint};
use curve25519_dalek::scalar::Scalar;
use curve25519_dalek::traits::VartimeMultiscalarMul;
use foldhash::HashMap;
use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use sha2::{Digest, Sha512};

use crate::{KeyError, PublicKey};

/// That the holder of a key signed some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'key> {
    key: &'key PublicKey,
    /// `None` if the signature does not decode.
    terms: Option<Terms>,
}

#[derive(Clone, Copy, Debug)]
struct Terms {
    r: EdwardsPoint,
    s: Scalar,
    k: Scalar,
}

impl<'key> Claim<'key> {
    /// The signed bytes are `tag` followed by `content`.
    pub fn new(key: &'key PublicKey, tag: &[u8], content: &[u8], signature: &[u8; 64]) -> Self {
        let decode = || {
            let (r, s) = (*signature.first_chunk()?, *signature.last_chunk()?);
            let s = Scalar::from_canonical_bytes(s).into_option()?;
            let hash = Sha512::new().chain_update(r).chain_update(key.bytes).chain_update(tag).chain_update(content);
            let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
            Some(Terms { r: CompressedEdwardsY(r).decompress()?, s, k })
        };
        Self { key, terms: decode() }
    }

    pub fn holds(&self) -> bool {
        self.terms.is_some_and(|Terms { r, s, k }| {
            (EdwardsPoint::vartime_double_scalar_mul_basepoint(&k, &-self.key.point, &s) - r).is_small_order()
        })
    }
}

const LARGEST_GROUP: usize = 16_384;
/// Below this, a group costs about as much as single checks.
const SMALLEST_GROUP: usize = 4;
/// The share of the forgery record that each new forgery leaves standing.
const MEMORY: f64 = 0.75;

/// Checks many claims at once.
///
/// A failed group names no culprit and is halved. So that a run of forgeries wastes little on failed groups, their
/// size follows the recent distance between forgeries, down to single checks.
#[derive(Debug)]
pub struct BatchVerifier {
    /// Weights must be unpredictable, or forgeries could be made to cancel.
    rng: ChaCha12Rng,
    honest: f64,
    forged: f64,
}

impl BatchVerifier {
    pub fn new() -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(Self { rng: ChaCha12Rng::from_seed(seed), honest: 0.0, forged: 0.0 })
    }

    /// For each claim, what [`Claim::holds`] would say.
    pub fn verify(&mut self, claims: &[Claim]) -> Vec<bool> {
        let mut verdicts: Vec<bool> = claims.iter().map(|claim| claim.terms.is_some()).collect();
        let mut open: Vec<Range<usize>> = Vec::new();
        open.push(0..claims.len());
        while let Some(mut group) = open.pop() {
            let limit = self.group_limit();
            if group.len() > limit {
                open.push(group.start + limit..group.end);
                group.end = group.start + limit;
            }
            if group.len() < SMALLEST_GROUP {
                for index in group {
                    verdicts[index] = verdicts[index] && self.check_one(&claims[index]);
                }
            } else if self.all_hold(&claims[group.clone()]) {
                self.honest += group.len() as f64;
            } else {
                let middle = group.start.midpoint(group.end);
                open.extend([middle..group.end, group.start..middle]);
            }
        }
        verdicts
    }

    fn group_limit(&self) -> usize {
        // A quarter of the distance: about four groups in five then pass. It is capped by what has passed so far, which
        // keeps the first failure cheap.
        ((self.honest / (4.0 * self.forged).max(1.0)) as usize).clamp(1, LARGEST_GROUP)
    }

    fn check_one(&mut self, claim: &Claim) -> bool {
        let holds = claim.holds();
        if holds {
            self.honest += 1.0;
        } else {
            self.honest = self.honest.min(16.0 * LARGEST_GROUP as f64) * MEMORY;
            self.forged = self.forged * MEMORY + 1.0;
        }
        holds
    }

    /// The sum of the claims' equations under random 128-bit weights, with one term for each distinct key.
    fn all_hold(&mut self, claims: &[Claim]) -> bool {
        let mut terms: Vec<(Scalar, &EdwardsPoint)> = Vec::with_capacity(2 * claims.len() + 1);
        let mut term_of_key: HashMap<&[u8; 32], usize> = HashMap::default();
        let mut basepoint_weight = Scalar::ZERO;
        for claim in claims {
            let Some(Terms { r, s, k }) = &claim.terms else { continue };
            let weight = Scalar::from(u128::from(self.rng.next_u64()) << 64 | u128::from(self.rng.next_u64()));
            basepoint_weight -= weight * s;
            terms.push((weight, r));
            let key_term = *term_of_key.entry(&claim.key.bytes).or_insert_with(|| {
                terms.push((Scalar::ZERO, &claim.key.point));
                terms.len() - 1
            });
            terms[key_term].0 += weight * k;
        }
        terms.push((basepoint_weight, &ED25519_BASEPOINT_POINT));
        EdwardsPoint::vartime_multiscalar_mul(terms.iter().map(|term| term.0), terms.iter().map(|term| term.1))
            .is_small_order()
    }
}
