//! Keeps two engines from fencing each other in turn. Safety never depends on it: Kafka's fencing gives that.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::progress::{Body, Entry, Writer};
use super::{Engine, Phase};
use crate::config::Kafka;
use crate::kafka::{Catalogue, Rereader, Topic};

/// A writer adds to the progress log at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
const TAKE_OVER_AFTER: Duration = Duration::from_secs(15);
/// Enough offsets to reach past the markers and aborted entries at the log's end.
const TAIL: i64 = 64;

/// The newest entries of the progress log, oldest first.
pub fn tail(kafka: &Kafka, catalogue: &Catalogue) -> Result<Vec<Entry>> {
    let (topic, mut entries) = (kafka.topic(Topic::Progress), Vec::new());
    let held = catalogue.extent(&topic)?.partitions.swap_remove(0);
    let tail = held.start.max(held.end - TAIL)..held.end;
    Rereader::new(kafka)?.read(&topic, 0, tail, |_, bytes| Entry::parse(bytes).map(|entry| entries.extend(entry)))?;
    Ok(entries)
}

/// Stands by for as long as another engine is writing.
///
/// A process that has just started takes over at once from an earlier one of its instance, since it holds the lock on
/// their state folder.
pub fn wait(engine: &Engine, kafka: &Kafka, catalogue: &Catalogue, has_written: bool) -> Result<()> {
    let is_ours = |Writer { instance, process, .. }: &Writer| {
        *process == engine.writer.process || !has_written && *instance == engine.writer.instance
    };
    let (mut seen, mut since) = (None, Instant::now());
    loop {
        let end = catalogue.extent(&kafka.topic(Topic::Progress))?.partitions[0].end;
        if seen.replace(end) != Some(end) {
            since = Instant::now();
            match tail(kafka, catalogue)?.pop() {
                None => return Ok(()),
                Some(Entry { body: Body::Epoch(epoch), .. }) if epoch.released => return Ok(()),
                Some(entry) if is_ours(&entry.writer) => return Ok(()),
                Some(_) => engine.enter(Phase::StandingBy),
            }
        } else if since.elapsed() > TAKE_OVER_AFTER {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
