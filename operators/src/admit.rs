//! The stateless checks on a message: form, audience, authority, hash and signature.

use std::ops::Range;
use std::time::Instant;

use driftline_client::{BatchVerifier, Claim, Decoder, Digest, KeyError, Link, MESSAGE_TAG, Readings};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::feed::{Content, Epoch};
use crate::governance::Actor;
use crate::governance::said::Said;
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::registry::{self, Registry};
use crate::time::Time;

/// Readings on their way to the worker that owns their stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    /// An index into the epoch's pipelines.
    pub pipeline: usize,
    /// The index in the epoch's feed, which restores order after the exchange.
    pub entry: u32,
    pub partition: i32,
    pub stream: String,
    pub wall_time: Time,
    /// The actor whose signature was verified.
    pub signed: Option<(Actor, Link)>,
    pub is_witness: bool,
    /// For the stream's Merkle tree. A table's row has none.
    pub leaf: Option<Digest>,
    pub readings: Readings,
    pub said: Option<Box<Said>>,
}

/// A signature that has yet to be checked against `untried` of its actor's keys, starting with the one at `key`.
struct Unverified<'a> {
    signature: [u8; 64],
    actor: &'a registry::Actor,
    key: usize,
    untried: usize,
}

pub struct Admission {
    decoder: Decoder,
    verifier: BatchVerifier,
    /// For actors with several keys, the one that verified last, so that rotation does not look like forgery.
    likely_key: HashMap<Actor, usize>,
}

impl Admission {
    pub fn new() -> Result<Self, KeyError> {
        Ok(Self { decoder: Decoder::default(), verifier: BatchVerifier::new()?, likely_key: HashMap::default() })
    }

    /// Checks the entries in `share` of one pipeline's feed. Those that pass come back in no particular order.
    pub fn admit(&mut self, epoch: &Epoch, number: usize, share: Range<usize>, output: &mut Output) -> Vec<Delivery> {
        let (pipeline, feed) = (&epoch.setup.pipelines[number], &epoch.input.feeds[number]);
        let (began, channels) = (Instant::now(), pipeline.channel_names());
        let (mut admitted, mut unverified) = (Vec::with_capacity(share.len()), Vec::new());
        for index in share {
            let entry = &feed.entries[index];
            let mut delivery = Delivery {
                pipeline: number,
                entry: (feed.first + index) as u32,
                partition: entry.origin.source,
                stream: String::new(),
                wall_time: epoch.input.wall_time,
                signed: None,
                is_witness: false,
                leaf: None,
                readings: Readings::default(),
                said: None,
            };
            let checked = match &entry.content {
                Content::Message => {
                    self.read(pipeline, &epoch.setup.registry, &channels, feed.bytes(entry), &mut delivery)
                }
                Content::BadRow(problem) => Err(Reason::Malformed.because(problem)),
                Content::Row { stream, time, values } => {
                    delivery.stream.push_str(stream);
                    delivery.readings.push(*time, feed.values(values));
                    Ok(None)
                }
            };
            match checked {
                Ok(None) => admitted.push(delivery),
                Ok(Some(signature)) => unverified.push((delivery, signature)),
                Err(refusal) => output.rejections.push(rejection(delivery, refusal)),
            }
        }
        while !unverified.is_empty() {
            unverified = self.verify(unverified, &mut admitted, output);
        }
        output.tally.attesting += began.elapsed();
        admitted
    }

