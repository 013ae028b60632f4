//! What the dataflow gives back for one pipeline in one epoch.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use driftline_client::FormatError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fleet::FleetView;
use crate::order::Reply;
use crate::record::Record;
use crate::stream::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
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
    TooManyStreams,
    RevokedKey,
    BadEvent,
}

impl Reason {
    pub const ALL: [Self; 16] = {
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
            TooManyStreams,
            RevokedKey,
            BadEvent,
        ]
    };
}

/// A reason, and a sentence that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rejection {
    /// The entry's index in its feed. `None` for a reading that had been held back since an earlier entry.
    pub entry: Option<u32>,
    /// As the entry claims it, which for a forgery proves nothing.
    pub stream: Option<String>,
    pub refusal: Refusal,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub messages: u64,
    pub readings: u64,
    pub repeats: u64,
    pub strides: u64,
    /// Those monitored. Counted only in a sweep, and in the last epoch.
    pub streams: u64,
    /// Those that take up memory, retired ones included.
    pub held: u64,
    /// Messages that gates hold, and actors of each standing. Counted when `streams` is.
    pub quarantined: u64,
    pub actors: [u64; 3],
    /// Time that workers spent parsing and checking signatures, in the encoder, and on the rest of their streams' work.
    pub attesting: Duration,
    pub encoding: Duration,
    pub analysing: Duration,
    /// The signatures' part of `attesting`.
    pub verifying: Duration,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.readings += other.readings;
        self.repeats += other.repeats;
        self.strides += other.strides;
        self.streams += other.streams;
        self.held += other.held;
        self.quarantined += other.quarantined;
        self.actors.iter_mut().zip(other.actors).for_each(|(own, more)| *own += more);
        self.attesting += other.attesting;
        self.encoding += other.encoding;
        self.analysing += other.analysing;
        self.verifying += other.verifying;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Output {
    pub records: Vec<Record>,
    pub rejections: Vec<Rejection>,
    pub replies: Vec<Reply>,
    pub tally: Tally,
    /// Given with a sweep, and with the last epoch.
    pub fleet: Option<FleetView>,
    /// The council, if the epoch asked for the streams.
    #[serde(skip)]
    pub council: Option<Bytes>,
    /// This process's streams, if the epoch asked for them.
    #[serde(skip)]
    pub frozen: Vec<Arc<Stream>>,
}

impl Output {
    pub fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.rejections.extend(other.rejections);
        self.replies.extend(other.replies);
        self.frozen.extend(other.frozen);
        self.fleet = self.fleet.take().or(other.fleet);
        self.council = self.council.take().or(other.council);
        self.tally += other.tally;
    }

    /// Puts everything in an order that does not depend on which worker gave it.
    pub fn sort(&mut self) {
        self.records.sort_unstable();
        self.rejections.sort_unstable();
        self.replies.sort_unstable();
    }
}
