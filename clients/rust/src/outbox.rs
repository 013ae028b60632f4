//! Keeps each stream's place in its chain, and the messages that Kafka has not confirmed, across a power cut.

use std::collections::VecDeque;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::Serialize;

use crate::journal::{self, Journal, Span};
use crate::{Chain, Decoder, Digest, FormatError, Header, MAX_MESSAGE_BYTES, SecretKey, check_name};

/// A batch may be sent twice, and the engine knows a repeat only among a chain's latest 32 messages, at the least.
const BATCH_PER_STREAM: usize = 16;
const BATCH_MESSAGES: usize = 1000;
const BATCH_BYTES: u64 = 4 * MAX_MESSAGE_BYTES as u64;
/// The journal is rewritten when what is no longer needed outweighs the rest by this much.
const SLACK_BYTES: u64 = 1 << 20;
/// The most that a chain's line takes, beside its stream's name.
const PLACE_BYTES: usize = 200;

// The kinds of line in the journal.
const OWNER: u8 = b'O';
const PLACE: u8 = b'P';
const MESSAGE: u8 = b'M';
/// A header, a tab, and its value in hexadecimal.
const VALUE: u8 = b'V';
const SENT: u8 = b'S';

#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("{}: {cause}", folder.display())]
    File { folder: PathBuf, cause: io::Error },
    #[error("{}: this outbox is open elsewhere; give each process its own", .0.display())]
    InUse(PathBuf),
    #[error("{}: this outbox is that of {owner}; give each actor and audience its own", folder.display())]
    OtherOwner { folder: PathBuf, owner: String },
    #[error("{}: the outbox is at its limit of {limit} bytes; send what waits in it, or raise the limit", folder.display())]
    Full { folder: PathBuf, limit: u64 },
}

/// Who signs, and for which pipeline.
#[derive(Clone, Debug)]
pub struct Sender {
    pub key: SecretKey,
    pub actor_id: String,
    /// The deployment and pipeline, such as `default/tide`.
    pub audience: String,
    /// The pipeline's channels that you send. Readings are checked against them as the engine would.
    pub channels: Vec<String>,
}

/// A message that Kafka has not confirmed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pending {
    /// The Kafka key.
    pub stream: String,
    /// The Kafka value.
    pub bytes: Vec<u8>,
    /// For a message from [`Outbox::sign_value`], the Kafka header [`crate::SEAL_HEADER`].
    pub seal: Option<String>,
    number: u64,
}

fn message_line(bytes: &[u8], seal: Option<&str>) -> Vec<u8> {
    match seal {
        None => journal::line(MESSAGE, bytes),
        Some(seal) => journal::line(VALUE, format!("{seal}\t{}", const_hex::encode(bytes)).as_bytes()),
    }
}

fn split_value(text: &[u8]) -> Option<(&str, Header<'_>, Vec<u8>)> {
    let (seal, value) = str::from_utf8(text).ok()?.rsplit_once('\t')?;
    Some((seal, Header::parse(seal.as_bytes()).ok()?, const_hex::decode(value).ok()?))
}

/// Signs messages into a folder, and hands them out in order until they are acknowledged.
///
/// ```
/// use driftline_client::{Outbox, SecretKey, Sender};
/// # let folder = tempfile::tempdir()?;
/// # let (key, folder) = (SecretKey::generate()?, folder.path());
/// # fn send_and_wait(_: &[driftline_client::Pending]) {}
///
/// let (actor_id, audience) = ("harbour-7".into(), "default/tide".into());
/// let mut outbox = Outbox::open(folder, Sender { key, actor_id, audience, channels: vec!["level".into()] })?;
/// outbox.sign("8518750", &serde_json::json!([{"timestamp": "2012-10-30T01:24:00Z", "level": 4.23}]))?;
///
/// while let batch @ [.., last] = &outbox.pending()?[..] {
///     send_and_wait(batch); // with your Kafka producer
///     outbox.acknowledge(last)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Outbox {
    folder: PathBuf,
    sender: Sender,
    limit: u64,
    journal: Journal,
    contents: Contents,
    decoder: Decoder,
    _lock: Lock,
}

/// A chain's `chain`, next `seq` and last `leaf_hash`.
type Place = (u64, u64, Digest);