    fn read<'a>(
        &mut self,
        pipeline: &Pipeline,
        registry: &'a Registry,
        channels: &[&str],
        bytes: &[u8],
        delivery: &mut Delivery,
    ) -> Result<Option<Unverified<'a>>, Refusal> {
        let message = self.decoder.decode(bytes)?;
        let stream = message.stream()?;
        delivery.stream.push_str(stream);
        let may_hold = |name: &str| {
            pipeline.audience.is_none() || registry.actor(name).is_some_and(|it| it.may_hold(&pipeline.name, stream))
        };
        let read_body = |delivery: &mut Delivery| {
            delivery.readings = message.readings(channels)?;
            if let Some(rules) = &pipeline.governance {
                delivery.said = Said::read(rules, &message, (channels, &delivery.readings), may_hold)?;
            }
            Ok::<_, Refusal>(())
        };
        let Some(audience) = &pipeline.audience else {
            delivery.leaf = Some(Sha256::digest(bytes).into());
            read_body(delivery)?;
            return Ok(None);
        };

        let seal = message.seal()?;
        let name = seal.actor_id;
        if seal.audience != audience {
            return Err(
                Reason::WrongAudience.because(format!("addressed to {:?}; sign it for {audience:?}", seal.audience))
            );
        }
        let Some(actor) = registry.actor(name) else {
            return Err(
                Reason::UnknownActor.because(format!("{name:?} is not in the key registry; add it there, and reload"))
            );
        };
        if !actor.speaks_for(&pipeline.name, stream) {
            let detail = format!(
                "{name:?} may not speak for this stream; see its `pipelines` and `streams` in the key registry"
            );
            return Err(Reason::Unauthorised.because(detail));
        }
        if !message.hash_matches(&seal) {
            let detail = "`leaf_hash` does not match: the message was altered, or was not hashed in RFC 8785 form";
            return Err(Reason::BadHash.because(detail));
        }
        read_body(delivery)?;
        (delivery.signed, delivery.leaf) = (Some((actor.name.clone(), seal.link)), Some(seal.link.leaf_hash));
        delivery.is_witness = actor.grant.witness;
        let keys = &actor.keys;
        let key = if keys.len() > 1 { self.likely_key.get(name).map_or(0, |key| key % keys.len()) } else { 0 };
        Ok(Some(Unverified { signature: seal.signature, actor, key, untried: keys.len() }))
    }

    /// Tries one key for each signature, and returns those that failed and have another to try.
    fn verify<'a>(
        &mut self,
        unverified: Vec<(Delivery, Unverified<'a>)>,
        admitted: &mut Vec<Delivery>,
        output: &mut Output,
    ) -> Vec<(Delivery, Unverified<'a>)> {
        fn signer(delivery: &Delivery) -> &(Actor, Link) {
            delivery.signed.as_ref().expect("only signed messages await verification")
        }
        let claim = |(delivery, pending): &(Delivery, Unverified<'a>)| {
            Claim::new(&pending.actor.keys[pending.key], MESSAGE_TAG, &signer(delivery).1.leaf_hash, &pending.signature)
        };
        let verdicts = self.verifier.verify(&unverified.iter().map(claim).collect::<Vec<_>>());
        let mut again = Vec::new();
        for ((delivery, pending), holds) in unverified.into_iter().zip(verdicts) {
            let Unverified { actor: registry::Actor { name, grant, keys, .. }, key, untried, .. } = pending;
            if holds && key >= grant.public_keys.len() {
                let detail =
                    format!("signed with a revoked key of {name:?}: give the device a new one, or find the thief");
                output.rejections.push(rejection(delivery, Reason::RevokedKey.because(detail)));
            } else if holds {
                if untried < keys.len() {
                    self.likely_key.insert(name.clone(), key);
                }
                admitted.push(delivery);
            } else if untried > 1 {
                again.push((delivery, Unverified { key: (key + 1) % keys.len(), untried: untried - 1, ..pending }));
            } else {
                let detail = format!(
                    "not signed by any registered key of {name:?}: forged, or its key is missing from the registry"
                );
                output.rejections.push(rejection(delivery, Reason::BadSignature.because(detail)));
            }
        }
        again
    }
}

fn rejection(delivery: Delivery, refusal: Refusal) -> Rejection {
    Rejection { entry: Some(delivery.entry), stream: Some(delivery.stream).filter(|name| !name.is_empty()), refusal }
}
