//! Kafka: the topics, and thin wrappers for reading and writing them.

mod client;
mod cloud_event;
mod cursor;
mod describe;
mod parcel;
mod position;
mod properties;
mod queue;
mod refusal;
mod rereader;
mod sink;
mod source;
mod tail;
mod topics;

use driftline_operators::record::Kind;

pub use self::client::GUARANTEES;
pub use self::cursor::{Cursor, Received, Start};
pub use self::position::{Span, Spans, gone};
pub use self::queue::Queue;
pub use self::refusal::Refused;
pub use self::rereader::Rereader;
pub use self::sink::{Outbox, Sink};
pub use self::source::{Bookmark, Haul, SURVEY_LIFE, Source};
pub use self::tail::Tail;
pub use self::topics::{Catalogue, Extent};
use crate::config::Kafka;

/// The topics that the engine writes, and `Results`, which verifiers write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Alerts,
    Verdicts,
    Scores,
    Assessments,
    Jobs,
    Results,
    Rejected,
    Quarantine,
    Audit,
    Progress,
}

impl Topic {
    pub const ALL: [Self; 10] = {
        use Topic::*;
        [Alerts, Verdicts, Scores, Assessments, Jobs, Results, Rejected, Quarantine, Audit, Progress]
    };

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Alert(..) => Self::Alerts,
            Kind::Verdict(_) => Self::Verdicts,
            Kind::Score => Self::Scores,
            Kind::Assessment => Self::Assessments,
            Kind::Job => Self::Jobs,
            Kind::Rejected => Self::Rejected,
            Kind::Quarantine | Kind::Held | Kind::Dispute => Self::Quarantine,
            Kind::Custody | Kind::Trust | Kind::Review => Self::Audit,
            Kind::Gap | Kind::Command | Kind::Loss | Kind::Proposal => Self::Audit,
        }
    }
}

impl Kafka {
    pub fn topic(&self, topic: Topic) -> String {
        format!("{}.{}", self.topic_prefix, topic.name())
    }

    pub fn firing_topic(&self) -> String {
        format!("{}.firing", self.topic_prefix)
    }

    pub fn undelivered_topic(&self) -> String {
        format!("{}.undelivered", self.topic_prefix)
    }

    pub fn forward_group(&self) -> String {
        format!("{}.forward", self.topic_prefix)
    }

    /// All that an engine with these inputs uses.
    pub fn topics_with(&self, inputs: &[String]) -> Vec<String> {
        [inputs, &Topic::ALL.map(|topic| self.topic(topic))].concat()
    }
}

pub fn is_topic_name(name: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    (1..=200).contains(&name.len()) && name.chars().all(allowed) && name != "." && name != ".."
}
