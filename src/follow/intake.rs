//! Where a source puts its readings: they are signed, and stored together with the source's place.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_operators::domain::Channel;
use driftline_operators::time::{Time, now};
use serde_json::{Map, Value};

use super::Shared;
use super::health::Health;
use super::memory::{Memory, Partial};
use super::spool::Parcel;
use crate::failure::Fatal;
use crate::publisher::{Message, Publisher};

const COMPLAINTS_A_MINUTE: u32 = 10;
const MINUTE: Duration = Duration::from_secs(60);

pub struct Intake {
    pub shared: Arc<Shared>,
    pub channels: &'static [Channel],
    pub memory: Memory,
    /// The source's.
    pub health: Health,
    publisher: Publisher,
    parcels: Vec<Parcel>,
    readings: usize,
    swept: Instant,
    complaints: (Instant, u32),
}

impl Intake {
    pub fn new(shared: Arc<Shared>, publisher: Publisher, memory: Memory, health: Health) -> Self {
        let (channels, began) = (publisher.channels(), Instant::now());
        let (parcels, complaints) = (Vec::new(), (began, 0));
        Self { shared, channels, memory, health, publisher, parcels, readings: 0, swept: began, complaints }
    }

    pub fn take(&mut self, stream: &str, time: Time, values: &[f64]) -> Result<()> {
        self.memory.hear(stream, now());
        self.publisher.push(stream, time, values)?.map_or(Ok(()), |message| self.take_message(message))
    }

    /// For a source whose answers overlap.
    pub fn take_if_new(&mut self, stream: &str, time: Time, values: &[f64]) -> Result<()> {
        if self.memory.advance(stream, time, now()) { self.take(stream, time, values) } else { Ok(()) }
    }

    /// One value of a reading whose others may follow.
    pub fn take_part(&mut self, stream: &str, time: Option<Time>, channel: usize, value: f64) -> Result<()> {
        let ended = self.memory.join(stream, time, self.channels[channel].name, value, now());
        ended.map_or(Ok(()), |partial| self.take_joined(stream, &partial))
    }

    fn take_joined(&mut self, stream: &str, partial: &Partial) -> Result<()> {
        let value = |channel: &Channel| partial.values.get(channel.name).copied().flatten().unwrap_or(f64::NAN);
        self.take(stream, partial.time, &Vec::from_iter(self.channels.iter().map(value)))
    }

    /// A message as [`crate::publisher::open`] gives it, which is signed here if it has a `body`.
    pub fn take_opened(&mut self, message: Message, body: Option<Map<String, Value>>) -> Result<()> {
        let Some(body) = body else { return self.take_message(message) };
        self.memory.hear(&message.stream, now());
        let sealed = self.publisher.seal(&message.stream, &body, message.readings)?;
        self.take_message(sealed)
    }

    fn take_message(&mut self, Message { stream, bytes, readings }: Message) -> Result<()> {
        self.parcels.push(Parcel { stream, text: String::from_utf8(bytes)? });
        self.readings += readings;
        Ok(())
    }

    /// Counts something that cannot be read.
    pub fn leave_out(&mut self, problem: impl std::fmt::Display) {
        self.shared.left_out.fetch_add(1, Relaxed);
        let (since, count) = self.complaints;
        self.complaints = if since.elapsed() > MINUTE { (Instant::now(), 1) } else { (since, count + 1) };
        if self.complaints.1 <= COMPLAINTS_A_MINUTE {
            tracing::warn!("left out {:.600}", problem.to_string());
        }
    }

    /// Frees the streams that have been gone for `idle`. Only a source that is answering can tell.
    pub fn forget(&mut self, idle: Time) {
        if self.swept.elapsed() > MINUTE {
            self.swept = Instant::now();
            self.memory.forget(idle, now()).iter().for_each(|stream| self.publisher.end_chain(stream));
        }
    }

    /// All that has been taken is on disk when this returns. After a failure only the disk knows the place.
    pub fn commit(&mut self) -> Result<()> {
        self.store().map_err(|error| Fatal(format!("cannot store readings in the state folder: {error:#}")).into())
    }

    fn store(&mut self) -> Result<()> {
        for (stream, partial) in self.memory.joined(self.channels.len(), now()) {
            self.take_joined(&stream, &partial)?;
        }
        self.publisher.flush()?.into_iter().try_for_each(|message| self.take_message(message))?;
        let (notes, parcels) = (self.memory.changes(), std::mem::take(&mut self.parcels));
        if !notes.is_empty() || !parcels.is_empty() {
            self.shared.spool.lock().commit(notes, parcels, || self.memory.everything())?;
            self.shared.readings.fetch_add(std::mem::take(&mut self.readings), Relaxed);
            self.shared.stored.notify_one();
        }
        Ok(())
    }
}
