//! The input of one epoch.

use std::ops::Range;
use std::sync::Arc;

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
    /// A table's row, already parsed.
    Row { stream: Arc<str>, time: Time, values: Range<usize> },
    /// A row that could not be parsed, and why.
    BadRow(String),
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
    values: Vec<f64>,
}

impl Feed {
    pub fn push_message(&mut self, origin: Origin, bytes: &[u8]) {
        self.push(origin, bytes, Content::Message);
    }

    pub fn push_row(&mut self, origin: Origin, bytes: &[u8], stream: Arc<str>, time: Time, row: &[f64]) {
        let values = self.values.len()..self.values.len() + row.len();
        self.values.extend_from_slice(row);
        self.push(origin, bytes, Content::Row { stream, time, values });
    }

    pub fn push(&mut self, origin: Origin, bytes: &[u8], content: Content) {
        self.entries.push(Entry { origin, content, bytes: self.bytes.len()..self.bytes.len() + bytes.len() });
        self.bytes.extend_from_slice(bytes);
    }

    pub fn bytes(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.bytes.clone()]
    }

    pub fn values(&self, range: &Range<usize>) -> &[f64] {
        &self.values[range.clone()]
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
            values: self.values.clone(),
            ..Self::default()
        };
        self.entries[entries]
            .iter()
            .for_each(|entry| part.push(entry.origin, self.bytes(entry), entry.content.clone()));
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
