//! Follows the committed messages of some topics, and keeps its place in a consumer group that it does not join.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use driftline_operators::time::{self, MILLISECOND, Time};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Detached, Reader, TIMEOUT, poll, published};
use super::{Catalogue, Extent, gone};
use crate::config::Kafka;

/// From one topic at once.
const MOST_MESSAGES: usize = 1024;
const MOST_BYTES: usize = 1 << 20;
const IDLE_WAIT: Duration = Duration::from_millis(20);
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// Kafka forgets an offset that has not been committed for a week.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(600);

pub struct Received {
    /// Its topic's place among those that were asked for.
    pub lane: usize,
    pub partition: usize,
    pub offset: i64,
    /// By the wall clock.
    pub published: Time,
    pub key: String,
    /// Empty in a tombstone.
    pub value: Vec<u8>,
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Received {
    fn new(lane: usize, message: &BorrowedMessage) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            lane,
            partition: message.partition() as usize,
            offset: message.offset(),
            published: published(message),
            key: String::from_utf8_lossy(message.key().unwrap_or_default()).into(),
            value: message.payload().unwrap_or_default().into(),
            headers: headers.map(|header| (header.key.into(), header.value.unwrap_or_default().into())).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Start {
    /// It keeps no place.
    Beginning,
    /// At the group's place, or so far back if it has none.
    Bookmark { history: Time },
}

/// One topic. Offsets are by partition.
struct Lane {
    reader: Detached<Reader>,
    topic: String,
    at_start: Extent,
    /// All before these has been dealt with.
    done: Vec<i64>,
    /// What the group was last told, and when.
    saved: Option<(Vec<i64>, Instant)>,
}

impl Lane {
    fn list(&self, offsets: impl IntoIterator<Item = Offset>) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in (0..self.done.len() as i32).zip(offsets) {
            list.add_partition_offset(&self.topic, partition, offset)?;
        }
        Ok(list)
    }

    fn offsets(&self, list: &TopicPartitionList) -> Result<Vec<Option<i64>>> {
        let mut offsets = vec![None; self.done.len()];
        for element in list.elements() {
            element.error()?;
            offsets[element.partition() as usize] = element.offset().to_raw().filter(|offset| *offset >= 0);
        }
        Ok(offsets)
    }

    /// Moves to the group's place, and gives the number of offsets that retention has taken from after it.
    fn resume(&mut self, history: Time) -> Result<u64> {
        let ask = |offset| self.list(std::iter::repeat(offset));
        let mut places = self.offsets(&self.reader.committed_offsets(ask(Offset::Invalid)?, TIMEOUT)?)?;
        if places.iter().all(Option::is_none) {
            tracing::info!(topic = self.topic, "a webhook has no place in a topic yet, and begins with recent records");
            let since = Offset::Offset((time::now() - history).max(0) / MILLISECOND);
            let found = self.offsets(&self.reader.offsets_for_times(ask(since)?, TIMEOUT)?)?;
            places = found.iter().zip(&self.at_start.partitions).map(|(at, held)| at.or(Some(held.end))).collect();
        }
        let mut lost = 0;
        for (partition, (place, held)) in places.into_iter().zip(&self.at_start.partitions).enumerate() {
            // A partition without a place is new.
            let place = place.unwrap_or(held.start);
            if let Some(loss) = gone(&self.topic, partition, place..held.start) {
                tracing::error!("{loss}, and were never forwarded");
                lost += (held.start - place) as u64;
            }
            self.done[partition] = place.clamp(held.start, held.end);
        }
        Ok(lost)
    }

    fn save(&mut self) -> Result<()> {
        if self.saved.as_ref().is_none_or(|(saved, when)| *saved != self.done || when.elapsed() > RENEWAL_INTERVAL) {
            let list = self.list(self.done.iter().copied().map(Offset::Offset))?;
            self.reader.commit(&list, CommitMode::Sync).context("cannot save its place in its consumer group")?;
            self.saved = Some((self.done.clone(), Instant::now()));
        }
        Ok(())
    }

    fn take(&self, lane: usize, mut wait: Duration, into: &mut Vec<Received>) -> Result<()> {
        let (mut count, mut bytes) = (0, 0);
        while count < MOST_MESSAGES
            && bytes < MOST_BYTES
            && let Some(message) = poll(&self.reader, std::mem::take(&mut wait))?
        {
            (count, bytes) = (count + 1, bytes + message.payload_len());
            into.push(Received::new(lane, &message));
        }
        Ok(())
    }

    /// It is past transaction markers too, which never come as messages.
    fn position(&self) -> Result<Vec<i64>> {
        let positions = self.offsets(&self.reader.position()?)?;
        Ok(positions.iter().zip(&self.done).map(|(position, done)| position.unwrap_or(0).max(*done)).collect())
    }

    fn has_reached(&self, extent: &Extent) -> Result<bool> {
        Ok(self.position()?.iter().zip(&extent.partitions).all(|(position, held)| *position >= held.end))
    }

    fn check(&self, extent: Extent) -> Result<Extent> {
        let is_same = extent.has_layout_of(&self.at_start);
        ensure!(is_same, "the topic {} has new partitions, or was made again", self.topic);
        Ok(extent)
    }
}

/// A message of any other topic comes after all that the first topic held when that message was written. After an
/// error, open another.
pub struct Cursor {
    catalogue: Catalogue,
    lanes: Vec<Lane>,
    start: Start,
    /// Messages of the other topics, and how far the first must be read before them.
    held: Option<(Vec<Received>, Extent)>,
    was_idle: bool,
    surveyed: Instant,
    /// Offsets not yet dealt with, as of the last survey.
    pub backlog: i64,
    /// Offsets that were gone when it was opened.
    pub lost: u64,
}

impl Cursor {
    pub fn open(kafka: &Kafka, topics: &[String], group: &str, start: Start) -> Result<Self> {
        let (catalogue, mut lanes, mut lost) = (Catalogue::new(kafka)?, Vec::new(), 0);
        catalogue.ensure(topics)?;
        for (topic, at_start) in topics.iter().zip(catalogue.extents(topics)?) {
            let reader = Detached::new(kafka.reader(&[("group.id", group)])?);
            let done = at_start.partitions.iter().map(|held| held.start).collect();
            let mut lane = Lane { reader, topic: topic.clone(), at_start, done, saved: None };
            if let Start::Bookmark { history } = start {
                lost += lane.resume(history).with_context(|| format!("cannot find the place of the group {group}"))?;
                lane.save()?;
            }
            lane.reader.assign(&lane.list(lane.done.iter().copied().map(Offset::Offset))?)?;
            lanes.push(lane);
        }
        Ok(Self { catalogue, lanes, start, held: None, was_idle: false, surveyed: Instant::now(), backlog: 0, lost })
    }