/// What the journal's lines add up to.
#[derive(Debug, Default)]
struct Contents {
    owner: Vec<u8>,
    places: HashMap<String, Place>,
    waiting: VecDeque<Span>,
    /// How many messages have been acknowledged since the start of the journal that was opened.
    sent: u64,
    /// Of `places` and `waiting`.
    bytes: u64,
}

impl Contents {
    fn replay(&mut self, decoder: &mut Decoder, kind: u8, text: &[u8], span: Span) -> Option<()> {
        match kind {
            OWNER => self.owner = text.into(),
            PLACE => {
                serde_json::from_slice(text).map(|(stream, place): (String, _)| self.place(&stream, place)).ok()?
            }
            MESSAGE => {
                let message = decoder.decode(text).ok()?;
                let link = message.seal().ok()?.link;
                self.push(message.stream().ok()?, (link.chain, link.seq + 1, link.leaf_hash), span);
            }
            VALUE => {
                let (_, Header { stream, seal, .. }, _) = split_value(text)?;
                self.push(stream, (seal.link.chain, seal.link.seq + 1, seal.link.leaf_hash), span);
            }
            SENT => self.remove(serde_json::from_slice(text).ok().filter(|count| *count <= self.waiting.len())?),
            _ => return None,
        }
        Some(())
    }

    fn place(&mut self, stream: &str, place: Place) {
        if self.places.insert(stream.into(), place).is_none() {
            self.bytes += (PLACE_BYTES + 2 * stream.len()) as u64;
        }
    }

    fn push(&mut self, stream: &str, place: Place, span: Span) {
        self.place(stream, place);
        self.bytes += span.end - span.start;
        self.waiting.push_back(span);
    }

    fn remove(&mut self, count: usize) {
        self.bytes -= self.waiting.drain(..count).map(|span| span.end - span.start).sum::<u64>();
        self.sent += count as u64;
    }
}

#[derive(Debug)]
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started holds a copy.
        let _ = self.0.unlock();
    }
}

impl Outbox {
    pub const DEFAULT_LIMIT: u64 = 256 << 20;

    /// Makes the folder if it is not there. Never copy one or restore it from a backup: that would fork its chains.
    pub fn open(folder: impl AsRef<Path>, sender: Sender) -> Result<Self, OutboxError> {
        let folder = folder.as_ref().to_owned();
        let failed = |cause| OutboxError::File { folder: folder.clone(), cause };
        let names = [check_name("actor_id", &sender.actor_id)?, check_name("audience", &sender.audience)?];
        let owner = serde_json::to_vec(&names).expect("writing to memory");

        let new_folders = folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists());
        let new_folders = Vec::from_iter(new_folders);
        std::fs::create_dir_all(&folder).map_err(failed)?;
        new_folders.into_iter().try_for_each(journal::sync_name).map_err(failed)?;
        let lock = journal::private_file().create(true).truncate(false).open(folder.join("lock")).map_err(failed)?;
        let lock = match lock.try_lock() {
            Ok(()) => Lock(lock),
            Err(TryLockError::WouldBlock) => return Err(OutboxError::InUse(folder)),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        };

