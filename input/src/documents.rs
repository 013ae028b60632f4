//! JSON documents that list readings: one to a file, or several in a row, as a loop of downloads leaves them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::formats::{self, Format};
use crate::lines::Lines;
use crate::usage;

/// The state of every aircraft in the air is a few MiB.
const MOST_BYTES: usize = 64 << 20;
const QUOTED_BYTES: usize = 1000;

/// A document's outer fields.
pub struct Document<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Document<'a> {
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// `None` if it is absent, or of another type.
    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        let value: &'a RawValue = self.0.get(key)?;
        serde_json::from_str(value.get()).ok()
    }
}

/// A table whose rows are the entries of an array.
pub struct Listing<'a> {
    pub format: Format,
    pub key: &'static str,
    pub entries: Vec<&'a RawValue>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not from CO-OPS, readsb or OpenSky")]
    Unknown,
    #[error("{0}")]
    Broken(String),
    /// A publisher's, that holds something other than readings.
    #[error("{0}")]
    Complaint(String),
}

/// One document after another. Only their ends are found here, so that each can be parsed from memory.
#[derive(Default)]
pub struct Documents {
    text: Vec<u8>,
    lines_before: i64,
}

impl Documents {
    /// Says whether there is another.
    pub fn advance(&mut self, lines: &mut Lines) -> Result<bool> {
        loop {
            self.lines_before += count_lines(&self.text);
            self.text.clear();
            self.read_one(lines)?;
            if self.text.is_empty() || !self.text.trim_ascii().is_empty() {
                return Ok(!self.text.is_empty());
            }
        }
    }

    fn read_one(&mut self, lines: &mut Lines) -> Result<()> {
        let (mut depth, mut is_in_string, mut is_escaped) = (0_usize, false, false);
        let mut is_last = |byte: &u8| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => is_in_string = !is_in_string,
                b'\n' => return is_in_string || depth == 0,
                _ if is_in_string => is_escaped = *byte == b'\\',
                b'{' | b'[' => depth += 1,
                b'}' | b']' => {
                    depth = depth.saturating_sub(1);
                    return depth == 0;
                }
                _ => {}
            }
            false
        };
        loop {
            let unread = lines.unread()?;
            let last = unread.iter().position(&mut is_last);
            let count = last.map_or(unread.len(), |last| last + 1);
            self.text.extend_from_slice(&unread[..count]);
            lines.consume(count);
            if self.text.len() > MOST_BYTES {
                let problem = format!("the JSON on line {} is longer than {} MiB", self.line(), MOST_BYTES >> 20);
                return Err(usage(problem, "fetch it in parts"));
            }
            if last.is_some() || count == 0 {
                return Ok(());
            }
        }
    }

    pub fn line(&self) -> i64 {
        self.lines_before + 1
    }

    pub fn start(&self) -> &[u8] {
        &self.text[..self.text.len().min(QUOTED_BYTES)]
    }

    pub fn open(&self) -> Result<Listing<'_>, Refusal> {
        let fields = serde_json::from_slice(&self.text).map_err(|error| {
            // Other errors quote the text, which may be a key.
            if error.is_data() {
                return Refusal::Unknown;
            }
            let problem = error.to_string();
            let problem =
                if error.is_eof() { "it is cut short" } else { problem.split(" at line ").next().unwrap_or("") };
            let line = self.lines_before + error.line() as i64;
            Refusal::Broken(format!("the JSON is broken on line {line}, at column {}: {problem}", error.column()))
        })?;
        formats::of_document(&Document(fields))
    }

    /// The line and text of each of this document's entries.
    pub fn placed<'a>(&'a self, entries: &'a [&'a RawValue]) -> impl Iterator<Item = (i64, &'a [u8])> {
        let (mut line, mut counted) = (self.line(), 0);
        entries.iter().map(move |entry| {
            let offset = entry.get().as_ptr().addr() - self.text.as_ptr().addr();
            line += count_lines(&self.text[std::mem::replace(&mut counted, offset)..offset]);
            (line, entry.get().as_bytes())
        })
    }
}

fn count_lines(text: &[u8]) -> i64 {
    memchr::memchr_iter(b'\n', text).count() as i64
}

pub fn parse_entry<'a, T: Deserialize<'a>>(entry: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(entry).map_err(|error| error.to_string().split(" at line ").next().unwrap_or("").to_owned())
}
