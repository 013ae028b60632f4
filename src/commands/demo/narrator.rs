//! Reads the engine's topics as any consumer would, and prints their records for people.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use driftline_operators::time::Time;
use serde_json::Value;

use crate::config::Kafka;
use crate::failure::of_stdout;
use crate::kafka::{Queue, Topic};

/// What happened before `since` is history, and is left out.
pub fn narrate(kafka: &Kafka, since: Time) -> Result<()> {
    let topics = [Topic::Alerts, Topic::Verdicts, Topic::Rejected, Topic::Quarantine, Topic::Audit]
        .map(|topic| kafka.topic(topic));
    let queue = Queue::join(kafka, &topics, "demo", None)?;
    // An episode gets verdicts as it develops, and a lie or a flood gets many records. Only a change is news.
    let mut told = BTreeMap::new();
    let mut tell = |bytes: &[u8]| {
        let record: Value = serde_json::from_slice(bytes)?;
        let field = |name: &str| record[name].as_str().unwrap_or_default();
        let is_history = field("time").parse().is_ok_and(|time: jiff::Timestamp| time.as_microsecond() < since);
        let (kind, stream, actor) = (field("type"), field("stream"), field("actor_id"));
        let (heading, subject) = match kind {
            _ if is_history || field("pipeline") == super::recycler::CONTROL => return Ok(()),
            // Each of the jammed aircraft has its own alerts, which would bury the one that sums them up.
            _ if stream.starts_with(super::airspace::JAMMED) && field("kind") != "fleet" => return Ok(()),
            "alert" => (format!("{} alert {}", field("kind"), field("state")), field("id")),
            "verdict" => (format!("VERDICT: {} {}", field("verdict"), field("fault")), field("alert_id")),
            "rejected" => (format!("REJECTED: {}", field("reason")), stream),
            "custody" => ("custody".into(), field("id")),
            "dispute" => (format!("DISPUTE: {}", field("ruling")), actor),
            "quarantine" => (format!("QUARANTINE: {}", field("state")), actor),
            "trust" => (format!("TRUST: {}", field("standing")), actor),
            "review" => (format!("REVIEW: {}", field("because")), stream),
            _ => return Ok(()),
        };
        if told.insert((kind.to_owned(), subject.to_owned()), heading.clone()).as_ref() == Some(&heading) {
            return Ok(());
        }
        let sentence = field(if kind == "rejected" { "detail" } else { "summary" });
        let time = field("time").get(..16).unwrap_or_default().replace('T', " ");
        say(&format!("{time:16}  {stream:8} {}\n{:18}{sentence}", heading.trim_end(), ""))
    };
    loop {
        queue.work(Duration::from_secs(1), |records| records.into_iter().try_for_each(&mut tell))?;
    }
}

pub fn say(text: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{text}").map_err(of_stdout)
}
