//! Reads a message's fields, and checks its hash.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::canonical::Writer;
use crate::json::{Document, Index, Kind, LARGEST_INTEGER, ROOT, Tape};
use crate::{Claim, Digest, Event, FormatError, MAX_NAME_BYTES, MESSAGE_TAG, PublicKey, VERSION, malformed};

const UNHASHED_FIELDS: [&str; 3] = ["prev_hash", "leaf_hash", "signature"];

/// Parses messages. Keep one, so that its buffers are reused.
#[derive(Debug, Default)]
pub struct Decoder {
    tape: Tape,
    writer: Writer,
}

impl Decoder {
    pub fn decode<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Message<'a>, FormatError> {
        let document = self.tape.parse(bytes)?;
        if document.kind(ROOT) != Kind::Object {
            return malformed("a message is a JSON object");
        }
        Ok(Message { document, canonical: self.writer.write(document, &UNHASHED_FIELDS)? })
    }
}

/// Well-formed JSON. Nothing in it is vouched for until its hash and signature have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    document: Document<'a>,
    canonical: &'a [u8],
}

/// A message's place in its chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub chain: u64,
    pub seq: u64,
    pub prev_hash: Digest,
    pub leaf_hash: Digest,
}

/// The fields that attest a message.
#[derive(Clone, Copy, Debug)]
pub struct Seal<'a> {
    pub audience: &'a str,
    pub actor_id: &'a str,
    pub link: Link,
    pub signature: [u8; 64],
    /// What precedes `leaf_hash` in the signed bytes.
    pub tag: &'static [u8],
}

impl Seal<'_> {
    pub fn claim<'key>(&self, key: &'key PublicKey) -> Claim<'key> {
        Claim::new(key, self.tag, &self.link.leaf_hash, &self.signature)
    }
}

/// Readings in columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// Microseconds since 1970.
    pub times: Vec<i64>,
    /// For each time, one value for each channel. NaN is a missing value.
    pub values: Vec<f64>,
}

impl Readings {
    #[inline]
    pub fn push(&mut self, time: i64, values: &[f64]) {
        self.times.push(time);
        self.values.extend_from_slice(values);
    }

    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        Rows { times: &self.times, values: &self.values }
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &[f64])> {
        self.rows().iter()
    }
}

/// [`Readings`] that are borrowed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rows<'a> {
    pub times: &'a [i64],
    pub values: &'a [f64],
}

impl<'a> Rows<'a> {
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (i64, &'a [f64])> {
        let width = self.values.len().checked_div(self.times.len()).unwrap_or(0);
        self.times.iter().enumerate().map(move |(row, time)| (*time, &self.values[row * width..][..width]))
    }
}

impl From<Rows<'_>> for Readings {
    fn from(rows: Rows) -> Self {
        Self { times: rows.times.into(), values: rows.values.into() }
    }
}

/// Checks the name of a stream, actor or audience. `field` is what to call it in the error.
pub fn check_name<'a>(field: &str, name: &'a str) -> Result<&'a str, FormatError> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        Ok(name)
    } else {
        malformed(format!("`{field}` must be 1 to {MAX_NAME_BYTES} bytes long, without control characters"))
    }
}

