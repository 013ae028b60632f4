//! How far each input has been read, and whether Kafka still holds what comes next.

use std::collections::BTreeMap;
use std::ops::Range;

use driftline_operators::feed::Feed;
use serde::{Deserialize, Serialize};

use super::Extent;

/// What one epoch read of one topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub topic_id: String,
    /// For each partition, the first offset and the one after the last.
    pub offsets: Vec<(i64, i64)>,
    /// In a sweep, the partitions that had unread messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<i32>,
    /// Its pipeline took no new streams.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_full: bool,
}

/// By topic. As a position, only where each span ends matters.
pub type Spans = BTreeMap<String, Span>;

impl Span {
    /// Nothing read yet.
    pub fn at_start(extent: &Extent) -> Self {
        Self {
            topic_id: extent.id.clone(),
            offsets: extent.partitions.iter().map(|held| (held.start, held.start)).collect(),
            ..Self::default()
        }
    }

    /// An empty feed, in the state that this was read in.
    pub fn feed(&self) -> Feed {
        let mut feed = Feed::default();
        (feed.behind, feed.is_full) = (self.behind.clone(), self.is_full);
        feed
    }

    /// Narrows it to what the topic holds, and names what that leaves out.
    pub fn confine(&mut self, topic: &str, extent: &Extent) -> Vec<String> {
        if self.offsets.iter().all(|(start, end)| start == end) {
            return Vec::new();
        }
        if let Some(loss) = self.check_identity(topic, extent) {
            self.offsets.clear();
            return vec![loss];
        }
        let mut losses = Vec::new();
        for (partition, ((start, end), held)) in self.offsets.iter_mut().zip(&extent.partitions).enumerate() {
            losses.extend(gone(topic, partition, *start..held.start.min(*end)));
            losses.extend(gone(topic, partition, held.end.max(*start)..*end));
            (*start, *end) = ((*start).clamp(held.start, held.end), (*end).clamp(held.start, held.end));
        }
        losses
    }

    /// Moves to where reading can go on from its end, and names what that passes over.
    pub fn resume(&mut self, topic: &str, extent: &Extent) -> Vec<String> {
        if let Some(loss) = self.check_identity(topic, extent) {
            *self = Self::at_start(extent);
            return vec![loss];
        }
        let mut losses = Vec::new();
        for (partition, ((start, end), held)) in self.offsets.iter_mut().zip(&extent.partitions).enumerate() {
            losses.extend(gone(topic, partition, *end..held.start).or(gone(topic, partition, held.end..*end)));
            *end = (*end).clamp(held.start, held.end);
            *start = *end;
        }
        losses
    }

    pub fn check_identity(&self, topic: &str, extent: &Extent) -> Option<String> {
        (self.topic_id != extent.id || self.offsets.len() > extent.partitions.len())
            .then(|| format!("the topic {topic} was deleted and made again, so its old offsets mean nothing"))
    }
}

pub fn gone(topic: &str, partition: usize, offsets: Range<i64>) -> Option<String> {
    let Range { start, end } = offsets;
    (start < end)
        .then(|| format!("offsets {start} to {} of {topic}, partition {partition}, are gone from Kafka", end - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: i64, end: i64) -> Span {
        Span { topic_id: "a".into(), offsets: vec![(start, end)], ..Span::default() }
    }

    #[test]
    fn names_exactly_what_is_gone() {
        let extent = Extent { id: "a".into(), partitions: vec![10..20, 0..0] };
        let lost =
            |first: i64, last: i64| vec![format!("offsets {first} to {last} of t, partition 0, are gone from Kafka")];
        for (from, to, losses) in [
            ((10, 20), (10, 20), vec![]),
            ((5, 12), (10, 12), lost(5, 9)),
            ((18, 25), (18, 20), lost(20, 24)),
            ((2, 4), (10, 10), lost(2, 3)),
        ] {
            let mut read = span(from.0, from.1);
            assert_eq!((read.confine("t", &extent), read), (losses, span(to.0, to.1)));
        }
        for (from, to, losses) in [(10, 10, vec![]), (20, 20, vec![]), (7, 10, lost(7, 9)), (22, 20, lost(20, 21))] {
            let mut read = span(0, from);
            assert_eq!((read.resume("t", &extent), read), (losses, span(to, to)));
        }
    }
}
