//! Turns rows into messages: batches each stream's readings, keeps its chain, and sends them.

use std::collections::BTreeMap;
use std::io::{BufWriter, StdoutLock, Write};
use std::sync::Arc;

use anyhow::Result;
use driftline_client::{Chain, Decoder, SecretKey};
use driftline_operators::domain::Channel;
use driftline_operators::time::{Time, timestamp};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use crate::config::Kafka;
use crate::failure::of_stdout;
use crate::kafka::{Catalogue, Outbox};

pub struct Signer {
    pub key: SecretKey,
    pub actor: String,
    pub audience: String,
}

struct Reading {
    channels: &'static [Channel],
    time: Time,
    values: Vec<f64>,
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut reading = serializer.serialize_map(None)?;
        reading.serialize_entry("timestamp", &timestamp(self.time))?;
        // NaN is written as null. A message must name some channel, even if all are missing.
        let is_empty = !self.channels[0].required && self.values.iter().all(|value| value.is_nan());
        let values = self.channels.iter().zip(&self.values);
        let mut shown = values.filter(|(channel, value)| channel.required || is_empty || !value.is_nan());
        shown.try_for_each(|(channel, value)| reading.serialize_entry(channel.name, value))?;
        reading.end()
    }
}

pub struct Message {
    pub stream: String,
    pub bytes: Vec<u8>,
    pub readings: usize,
}

pub struct Publisher {
    /// `None` for a pipeline that takes unsigned messages.
    signer: Option<Signer>,
    channels: &'static [Channel],
    batch: usize,
    chains: BTreeMap<String, Chain>,
    waiting: BTreeMap<Arc<str>, Vec<Reading>>,
}

impl Publisher {
    pub fn new(signer: Option<Signer>, channels: &'static [Channel], batch: usize) -> Self {
        Self { signer, channels, batch, chains: BTreeMap::new(), waiting: BTreeMap::new() }
    }

    pub fn channels(&self) -> &'static [Channel] {
        self.channels
    }

    /// The stream's next message, if it has one, begins another.
    pub fn end_chain(&mut self, stream: &str) {
        self.chains.remove(stream);
    }

    /// Gives a message once the stream has a whole batch.
    pub fn push(&mut self, stream: &str, time: Time, values: &[f64]) -> Result<Option<Message>> {
        let waiting = self.waiting.entry(stream.into()).or_default();
        waiting.push(Reading { channels: self.channels, time, values: values.into() });
        let batch = (waiting.len() >= self.batch).then(|| std::mem::take(waiting));
        batch.map(|batch| self.seal_readings(stream, &batch)).transpose()
    }

    /// The batches that are not whole.
    pub fn flush(&mut self) -> Result<Vec<Message>> {
        let batches = std::mem::take(&mut self.waiting).into_iter().filter(|(_, batch)| !batch.is_empty());
        batches.map(|(stream, batch)| self.seal_readings(&stream, &batch)).collect()
    }

    fn seal_readings(&mut self, stream: &str, readings: &[Reading]) -> Result<Message> {
        self.seal(stream, &BTreeMap::from([("readings", readings)]), readings.len())
    }

    /// `body` is an object without the fields of a chain.
    pub fn seal(&mut self, stream: &str, body: &impl Serialize, readings: usize) -> Result<Message> {
        #[derive(serde::Serialize)]
        struct Unsigned<'a, Body> {
            stream: &'a str,
            #[serde(flatten)]
            body: Body,
        }
        let bytes = match &self.signer {
            None => serde_json::to_vec(&Unsigned { stream, body })?,
            Some(Signer { key, actor, audience }) => self
                .chains
                .entry(stream.into())
                .or_insert_with(|| Chain::begin(audience, actor, stream))
                .sign_body(key, body)?,
        };
        Ok(Message { stream: stream.into(), bytes, readings })
    }
}

/// A line of JSON as it stands and, unless it is signed, the body to sign.
pub fn open(decoder: &mut Decoder, line: &[u8], channels: &[Channel]) -> Result<(Message, Option<Map<String, Value>>)> {
    let decoded = decoder.decode(line)?;
    let readings = decoded.readings(&channels.iter().map(|channel| channel.name).collect::<Vec<_>>())?.times.len();
    let message = Message { stream: decoded.stream()?.into(), bytes: line.into(), readings };
    if decoded.seal().is_ok() {
        return Ok((message, None));
    }
    let mut body: Map<_, _> = serde_json::from_slice(line)?;
    if body.contains_key("signature") {
        decoded.seal()?;
    }
    body.remove("stream");
    Ok((message, Some(body)))
}

pub enum Destination {
    /// With the topic.
    Kafka(Box<Kafka>, String),
    Stdout,
}

impl Destination {
    pub fn open(&self) -> Result<Way> {
        let Self::Kafka(kafka, topic) = self else { return Ok(Way::Print(BufWriter::new(std::io::stdout().lock()))) };
        Catalogue::new(kafka)?.ensure(std::slice::from_ref(topic))?;
        Ok(Way::Kafka(Outbox::new(kafka)?, topic.clone()))
    }
}

pub enum Way {
    Kafka(Outbox, String),
    Print(BufWriter<StdoutLock<'static>>),
}

impl Way {
    pub fn send(&mut self, stream: &str, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Kafka(outbox, topic) => outbox.send(topic, stream, bytes),
            Self::Print(out) => out.write_all(bytes).and_then(|()| out.write_all(b"\n")).map_err(of_stdout),
        }
    }

    /// Waits until all that was sent has arrived.
    pub fn finish(&mut self) -> Result<()> {
        match self {
            Self::Kafka(outbox, _) => outbox.drain(),
            Self::Print(out) => out.flush().map_err(of_stdout),
        }
    }
}
