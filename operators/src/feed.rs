//! One pipeline's input in one epoch.

use std::ops::Range;
use std::sync::Arc;

use crate::registry::Registry;
use crate::time::Time;

/// Where an entry came from: a partition and offset, or a file's number and line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub source: i32,
    pub position: i64,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// The entry's bytes are a JSON message.
    Message,
    /// A table's row, already parsed.
    Row { stream: Arc<str>, time: Time, values: Range<usize> },
    /// A row that could not be parsed, and why.
    BadRow(String),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub origin: Origin,
    pub content: Content,
    bytes: Range<usize>,
}

/// Every worker reads its share from one copy. Entries are processed in the order that they stand in.
#[derive(Clone, Debug, Default)]
pub struct Feed {
    pub entries: Vec<Entry>,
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
}

/// Everything that the dataflow is given at one timestamp.
#[derive(Clone, Debug)]
pub struct Epoch {
    /// One for each pipeline.
    pub feeds: Vec<Feed>,
    pub registry: Arc<Registry>,
    pub wall_time: Time,
    /// No input will follow, so readings that wait for earlier ones go on.
    pub last: bool,
}
