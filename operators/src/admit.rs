//! The stateless checks on a message: form, audience, authority, hash and signature.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;

use driftline_client::{
    BatchVerifier, Claim, Decoder, Digest, FormatError, Header, KeyError, Message, Readings, SEAL_HEADER, Seal,
    check_name,
};
use foldhash::HashMap;
use sha2::{Digest as _, Sha256};

use crate::dataflow::owner;
use crate::feed::{Content, Entry, Epoch, Feed, Parcel};
use crate::governance::Actor;
use crate::governance::said::Said;
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::registry::{self, Registry};
use crate::shipment::{Delivery, Place, Provenance, Shipment};
use crate::wire::{Encoding, Scratch, Wire};

/// Signatures are checked this many at a time: the more often a key recurs, the less each costs.
const SIGNATURES_AT_ONCE: usize = 16_384;

/// A signature that has yet to be checked against `untried` of its actor's keys, starting with the one at `key`.
struct Unverified<'a> {
    signature: [u8; 64],
    tag: &'static [u8],
    leaf_hash: Digest,
    actor: &'a registry::Actor,
    key: usize,
    untried: usize,
}

/// With its shipment, and its place there.
type Shipped<'a> = (usize, Place, Unverified<'a>);

pub struct Admission {
    decoder: Decoder,
    scratch: Scratch,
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
            scratch: Scratch::default(),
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
        let reader = Reader { pipeline, registry: &epoch.setup.registry, channels: &channels };
        for index in share {
            let (entry, mut stream) = (&feed.entries[index], "");
            let checked = match &entry.content {
                Content::Message | Content::Parcel { .. } => {
                    let (bytes, readings) = (feed.bytes(entry), &mut self.readings);
                    let admitted = match mapped(pipeline, feed, entry) {
                        Some(value) => reader.read_mapped(value, &mut stream, &mut self.scratch, readings),
                        None => self.decoder.decode(bytes).map_err(Refusal::from).and_then(|message| {
                            stream = message.stream()?;
                            reader.read((&message, bytes), stream, readings)
                        }),
                    };
                    admitted.map(|(provenance, signature)| (self.readings.rows(), provenance, signature))
                }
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
            let claims = unverified.iter().map(|(_, _, Unverified { actor, key, tag, leaf_hash, signature, .. })| {
                Claim::new(&actor.keys[*key], tag, leaf_hash, signature)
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

type Admitted<'a> = (Provenance, Option<Unverified<'a>>);

#[derive(Clone, Copy)]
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
    ) -> Result<Admitted<'a>, Refusal> {
        let mut admitted = if self.pipeline.audience.is_none() {
            unsigned(bytes)
        } else {
            let seal = message.seal()?;
            let actor = self.authorise(&seal, stream)?;
            if !message.hash_matches(&seal) {
                let detail = "`leaf_hash` does not match: the message was altered, or was not hashed in RFC 8785 form";
                return Err(Reason::BadHash.because(detail));
            }
            signed(actor, &seal)
        };
        message.read_into(self.channels, readings)?;
        admitted.0.said = self.said(Some(message), stream, readings)?;
        Ok(admitted)
    }

    /// The same for a value that is read by a mapping. It sets `stream` as soon as that is known.
    fn read_mapped<'s>(
        self,
        (wire, parcel): (&Wire, Parcel<'s>),
        stream: &mut &'s str,
        scratch: &'s mut Scratch,
        readings: &mut Readings,
    ) -> Result<Admitted<'a>, Refusal> {
        let mut admitted = if self.pipeline.audience.is_some() {
            let header = header_of(parcel)?;
            *stream = header.stream;
            signed(self.check_header(&header, parcel.value)?, &header.seal)
        } else {
            *stream = if wire.names_streams() { "" } else { key_of(parcel)? };
            unsigned(parcel.value)
        };
        if let Some(named) = wire.read(parcel.value, scratch, readings)? {
            if !stream.is_empty() && named != *stream {
                return Err(Reason::Malformed.because(format!("it names the stream {named:?}; sign it for that one")));
            }
            *stream = named;
        }
        admitted.0.said = self.said(None, stream, readings)?;
        Ok(admitted)
    }

    fn check_header(self, header: &Header, value: &[u8]) -> Result<&'a registry::Actor, Refusal> {
        let actor = self.authorise(&header.seal, header.stream)?;
        if !header.hash_matches(value) {
            let detail = "`leaf_hash` does not match: the value or the header was altered after signing";
            return Err(Reason::BadHash.because(detail));
        }
        Ok(actor)
    }

    #[inline]
    fn authorise(self, seal: &Seal, stream: &str) -> Result<&'a registry::Actor, Refusal> {
        let (Self { pipeline, registry, .. }, name) = (self, seal.actor_id);
        let audience = pipeline.audience.as_deref().unwrap_or_default();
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
        Ok(actor)
    }

    #[inline]
    fn said(
        self,
        message: Option<&Message>,
        stream: &str,
        readings: &Readings,
    ) -> Result<Option<Box<Said>>, FormatError> {
        let Self { pipeline, registry, channels } = self;
        let may_hold = |name: &str| {
            pipeline.audience.is_none() || registry.actor(name).is_some_and(|it| it.may_hold(&pipeline.name, stream))
        };
        pipeline
            .governance
            .as_ref()
            .map_or(Ok(None), |rules| Said::read(rules, message, (channels, readings), may_hold))
    }
}

