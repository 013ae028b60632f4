//! Reads live input, and cuts it into spans.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use driftline_operators::feed::{Feed, Origin};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Detached, Reader, poll};
use super::parcel::parcel;
use super::{Catalogue, Extent, Span, Spans};
use crate::config::Kafka;

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
/// An older survey says nothing about what is unread.
pub const SURVEY_LIFE: Duration = Duration::from_secs(4);

struct Input {
    topic: String,
    /// Read since the last cut.
    span: Span,
    extent: Extent,
    /// When partitions are added, the old ones are first read up to here, since a chain may have moved between them.
    before_new_partitions: Option<Vec<i64>>,
    /// What has been read stays out of cuts, and no more is read.
    is_held: bool,
}

/// What has been read since the last cut.
#[derive(Default)]
pub struct Haul {
    /// One for each topic.
    pub feeds: Vec<Feed>,
    pub messages: usize,
    pub bytes: usize,
    /// Runs of messages that have the same Kafka timestamp, in milliseconds.
    pub appended: Vec<(i64, u64)>,
    pub began: Option<Instant>,
    pub leader: Leader,
}

/// Finds a key that has most of the bytes, if any does, by Boyer and Moore's vote.
#[derive(Default)]
pub struct Leader {
    key: Vec<u8>,
    /// At most its bytes, and at least what it has over all others together.
    pub lead: usize,
}

impl Leader {
    fn count(&mut self, key: &[u8], bytes: usize) {
        if key == self.key {
            self.lead += bytes;
        } else {
            if bytes > self.lead {
                key.clone_into(&mut self.key);
            }
            self.lead = self.lead.abs_diff(bytes);
        }
    }
}

pub struct Source {
    reader: Arc<Detached<Reader>>,
    inputs: Vec<Input>,
    surveys: Receiver<(Instant, Result<Vec<Extent>>)>,
    pub surveyed: Instant,
    pub haul: Haul,
}

impl Source {
    /// Each span is empty, and lies within its extent.
    pub fn open(kafka: &Kafka, inputs: Vec<(String, Span, Extent)>) -> Result<Self> {
        let reader = Arc::new(Detached::new(kafka.reader(&[])?));
        let inputs: Vec<_> = inputs
            .into_iter()
            .map(|(topic, span, extent)| Input { topic, span, extent, before_new_partitions: None, is_held: false })
            .collect();
        reader.assign(&ends(inputs.iter().map(|input| (&input.topic, &input.span)))?)?;

        let (catalogue, (report, surveys)) = (Catalogue::new(kafka)?, sync_channel(0));
        let topics: Vec<_> = inputs.iter().map(|input| input.topic.clone()).collect();
        std::thread::Builder::new().name("surveyor".into()).spawn(move || {
            let survey = || catalogue.extents(&topics).inspect_err(|error| tracing::warn!("{error:#}"));
            while report.send((Instant::now(), survey())).is_ok() {
                std::thread::sleep(SURVEY_INTERVAL);
            }
        })?;
        let haul = Haul { feeds: vec![Feed::default(); inputs.len()], ..Haul::default() };
        Ok(Self { reader, inputs, surveys, surveyed: Instant::now(), haul })
    }

    /// Adds a message to the haul, and says whether one came in time.
    pub fn poll(&mut self, timeout: Duration) -> Result<bool> {
        let Some(message) = poll(&self.reader, timeout)? else { return Ok(false) };
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        let number = self.inputs.iter().position(|input| input.topic == topic).expect("only inputs are assigned");
        if self.inputs[number].is_held {
            // It will come again, once the topic is assigned from the end of its span.
            return Ok(true);
        }
        let (_, next) = &mut self.inputs[number].span.offsets[partition as usize];
        ensure!(offset >= *next, "{topic}, partition {partition}, went back from offset {next} to {offset}");
        *next = offset + 1;

        let (haul, parcel) = (&mut self.haul, parcel(&message));
        let bytes = parcel.seal.len() + parcel.value.len();
        haul.feeds[number].push_parcel(Origin { source: partition, position: offset }, parcel);
        (haul.messages, haul.bytes) = (haul.messages + 1, haul.bytes + bytes);
        haul.began.get_or_insert_with(Instant::now);
        message.key().inspect(|key| haul.leader.count(key, bytes));
        match (message.timestamp().to_millis(), haul.appended.last_mut()) {
            (Some(time), Some((last, count))) if *last == time => *count += 1,
            (time, _) => haul.appended.extend(time.map(|time| (time, 1))),
        }
        Ok(true)
    }

    /// Takes in the latest survey, and says whether there was one.
    pub fn review(&mut self) -> Result<bool> {
        let (asked, extents) = match self.surveys.try_recv() {
            Ok((asked, Ok(extents))) => (asked, extents),
            Ok((_, Err(error))) if self.surveyed.elapsed() > 2 * SURVEY_LIFE => return Err(error),
            _ => return Ok(false),
        };
        self.surveyed = asked;
        let positions = self.reader.position()?;
        for (input, extent) in self.inputs.iter_mut().zip(extents) {
            if let Some(loss) = input.span.check_identity(&input.topic, &extent) {
                bail!(loss);
            }
            input.extent = extent;
            if input.is_held {
                continue;
            }
            // Transaction markers take up offsets, and only the consumer's position shows that they were passed.
            for position in positions.elements_for_topic(&input.topic) {
                let (_, next) = &mut input.span.offsets[position.partition() as usize];
                *next = position.offset().to_raw().map_or(*next, |position| position.max(*next));
            }
            self.reader.incremental_assign(&input.admit_new_partitions()?)?;
        }
        Ok(true)
    }

