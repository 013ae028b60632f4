//! How state is written in snapshots: MessagePack with named fields, so that a later build can add a field with
//! `#[serde(default)]` and still open what an earlier one stored.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("stored state cannot be read: {0}")]
pub struct StoredError(pub String);

pub fn encode(state: &impl Serialize) -> Vec<u8> {
    append(Vec::new(), state)
}

pub fn append(mut bytes: Vec<u8>, state: &impl Serialize) -> Vec<u8> {
    rmp_serde::encode::write_named(&mut bytes, state).expect("state has no sequences of unknown length");
    bytes
}

pub fn decode<'a, State: Deserialize<'a>>(bytes: &'a [u8]) -> Result<State, StoredError> {
    rmp_serde::from_slice(bytes).map_err(|error| StoredError(error.to_string()))
}

/// A version byte, then the state.
pub fn encode_versioned(version: u8, state: &impl Serialize) -> Vec<u8> {
    append(vec![version], state)
}

/// `what` is what to call the state in an error.
pub fn decode_versioned<'a, State: Deserialize<'a>>(
    what: &str,
    version: u8,
    bytes: &'a [u8],
) -> Result<State, StoredError> {
    match bytes.split_first() {
        Some((found, state)) if *found == version => decode(state),
        Some((other, _)) => {
            Err(StoredError(format!("{what} state has version {other}, and this build reads {version}")))
        }
        None => Err(StoredError(format!("{what} state is empty"))),
    }
}

/// For `#[serde(with = "rows")]` on a sequence of plain numbers: their raw bytes, which are exact and fast to read.
pub mod rows {
    use bytemuck::Pod;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    const _: () = assert!(cfg!(target_endian = "little"), "stored rows are little-endian");

    pub fn serialize<'a, Row: Pod, S: Serializer>(
        rows: impl IntoIterator<Item = &'a Row>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytemuck::cast_slice(&rows.into_iter().copied().collect::<Vec<Row>>()))
    }

    pub fn deserialize<'de, Row: Pod, Rows: From<Vec<Row>> + IntoIterator<Item = Row>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Rows, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        if bytes.len() % size_of::<Row>() != 0 {
            return Err(D::Error::custom("the last row is cut short"));
        }
        Ok(bytemuck::pod_collect_to_vec(bytes).into())
    }
}
