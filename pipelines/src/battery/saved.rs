//! The form in which a front end is stored: a version byte, then its state with named fields.

use driftline_operators::stored::{self, StoredError};

use super::front_end::BatteryFrontEnd;

/// Raise this for a change that `#[serde(default)]` cannot bridge, and convert the earlier versions in [`restore`].
const VERSION: u8 = 1;

pub fn save(front_end: &BatteryFrontEnd) -> Vec<u8> {
    [&[VERSION], &stored::encode(front_end)[..]].concat()
}

pub fn restore(saved: &[u8]) -> Result<BatteryFrontEnd, StoredError> {
    match saved.split_first() {
        Some((&VERSION, state)) => stored::decode(state),
        Some((other, _)) => {
            Err(StoredError(format!("battery state has version {other}, and this build reads {VERSION}")))
        }
        None => Err(StoredError("battery state is empty".into())),
    }
}
