//! The streams that one worker owns, and the batching of their strides through the encoder.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use driftline_client::{Link, Readings};
use foldhash::HashMap;
use serde_json::json;

use crate::admit::Delivery;
use crate::chain::{Chains, Outcome};
use crate::model::{BATCH, Encoder, LayerState, ModelError};
use crate::monitor::{Assigned, Context, Monitor};
use crate::output::{Output, Reason, Refusal, Rejection};
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record, Subject};
use crate::reorder::{Dropped, Reorder};
use crate::time::{Time, timestamp};

/// A stream's place in its shard.
pub type Slot = usize;

struct Stream {
    name: String,
    slot: Slot,
    chains: Chains,
    reorder: Reorder,
    /// In order, and waiting for the monitor, which has taken those before `next`.
    ready: Readings,
    next: usize,
    layers: LayerState,
    /// `None` once the stream is quarantined.
    monitor: Option<Monitor>,
}

impl Stream {
    /// Runs `work` on the monitor. A panic would recur on every restart, so it quarantines this stream and no other.
    fn guarded<T>(
        &mut self,
        pipeline: &Pipeline,
        records: &mut Vec<Record>,
        work: impl FnOnce(&mut Monitor, &Readings, &mut usize, &mut Context) -> T,
    ) -> Option<T> {
        let (monitor, mut context) = (self.monitor.as_mut()?, Context { pipeline, stream: &self.name, records });
        let result = catch_unwind(AssertUnwindSafe(|| work(monitor, &self.ready, &mut self.next, &mut context))).ok();
        if result.is_none() {
            let subject = Subject::new(pipeline, &self.name, monitor.newest());
            let summary = "Processing this stream failed, so its messages are rejected from here on. The engine's log has the cause.";
            records.push(subject.record(Kind::Quarantine, subject.id("quarantine"), json!({"summary": summary})));
            self.monitor = None;
        }
        result
    }

    /// Says whether a stride is ready.
    fn advance(&mut self, pipeline: &Pipeline, records: &mut Vec<Record>) -> bool {
        let has_stride = self.guarded(pipeline, records, Monitor::advance) == Some(true);
        if !has_stride {
            (self.ready, self.next) = (Readings::default(), 0);
        }
        has_stride
    }
}

pub struct Shard {
    pipeline: Arc<Pipeline>,
    encoder: Encoder,
    slots: HashMap<String, Slot>,
    streams: Vec<Stream>,
    /// Streams that have readings ready.
    active: Vec<Slot>,
}

