//! CloudEvents 1.0 attributes, as the headers of Kafka's binary mode.

use std::ops::Range;

use driftline_operators::record::{AlertState, Kind, Record};
use driftline_operators::time::{SECOND, Time, timestamp};

/// From the year 1 to the end of what a timestamp holds. Consumers' parsers fail on earlier times.
const PLAIN_TIMES: Range<Time> = -62_135_596_800 * SECOND..Time::MAX;

/// Gives `add` each header of the record that is at `place` among those that an epoch publishes.
pub fn headers(source: &str, record: &Record, epoch: u64, place: usize, mut add: impl FnMut(&str, &str)) {
    let Record { time, stream, kind, id, .. } = record;
    let state = match kind {
        Kind::Alert(_, AlertState::Firing) => ".firing",
        Kind::Alert(_, AlertState::Resolved) => ".resolved",
        _ => "",
    };
    add("ce_specversion", "1.0");
    // Neither a record's id nor its bytes are unique: an assessment can be withheld, given, and withheld again.
    add("ce_id", &format!("{id}-{epoch}-{place}"));
    add("ce_source", source);
    add("ce_type", &["driftline.", kind.name(), state].concat());
    add("content-type", "application/json");
    // Scores come by the thousand, so they go without what is optional.
    if *kind == Kind::Score {
        return;
    }
    if !stream.is_empty() && stream.chars().all(is_allowed) {
        add("ce_subject", stream);
    }
    if *kind != Kind::Rejected && PLAIN_TIMES.contains(time) {
        add("ce_time", &timestamp(*time).to_string());
    }
}

/// An attribute may hold neither control characters nor Unicode's noncharacters.
fn is_allowed(letter: char) -> bool {
    !letter.is_control() && !matches!(letter as u32, 0xFDD0..=0xFDEF) && letter as u32 & 0xFFFE != 0xFFFE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_attribute_cannot_hold_is_left_out() {
        let cases = [
            (Kind::Gap, "Ålesund <b>", 0, vec!["Ålesund <b>", "1970-01-01T00:00:00Z"]),
            (Kind::Gap, "a\u{ffff}", PLAIN_TIMES.start, vec!["0001-01-01T00:00:00Z"]),
            (Kind::Gap, "a", PLAIN_TIMES.start - 1, vec!["a"]),
            (Kind::Rejected, "a\r\nb", 0, vec![]),
            (Kind::Rejected, "", 0, vec![]),
        ];
        for (kind, stream, time, expected) in cases {
            let record = Record { time, stream: stream.into(), kind, id: "i".into(), json: String::new() };
            let mut found = Vec::new();
            headers("/s", &record, 1, 2, |name, value| {
                found.extend(["ce_subject", "ce_time"].contains(&name).then(|| value.to_owned()))
            });
            assert_eq!(found, expected, "{stream:?}");
        }
    }
}
