//! One input message in an export: `[offset, text]`, or `[offset, value, key, seal]` in hexadecimal for a mapped topic.

use std::io::Write;

use anyhow::Result;
use driftline_operators::feed::Parcel;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Line {
    pub offset: i64,
    value: Vec<u8>,
    key: Vec<u8>,
    seal: Vec<u8>,
}

#[derive(Deserialize)]
struct Written(i64, String, #[serde(default)] Option<String>, #[serde(default)] String);

impl TryFrom<Written> for Line {
    type Error = const_hex::FromHexError;

    fn try_from(Written(offset, value, key, seal): Written) -> Result<Self, Self::Error> {
        let value = if key.is_some() { const_hex::decode(value)? } else { value.into_bytes() };
        Ok(Self { offset, value, key: const_hex::decode(key.unwrap_or_default())?, seal: const_hex::decode(seal)? })
    }
}

impl Line {
    pub fn write(
        mut file: impl Write,
        offset: i64,
        Parcel { key, seal, value }: Parcel,
        is_mapped: bool,
    ) -> Result<()> {
        if is_mapped {
            let [value, key, seal] = [value, key, seal].map(const_hex::encode);
            serde_json::to_writer(&mut file, &(offset, value, key, seal))?;
        } else {
            // What is not UTF-8 is malformed, as the empty message is.
            serde_json::to_writer(&mut file, &(offset, str::from_utf8(value).unwrap_or_default()))?;
        }
        Ok(writeln!(file)?)
    }

    pub fn parcel(&self) -> Parcel<'_> {
        Parcel { key: &self.key, seal: &self.seal, value: &self.value }
    }
}
