//! The input of one epoch.

use std::ops::Range;
use std::sync::Arc;

use driftline_client::{MAX_HEADER_BYTES, MAX_NAME_BYTES, Rows};
use serde::{Deserialize, Serialize};

use crate::order::Order;
use crate::pipeline::Setup;
use crate::time::Time;

/// Where an entry came from: a partition and offset, or a file's number and line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub source: i32,
    pub position: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    /// The entry's bytes are a JSON message.
    Message,
    /// They are a Kafka message's value. Its key and its seal, of these lengths, lie just before them.
    Parcel { key: u16, seal: u16 },
    /// A table's row, already parsed.
    Row(Row),
    /// A row that could not be parsed, and why.
    BadRow(Box<str>),
}

/// What the engine reads of a Kafka message. A part that it lacks is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parcel<'a> {
    pub key: &'a [u8],
    /// The header that attests the value.
    pub seal: &'a [u8],
    pub value: &'a [u8],
}

/// The ranges are in its feed's names and values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    time: Time,
    stream: Range<u32>,
    values: Range<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub origin: Origin,
    pub content: Content,
    bytes: Range<usize>,
}

/// One pipeline's input. Every worker reads its share from one copy. Entries are processed in the order that they stand in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Feed {
    pub entries: Vec<Entry>,
    /// Where `entries` begins in the whole feed, of which another process may hold only a part.
    pub first: usize,
    /// The partitions that have messages still unread.
    pub behind: Vec<i32>,
    /// The pipeline has all the streams that it may, so new ones are refused.
    pub is_full: bool,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    names: String,
    values: Vec<f64>,
}

impl Feed {
    pub fn push_message(&mut self, origin: Origin, bytes: &[u8]) {
        self.push(origin, bytes, Content::Message);
    }

    pub fn push_parcel(&mut self, origin: Origin, Parcel { key, seal, value }: Parcel) {
        // What is cut is still too long to be valid.
        let (key, seal) = (&key[..key.len().min(MAX_NAME_BYTES + 1)], &seal[..seal.len().min(MAX_HEADER_BYTES)]);
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(seal);
        self.push(origin, value, Content::Parcel { key: key.len() as u16, seal: seal.len() as u16 });
    }

    pub fn push_row(&mut self, origin: Origin, bytes: &[u8], stream: &str, time: Time, row: &[f64]) {
        if !self.names.ends_with(stream) {
            self.names.push_str(stream);
        }
        self.values.extend_from_slice(row);
        let last = |count: usize, all: usize| (all - count) as u32..all as u32;
        let (stream, values) = (last(stream.len(), self.names.len()), last(row.len(), self.values.len()));
        self.push(origin, bytes, Content::Row(Row { time, stream, values }));
    }

    pub fn push(&mut self, origin: Origin, bytes: &[u8], content: Content) {
        self.entries.push(Entry { origin, content, bytes: self.bytes.len()..self.bytes.len() + bytes.len() });
        self.bytes.extend_from_slice(bytes);
    }

    pub fn bytes(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.bytes.clone()]
    }

    /// `None` for an entry that did not come from Kafka.
    pub fn parcel(&self, entry: &Entry) -> Option<Parcel<'_>> {
        let Content::Parcel { key, seal } = entry.content else { return None };
        let (key, seal) =
            self.bytes[entry.bytes.start - usize::from(key + seal)..entry.bytes.start].split_at(key.into());
        Some(Parcel { key, seal, value: self.bytes(entry) })
    }

    /// Its stream, and its one reading.
    pub fn row<'a>(&'a self, Row { time, stream, values }: &'a Row) -> (&'a str, Rows<'a>) {
        let span = |range: &Range<u32>| range.start as usize..range.end as usize;
        (&self.names[span(stream)], Rows { times: std::slice::from_ref(time), values: &self.values[span(values)] })
    }

    /// Leaves an empty feed with room for as much again, which spares the copying as it grows.
    pub fn take(&mut self) -> Self {
        fn like<Item>(full: &[Item]) -> Vec<Item> {
            Vec::with_capacity(full.len() * 9 / 8)
        }
        let (entries, bytes, values) = (like(&self.entries), like(&self.bytes), like(&self.values));
        std::mem::replace(self, Self { entries, bytes, values, ..Self::default() })
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    /// The `index`th of `count` even runs of entries.
    pub fn share(&self, index: usize, count: usize) -> Range<usize> {
        self.entries.len() * index / count..self.entries.len() * (index + 1) / count
    }

    /// A copy of some entries, for another process.
    pub fn part(&self, entries: Range<usize>) -> Self {
        let mut part = Self {
            first: entries.start,
            behind: self.behind.clone(),
            is_full: self.is_full,
            names: self.names.clone(),
            values: self.values.clone(),
            ..Self::default()
        };
        for entry in &self.entries[entries] {
            match self.parcel(entry) {
                Some(parcel) => part.push_parcel(entry.origin, parcel),
                None => part.push(entry.origin, self.bytes(entry), entry.content.clone()),
            }
        }
        part
    }
}

/// What happens in an epoch. Orders come first, then the feeds, then the sweep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub orders: Vec<Order>,
    /// One for each pipeline, or none at all.
    pub feeds: Vec<Feed>,
    pub wall_time: Time,
    /// Look for streams that have fallen silent by `wall_time`.
    pub sweep: bool,
    /// Let streams act on how trust and the fleet now stand. A sweep does that too.
    pub reconsider: bool,
    /// No input will follow, so readings that wait for earlier ones go on.
    pub last: bool,
    /// Hand back every stream as the epoch leaves it, for a snapshot.
    pub freeze: bool,
}

/// Everything that the dataflow is given at one timestamp.
pub struct Epoch {
    pub setup: Arc<Setup>,
    pub input: Input,
}
