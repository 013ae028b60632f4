//! The form in which a front end is stored: a version byte, then its state with named fields.

use driftline_operators::stored::{self, StoredError};

use super::front_end::TideFrontEnd;

/// Raise this for a change that `#[serde(default)]` cannot bridge, and convert the earlier versions in [`restore`].
const VERSION: u8 = 1;

pub fn save(front_end: &TideFrontEnd) -> Vec<u8> {
    [&[VERSION], &stored::encode(front_end)[..]].concat()
}

pub fn restore(saved: &[u8]) -> Result<TideFrontEnd, StoredError> {
    match saved.split_first() {
        Some((&VERSION, state)) => stored::decode(state),
        Some((other, _)) => Err(StoredError(format!("tide state has version {other}, and this build reads {VERSION}"))),
        None => Err(StoredError("tide state is empty".into())),
    }
}

/// For `#[serde(with = "rows")]`: rows as their raw bytes, which is exact and fast to read.
pub mod rows {
    use std::collections::VecDeque;

    use bytemuck::Pod;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    const _: () = assert!(cfg!(target_endian = "little"), "stored rows are little-endian");

    pub fn serialize<Row: Pod, S: Serializer>(rows: &VecDeque<Row>, serializer: S) -> Result<S::Ok, S::Error> {
        let (older, newer) = rows.as_slices();
        serializer.serialize_bytes(bytemuck::cast_slice(&[older, newer].concat()))
    }

    pub fn deserialize<'de, Row: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<VecDeque<Row>, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        if bytes.len() % size_of::<Row>() != 0 {
            return Err(D::Error::custom("the last row is cut short"));
        }
        Ok(bytemuck::pod_collect_to_vec(bytes).into())
    }
}
