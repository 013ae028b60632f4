//! The state folder. Each line of its journal holds messages together with the place in the source that they bring
//! the follower to, so that a power cut keeps both or neither.
//!
//! The client's outbox is not enough here: it syncs each message alone, keeps every stream for good, and takes only
//! what it signs itself.

use std::collections::{HashMap, VecDeque};
use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};
use driftline_client::journal::{self, Journal, Span};
use serde::{Deserialize, Serialize};

use super::memory::Notes;
use crate::failure::usage;

const FORMAT: u32 = 1;
/// A batch may be sent twice, and the engine knows a repeat only among a chain's latest 32 messages, at the least.
const BATCH_PER_STREAM: usize = 16;
const READ_AHEAD: u64 = 4 << 20;
/// The journal is rewritten when what is no longer needed outweighs the rest by this much.
const SLACK: u64 = 4 << 20;

// The kinds of line. Only commits are kept when the journal is rewritten.
const HEADER: u8 = b'H';
const COMMIT: u8 = b'C';
const UPDATE: u8 = b'U';

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    purpose: String,
    id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub stream: String,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    notes: Notes,
    parcels: Vec<Parcel>,
    /// How many more of the oldest parcels have been delivered.
    sent: usize,
}

fn line(kind: u8, contents: &impl Serialize) -> Vec<u8> {
    journal::line(kind, &serde_json::to_vec(contents).expect("writing to memory"))
}

/// The commits from the oldest that is not wholly delivered.
#[derive(Default)]
struct Backlog {
    /// Each with its count of parcels.
    commits: VecDeque<(Span, usize)>,
    /// Of the first commit's parcels.
    sent: usize,
    parcels: usize,
    bytes: u64,
}

impl Backlog {
    /// Gives how many commits are now done with.
    fn apply(&mut self, kind: u8, entry: &Entry, span: Span) -> usize {
        if kind == COMMIT {
            (self.parcels, self.bytes) = (self.parcels + entry.parcels.len(), self.bytes + span.end - span.start);
            self.commits.push_back((span, entry.parcels.len()));
        }
        self.sent += entry.sent;
        let before = self.commits.len();
        while let Some((span, count)) = self.commits.pop_front_if(|(_, count)| *count <= self.sent) {
            (self.sent, self.parcels) = (self.sent - count, self.parcels - count);
            self.bytes -= span.end - span.start;
        }
        before - self.commits.len()
    }
}

pub struct Spool {
    journal: Journal,
    header: Header,
    backlog: Backlog,
    /// The undelivered parcels of the first `commits_read` commits.
    ahead: VecDeque<Parcel>,
    commits_read: usize,
    /// The size of the notes when the journal was last rewritten.
    notes_bytes: u64,
    _lock: File,
}

impl Spool {
    /// Gives `recall` the stored notes, oldest first. `purpose` completes "it is the state of …".
    pub fn open(folder: &Path, purpose: &str, mut recall: impl FnMut(Notes)) -> Result<Self> {
        let refuse = |problem: &dyn std::fmt::Display| {
            usage(format!("{}: {problem}", folder.display()), "give each follower a folder of its own with --state")
        };
        let lock = std::fs::create_dir_all(folder).and_then(|()| journal::sync_name(folder));
        let lock = lock.and_then(|()| File::create(folder.join("lock"))).map_err(|error| refuse(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => refuse(&"another process is using it"),
            TryLockError::Error(error) => refuse(&error),
        })?;

        let mut header =
            Header { format: FORMAT, purpose: purpose.into(), id: format!("{:012x}", getrandom::u64()? >> 16) };
        let (mut backlog, mut has_header) = (Backlog::default(), false);
        let journal = Journal::open(folder.join("journal"), &line(HEADER, &header), |kind, text, span| {
            if !std::mem::replace(&mut has_header, true) {
                header = serde_json::from_slice(text).ok()?;
            } else if header.format == FORMAT {
                let entry: Entry = serde_json::from_slice(text).ok()?;
                backlog.apply(kind, &entry, span);
                recall(entry.notes);
            }
            Some(())
        });
        let journal = journal.with_context(|| folder.display().to_string())?;
        if header.format != FORMAT {
            let problem =
                format!("{}: it has format {}, and this build reads {FORMAT}", folder.display(), header.format);
            return Err(usage(problem, "use a newer driftline"));
        }
        if header.purpose != purpose {
            return Err(refuse(&format!("it is the state of {}, not of {purpose}", header.purpose)));
        }
        Ok(Self { journal, header, backlog, ahead: VecDeque::new(), commits_read: 0, notes_bytes: 0, _lock: lock })
    }

    /// Random, and the same for as long as the folder lasts.
    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn waiting(&self) -> usize {
        self.backlog.parcels - self.backlog.sent
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.backlog.bytes
    }

    /// Both are on disk when this returns. `everything` gives all the notes so far, these included.
    pub fn commit(&mut self, notes: Notes, parcels: Vec<Parcel>, everything: impl FnOnce() -> Notes) -> Result<()> {
        self.append(COMMIT, &Entry { notes, parcels, sent: 0 })?;
        if self.journal.length() > 2 * (self.backlog.bytes + self.notes_bytes) + SLACK {
            let notes = line(UPDATE, &Entry { notes: everything(), parcels: Vec::new(), sent: self.backlog.sent });
            self.notes_bytes = notes.len() as u64;
            let kept = self.backlog.commits.iter_mut().map(|(span, _)| span).collect();
            self.journal.rewrite([line(HEADER, &self.header), notes].into_iter(), kept)?;
        }
        Ok(())
    }

