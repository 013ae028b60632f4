//! Follows topics from some way back, outside any consumer group.

use std::time::Duration;

use anyhow::Result;
use driftline_operators::time::Time;
use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::Extent;
use super::client::{Detached, Reader, poll, published};
use crate::config::Kafka;

const POLL: Duration = Duration::from_millis(100);

pub struct Tail {
    reader: Detached<Reader>,
    /// Topic, partition and offset: where each ended when it was added, until that is reached.
    unreached: Vec<(String, i32, i64)>,
}

impl Tail {
    pub fn new(kafka: &Kafka) -> Result<Self> {
        let reader = kafka.reader(&[("auto.offset.reset", "earliest")])?;
        Ok(Self { reader: Detached::new(reader), unreached: Vec::new() })
    }

    /// Begins at most `back` offsets before the end of each partition.
    pub fn add(&mut self, topic: &str, extent: &Extent, back: i64) -> Result<()> {
        let mut starts = TopicPartitionList::new();
        for (partition, held) in (0..).zip(&extent.partitions) {
            starts.add_partition_offset(topic, partition, Offset::Offset(held.start.max(held.end - back)))?;
            self.unreached.extend((!held.is_empty()).then(|| (topic.to_owned(), partition, held.end)));
        }
        Ok(self.reader.incremental_assign(&starts)?)
    }

    /// Gives `take` the next message's timestamp and value, if one comes soon.
    pub fn next(&mut self, take: impl FnOnce(Time, &[u8])) -> Result<()> {
        if let Some(message) = poll(&self.reader, POLL)? {
            take(published(&message), message.payload().unwrap_or_default());
            let is_reached = |(topic, partition, end): &(String, i32, i64)| {
                *partition == message.partition() && topic == message.topic() && message.offset() + 1 >= *end
            };
            self.unreached.retain(|end| !is_reached(end));
        } else if !self.unreached.is_empty() {
            // A partition may end in transaction markers, which never come as messages.
            let positions = self.reader.position()?;
            self.unreached.retain(|(topic, partition, end)| {
                positions.find_partition(topic, *partition).and_then(|it| it.offset().to_raw()) < Some(*end)
            });
        }
        Ok(())
    }

    pub fn has_caught_up(&self) -> bool {
        self.unreached.is_empty()
    }
}
