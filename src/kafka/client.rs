//! Settings for librdkafka's clients, and what they report while they run.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use driftline_operators::time::{MILLISECOND, Time};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, DeliveryResult};
use rdkafka::producer::ProducerContext;
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientConfig, ClientContext, Message};

use super::refusal::Refusal;
use crate::config::Kafka;
use crate::failure::usage;

/// How long a question to a broker may take.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// These come before the user's `kafka.properties`.
const TUNING: [(&str, &str); 9] = [
    ("client.id", "driftline"),
    ("linger.ms", "2"),
    ("retry.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.nagle.disable", "true"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.queue.backoff.ms", "5"),
    // Every partition waits behind what has been fetched ahead.
    ("queued.max.messages.kbytes", "1024"),
    // It would shrink to that queue's size, which one flooded partition fills, and those after it would starve.
    ("fetch.max.bytes", "52428800"),
];

/// These come after them, since results depend on them.
pub const GUARANTEES: [(&str, &str); 6] = [
    ("enable.idempotence", "true"),
    // Java's, so that every client sends a stream to the same partition.
    ("partitioner", "murmur2_random"),
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("allow.auto.create.topics", "false"),
];

#[derive(Default)]
pub struct Reports {
    complaint: Mutex<Option<String>>,
    /// With librdkafka's reason.
    refusal: Mutex<Option<(Refusal, String)>>,
    has_tried_every_broker: AtomicBool,
    pub(super) undelivered: Mutex<Option<String>>,
    /// The offset of the latest message that was sent with its flag set.
    pub(super) flagged_offset: AtomicI64,
}

impl Reports {
    /// A timeout alone does not say that a connection or a password was refused.
    pub(super) fn explain(&self, problem: impl std::fmt::Display) -> anyhow::Error {
        match self.complaint.lock().take() {
            Some(complaint) => anyhow!("{problem} ({complaint})"),
            None => anyhow!("{problem}"),
        }
    }

    /// One broker's refusal is not enough, since another may yet answer.
    pub(super) fn is_shut_out(&self) -> bool {
        self.has_tried_every_broker.load(Ordering::Relaxed) && self.refusal.lock().is_some()
    }

    pub(super) fn take_refusal(&self) -> Option<(Refusal, String)> {
        self.has_tried_every_broker.store(false, Ordering::Relaxed);
        self.refusal.lock().take()
    }
}

impl ClientContext for Reports {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "Kafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(error = error.to_string(), "Kafka: {reason}");
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown) {
            return self.has_tried_every_broker.store(true, Ordering::Relaxed);
        }
        *self.complaint.lock() = Some(reason.to_owned());
        if let Some(refusal) = Refusal::of(reason) {
            *self.refusal.lock() = Some((refusal, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, flag: usize) {
        match result {
            Ok(message) if flag != 0 => self.flagged_offset.store(message.offset(), Ordering::Relaxed),
            Ok(_) => {}
            Err((error, message)) => {
                self.undelivered
                    .lock()
                    .get_or_insert_with(|| format!("{} refused a message: {error}", message.topic()));
            }
        }
    }
}

pub type Reader = BaseConsumer<Reports>;

impl Kafka {
    pub(super) fn client<Client: FromClientConfigAndContext<Reports>>(&self, own: &[(&str, &str)]) -> Result<Client> {
        let (mut settings, users) = (ClientConfig::new(), self.revealed_properties()?);
        let users = users.iter().map(|(key, value)| (*key, value.as_str()));
        for (key, value) in TUNING.into_iter().chain(users).chain(GUARANTEES).chain(own.iter().copied()) {
            settings.set(key, value);
        }
        let remedy = "see `kafka.properties`, and librdkafka's CONFIGURATION.md";
        settings.set("bootstrap.servers", &self.brokers).create_with_context(Reports::default()).map_err(|error| {
            match error {
                // librdkafka's own words would quote the value, which may be a password.
                KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, _, key, _) => {
                    usage(format!("Kafka clients have no property {key:?}"), remedy)
                }
                KafkaError::ClientConfig(_, _, key, _) => {
                    usage(format!("this build cannot use the value of the Kafka property {key:?}"), remedy)
                }
                other => usage(other, remedy),
            }
        })
    }

    /// The engine's group and transactional id.
    pub(super) fn engine_id(&self) -> String {
        format!("{}.engine", self.topic_prefix)
    }

    /// A consumer that is told what to read.
    pub fn reader(&self, own: &[(&str, &str)]) -> Result<Reader> {
        self.client(&[&[("group.id", self.engine_id().as_str())], own].concat())
    }
}

/// The next message, if one comes in time. Troubles that librdkafka gets over by itself are not errors.
pub fn poll(reader: &Reader, timeout: Duration) -> Result<Option<BorrowedMessage<'_>>> {
    use RDKafkaErrorCode::*;
    match reader.poll(timeout).transpose() {
        Ok(message) => Ok(message),
        Err(error @ KafkaError::MessageConsumptionFatal(_)) => Err(error.into()),
        Err(error) => match error.rdkafka_error_code() {
            Some(AutoOffsetReset) => Err(anyhow!("Kafka no longer has the offset that was being read")),
            Some(TopicAuthorizationFailed | GroupAuthorizationFailed) => Err(error.into()),
            Some(BadCompression | BadMessage | NotImplemented) => {
                tracing::error!(error = error.to_string(), "skipped a batch of messages that cannot be decoded");
                Ok(None)
            }
            _ => Ok(None),
        },
    }
}

/// By the wall clock.
pub fn published(message: &BorrowedMessage) -> Time {
    message.timestamp().to_millis().unwrap_or(0).saturating_mul(MILLISECOND)
}

/// Closes its client on another thread, since that waits for a broker that may be down.
pub struct Detached<Client: Send + 'static>(Option<Client>);

impl<Client: Send> Detached<Client> {
    pub fn new(client: Client) -> Self {
        Self(Some(client))
    }
}

impl<Client: Send> std::ops::Deref for Detached<Client> {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl<Client: Send> Drop for Detached<Client> {
    fn drop(&mut self) {
        let client = self.0.take();
        std::thread::spawn(move || drop(client));
    }
}