fn unsigned<'a>(bytes: &[u8]) -> Admitted<'a> {
    (Provenance { leaf: Some(Sha256::digest(bytes).into()), ..Provenance::default() }, None)
}

#[inline]
fn signed<'a>(actor: &'a registry::Actor, &Seal { link, signature, tag, .. }: &Seal) -> Admitted<'a> {
    let (signed, leaf_hash) = (Some((actor.name.clone(), link)), link.leaf_hash);
    let provenance = Provenance { signed, is_witness: actor.grant.witness, leaf: Some(leaf_hash), said: None };
    (provenance, Some(Unverified { signature, tag, leaf_hash, actor, key: 0, untried: actor.keys.len() }))
}

/// An entry that is to be read by its pipeline's mapping.
///
/// Such a pipeline still takes driftline's own JSON wherever the two cannot be confused, so that devices can move
/// over one at a time, and send events.
#[inline]
fn mapped<'a>(pipeline: &'a Pipeline, feed: &'a Feed, entry: &Entry) -> Option<(&'a Wire, Parcel<'a>)> {
    let (wire, parcel) = (pipeline.wire.as_ref()?, feed.parcel(entry)?);
    let is_own = if pipeline.audience.is_some() {
        parcel.seal.is_empty() && str::from_utf8(parcel.value).is_ok_and(|text| text.contains("\"leaf_hash\""))
    } else {
        wire.encoding() != Encoding::Json && parcel.value.starts_with(b"{")
    };
    (!is_own).then_some((wire, parcel))
}

fn header_of(parcel: Parcel<'_>) -> Result<Header<'_>, Refusal> {
    if parcel.seal.is_empty() {
        let detail = format!("it has no `{SEAL_HEADER}` header; sign it, or set `attestation = \"none\"`");
        return Err(Reason::Malformed.because(detail));
    }
    Ok(Header::parse(parcel.seal)?)
}

fn key_of(parcel: Parcel<'_>) -> Result<&str, Refusal> {
    str::from_utf8(parcel.key).ok().and_then(|key| check_name("key", key).ok()).ok_or_else(|| {
        Reason::Malformed.because("its key is not a stream's name in plain text; or set `stream` to a field's path")
    })
}

/// The schema ids in a feed that its pipeline has no plan for. A message that must be signed counts only if it is.
pub fn unknown_schemas(pipeline: &Pipeline, registry: &Registry, feed: &Feed) -> BTreeSet<u32> {
    let (reader, mut ids) = (Reader { pipeline, registry, channels: &[] }, BTreeSet::new());
    let is_signed = |parcel: Parcel| {
        let header = Header::parse(parcel.seal).ok()?;
        let actor = reader.check_header(&header, parcel.value).ok()?;
        Some(actor.grant.public_keys.iter().any(|key| header.seal.claim(key).holds()))
    };
    for (wire, parcel) in feed.entries.iter().filter_map(|entry| mapped(pipeline, feed, entry)) {
        let id = wire.unknown_id(parcel.value).filter(|id| !ids.contains(id));
        ids.extend(id.filter(|_| pipeline.audience.is_none() || is_signed(parcel) == Some(true)));
    }
    ids
}

/// Tells whose an entry claims to be, for an audit. It vouches for nothing.
#[derive(Default)]
pub struct Identifier {
    decoder: Decoder,
    scratch: Scratch,
    readings: Readings,
}

impl Identifier {
    /// The entry's stream, and its leaf in that stream's tree.
    pub fn identify<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        feed: &'a Feed,
        entry: &Entry,
    ) -> Option<(&'a str, Digest)> {
        let (bytes, is_signed) = (feed.bytes(entry), pipeline.audience.is_some());
        let stream = match mapped(pipeline, feed, entry) {
            Some((_, parcel)) if is_signed => {
                return header_of(parcel).ok().map(|header| (header.stream, header.seal.link.leaf_hash));
            }
            Some((wire, _)) if wire.names_streams() => {
                wire.read(bytes, &mut self.scratch, &mut self.readings).ok()??
            }
            Some((_, parcel)) => key_of(parcel).ok()?,
            None => {
                let message = self.decoder.decode(bytes).ok()?;
                if is_signed {
                    return Some((message.stream().ok()?, message.seal().ok()?.link.leaf_hash));
                }
                message.stream().ok()?
            }
        };
        Some((stream, Sha256::digest(bytes).into()))
    }
}

fn rejection((entry, stream): (u32, &str), refusal: Refusal) -> Rejection {
    Rejection { entry: Some(entry), stream: (!stream.is_empty()).then(|| stream.into()), refusal }
}
