//! Turns rows into messages: batches each stream's readings, and keeps its chain.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use driftline_client::{Chain, SecretKey};
use driftline_operators::domain::Channel;
use driftline_operators::time::{Time, timestamp};
use serde::ser::{Serialize, SerializeMap, Serializer};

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
