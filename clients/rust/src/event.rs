//! What a message says beside its readings: custody, positions, grades, outcomes.

use std::collections::BTreeMap;

use crate::json::{Document, Index, Kind, ROOT};
use crate::{FormatError, MAX_EVENTS, MAX_NAME_BYTES};

/// Its type and the names of its fields are in lower case, however they were written.
#[derive(Clone, Debug, PartialEq)]
pub struct Event<'a> {
    pub kind: String,
    /// Microseconds since 1970, if its `timestamp` is RFC 3339.
    pub time: Option<i64>,
    pub numbers: BTreeMap<String, f64>,
    /// Those no longer than a name.
    pub texts: BTreeMap<String, &'a str>,
}

pub(crate) fn read<'a>(
    document: Document<'a>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Event<'a>>, FormatError> {
    let objects = match document.member(ROOT, "events") {
        None => return Ok(Vec::new()),
        Some(array) if document.kind(array) == Kind::Array => document.elements(array).collect(),
        Some(one) => vec![one],
    };
    let event = |object: Index| {
        let name = |key| document.text(key).to_lowercase();
        let short = |key| Some((name(key), document.string(key + 1).filter(|it| it.len() <= MAX_NAME_BYTES)?));
        let texts: BTreeMap<_, _> = document.keys(object).filter_map(short).collect();
        let kind = Some(texts.get("type")?.trim().to_lowercase()).filter(|kind| is_wanted(kind))?;
        let time = texts.get("timestamp").and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let numbers = document.keys(object).filter_map(|key| Some((name(key), document.number(key + 1)?))).collect();
        Some(Event { kind, time: time.map(|time| time.as_microsecond()), numbers, texts })
    };
    let objects = objects.into_iter().filter(|element| document.kind(*element) == Kind::Object);
    let events: Vec<_> = objects.filter_map(event).take(MAX_EVENTS + 1).collect();
    if events.len() > MAX_EVENTS {
        return Err(FormatError::TooLarge(format!("it has over {MAX_EVENTS} events; send them in several messages")));
    }
    Ok(events)
}