        let (mut contents, mut decoder) = (Contents::default(), Decoder::default());
        let replay = |kind, text: &[u8], span| contents.replay(&mut decoder, kind, text, span);
        let journal = Journal::open(folder.join("journal"), &journal::line(OWNER, &owner), replay).map_err(failed)?;
        if contents.owner != owner {
            return Err(OutboxError::OtherOwner { folder, owner: String::from_utf8_lossy(&contents.owner).into() });
        }
        Ok(Self { folder, sender, limit: Self::DEFAULT_LIMIT, journal, contents, decoder, _lock: lock })
    }

    /// How many bytes of waiting messages and chains it may hold. The folder takes at most thrice that, and 2 MiB.
    pub fn with_limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// As [`Chain::sign`]. The message and the chain's new place are on disk when it returns.
    pub fn sign(&mut self, stream: &str, readings: &impl Serialize) -> Result<(), OutboxError> {
        self.sign_body(stream, &crate::sign::Body { readings })
    }

    /// As [`Chain::sign_body`]. On an error the chain stays where it was.
    pub fn sign_body(&mut self, stream: &str, body: &impl Serialize) -> Result<(), OutboxError> {
        let (Sender { key, channels, .. }, mut chain) = (&self.sender, self.chain(stream));
        let mut bytes = chain.sign_body(key, body)?;
        // Raw JSON can bring line ends, which can only be whitespace there.
        bytes.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        let message = self.decoder.decode(&bytes)?;
        message.readings(&Vec::from_iter(channels.iter().map(String::as_str)))?;
        message.events(|_| true)?;
        self.keep(stream, &chain, &message_line(&bytes, None))
    }

    /// As [`Chain::sign_value`], on the same chain as the stream's other messages. The value is not looked into.
    pub fn sign_value(&mut self, stream: &str, value: &[u8]) -> Result<(), OutboxError> {
        let mut chain = self.chain(stream);
        let seal = chain.sign_value(&self.sender.key, value)?;
        self.keep(stream, &chain, &message_line(value, Some(&seal)))
    }

    fn chain(&self, stream: &str) -> Chain {
        let mut chain = Chain::begin(&self.sender.audience, &self.sender.actor_id, stream);
        if let Some(place) = self.contents.places.get(stream) {
            (chain.chain, chain.seq, chain.head) = *place;
        }
        chain
    }

    fn keep(&mut self, stream: &str, chain: &Chain, line: &[u8]) -> Result<(), OutboxError> {
        if self.contents.bytes + line.len() as u64 > self.limit {
            return Err(OutboxError::Full { folder: self.folder.clone(), limit: self.limit });
        }
        let span = self.journal.append(line).map_err(|cause| self.failed(cause))?;
        self.contents.push(stream, (chain.chain, chain.seq, chain.head), span);
        Ok(())
    }

    /// How many messages wait.
    pub fn waiting(&self) -> usize {
        self.contents.waiting.len()
    }

    /// The oldest messages, as many as it is safe to send twice. Send them in order, then acknowledge the last.
    pub fn pending(&mut self) -> Result<Vec<Pending>, OutboxError> {
        let (mut batch, mut size, mut counts) = (Vec::new(), 0, HashMap::<String, usize>::default());
        for (number, span) in (self.contents.sent..).zip(&self.contents.waiting).take(BATCH_MESSAGES) {
            let line = self.journal.read(span).map_err(|cause| self.failed(cause))?;
            let damaged = || OutboxError::File { folder: self.folder.clone(), cause: journal::damaged(span.start) };
            let (stream, bytes, seal) = match journal::parse(&line).ok_or_else(damaged)? {
                (VALUE, text) => {
                    let (seal, header, bytes) = split_value(text).ok_or_else(damaged)?;
                    (header.stream.to_owned(), bytes, Some(seal.to_owned()))
                }
                (_, bytes) => (self.decoder.decode(bytes)?.stream()?.to_owned(), bytes.to_vec(), None),
            };
            let count = counts.entry(stream.clone()).or_default();
            (*count, size) = (*count + 1, size + bytes.len() as u64);
            if *count > BATCH_PER_STREAM || size > BATCH_BYTES {
                break;
            }
            batch.push(Pending { stream, bytes, seal, number });
        }
        Ok(batch)
    }

    /// Forgets `last` and every message before it. Call it once Kafka has confirmed them all.
    pub fn acknowledge(&mut self, last: &Pending) -> Result<(), OutboxError> {
        self.forget(last).map_err(|cause| self.failed(cause))
    }

    fn forget(&mut self, last: &Pending) -> io::Result<()> {
        // Numbers can change when an outbox is opened again, so the bytes must match too.
        if let Some(position) = last.number.checked_sub(self.contents.sent)
            && let Some(span) = self.contents.waiting.get(position as usize)
            && self.journal.read(span)? == message_line(&last.bytes, last.seal.as_deref())
        {
            let count = position as usize + 1;
            self.journal.append(&journal::line(SENT, count.to_string().as_bytes()))?;
            self.contents.remove(count);
        }
        let Contents { owner, places, waiting, bytes, .. } = &mut self.contents;
        if self.journal.length() > 2 * *bytes + SLACK_BYTES {
            let line = |place| journal::line(PLACE, &serde_json::to_vec(&place).expect("writing to memory"));
            let new = std::iter::once(journal::line(OWNER, owner)).chain(places.iter().map(line));
            self.journal.rewrite(new, waiting.iter_mut().collect())?;
        }
        Ok(())
    }

    fn failed(&self, cause: io::Error) -> OutboxError {
        OutboxError::File { folder: self.folder.clone(), cause }
    }
}
