//! Reads given ranges of offsets again, each partition's in rising order.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use driftline_operators::feed::Parcel;
use rdkafka::consumer::Consumer;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Detached, Reader, TIMEOUT, poll};
use super::parcel::{Owned, parcel};
use crate::config::Kafka;

/// A partition that has fetched this much ahead of the one being read is paused.
const READ_AHEAD: usize = 8 << 20;

struct Lane {
    topic: String,
    partition: i32,
    fetched: VecDeque<(i64, Owned)>,
    bytes: usize,
    paused: bool,
}

impl Lane {
    fn alone(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, self.partition);
        list
    }
}

pub struct Rereader {
    reader: Detached<Reader>,
    lanes: Vec<Lane>,
}

impl Rereader {
    pub fn new(kafka: &Kafka) -> Result<Self> {
        // A new lane waits for the fetch that is under way.
        Ok(Self { reader: Detached::new(kafka.reader(&[("fetch.wait.max.ms", "10")])?), lanes: Vec::new() })
    }

    fn lane(&self, topic: &str, partition: i32) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.partition == partition && lane.topic == topic)
    }

    /// Gives `take` the values of the committed messages among `offsets`.
    pub fn read(
        &mut self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        mut take: impl FnMut(i64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.read_parcels(topic, partition, offsets, |offset, parcel| take(offset, parcel.value))
    }

    pub fn read_parcels(
        &mut self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        mut take: impl FnMut(i64, Parcel) -> Result<()>,
    ) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let wanted = self.lane(topic, partition).unwrap_or(self.lanes.len());
        if wanted == self.lanes.len() {
            let mut start = TopicPartitionList::new();
            start.add_partition_offset(topic, partition, Offset::Offset(offsets.start))?;
            // Otherwise the client learns of the topic's leaders only at its next scan, up to a second later.
            self.reader.fetch_metadata(Some(topic), TIMEOUT)?;
            self.reader.incremental_assign(&start)?;
            self.lanes.push(Lane { topic: topic.into(), partition, fetched: VecDeque::new(), bytes: 0, paused: false });
        }
        let mut waiting_since = Instant::now();
        loop {
            let lane = &mut self.lanes[wanted];
            while let Some((offset, owned)) = lane.fetched.pop_front_if(|(offset, _)| *offset < offsets.end) {
                lane.bytes -= owned.size();
                if offset >= offsets.start {
                    take(offset, owned.parcel())?;
                }
                if offset + 1 == offsets.end {
                    return Ok(());
                }
                waiting_since = Instant::now();
            }
            if !lane.fetched.is_empty() {
                return Ok(());
            }
            if std::mem::take(&mut lane.paused) {
                self.reader.resume(&lane.alone())?;
            }
            // The range may end in transaction markers, which never come as messages.
            if !self.fetch(wanted)? && self.position(topic, partition)? >= offsets.end {
                return Ok(());
            }
            ensure!(
                waiting_since.elapsed() < 4 * TIMEOUT,
                "{topic}, partition {partition}, does not reach offset {}",
                offsets.end - 1
            );
        }
    }

    fn fetch(&mut self, wanted: usize) -> Result<bool> {
        let Some(message) = poll(&self.reader, Duration::from_millis(5))? else { return Ok(false) };
        let number = self.lane(message.topic(), message.partition()).expect("only lanes are assigned");
        let (lane, owned) = (&mut self.lanes[number], Owned::from(parcel(&message)));
        lane.bytes += owned.size();
        lane.fetched.push_back((message.offset(), owned));
        if number != wanted && (lane.bytes > READ_AHEAD || lane.fetched.len() > READ_AHEAD / 64) {
            self.reader.pause(&lane.alone())?;
            lane.paused = true;
        }
        Ok(true)
    }

    fn position(&self, topic: &str, partition: i32) -> Result<i64> {
        let positions = self.reader.position()?;
        Ok(positions.find_partition(topic, partition).and_then(|position| position.offset().to_raw()).unwrap_or(-1))
    }
}
