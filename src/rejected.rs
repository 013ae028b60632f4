//! `rejected` records: the cause, where the input came from, and enough of it to find it again.

use driftline_operators::feed::{Feed, Origin};
use driftline_operators::model::sha256_hex;
use driftline_operators::output::Rejection;
use driftline_operators::record::{Kind, Record, derive_id};
use serde_json::{Value, json};

const QUOTED_BYTES: usize = 200;
const LONGEST_DETAIL: usize = 1000;

/// `place` describes an origin as JSON fields.
pub fn record(pipeline: Option<&str>, feed: &Feed, rejection: &Rejection, place: impl Fn(Origin) -> Value) -> Record {
    let Rejection { entry, stream, refusal } = rejection;
    let entry = entry.map(|entry| &feed.entries[entry as usize]);
    let (origin, bytes) = (entry.map(|entry| place(entry.origin)), entry.map(|entry| feed.bytes(entry)));
    let mut record = json!({
        "type": "rejected",
        "pipeline": pipeline,
        "stream": stream,
        "reason": refusal.reason,
        "detail": refusal.detail[..refusal.detail.floor_char_boundary(LONGEST_DETAIL)],
        "origin": origin,
        "sha256": bytes.map(sha256_hex),
        "first_bytes": bytes.map(|bytes| String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)])),
    });
    let id = derive_id(&[record.to_string().as_bytes()]);
    record["id"] = id.as_str().into();
    Record { time: 0, stream: stream.clone().unwrap_or_default(), kind: Kind::Rejected, id, json: record.to_string() }
}
