//! Makes the topics that are missing, and asks what the others hold.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Detached, Reader, Reports, TIMEOUT};
use super::describe::{Description, describe};
use super::{Refused, Topic};
use crate::config::Kafka;
use crate::failure::Usage;

/// The progress log is needed back to the oldest snapshot, however long the engine was stopped.
const PROGRESS_RETENTION: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "10737418240")];

/// What a topic holds, as a `read_committed` consumer sees it.
#[derive(Clone, Debug)]
pub struct Extent {
    pub id: String,
    /// For each partition, its first offset and its next.
    pub partitions: Vec<std::ops::Range<i64>>,
}

impl Extent {
    /// The topic has neither been made again nor gained partitions.
    pub fn has_layout_of(&self, earlier: &Self) -> bool {
        self.id == earlier.id && self.partitions.len() == earlier.partitions.len()
    }
}

/// Asks about topics.
pub struct Catalogue {
    reader: Detached<Reader>,
    kafka: Kafka,
}

impl Catalogue {
    pub fn new(kafka: &Kafka) -> Result<Self> {
        // It names no group, so a publisher needs access to none.
        Ok(Self { reader: Detached::new(kafka.client(&[])?), kafka: kafka.clone() })
    }

    pub fn describe(&self, topics: &[String]) -> Result<Vec<Option<Description>>> {
        if self.kafka.embedded {
            return Ok(topics
                .iter()
                .map(|topic| Some(Description { id: topic.clone(), partitions: self.kafka.partitions.into() }))
                .collect());
        }
        let (began, described) = (Instant::now(), describe(&self.reader, topics, TIMEOUT));
        // Only polling brings the client's complaints.
        while self.reader.poll(Duration::ZERO).is_some() {}
        let (reports, brokers) = (self.reader.context(), &self.kafka.brokers);
        let refusal = reports.take_refusal();
        described.map_err(|error| match refusal {
            _ if error.is::<Usage>() => error.context(Refused(brokers.clone())),
            Some((refusal, reason)) => {
                self.kafka.explain(refusal, &reason, began.elapsed()).context(Refused(brokers.clone()))
            }
            None => reports.explain(error).context(format!("cannot ask Kafka at {brokers}")),
        })
    }

    pub fn missing<'a>(&self, topics: &'a [String]) -> Result<Vec<&'a String>> {
        Ok(topics
            .iter()
            .zip(self.describe(topics)?)
            .filter(|(_, found)| found.is_none())
            .map(|(topic, _)| topic)
            .collect())
    }

    pub fn ensure(&self, topics: &[String]) -> Result<()> {
        let missing = self.missing(topics)?;
        if missing.is_empty() {
            return Ok(());
        }
        let new = missing.iter().map(|name| {
            let topic = |partitions| NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
            if **name == self.kafka.topic(Topic::Progress) || **name == self.kafka.undelivered_topic() {
                NewTopic { config: PROGRESS_RETENTION.into(), ..topic(1) }
            } else if **name == self.kafka.firing_topic() {
                topic(1).set("cleanup.policy", "compact")
            } else {
                topic(self.kafka.partitions.into())
            }
        });
        let admin: AdminClient<Reports> = self.kafka.client(&[])?;
        let (new, options): (Vec<_>, _) = (new.collect(), AdminOptions::new().request_timeout(Some(3 * TIMEOUT)));
        let creating = admin.create_topics(&new, &options);
        for outcome in tokio::runtime::Builder::new_current_thread().build()?.block_on(creating)? {
            match outcome {
                Ok(topic) => tracing::debug!(topic, "made a topic"),
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((topic, error)) => {
                    bail!("cannot make the topic {topic}: {error}; make it yourself, or allow driftline to")
                }
            }
        }
        // Brokers learn of a new topic a moment after the controller has made it.
        let began = Instant::now();
        loop {
            match self.extents(topics) {
                Err(_) if began.elapsed() < 3 * TIMEOUT => std::thread::sleep(Duration::from_millis(50)),
                outcome => return outcome.map(drop),
            }
        }
    }

    pub fn extents(&self, topics: &[String]) -> Result<Vec<Extent>> {
        let described = topics
            .iter()
            .zip(self.describe(topics)?)
            .map(|(topic, found)| found.with_context(|| format!("the topic {topic} does not exist")));
        let described = described.collect::<Result<Vec<_>>>()?;
        let ask = |offset| {
            let mut list = TopicPartitionList::new();
            for (topic, description) in topics.iter().zip(&described) {
                (0..description.partitions as i32)
                    .try_for_each(|partition| list.add_partition_offset(topic, partition, offset))?;
            }
            let answers = self.reader.offsets_for_times(list, TIMEOUT)?;
            let offsets = answers.elements().into_iter().map(|answer| match (answer.error(), answer.offset()) {
                (Ok(()), Offset::Offset(offset)) => Ok(offset),
                (error, _) => {
                    bail!("{} gave no offset for partition {}: {error:?}", answer.topic(), answer.partition())
                }
            });
            offsets.collect::<Result<Vec<_>>>()
        };
        let (first, next) = (ask(Offset::Beginning)?, ask(Offset::End)?);
        ensure!(first.len() == next.len(), "Kafka left out some partitions");
        let mut ranges = first.into_iter().zip(next).map(|(first, next)| first..next);
        let extent =
            |Description { id, partitions }| Extent { id, partitions: ranges.by_ref().take(partitions).collect() };
        Ok(described.into_iter().map(extent).collect())
    }

    pub fn extent(&self, topic: &str) -> Result<Extent> {
        Ok(self.extents(&[topic.to_owned()])?.remove(0))
    }
}