impl Shard {
    pub fn new(pipeline: Arc<Pipeline>) -> Result<Self, ModelError> {
        let encoder = Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest)?;
        Ok(Self { pipeline, encoder, slots: HashMap::default(), streams: Vec::new(), active: Vec::new() })
    }

    /// Processes an epoch's deliveries in the order of their entries, and returns the sound windows that they close.
    pub fn process(
        &mut self,
        mut deliveries: Vec<Delivery>,
        last: bool,
        output: &mut Output,
    ) -> Result<Vec<(Slot, Assigned)>, ModelError> {
        let began = Instant::now();
        deliveries.sort_by_key(|delivery| delivery.entry);
        deliveries.into_iter().for_each(|delivery| self.accept(delivery, output));
        if last {
            self.streams.iter_mut().for_each(|stream| stream.reorder.flush(&mut stream.ready));
            self.active = (0..self.streams.len()).collect();
        }
        let (windows, encoding) = self.analyse(output)?;
        output.tally.encoding += encoding;
        output.tally.analysing += began.elapsed() - encoding;
        Ok(windows)
    }

    fn slot(&mut self, name: &str, output: &mut Output) -> Slot {
        if let Some(slot) = self.slots.get(name) {
            return *slot;
        }
        let slot = self.streams.len();
        self.slots.insert(name.to_owned(), slot);
        self.streams.push(Stream {
            name: name.to_owned(),
            slot,
            chains: Chains::default(),
            reorder: Reorder::default(),
            ready: Readings::default(),
            next: 0,
            layers: LayerState::new(&self.pipeline.model.manifest),
            monitor: Some(Monitor::new(&self.pipeline)),
        });
        output.tally.new_streams += 1;
        slot
    }

    fn accept(&mut self, delivery: Delivery, output: &mut Output) {
        let Delivery { entry, stream: name, wall_time, signed, readings } = delivery;
        let slot = self.slot(&name, output);
        let stream = &mut self.streams[slot];
        let mut reject =
            |entry, refusal| output.rejections.push(Rejection { entry, stream: Some(name.clone()), refusal });
        if stream.monitor.is_none() {
            return reject(
                Some(entry),
                Reason::Quarantined.because("processing this stream failed; see its quarantine record"),
            );
        }

        if let Some((actor, link)) = &signed {
            match stream.chains.accept(actor, link) {
                Outcome::Accepted => {}
                Outcome::Refused(refusal) => return reject(Some(entry), refusal),
                Outcome::Repeat => return output.tally.repeats += 1,
                Outcome::AfterGap(missing) => {
                    let subject =
                        Subject::new(&self.pipeline, &name, readings.times.first().copied().unwrap_or(wall_time));
                    output.records.push(gap_record(&subject, actor, link, missing.start));
                }
            }
        }

        let was_idle = stream.ready.times.is_empty();
        let dropped =
            stream.reorder.deliver(&readings, wall_time, self.pipeline.settings.reorder_allowance, &mut stream.ready);
        let (mut own, mut earlier) = (Vec::new(), Vec::new());
        for reading in dropped {
            if reading.was_held { earlier.push(reading) } else { own.push(reading) }
        }
        for (entry, dropped) in [(Some(entry), &own), (None, &earlier)] {
            if let Some(first) = dropped.first() {
                reject(entry, refusal_of(first, dropped.len()));
            }
        }
        if was_idle && !stream.ready.times.is_empty() {
            self.active.push(slot);
        }
        output.tally.messages += 1;
        output.tally.readings += (readings.times.len() - own.len()) as u64;
    }

    /// Keeps a batch of streams going until each runs dry, which keeps their layer state in cache.
    fn analyse(&mut self, output: &mut Output) -> Result<(Vec<(Slot, Assigned)>, Duration), ModelError> {
        let Self { pipeline, encoder, streams, active, .. } = self;
        active.sort_unstable();
        let (mut unvisited, mut next_slot) = (streams.iter_mut(), 0);
        let mut waiting =
            active.drain(..).filter_map(|slot| unvisited.nth(slot - std::mem::replace(&mut next_slot, slot + 1)));

        let (mut batch, mut steps) = (Vec::<&mut Stream>::with_capacity(BATCH), Vec::new());
        let (mut windows, mut encoding) = (Vec::new(), Duration::ZERO);
        loop {
            batch.retain_mut(|stream| stream.advance(pipeline, &mut output.records));
            while batch.len() < BATCH
                && let Some(stream) = waiting.next()
            {
                if stream.advance(pipeline, &mut output.records) {
                    batch.push(stream);
                }
            }
            if batch.is_empty() {
                return Ok((windows, encoding));
            }

            let began = Instant::now();
            steps.clear();
            batch
                .iter()
                .flat_map(|stream| &stream.monitor)
                .for_each(|monitor| steps.extend_from_slice(monitor.stride(pipeline)));
            let features =
                encoder.encode(&steps, &mut batch.iter_mut().map(|stream| &mut stream.layers).collect::<Vec<_>>())?;
            encoding += began.elapsed();

            for (features, stream) in features.chunks(features.len() / batch.len()).zip(&mut batch) {
                let assigned = stream.guarded(pipeline, &mut output.records, |monitor, _, _, context| {
                    monitor.finish_stride(features, context)
                });
                windows.extend(assigned.flatten().map(|assigned| (stream.slot, assigned)));
            }
            output.tally.strides += batch.len() as u64;
        }
    }
}

fn gap_record(subject: &Subject, actor: &str, link: &Link, first_missing: u64) -> Record {
    let body =
        json!({"actor_id": actor, "chain": link.chain, "first_missing": first_missing, "last_missing": link.seq - 1});
    subject.record(Kind::Gap, subject.id(&format!("gap {}", const_hex::encode(link.leaf_hash))), body)
}

fn refusal_of(first: &Dropped, count: usize) -> Refusal {
    let at = |time: Time| timestamp(time).to_string();
    let others = if count > 1 { format!(", and {} more with it", count - 1) } else { String::new() };
    let dropped = format!("the reading of {} was dropped{others}", at(first.time));
    match first.behind {
        Some(reached) if reached == first.time => {
            Reason::Late.because(format!("{dropped}: the stream already has one for that time"))
        }
        Some(reached) => {
            let remedy = "send readings oldest first, or raise `reorder_minutes`";
            Reason::Late.because(format!("{dropped}: the stream had reached {}; {remedy}", at(reached)))
        }
        None => {
            Reason::WildTimestamp.because(format!("{dropped}: it lies far ahead of the rest; check the device's clock"))
        }
    }
}
