//! Kafka: topics, client settings, and thin wrappers for reading and writing.

use crate::config::Kafka;

/// The topics that the engine writes, and `Results`, which verifiers write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Alerts,
    Verdicts,
    Scores,
    Jobs,
    Results,
    Rejected,
    Quarantine,
    Audit,
    Progress,
}

impl Topic {
    pub const ALL: [Self; 9] = {
        use Topic::*;
        [Alerts, Verdicts, Scores, Jobs, Results, Rejected, Quarantine, Audit, Progress]
    };
}

impl Kafka {
    pub fn topic(&self, topic: Topic) -> String {
        format!("{}.{}", self.topic_prefix, format!("{topic:?}").to_lowercase())
    }
}

pub fn is_topic_name(name: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    (1..=200).contains(&name.len()) && name.chars().all(allowed) && name != "." && name != ".."
}
