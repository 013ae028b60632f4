//! Posts each record to a webhook, one at a time. What waits stays in Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use aws_lc_rs::hmac;
use base64::prelude::*;
use driftline_operators::record::derive_id;
use driftline_operators::time::{self, MINUTE, SECOND, Time};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use reqwest::StatusCode;
use reqwest::blocking::RequestBuilder;

use super::NAP;
use super::endpoint::{Answer, Endpoint};
use super::settings::Target;
use super::status::Meters;
use crate::config::Kafka;
use crate::failure::usage;
use crate::kafka::{Catalogue, Cursor, Outbox, Received, Start, Topic};
use crate::secret::Secret;

const USUAL_HISTORY_MINUTES: u32 = 10;
/// As CloudEvents has it for HTTP. Bytes beyond ASCII are always escaped.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');
const ATTRIBUTES: [&str; 6] = ["specversion", "id", "source", "type", "subject", "time"];
/// The least that Standard Webhooks allows.
const LEAST_SECRET_BYTES: usize = 24;

pub struct Webhook {
    pub endpoint: Endpoint,
    pub meters: Meters,
    kafka: Kafka,
    topics: Vec<String>,
    history: Time,
    signing_secret: Option<Secret>,
    stopping: Arc<AtomicBool>,
}

impl Webhook {
    pub fn new(name: &str, target: &Target, kafka: &Kafka, meters: Meters, stopping: Arc<AtomicBool>) -> Result<Self> {
        let about = || format!("the target {name:?}");
        target.signing_secret.as_ref().map(signing_key).transpose().with_context(about)?;
        let topics = target.topics.as_deref().map_or(Ok(vec![Topic::Alerts, Topic::Verdicts]), topics_named);
        Ok(Self {
            endpoint: Endpoint::new(name, target, &[], meters.clone())?,
            meters,
            kafka: kafka.clone(),
            topics: topics.with_context(about)?.into_iter().map(|topic| kafka.topic(topic)).collect(),
            history: Time::from(target.history_minutes.unwrap_or(USUAL_HISTORY_MINUTES)) * MINUTE,
            signing_secret: target.signing_secret.clone(),
            stopping,
        })
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Until it is told to stop, or Kafka fails.
    pub fn follow(&self) -> Result<()> {
        let (kafka, name) = (&self.kafka, &self.endpoint.name);
        Catalogue::new(kafka)?.ensure(&[kafka.undelivered_topic()])?;
        let group = format!("{}.{name}", kafka.forward_group());
        let mut cursor = Cursor::open(kafka, &self.topics, &group, Start::Bookmark { history: self.history })?;
        let mut outbox = None;
        self.meters.skipped.inc_by(cursor.lost);
        self.meters.reading.set(1);
        tracing::info!(to = name, "forwarding records");
        while !self.is_stopping() {
            for record in cursor.take()? {
                match self.deliver(&record, &mut cursor) {
                    None => return cursor.save(),
                    Some(Ok(())) => self.meters.delivered.inc(),
                    Some(Err(status)) => self.set_aside(&record, status, &mut outbox)?,
                }
                cursor.finish(&record);
                cursor.tend()?;
                self.meters.backlog.set(cursor.backlog);
            }
            self.meters.backlog.set(cursor.backlog);
        }
        cursor.save()
    }

    /// The target's last word on a record, unless it is time to stop.
    fn deliver(&self, record: &Received, cursor: &mut Cursor) -> Option<Result<(), StatusCode>> {
        let mut failures = 0;
        while !self.is_stopping() {
            let until = match self.endpoint.post(failures, |request| self.complete(request, record)) {
                Answer::Taken => return Some(Ok(())),
                Answer::Refused(status) => return Some(Err(status)),
                Answer::Later(pause) => Instant::now() + pause,
            };
            failures += 1;
            while Instant::now() < until && !self.is_stopping() {
                // Starting over would cut the pause short. Trouble that lasts is met again after this record.
                _ = cursor.tend();
                self.meters.backlog.set(cursor.backlog);
                std::thread::sleep(NAP);
            }
        }
        None
    }

    fn complete(&self, mut request: RequestBuilder, record: &Received) -> Result<RequestBuilder> {
        for name in ATTRIBUTES {
            if let Some(value) = attribute(record, name) {
                request = request.header(format!("ce-{name}"), value);
            }
        }
        let (id, now) = (delivery_id(record), time::now() / SECOND);
        if let Some(secret) = &self.signing_secret {
            let signed = [format!("{id}.{now}.").as_bytes(), &record.value].concat();
            let signature = BASE64_STANDARD.encode(hmac::sign(&signing_key(secret)?, &signed));
            request = request.header("webhook-signature", format!("v1,{signature}"));
        }
        Ok(request.header("webhook-id", id).header("webhook-timestamp", now).body(record.value.clone()))
    }

    /// The record is passed over only once Kafka has the copy.
    fn set_aside(&self, record: &Received, status: StatusCode, outbox: &mut Option<Outbox>) -> Result<()> {
        let (name, topic) = (&self.endpoint.name, self.kafka.undelivered_topic());
        let outbox = match outbox {
            Some(outbox) => outbox,
            None => outbox.insert(Outbox::new(&self.kafka)?),
        };
        let own = record.headers.iter().map(|(name, value)| (name.as_str(), value.as_slice()));
        let headers = own.chain([("target", name.as_bytes()), ("status", status.as_str().as_bytes())]);
        outbox.send_with(&topic, &record.key, Some(&record.value), &Vec::from_iter(headers))?;
        outbox.drain()?;
        self.meters.refused.inc();
        let (id, status) = (delivery_id(record), status.as_u16());
        tracing::error!(to = name, id, status, "a record was refused, and is now in {topic}");
        Ok(())
    }
}

fn attribute(record: &Received, name: &str) -> Option<String> {
    let (_, value) = record.headers.iter().find(|(header, _)| header.strip_prefix("ce_") == Some(name))?;
    Some(percent_encode(value, ESCAPED).to_string())
}

/// An earlier release's records have no headers.
fn delivery_id(record: &Received) -> String {
    attribute(record, "id").unwrap_or_else(|| derive_id(&[&record.value, &record.offset.to_be_bytes()]))
}

fn signing_key(secret: &Secret) -> Result<hmac::Key> {
    let text = secret.reveal()?;
    match BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(&text)) {
        Ok(bytes) if bytes.len() >= LEAST_SECRET_BYTES => Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes)),
        _ => Err(usage(
            format!("`signing_secret` is not {LEAST_SECRET_BYTES} bytes or more in Base64"),
            "make one with `openssl rand -base64 32`",
        )),
    }
}

/// Alerts come first, so that no verdict overtakes its alert.
fn topics_named(names: &[String]) -> Result<Vec<Topic>> {
    let known = Topic::ALL.into_iter().filter(|it| ![Topic::Jobs, Topic::Results, Topic::Progress].contains(it));
    if names.is_empty() || !names.iter().all(|name| known.clone().any(|topic| topic.name() == *name)) {
        let choices = Vec::from_iter(known.map(Topic::name)).join(", ");
        return Err(usage(format!("`topics` cannot be {names:?}"), format!("list some of: {choices}")));
    }
    Ok(known.filter(|topic| names.contains(&topic.name())).collect())
}
