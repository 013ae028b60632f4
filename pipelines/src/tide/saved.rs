//! The form in which a front end is stored: a version byte, then its state with named fields.

use driftline_operators::stored::{self, StoredError};

use super::front_end::TideFrontEnd;

/// Raise this for a change that `#[serde(default)]` cannot bridge, and convert the earlier versions in [`restore`].
const VERSION: u8 = 1;

pub fn save(front_end: &TideFrontEnd) -> Vec<u8> {
    stored::encode_versioned(VERSION, front_end)
}

pub fn restore(saved: &[u8]) -> Result<TideFrontEnd, StoredError> {
    stored::decode_versioned("tide", VERSION, saved)
}
