//! How state is written in snapshots: MessagePack with named fields, so that a later build can add a field with
//! `#[serde(default)]` and still open what an earlier one stored.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("stored state cannot be read: {0}")]
pub struct StoredError(pub String);

pub fn encode(state: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(state).expect("state has no sequences of unknown length")
}

pub fn decode<'a, State: Deserialize<'a>>(bytes: &'a [u8]) -> Result<State, StoredError> {
    rmp_serde::from_slice(bytes).map_err(|error| StoredError(error.to_string()))
}
