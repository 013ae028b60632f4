//! Takes jobs from Kafka, solves them, and sends back signed results.

use std::time::Duration;

use anyhow::Result;
use driftline_client::SecretKey;
use driftline_operators::job;

use super::results;
use crate::config::Kafka;
use crate::kafka::{Outbox, Queue, Topic};

/// Works for as long as `is_wanted` says so.
pub fn serve(kafka: &Kafka, key: &SecretKey, instance: Option<&str>, is_wanted: impl Fn() -> bool) -> Result<()> {
    let queue =
        Queue::join(kafka, &[kafka.topic(Topic::Jobs)], &format!("{}.verifiers", kafka.topic_prefix), instance)?;
    let (mut outbox, topic) = (Outbox::new(kafka)?, kafka.topic(Topic::Results));
    while is_wanted() {
        queue.work(Duration::from_millis(200), |jobs| {
            for job in jobs {
                match job::solve(job, |kind| driftline_pipelines::kind(kind).map(|kind| (kind.domain)())) {
                    Ok(verdict) => outbox.send(&topic, &verdict.stream, &results::sign(key, job, &verdict)?)?,
                    Err(problem) => tracing::warn!(error = ?problem, "passed over a message among the jobs"),
                }
            }
            outbox.drain()
        })?;
    }
    Ok(())
}