    /// Keeps one topic's messages out of cuts while the others go on, or lets them in again.
    pub fn hold(&mut self, number: usize, is_held: bool) -> Result<()> {
        let input = &mut self.inputs[number];
        if std::mem::replace(&mut input.is_held, is_held) != is_held {
            let ends = ends([(&input.topic, &input.span)])?;
            if is_held { self.reader.incremental_unassign(&ends) } else { self.reader.incremental_assign(&ends) }?;
        }
        Ok(())
    }

    /// For each topic, how many offsets are unread.
    pub fn lag(&self) -> impl Iterator<Item = (&str, i64)> {
        self.inputs.iter().map(|input| (input.topic.as_str(), input.unread().sum()))
    }

    /// Entries come in the order of their origins, whichever order they were fetched in.
    pub fn cut(&mut self, sweep: bool) -> (Haul, Spans) {
        let (mut haul, mut spans) = (std::mem::take(&mut self.haul), Spans::new());
        self.haul.feeds = std::mem::take(&mut haul.feeds);
        let feeds = self.haul.feeds.iter_mut().zip(&self.inputs);
        haul.feeds = feeds.map(|(feed, input)| if input.is_held { Feed::default() } else { feed.take() }).collect();
        haul.messages = haul.feeds.iter().map(|feed| feed.entries.len()).sum();
        let in_doubt = self.surveyed.elapsed() > SURVEY_LIFE;
        for (input, feed) in self.inputs.iter_mut().zip(&mut haul.feeds) {
            feed.entries.sort_by_key(|entry| entry.origin);
            let unsure = in_doubt || input.is_held || input.before_new_partitions.is_some();
            let behind = (0..).zip(input.unread()).filter(|(_, unread)| sweep && (unsure || *unread > 0));
            feed.behind = behind.map(|(partition, _)| partition).collect();
            let mut span = Span { behind: feed.behind.clone(), ..input.span.clone() };
            if input.is_held {
                span.offsets.iter_mut().for_each(|(start, end)| *end = *start);
            } else {
                input.span.offsets.iter_mut().for_each(|(start, end)| *start = *end);
            }
            spans.insert(input.topic.clone(), span);
        }
        (haul, spans)
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark(self.reader.clone())
    }
}

impl Input {
    fn unread(&self) -> impl Iterator<Item = i64> {
        let next = |partition: usize| {
            self.span.offsets.get(partition).map(|(start, end)| if self.is_held { *start } else { *end })
        };
        self.extent
            .partitions
            .iter()
            .enumerate()
            .map(move |(partition, held)| (held.end - next(partition).unwrap_or(held.start)).max(0))
    }

    /// Those that can be read from now on.
    fn admit_new_partitions(&mut self) -> Result<TopicPartitionList> {
        let (mut admitted, offsets) = (TopicPartitionList::new(), &mut self.span.offsets);
        let (old, new) = self.extent.partitions.split_at(offsets.len());
        if new.is_empty() {
            return Ok(admitted);
        }
        let ends = self.before_new_partitions.get_or_insert_with(|| old.iter().map(|held| held.end).collect());
        if offsets.iter().zip(ends).all(|((_, next), end)| next >= end) {
            for held in new {
                admitted.add_partition_offset(&self.topic, offsets.len() as i32, Offset::Offset(held.start))?;
                offsets.push((held.start, held.start));
            }
            self.before_new_partitions = None;
            tracing::info!("{} now has {} partitions", self.topic, offsets.len());
        }
        Ok(admitted)
    }
}

fn ends<'a>(spans: impl IntoIterator<Item = (&'a String, &'a Span)>) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, span) in spans {
        (0..)
            .zip(&span.offsets)
            .try_for_each(|(partition, (_, end))| list.add_partition_offset(topic, partition, Offset::Offset(*end)))?;
    }
    Ok(list)
}

/// Commits the group's offsets. They are for lag tools: recovery goes by the progress log.
pub struct Bookmark(Arc<Detached<Reader>>);

impl Bookmark {
    pub fn place(&self, spans: &Spans, wait: bool) {
        let mode = if wait { CommitMode::Sync } else { CommitMode::Async };
        if let Err(error) = ends(spans).and_then(|ends| Ok(self.0.commit(&ends, mode)?)) {
            tracing::warn!("cannot commit the group's offsets: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lead(keys: impl Iterator<Item = u32>) -> usize {
        let mut leader = Leader::default();
        keys.for_each(|key| leader.count(&key.to_le_bytes(), 100));
        leader.lead
    }

    #[test]
    fn only_a_key_with_most_of_the_bytes_builds_a_lead() {
        assert!(lead((0..1000).map(|turn| turn % 2)) <= 100);
        assert!(lead(0..1000) <= 100);
        assert!(lead((0..1000).map(|turn| if turn % 4 == 0 { turn } else { 7 })) >= 50_000);
    }
}
