//! A topic read as a queue of work, shared out among a consumer group.

use std::time::Duration;

use anyhow::Result;
use rdkafka::Message;
use rdkafka::consumer::Consumer;

use super::client::{Detached, Reader, poll};
use crate::config::Kafka;

/// Waiting for the brokers after each piece would take longer than most pieces do.
const MOST_AT_ONCE: usize = 32;

pub struct Queue(Detached<Reader>);

impl Queue {
    /// A member with an `instance` name gets its partitions back at once after a crash.
    pub fn join(kafka: &Kafka, topics: &[String], group: &str, instance: Option<&str>) -> Result<Self> {
        let mut settings = vec![
            ("group.id", group),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "true"),
            ("auto.commit.interval.ms", "1000"),
            ("enable.auto.offset.store", "false"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
        ];
        settings.extend(instance.map(|instance| ("group.instance.id", instance)));
        let reader: Reader = kafka.client(&settings)?;
        reader.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        Ok(Self(Detached::new(reader)))
    }

    /// Does the pieces of work that are waiting, if one comes in time. Unless `work` succeeds, the group gets them again.
    pub fn work(&self, timeout: Duration, work: impl FnOnce(Vec<&[u8]>) -> Result<()>) -> Result<()> {
        let timeouts = [timeout].into_iter().chain([Duration::ZERO; MOST_AT_ONCE - 1]);
        let messages = timeouts.map_while(|timeout| poll(&self.0, timeout).transpose()).collect::<Result<Vec<_>>>()?;
        work(messages.iter().map(|message| message.payload().unwrap_or_default()).collect())?;
        // This fails if the partition has gone to another member, which then does the work again.
        messages.iter().for_each(|message| _ = self.0.store_offset_from_message(message));
        Ok(())
    }
}
