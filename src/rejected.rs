//! `rejected` records: the cause, where the input came from, and enough of it to find it again.

use std::borrow::Cow;

use driftline_operators::feed::{Feed, Origin};
use driftline_operators::model::sha256_hex;
use driftline_operators::output::{Reason, Rejection};
use driftline_operators::record::{Kind, Record, derive_id};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

const QUOTED_BYTES: usize = 200;
const LONGEST_DETAIL: usize = 1000;

#[derive(Serialize, JsonSchema)]
pub struct Rejected<'a> {
    r#type: &'static str,
    /// Null for a verifier's result.
    pipeline: Option<&'a str>,
    /// As the message claims it, which for a forgery proves nothing.
    stream: Option<&'a str>,
    reason: Reason,
    detail: &'a str,
    /// Null, like `sha256` and `first_bytes`, for a reading that had been held back.
    origin: Option<Place<'a>>,
    sha256: Option<String>,
    first_bytes: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Place<'a> {
    Kafka { topic: &'a str, partition: i32, offset: i64 },
    File { file: Cow<'a, str>, line: i64 },
}

pub fn record<'a>(
    pipeline: Option<&str>,
    feed: &Feed,
    rejection: &Rejection,
    place: impl Fn(Origin) -> Place<'a>,
) -> Record {
    let Rejection { entry, stream, refusal } = rejection;
    let entry = entry.map(|entry| &feed.entries[entry as usize]);
    let (origin, bytes) = (entry.map(|entry| place(entry.origin)), entry.map(|entry| feed.bytes(entry)));
    let mut record = json!(Rejected {
        r#type: Kind::Rejected.name(),
        pipeline,
        stream: stream.as_deref(),
        reason: refusal.reason,
        detail: &refusal.detail[..refusal.detail.floor_char_boundary(LONGEST_DETAIL)],
        origin,
        sha256: bytes.map(sha256_hex),
        first_bytes: bytes.map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]).into()),
    });
    let id = derive_id(&[record.to_string().as_bytes()]);
    record["id"] = id.as_str().into();
    Record { time: 0, stream: stream.clone().unwrap_or_default(), kind: Kind::Rejected, id, json: record.to_string() }
}
