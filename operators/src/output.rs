//! What the dataflow gives back for one pipeline in one epoch.

use std::time::Duration;

use driftline_client::FormatError;
use serde::Serialize;

use crate::fleet::FleetChange;
use crate::record::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    TooLarge,
    Malformed,
    WrongAudience,
    UnknownActor,
    Unauthorised,
    BadHash,
    BadSignature,
    BrokenLink,
    Fork,
    Stale,
    Late,
    WildTimestamp,
    Quarantined,
}

impl Reason {
    pub const ALL: [Self; 13] = {
        use Reason::*;
        [
            TooLarge,
            Malformed,
            WrongAudience,
            UnknownActor,
            Unauthorised,
            BadHash,
            BadSignature,
            BrokenLink,
            Fork,
            Stale,
            Late,
            WildTimestamp,
            Quarantined,
        ]
    };
}

/// A reason, and a sentence that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
}

impl Reason {
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }
}

impl From<FormatError> for Refusal {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Malformed(detail) => Reason::Malformed.because(detail),
            FormatError::TooLarge(detail) => Reason::TooLarge.because(detail),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rejection {
    /// The entry's index in its feed. `None` for a reading that had been held back since an earlier entry.
    pub entry: Option<u32>,
    /// As the entry claims it, which for a forgery proves nothing.
    pub stream: Option<String>,
    pub refusal: Refusal,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub messages: u64,
    pub readings: u64,
    pub repeats: u64,
    pub strides: u64,
    pub new_streams: u64,
    /// Time that workers spent parsing and checking signatures, in the encoder, and on the rest of their streams' work.
    pub attesting: Duration,
    pub encoding: Duration,
    pub analysing: Duration,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.readings += other.readings;
        self.repeats += other.repeats;
        self.strides += other.strides;
        self.new_streams += other.new_streams;
        self.attesting += other.attesting;
        self.encoding += other.encoding;
        self.analysing += other.analysing;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    pub records: Vec<Record>,
    pub rejections: Vec<Rejection>,
    pub fleet: Vec<FleetChange>,
    pub tally: Tally,
}

impl Output {
    pub fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.rejections.extend(other.rejections);
        self.fleet.extend(other.fleet);
        self.tally += other.tally;
    }

    /// Puts everything in an order that does not depend on which worker gave it.
    pub fn sort(&mut self) {
        self.records.sort_unstable();
        self.rejections.sort_unstable();
        self.fleet.sort_unstable();
    }
}
