//! Turns an MQTT message into readings.

use std::collections::BTreeSet;

use anyhow::{Context, Error, Result, bail, ensure};
use driftline_client::{Decoder, check_name};
use driftline_input::Fields;
use driftline_operators::domain::Channel;
use driftline_operators::time::{Time, now};
use serde_json::{Map, Value};

use super::intake::Intake;
use super::topic::Pattern;
use crate::publisher::{self, Message};

/// Once signed, it still fits in a Kafka message however its numbers are spelt.
const MOST_BYTES: usize = 250_000;
const STRANGERS_LOGGED: usize = 20;

enum Content {
    /// A driftline message and, unless it is signed, the body to sign.
    Message(Message, Option<Map<String, Value>>),
    Reading {
        stream: String,
        time: Option<Time>,
        values: Vec<f64>,
    },
    Part {
        stream: String,
        time: Option<Time>,
        channel: usize,
        value: f64,
    },
}

pub struct Payloads {
    patterns: Vec<Pattern>,
    channels: &'static [Channel],
    fields: Fields,
    signed_only: bool,
    decoder: Decoder,
    /// Whether the log has said that a time was missing, and that a zone was.
    has_said: [bool; 2],
    /// The names under `{channel}` that the log has said are none.
    strangers: BTreeSet<String>,
}

impl Payloads {
    pub fn new(patterns: Vec<Pattern>, channels: &'static [Channel], fields: Fields, signed_only: bool) -> Self {
        Self {
            patterns,
            channels,
            fields,
            signed_only,
            decoder: Decoder::default(),
            has_said: [false; 2],
            strangers: BTreeSet::new(),
        }
    }

    pub fn filters(&self) -> impl Iterator<Item = String> {
        self.patterns.iter().map(Pattern::filter)
    }