impl<'a> Message<'a> {
    /// The RFC 8785 form, without `prev_hash`, `leaf_hash` and `signature`.
    pub fn canonical(&self) -> &'a [u8] {
        self.canonical
    }

    pub fn stream(&self) -> Result<&'a str, FormatError> {
        self.name("stream")
    }

    pub fn seal(&self) -> Result<Seal<'a>, FormatError> {
        let version = self.integer("v")?;
        if version != VERSION {
            return malformed(format!("`v` is {version}, and this build reads version {VERSION}"));
        }
        let (chain, seq) = (self.integer("chain")?, self.integer("seq")?);
        Ok(Seal {
            audience: self.name("audience")?,
            actor_id: self.name("actor_id")?,
            link: Link { chain, seq, prev_hash: self.hex("prev_hash")?, leaf_hash: self.hex("leaf_hash")? },
            signature: self.hex("signature")?,
            tag: MESSAGE_TAG,
        })
    }

    pub fn hash_matches(&self, seal: &Seal) -> bool {
        self.leaf_hash(&seal.link.prev_hash) == seal.link.leaf_hash
    }

    pub(crate) fn leaf_hash(&self, prev_hash: &Digest) -> Digest {
        Sha256::new().chain_update(prev_hash).chain_update(self.canonical).finalize().into()
    }

    /// The values of `channels` in each reading. Other keys are signed, but not read.
    pub fn readings(&self, channels: &[&str]) -> Result<Readings, FormatError> {
        let mut readings = Readings::default();
        self.read_into(channels, &mut readings).map(|()| readings)
    }

    /// As [`Message::readings`], in place of what `readings` held, whose memory it uses again.
    pub fn read_into(&self, channels: &[&str], readings: &mut Readings) -> Result<(), FormatError> {
        readings.times.clear();
        readings.values.clear();
        let document = self.document;
        let array = match document.member(ROOT, "readings") {
            Some(array) if document.kind(array) == Kind::Array => array,
            None if document.member(ROOT, "events").is_some() => return Ok(()),
            _ => return malformed("`readings` must be an array, unless there are only `events`"),
        };
        let mut names_a_channel = false;
        for (position, reading) in document.elements(array).enumerate() {
            let refuse = |problem: &str| malformed(format!("`readings[{position}]`: {problem}"));
            if document.kind(reading) != Kind::Object {
                return refuse("a reading is a JSON object");
            }
            let row = readings.values.len();
            readings.values.resize(row + channels.len(), f64::NAN);
            let mut time = None;
            for key in document.keys(reading) {
                let (name, value) = (document.text(key), key + 1);
                if name == "timestamp" {
                    time = document.string(value).and_then(|text| text.parse::<jiff::Timestamp>().ok());
                } else if let Some(channel) = channels.iter().position(|channel| *channel == name) {
                    names_a_channel = true;
                    match document.number(value) {
                        Some(number) => readings.values[row + channel] = number,
                        None if document.kind(value) == Kind::Null => {}
                        None => return refuse(&format!("`{name}` must be a number, or null if it is missing")),
                    }
                }
            }
            let Some(time) = time else {
                return refuse("`timestamp` must be RFC 3339 with a zone, such as \"2012-10-30T01:24:00Z\"");
            };
            readings.times.push(time.as_microsecond());
        }
        if !readings.times.is_empty() && !names_a_channel {
            return malformed(format!("no reading has any of this pipeline's channels: {}", channels.join(", ")));
        }
        Ok(())
    }

    /// The events whose `type` is wanted. Anything else in `events` is signed, but not read.
    pub fn events(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Event<'a>>, FormatError> {
        crate::event::read(self.document, is_wanted)
    }

    fn field<T>(&self, name: &str, shape: &str, read: impl FnOnce(Index) -> Option<T>) -> Result<T, FormatError> {
        match self.document.member(ROOT, name).map(read) {
            Some(Some(value)) => Ok(value),
            Some(None) => malformed(format!("`{name}` must be {shape}")),
            None => malformed(format!("`{name}` is missing")),
        }
    }

    fn name(&self, field: &str) -> Result<&'a str, FormatError> {
        check_name(field, self.field(field, "a string", |value| self.document.string(value))?)
    }

    fn integer(&self, field: &str) -> Result<u64, FormatError> {
        // 41 and 41.0 have one canonical form, so they must mean the same.
        let whole = |number: &f64| (0.0..=LARGEST_INTEGER as f64).contains(number) && *number as u64 as f64 == *number;
        self.field(field, "a whole number from 0 to 2^53", |value| {
            Some(self.document.number(value).filter(whole)? as u64)
        })
    }

    fn hex<const BYTES: usize>(&self, field: &str) -> Result<[u8; BYTES], FormatError> {
        let shape = if BYTES == 32 { "64 hexadecimal digits" } else { "128 hexadecimal digits" };
        self.field(field, shape, |value| const_hex::decode_to_array(self.document.string(value)?).ok())
    }
}
