//! The progress log: one partition, whose entries commit together with the output that they describe.
//!
//! It is the audit log too. Each epoch's entry is signed, and is the next leaf of a Merkle tree.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use driftline_client::SecretKey;
use driftline_operators::merkle::{Frontier, Head, Hex};
use driftline_operators::output::Output;
use driftline_operators::record::{Kind, Record};
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::command::Command;
use super::ledger::Fact;
use crate::failure::Fatal;
use crate::kafka::{Sink, Spans, Topic};
use crate::signed::{EPOCH_TAG, RECORD_TAG, has_own_signature, sign};

const FORMAT: u32 = 1;
const KEY: &str = "progress";
/// So that an entry stays far below Kafka's limit on a message.
const FACTS_PER_ENTRY: usize = 500;
const LISTINGS_PER_ENTRY: usize = 5000;
const FILE_BYTES_PER_ENTRY: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Writer {
    /// The same after a restart.
    pub instance: String,
    pub process: String,
    /// The engine's public key.
    pub key: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    pub writer: Writer,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    /// The writer has fenced all others, and is recovering.
    Claim,
    /// They belong to the epoch that follows.
    Facts {
        facts: Vec<Fact>,
    },
    /// All that the epoch which follows published, in order.
    Published {
        records: Vec<Listing>,
    },
    /// A piece of a text file of the epoch's setup, for auditors who have only the topics.
    File {
        sha256: String,
        text: String,
    },
    Epoch(Box<EpochEntry>),
}

/// Enough to run an epoch again, and to tell whether it came out the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EpochEntry {
    pub number: u64,
    #[serde(with = "rfc3339")]
    pub wall_time: Time,
    pub build: String,
    /// The hash of the keys, settings and models.
    pub setup: String,
    pub spans: Spans,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Command>,
    pub sweep: bool,
    /// The writer is shutting down, so another need not wait.
    pub released: bool,
    pub digest: String,
    /// `None` from a build that kept no audit log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seal {
    /// Of the tree of all earlier epochs' entries.
    pub log: Head,
    /// In a sweep, so that an auditor can begin here once retention has taken the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frontier: Option<Frontier>,
    /// The SHA-256 of the entries that belong to this one, end to end.
    pub attached: Hex,
}

/// A record's type, the hash of its bytes before signing, and its id. Scores are too many to give theirs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing(
    pub Cow<'static, str>,
    pub Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")] pub Option<String>,
);

/// Half of a SHA-256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "const_hex::serde::no_prefix")] [u8; 16]);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        Self(*Sha256::digest(bytes).first_chunk().expect("it has 32 bytes"))
    }
}

impl Body {
    pub fn of_facts(facts: &[Fact]) -> impl Iterator<Item = Self> {
        facts.chunks(FACTS_PER_ENTRY).map(|facts| Self::Facts { facts: facts.into() })
    }

    /// None for an encoder, which is not text: it is built in, or its owner's to hand out.
    pub fn of_file(sha256: &str, bytes: &[u8]) -> impl Iterator<Item = Self> {
        let mut rest = str::from_utf8(bytes).ok();
        std::iter::from_fn(move || {
            let (text, later) = rest?.split_at(rest?.floor_char_boundary(FILE_BYTES_PER_ENTRY));
            rest = Some(later).filter(|later| !later.is_empty());
            Some(Self::File { sha256: sha256.into(), text: text.into() })
        })
    }
}

impl Entry {
    /// `None` for a message that no engine wrote.
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
            #[serde(rename = "writer")]
            _writer: Writer,
        }
        let Ok(Versioned { format, .. }) = serde_json::from_slice(bytes) else { return Ok(None) };
        let newer = format!(
            "the progress log has format {format}, and this build reads format {FORMAT}; use a newer driftline"
        );
        ensure!(format == FORMAT, Fatal(newer));
        Ok(serde_json::from_slice(bytes).ok())
    }
}

impl Writer {
    fn entry(&self, body: Body) -> Result<String> {
        Ok(serde_json::to_string(&Entry { format: FORMAT, writer: self.clone(), body })?)
    }

    /// Commits a claim, and gives its offset.
    pub fn claim(&self, sink: &mut Sink) -> Result<i64> {
        sink.send(Topic::Progress, KEY, self.entry(Body::Claim)?.as_bytes())?;
        sink.commit()
    }

    /// Signs and commits an epoch with its records, adds it to `log`, and gives its entry's offset.
    pub fn commit<'a>(
        &self,
        sink: &mut Sink,
        (key, log): (&SecretKey, &mut Frontier),
        records: impl Iterator<Item = &'a Record>,
        attachments: impl Iterator<Item = Body>,
        epoch: EpochEntry,
    ) -> Result<i64> {
        let mut listings = Vec::new();
        for record @ Record { kind, id, json, .. } in records {
            let signed = has_own_signature(kind.name()).then(|| sign(key, RECORD_TAG, json));
            sink.publish(record, signed.as_ref().unwrap_or(json).as_bytes(), epoch.number, listings.len())?;
            let id = (*kind != Kind::Score).then(|| id.clone());
            listings.push(Listing(kind.name().into(), Fingerprint::of(json.as_bytes()), id));
        }

        let listings = listings.chunks(LISTINGS_PER_ENTRY).map(|records| Body::Published { records: records.into() });
        let mut attached = Sha256::new();
        for body in attachments.chain(listings) {
            let entry = self.entry(body)?;
            attached.update(&entry);
            sink.send(Topic::Progress, KEY, entry.as_bytes())?;
        }
        let (frontier, attached) = (epoch.sweep.then(|| log.clone()), Hex(attached.finalize().into()));
        let epoch = EpochEntry { seal: Some(Seal { log: log.head(), frontier, attached }), ..epoch };
        let entry = sign(key, EPOCH_TAG, &self.entry(Body::Epoch(epoch.into()))?);
        sink.send(Topic::Progress, KEY, entry.as_bytes())?;
        log.push(entry.as_bytes());
        sink.commit()
    }
}

pub fn digest(outputs: &[Output]) -> String {
    let mut hash = Sha256::new();
    for output in outputs {
        output.records.iter().for_each(|record| hash.update(&record.json));
        for rejection in &output.rejections {
            hash.update(rejection.entry.unwrap_or(u32::MAX).to_le_bytes());
        }
    }
    const_hex::encode(&hash.finalize()[..16])
}