    pub fn take(&mut self, topic: &str, payload: &[u8], intake: &mut Intake) -> Result<()> {
        for content in self.read(topic, payload)? {
            let is_undated = matches!(content, Content::Reading { time: None, .. } | Content::Part { time: None, .. });
            if is_undated && !std::mem::replace(&mut self.has_said[0], true) {
                tracing::warn!(
                    "{topic:?} states no time: such readings are dated on arrival, even if they were queued"
                );
            }
            if self.fields.has_assumed_utc() && !std::mem::replace(&mut self.has_said[1], true) {
                tracing::warn!("{topic:?} states no zone: such times are taken as UTC; see --time-zone");
            }
            match content {
                Content::Message(message, body) => intake.take_opened(message, body)?,
                Content::Part { stream, time, channel, value } => intake.take_part(&stream, time, channel, value)?,
                Content::Reading { stream, time, values } => {
                    let time = time.unwrap_or_else(|| intake.memory.date(&stream, now()));
                    intake.take(&stream, time, &values)?;
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, topic: &str, payload: &[u8]) -> Result<Vec<Content>> {
        let named = self.patterns.iter().find_map(|pattern| pattern.read(topic));
        let named = named.context("it fits no --topic; an earlier subscription lasts until --client-id changes")?;
        let channel = named.channel.map(|name| self.fields.channel(name));
        // A device's other topics, such as its status, are no mistake.
        if let (Some(name), Some(None)) = (named.channel, channel) {
            if self.strangers.len() < STRANGERS_LOGGED && self.strangers.insert(name.into()) {
                tracing::warn!(
                    "{topic:?} is left out: {name:?} is not a channel. If it is one, see --column CHANNEL=NAME"
                );
            }
            return Ok(Vec::new());
        }
        // This is how a retained message is cleared.
        if payload.is_empty() {
            return Ok(Vec::new());
        }
        ensure!(payload.len() <= MOST_BYTES, "it is over the limit of {MOST_BYTES} bytes");
        // Firmware in C often sends a string's final zero.
        let text = str::from_utf8(payload).ok().context("it is not UTF-8 text")?.trim_end_matches('\0').trim();
        let value = if text.starts_with(['{', '[']) {
            serde_json::from_str(text).context("it is not JSON")?
        } else {
            Value::from(text.trim_matches('"'))
        };

        let has = |key| value.get(key).is_some();
        if has("stream") && (has("readings") || has("events")) {
            let (message, body) = publisher::open(&mut self.decoder, text.as_bytes(), self.channels)?;
            if body.is_some() {
                ensure!(!self.signed_only, "it is not signed");
                // The broker says who may write to a topic, and that must bound what gets signed here.
                let agrees = named.stream.is_none_or(|stream| stream == message.stream);
                ensure!(agrees, "it names another stream than its topic does");
            }
            return Ok(vec![Content::Message(message, body)]);
        }
        ensure!(!self.signed_only, "it is not a signed message");
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let content = |item: &Value| {
            let stream = named.stream.clone().map_or_else(|| self.fields.stream(item), |stream| Ok(Some(stream)));
            let stream = stream.map_err(Error::msg)?.unwrap_or_else(|| topic.into());
            check_name("stream", &stream)?;
            ensure!(item.is_object() || !value.is_array(), "an array must hold objects");
            self.reading(stream, channel.flatten(), item)
        };
        items.iter().map(content).collect()
    }

    fn reading(&mut self, stream: String, channel: Option<usize>, item: &Value) -> Result<Content> {
        let time = self.fields.time(item).map_err(Error::msg)?;
        if let Some(channel) = channel {
            let value = self.fields.value(channel, item.get("value").unwrap_or(item)).map_err(Error::msg)?;
            return Ok(Content::Part { stream, time, channel, value });
        }
        if item.is_object() {
            return Ok(Content::Reading { stream, time, values: self.fields.values(item).map_err(Error::msg)? });
        }
        let mut values = vec![f64::NAN; self.channels.len()];
        let mut main = (0..values.len()).filter(|channel| self.channels[*channel].required || self.channels.len() == 1);
        let (Some(main), None) = (main.next(), main.next()) else {
            bail!("a bare value could be any channel; name it with {{channel}} in --topic")
        };
        values[main] = self.fields.value(main, item).map_err(Error::msg)?;
        Ok(Content::Reading { stream, time, values })
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};
    use driftline_input::TableOptions;
    use driftline_pipelines::tide::PROFILE;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn payloads(options: &str) -> Payloads {
        let command = TableOptions::augment_args(clap::Command::new("test").no_binary_name(true));
        let options = TableOptions::from_arg_matches(&command.get_matches_from(options.split_whitespace())).unwrap();
        let patterns = ["whole/{stream}", "parts/{stream}/{channel}", "any/#"].map(|text| text.parse().unwrap());
        Payloads::new(patterns.into(), PROFILE.channels, Fields::new(PROFILE.channels, &options).unwrap(), false)
    }

    fn describe(content: &Content) -> String {
        match content {
            Content::Message(message, body) => format!("{} to sign: {}", message.stream, body.is_some()),
            Content::Reading { stream, time, values } => format!("{stream} {time:?} {}", values[0]),
            Content::Part { stream, time, channel, value } => format!("{stream} {time:?} #{channel} {value}"),
        }
    }

    const MESSAGE: &str = r#"{"stream":"a","readings":[{"timestamp":"2020-01-01T00:00:00Z","level":1}]}"#;
    const DATED: &str = "a Some(1700000000500000) 1.5";
    /// Options, topic, payload, and what comes of it.
    type Case = (&'static str, &'static str, &'static str, Result<&'static str, &'static str>);
    const CASES: [Case; 25] = [
        ("", "whole/a", " 1.5\r\n\0", Ok("a None 1.5")),
        ("", "any/a", "nan", Ok("any/a None NaN")),
        ("", "whole/a", r#"{"Level":"1.5","ts":1700000000.5,"battery_level":80}"#, Ok(DATED)),
        ("", "whole/a", r#"{"level":1.5,"time":1700000000500,"stream":"b"}"#, Ok(DATED)),
        ("", "any/b", r#"[{"level":1.5,"timestamp":"2023-11-14T22:13:20.5Z","stream":"a"}]"#, Ok(DATED)),
        ("--time-zone +01:00", "whole/a", r#"{"level":1.5,"Time":"2023-11-14T23:13:20.5"}"#, Ok(DATED)),
        ("--column level=radar.h --unit level=cm", "whole/a", r#"{"radar":{"h":150}}"#, Ok("a None 1.5")),
        ("--column stream=id --column timestamp=", "any/b", r#"{"id":7,"level":null,"ts":9}"#, Ok("7 None NaN")),
        ("--column pressure=p", "parts/a/p", r#"{"value":990}"#, Ok("a None #3 990")),
        ("", "parts/a/status", "online", Ok("")),
        ("", "whole/a", "", Ok("")),
        ("", "whole/a", MESSAGE, Ok("a to sign: true")),
        ("", "whole/b", MESSAGE, Err("another stream")),
        ("", "whole/a", "online", Err("not a number")),
        ("", "whole/a", "1,234", Err("--decimal-comma")),
        ("", "whole/a", "[1,2]", Err("objects")),
        ("", "whole/a", r#"{"level":"#, Err("not JSON")),
        ("", "whole/a", r#"{"level":[1]}"#, Err("not a number")),
        ("", "whole/a", r#"{"battery_level":80}"#, Err("--column")),
        ("", "whole/a", r#"{"level":1,"ts":86400}"#, Err("no recent Unix time")),
        ("", "whole/a", r#"{"level":1,"time":"04/03/2017 15:06"}"#, Err("never guessed")),
        ("--unit pressure=kPa", "whole/a", r#"{"pressure":1e308}"#, Err("too large")),
        ("--column stream=id", "any/a", r#"{"level":1}"#, Err("no `id`")),
        ("", "whole/", "1", Err("`stream` must")),
        ("", "other", "1", Err("no --topic")),
    ];

    #[test]
    fn payloads_as_devices_send_them_are_read_or_refused() {
        for (options, topic, payload, expected) in CASES {
            match (payloads(options).read(topic, payload.as_bytes()), expected) {
                (Ok(read), Ok(expected)) => assert_eq!(String::from_iter(read.iter().map(describe)), expected),
                (Err(problem), Err(words)) => assert!(problem.to_string().contains(words), "{payload}: {problem}"),
                (read, _) => panic!("{payload}: {:?}", read.err()),
            }
        }
    }

    #[test]
    fn whatever_is_read_from_a_mutated_payload_can_be_sent() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let cases = std::env::var("DRIFTLINE_FUZZ_CASES").map_or(5_000, |cases| cases.parse().unwrap());
        let (mut payloads, mut sent) = (payloads(""), 0);
        let mut publisher = publisher::Publisher::new(None, PROFILE.channels, 1);
        for case in 0..cases {
            let (_, topic, payload, _) = CASES[case % CASES.len()];
            let (mut bytes, alphabet) = (payload.as_bytes().to_vec(), b"\"{}[],:.-e9 Z\\\0\xff");
            for _ in 0..rng.random_range(1..3) {
                let at = rng.random_range(0..=bytes.len());
                let end = (at + rng.random_range(0..2)).min(bytes.len());
                bytes.splice(at..end, [alphabet[rng.random_range(0..alphabet.len())]]);
            }
            for content in payloads.read(topic, &bytes).unwrap_or_default() {
                let Content::Reading { stream, time, values } = content else { continue };
                assert!(!values.iter().any(|value| value.is_infinite()));
                let message = publisher.push(&stream, time.unwrap_or(0), &values).unwrap().unwrap();
                publisher::open(&mut Decoder::default(), &message.bytes, PROFILE.channels).unwrap();
                sent += 1;
            }
        }
        assert!(sent > cases / 50);
    }
}