    /// The next messages, or none after a short wait. Calling it says that those before have been dealt with.
    pub fn take(&mut self) -> Result<Vec<Received>> {
        if self.held.is_none() && self.surveyed.elapsed() > SURVEY_INTERVAL {
            self.lanes.iter_mut().try_for_each(|lane| lane.position().map(|position| lane.done = position))?;
        }
        self.tend()?;
        let (first, mut others, mut batch) = (&self.lanes[0], Vec::new(), Vec::new());
        if self.held.is_none() {
            for (number, lane) in self.lanes.iter().enumerate().skip(1) {
                lane.take(number, Duration::ZERO, &mut others)?;
            }
            if !others.is_empty() {
                (self.held, self.was_idle) =
                    (Some((others, first.check(self.catalogue.extent(&first.topic)?)?)), false);
            }
        }
        first.take(0, if self.was_idle { IDLE_WAIT } else { Duration::ZERO }, &mut batch)?;
        if let Some((others, extent)) = &mut self.held
            && first.has_reached(extent)?
        {
            batch.append(others);
            self.held = None;
        }
        self.was_idle = batch.is_empty();
        Ok(batch)
    }

    /// Whether it has given all that the topics held when it was opened.
    pub fn is_caught_up(&self) -> Result<bool> {
        let has_reached = |all: bool, lane: &Lane| anyhow::Ok(all && lane.has_reached(&lane.at_start)?);
        self.lanes.iter().try_fold(self.held.is_none(), has_reached)
    }

    pub fn finish(&mut self, message: &Received) {
        self.lanes[message.lane].done[message.partition] = message.offset + 1;
    }

    /// Now and then, looks at the topics and saves its place. Call it often while a batch takes long.
    pub fn tend(&mut self) -> Result<()> {
        if self.surveyed.elapsed() <= SURVEY_INTERVAL {
            return Ok(());
        }
        let extents = self.catalogue.extents(&Vec::from_iter(self.lanes.iter().map(|lane| lane.topic.clone())));
        self.surveyed = Instant::now();
        let extents = extents?;
        self.save()?;
        self.backlog = 0;
        for (lane, extent) in self.lanes.iter().zip(extents) {
            let partitions = lane.check(extent)?.partitions;
            self.backlog += partitions.iter().zip(&lane.done).map(|(held, done)| (held.end - done).max(0)).sum::<i64>();
        }
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        match self.start {
            Start::Beginning => Ok(()),
            Start::Bookmark { .. } => self.lanes.iter_mut().try_for_each(Lane::save),
        }
    }
}
