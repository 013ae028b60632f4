//! What a message says beside its readings: custody, positions, grades, outcomes.

use std::collections::BTreeMap;

use crate::json::{Document, Index, Kind, ROOT};
use crate::{FormatError, MAX_EVENTS, MAX_NAME_BYTES};

#[derive(Clone, Debug, PartialEq)]
pub struct Event<'a> {
    /// Its `type`.
    pub kind: &'a str,
    /// Microseconds since 1970, if its `timestamp` is RFC 3339.
    pub time: Option<i64>,
    pub numbers: BTreeMap<&'a str, f64>,
    /// Those no longer than a name.
    pub texts: BTreeMap<&'a str, &'a str>,
}

pub(crate) fn read<'a>(
    document: Document<'a>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Event<'a>>, FormatError> {
    let Some(array) = document.member(ROOT, "events").filter(|array| document.kind(*array) == Kind::Array) else {
        return Ok(Vec::new());
    };
    let event = |object: Index| {
        let text = |name| document.string(document.member(object, name)?);
        let kind = text("type").filter(|kind| is_wanted(kind))?;
        let time = text("timestamp").and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let number = |key| Some((document.text(key), document.number(key + 1)?));
        let short = |key| Some((document.text(key), document.string(key + 1).filter(|it| it.len() <= MAX_NAME_BYTES)?));
        Some(Event {
            kind,
            time: time.map(|time| time.as_microsecond()),
            numbers: document.keys(object).filter_map(number).collect(),
            texts: document.keys(object).filter_map(short).collect(),
        })
    };
    let objects = document.elements(array).filter(|element| document.kind(*element) == Kind::Object);
    let events: Vec<_> = objects.filter_map(event).take(MAX_EVENTS + 1).collect();
    if events.len() > MAX_EVENTS {
        return Err(FormatError::TooLarge(format!("it has over {MAX_EVENTS} events; send them in several messages")));
    }
    Ok(events)
}
