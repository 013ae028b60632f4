//! The stateless checks on a message: form, audience, authority, hash and signature.

use std::ops::Range;
use std::time::Instant;

use driftline_client::{BatchVerifier, Claim, Decoder, Digest, KeyError, MESSAGE_TAG, Message, Readings, Seal};
use foldhash::HashMap;
use sha2::{Digest as _, Sha256};

use crate::dataflow::owner;
use crate::feed::{Content, Epoch};
use crate::governance::Actor;
use crate::governance::said::Said;
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::registry::{self, Registry};
use crate::shipment::{Delivery, Place, Provenance, Shipment};

/// Signatures are checked this many at a time: the more often a key recurs, the less each costs.
const SIGNATURES_AT_ONCE: usize = 16_384;

/// A signature that has yet to be checked against `untried` of its actor's keys, starting with the one at `key`.
struct Unverified<'a> {
    signature: [u8; 64],
    leaf_hash: Digest,
    actor: &'a registry::Actor,
    key: usize,
    untried: usize,
}

/// With its shipment, and its place there.
type Shipped<'a> = (usize, Place, Unverified<'a>);

pub struct Admission {
    decoder: Decoder,
    /// Of the last message.
    readings: Readings,
    verifier: BatchVerifier,
    /// For actors with several keys, the one that verified last, so that rotation does not look like forgery.
    likely_key: HashMap<Actor, usize>,
}

impl Admission {
    pub fn new() -> Result<Self, KeyError> {
        Ok(Self {
            decoder: Decoder::default(),
            readings: Readings::default(),
            verifier: BatchVerifier::new()?,
            likely_key: HashMap::default(),
        })
    }

    /// Checks the entries in `share` of one pipeline's feed, and gives a shipment for each of `workers`.
    pub fn admit(
        &mut self,
        epoch: &Epoch,
        number: usize,
        share: Range<usize>,
        workers: usize,
        output: &mut Output,
    ) -> Vec<Shipment> {
        let (pipeline, feed) = (&epoch.setup.pipelines[number], &epoch.input.feeds[number]);
        let (began, channels) = (Instant::now(), pipeline.channel_names());
        let room = share.len() / workers * 9 / 8;
        let (mut shipments, mut unverified) =
            (Vec::from_iter((0..workers).map(|to| Shipment::new(number, to, room))), Vec::new());
        for index in share {
            let (entry, mut stream) = (&feed.entries[index], "");
            let checked = match &entry.content {
                Content::Message => self.decoder.decode(feed.bytes(entry)).map_err(Refusal::from).and_then(|message| {
                    stream = message.stream()?;
                    let reader = Reader { pipeline, registry: &epoch.setup.registry, channels: &channels };
                    let (provenance, signature) =
                        reader.read((&message, feed.bytes(entry)), stream, &mut self.readings)?;
                    Ok((self.readings.rows(), provenance, signature))
                }),
                Content::BadRow(problem) => Err(Reason::Malformed.because(&**problem)),
                Content::Row(row) => {
                    let readings;
                    (stream, readings) = feed.row(row);
                    Ok((readings, Provenance::default(), None))
                }
            };
            let (partition, entry) = (entry.origin.source, (feed.first + index) as u32);
            match checked {
                Ok((readings, provenance, signature)) => {
                    let to = owner(stream, workers);
                    let place = shipments[to].push(Delivery { entry, partition, stream, readings, provenance });
                    unverified.extend(signature.map(|signature| (to, place, signature)));
                }
                Err(refusal) => output.rejections.push(rejection((entry, stream), refusal)),
            }
            if unverified.len() == SIGNATURES_AT_ONCE {
                self.verify(&mut unverified, &mut shipments, output);
            }
        }
        self.verify(&mut unverified, &mut shipments, output);
        output.tally.attesting += began.elapsed();
        shipments
    }

    /// Empties `unverified`, and withdraws the messages that no good key has signed.
    fn verify(&mut self, unverified: &mut Vec<Shipped>, shipments: &mut [Shipment], output: &mut Output) {
        let began = Instant::now();
        for (_, _, pending) in unverified.iter_mut().filter(|(_, _, pending)| pending.untried > 1) {
            pending.key = self.likely_key.get(&pending.actor.name).map_or(0, |key| key % pending.untried);
        }
        while !unverified.is_empty() {
            let claims = unverified.iter().map(|(_, _, Unverified { actor, key, leaf_hash, signature, .. })| {
                Claim::new(&actor.keys[*key], MESSAGE_TAG, leaf_hash, signature)
            });
            let mut verdicts = self.verifier.verify(&Vec::from_iter(claims)).into_iter();
            unverified.retain_mut(|(to, place, Unverified { actor, key, untried, .. })| {
                let (registry::Actor { name, grant, keys, .. }, holds) = (*actor, verdicts.next() == Some(true));
                let refusal = if holds && *key >= grant.public_keys.len() {
                    let remedy = "give the device a new one, or find the thief";
                    Reason::RevokedKey.because(format!("signed with a revoked key of {name:?}: {remedy}"))
                } else if holds {
                    if *untried < keys.len() {
                        self.likely_key.insert(name.clone(), *key);
                    }
                    return false;
                } else if *untried > 1 {
                    (*key, *untried) = ((*key + 1) % keys.len(), *untried - 1);
                    return true;
                } else {
                    let causes = "forged, or its key is missing from the registry";
                    Reason::BadSignature.because(format!("not signed by any registered key of {name:?}: {causes}"))
                };
                output.rejections.push(rejection(shipments[*to].withdraw(*place), refusal));
                false
            });
        }
        output.tally.verifying += began.elapsed();
    }
}

struct Reader<'a, 'b> {
    pipeline: &'a Pipeline,
    registry: &'a Registry,
    channels: &'b [&'b str],
}

impl<'a> Reader<'a, '_> {
    /// Makes every check but that of the signature, and leaves the message's readings in `readings`.
    fn read(
        self,
        (message, bytes): (&Message, &[u8]),
        stream: &str,
        readings: &mut Readings,
    ) -> Result<(Provenance, Option<Unverified<'a>>), Refusal> {
        let Self { pipeline, registry, channels } = self;
        let may_hold = |name: &str| {
            pipeline.audience.is_none() || registry.actor(name).is_some_and(|it| it.may_hold(&pipeline.name, stream))
        };
        let mut read_body = || {
            message.read_into(channels, readings)?;
            let rules = pipeline.governance.as_ref();
            rules.map_or(Ok(None), |rules| Said::read(rules, message, (channels, readings), may_hold))
        };
        let Some(audience) = &pipeline.audience else {
            let leaf = Some(Sha256::digest(bytes).into());
            return Ok((Provenance { leaf, said: read_body()?, ..Provenance::default() }, None));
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
        let (Seal { link, signature, .. }, is_witness) = (seal, actor.grant.witness);
        let (signed, leaf_hash) = (Some((actor.name.clone(), link)), link.leaf_hash);
        let provenance = Provenance { signed, is_witness, leaf: Some(leaf_hash), said: read_body()? };
        Ok((provenance, Some(Unverified { signature, leaf_hash, actor, key: 0, untried: actor.keys.len() })))
    }
}

fn rejection((entry, stream): (u32, &str), refusal: Refusal) -> Rejection {
    Rejection { entry: Some(entry), stream: (!stream.is_empty()).then(|| stream.into()), refusal }
}