    fn append(&mut self, kind: u8, entry: &Entry) -> Result<()> {
        let span = self.journal.append(&line(kind, entry))?;
        let done = self.backlog.apply(kind, entry, span);
        self.commits_read = self.commits_read.saturating_sub(done);
        Ok(())
    }

    /// The oldest parcels, as many as it is safe to send twice.
    pub fn pending(&mut self) -> Result<Vec<Parcel>> {
        if self.ahead.is_empty() {
            let mut bytes = 0;
            while let Some((span, _)) = self.backlog.commits.get(self.commits_read).filter(|_| bytes < READ_AHEAD) {
                let line = self.journal.read(span)?;
                let (_, text) = journal::parse(&line).ok_or_else(|| journal::damaged(span.start))?;
                let sent = if self.commits_read == 0 { self.backlog.sent } else { 0 };
                self.ahead.extend(serde_json::from_slice::<Entry>(text)?.parcels.into_iter().skip(sent));
                (self.commits_read, bytes) = (self.commits_read + 1, bytes + line.len() as u64);
            }
        }
        let mut counts = HashMap::<&str, usize>::new();
        let batch = self.ahead.iter().take_while(|parcel| {
            *counts.entry(&parcel.stream).and_modify(|count| *count += 1).or_insert(1) <= BATCH_PER_STREAM
        });
        Ok(batch.cloned().collect())
    }

    /// Forgets the first `count` of the pending parcels.
    pub fn acknowledge(&mut self, count: usize) -> Result<()> {
        self.append(UPDATE, &Entry { sent: count, ..Entry::default() })?;
        self.ahead.drain(..count);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use driftline_operators::time::SECOND;
    use rand::{RngExt, SeedableRng};

    use super::super::memory::Memory;
    use super::*;

    fn open(folder: &Path) -> (Spool, Memory) {
        let mut memory = Memory::default();
        (Spool::open(folder, "a test", |notes| memory.recall(notes, 0)).unwrap(), memory)
    }

    #[test]
    fn it_agrees_with_a_plain_queue_through_restarts_and_rewrites() {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let ((mut spool, mut memory), mut queue) = (open(folder.path()), VecDeque::<Parcel>::new());
        let (mut latest, mut rewrites_with_a_backlog) = (None, 0);
        for step in 0..300 {
            match rng.random_range(0..16) {
                0 => {
                    drop(spool);
                    (spool, memory) = open(folder.path());
                    assert_eq!(memory.latest("a"), latest);
                }
                1..6 => {
                    let parcel = |n| Parcel { stream: "a".into(), text: format!("{step}\n{n:16000}") };
                    let parcels = Vec::from_iter((0..rng.random_range(-10..40)).map(parcel));
                    queue.extend(parcels.clone());
                    latest = memory.advance("a", step * SECOND, 0).then_some(step * SECOND);
                    let before = spool.journal.length();
                    spool.commit(memory.changes(), parcels, || memory.everything()).unwrap();
                    rewrites_with_a_backlog += usize::from(spool.journal.length() < before && !queue.is_empty());
                }
                _ => {
                    let batch = spool.pending().unwrap();
                    assert!(batch.len() <= BATCH_PER_STREAM && batch.is_empty() == queue.is_empty());
                    assert!(queue.drain(..batch.len()).eq(batch.iter().cloned()));
                    spool.acknowledge(batch.len()).unwrap();
                }
            }
            assert_eq!(spool.waiting(), queue.len());
        }
        assert!(rewrites_with_a_backlog > 0);
    }

    #[test]
    fn a_torn_commit_loses_its_messages_and_its_place_together() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal_after = |time| {
            let (mut spool, mut memory) = open(folder.path());
            memory.advance("a", time, time);
            let parcels = vec![Parcel { stream: "a".into(), text: "{}".into() }; 2];
            spool.commit(memory.changes(), parcels, Notes::default).unwrap();
            std::fs::read(&path).unwrap()
        };
        let (first, whole) = (journal_after(1).len(), journal_after(SECOND));
        for cut in (first..whole.len()).step_by(17) {
            std::fs::write(&path, &whole[..cut]).unwrap();
            let (spool, memory) = open(folder.path());
            assert_eq!((spool.waiting(), memory.latest("a")), (2, Some(1)));
        }
    }

    #[test]
    fn a_folder_that_is_in_use_or_another_s_or_newer_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |purpose| Spool::open(folder.path(), purpose, drop).err().unwrap().to_string();
        let first = open(folder.path());
        assert!(refusal("a test").contains("another process"));
        drop(first);
        assert!(refusal("something else").contains("the state of a test"));

        std::fs::remove_file(folder.path().join("journal")).unwrap();
        let newer = line(HEADER, &Header { format: 2, purpose: "a test".into(), id: String::new() });
        Journal::open(folder.path().join("journal"), &newer, |_, _, _| Some(())).unwrap();
        assert!(refusal("a test").contains("format 2"));
    }
}
