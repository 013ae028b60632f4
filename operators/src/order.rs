//! What an epoch can ask of one stream, beside giving it readings.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// An index into the epoch's pipelines.
    pub pipeline: usize,
    pub stream: String,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Bring back the stream, as a snapshot saved it.
    Restore(Bytes),
    /// Take over what a saved stream has learnt, but none of its alerts.
    Import(Bytes),
    /// Set its readings aside until this time on the wall clock.
    Mute {
        until: Time,
    },
    Unmute,
    /// Forget all that it has learnt.
    Rebaseline,
    /// Free its state.
    Retire,
    Inspect,
}

/// The stream's state as JSON once an order has been carried out, or why it was not. A restore that works gets none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reply {
    pub stream: String,
    pub state: Result<String, String>,
}
