//! The progress log: one partition, whose entries commit together with the output that they describe.

use anyhow::{Result, ensure};

use driftline_operators::output::Output;
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::command::Command;
use super::ledger::Fact;
use crate::failure::Fatal;
use crate::kafka::{Sink, Spans, Topic};

const FORMAT: u32 = 1;
/// So that an entry stays far below Kafka's limit on a message.
const FACTS_PER_ENTRY: usize = 500;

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
    Epoch(EpochEntry),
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
    fn append(&self, sink: &mut Sink, body: Body) -> Result<()> {
        let entry = serde_json::to_vec(&Entry { format: FORMAT, writer: self.clone(), body })?;
        sink.send(Topic::Progress, "progress", &entry)
    }

    /// Commits a claim, and gives its offset.
    pub fn claim(&self, sink: &mut Sink) -> Result<i64> {
        self.append(sink, Body::Claim)?;
        sink.commit()
    }

    /// Commits an epoch with the output that `sink` has been given, and gives its entry's offset.
    pub fn commit(&self, sink: &mut Sink, facts: &[Fact], epoch: EpochEntry) -> Result<i64> {
        facts.chunks(FACTS_PER_ENTRY).try_for_each(|facts| self.append(sink, Body::Facts { facts: facts.into() }))?;
        self.append(sink, Body::Epoch(epoch))?;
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
