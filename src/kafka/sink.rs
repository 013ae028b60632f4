//! Writes to Kafka, plainly or in transactions.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use driftline_operators::record::{Kind, Record};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::client::{Detached, Reports};
use super::{Topic, cloud_event};
use crate::config::Kafka;

/// A transaction that a crash leaves open holds up committed readers for no longer than this.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20);
const NAP: Duration = Duration::from_micros(250);

/// Delivers each message once and in order, or fails.
pub struct Outbox {
    producer: Detached<BaseProducer<Reports>>,
    unpolled: usize,
}

impl Outbox {
    pub fn new(kafka: &Kafka) -> Result<Self> {
        Self::with(kafka, &[])
    }

    fn with(kafka: &Kafka, own: &[(&str, &str)]) -> Result<Self> {
        Ok(Self { producer: Detached::new(kafka.client(own)?), unpolled: 0 })
    }

    pub fn send(&mut self, topic: &str, key: &str, value: &[u8]) -> Result<()> {
        self.enqueue(BaseRecord::with_opaque_to(topic, 0).key(key).payload(value))
    }

    /// Without a value, it is a tombstone.
    pub fn send_with(&mut self, topic: &str, key: &str, value: Option<&[u8]>, headers: &[(&str, &[u8])]) -> Result<()> {
        let add = |all: OwnedHeaders, &(key, value): &(&str, &[u8])| all.insert(Header { key, value: Some(value) });
        let headers = headers.iter().fold(OwnedHeaders::new(), add);
        self.enqueue(BaseRecord { payload: value, ..BaseRecord::with_opaque_to(topic, 0).key(key).headers(headers) })
    }

    fn enqueue(&mut self, mut record: BaseRecord<str, [u8], usize>) -> Result<()> {
        loop {
            match self.producer.send(record) {
                Ok(()) => break,
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
                Err((error, record)) => {
                    return self
                        .collect_receipts()
                        .and(Err(error).context(format!("cannot write to {}", record.topic)));
                }
            }
            self.collect_receipts()?;
        }
        self.unpolled += 1;
        if self.unpolled.is_multiple_of(64) {
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    fn collect_receipts(&self) -> Result<()> {
        // A poll with a timeout never returns early.
        let before = self.producer.in_flight_count();
        self.producer.poll(Duration::ZERO);
        if let Some(problem) = self.producer.context().undelivered.lock().clone() {
            return Err(self.producer.context().explain(problem));
        }
        if before > 0 && self.producer.in_flight_count() == before {
            std::thread::sleep(NAP);
        }
        Ok(())
    }

    /// Waits until the brokers have everything.
    pub fn drain(&self) -> Result<()> {
        while {
            self.collect_receipts()?;
            self.producer.in_flight_count() > 0
        } {}
        Ok(())
    }
}

/// The one writer of the engine's topics. After any error it is of no more use: the next one settles its transaction.
pub struct Sink {
    outbox: Outbox,
    topics: [String; Topic::ALL.len()],
    /// Of its CloudEvents.
    source: String,
    in_transaction: bool,
    pub committed: Instant,
}

impl Sink {
    /// Once this returns, no earlier writer can commit, and whatever it left open is committed or aborted.
    pub fn fence(kafka: &Kafka) -> Result<Self> {
        let timeout = TRANSACTION_TIMEOUT.as_millis().to_string();
        let outbox =
            Outbox::with(kafka, &[("transactional.id", &kafka.engine_id()), ("transaction.timeout.ms", &timeout)])?;
        let topics = Topic::ALL.map(|topic| kafka.topic(topic));
        outbox.producer.init_transactions(TRANSACTION_TIMEOUT).context("cannot begin transactions")?;
        let source = format!("/driftline/{}", kafka.topic_prefix);
        Ok(Self { outbox, topics, source, in_transaction: false, committed: Instant::now() })
    }

    /// Adds a message to the transaction.
    pub fn send(&mut self, topic: Topic, key: &str, value: &[u8]) -> Result<()> {
        self.add(topic, key, value, None)
    }

    /// Adds a record, as `value`, which may be signed. `place` is its number among those of its epoch.
    pub fn publish(&mut self, record: &Record, value: &[u8], epoch: u64, place: usize) -> Result<()> {
        // Jobs are the engine's own.
        let mut headers = (record.kind != Kind::Job).then(|| OwnedHeaders::new_with_capacity(7));
        cloud_event::headers(&self.source, record, epoch, place, |key, value| {
            headers = headers.take().map(|headers| headers.insert(Header { key, value: Some(value) }))
        });
        self.add(Topic::of(record.kind), &record.stream, value, headers)
    }

    fn add(&mut self, topic: Topic, key: &str, value: &[u8], headers: Option<OwnedHeaders>) -> Result<()> {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.outbox.producer.begin_transaction()?;
        }
        let is_progress = topic == Topic::Progress;
        let record =
            BaseRecord::with_opaque_to(&self.topics[topic as usize], is_progress.into()).key(key).payload(value);
        let record = BaseRecord { headers, ..record };
        self.outbox.enqueue(if is_progress { record.partition(0) } else { record })
    }

    /// Gives the offset of the transaction's last entry in the progress log.
    pub fn commit(&mut self) -> Result<i64> {
        ensure!(std::mem::take(&mut self.in_transaction), "there is nothing to commit");
        // Committing would drain too, but in steps of 100 ms.
        self.outbox.drain()?;
        if let Err(error) = self.outbox.producer.commit_transaction(TRANSACTION_TIMEOUT) {
            bail!("cannot commit: {error}");
        }
        self.committed = Instant::now();
        Ok(self.outbox.producer.context().flagged_offset.load(Ordering::Relaxed))
    }
}
