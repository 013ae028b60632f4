//! The streams of one pipeline that one worker owns, and the batching of their strides through the encoder.

use std::sync::Arc;
use std::time::{Duration, Instant};

use driftline_client::Readings;
use foldhash::HashMap;

use crate::admit::Delivery;
use crate::feed::Input;
use crate::fleet::{Contribution, FleetView};
use crate::model::{BATCH, Encoder, LayerState, ModelError};
use crate::neighbours::Testimony;
use crate::order::{Action, Order, Reply};
use crate::output::{Output, Reason, Rejection};
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record};
use crate::stream::{Due, Stream};
use crate::time::Time;

struct Resident {
    /// A snapshot shares it. It is copied only if it changes before the snapshot has been written.
    stream: Arc<Stream>,
    /// In order, and waiting for the monitor, which has taken those before `next`. Empty between epochs.
    ready: Readings,
    next: usize,
    /// Made when the first stride needs it.
    layers: Option<LayerState>,
}

impl Resident {
    fn new(stream: Stream) -> Self {
        Self { stream: Arc::new(stream), ready: Readings::default(), next: 0, layers: None }
    }

    /// Says whether a stride is ready.
    fn advance(&mut self, pipeline: &Pipeline, output: &mut Output) -> bool {
        let Self { stream, ready, next, .. } = self;
        let has_stride = Arc::make_mut(stream)
            .guarded(pipeline, &mut output.records, |monitor, context| monitor.advance(ready, next, context));
        if has_stride != Some(true) {
            (self.ready, self.next) = (Readings::default(), 0);
        }
        has_stride == Some(true)
    }

    /// For when the monitor is replaced, or its model is.
    fn start_afresh(&mut self, contribution: &mut Contribution) -> &mut Stream {
        self.layers = None;
        let stream = Arc::make_mut(&mut self.stream);
        contribution.add_all(std::mem::take(&mut stream.members).as_ref(), -1);
        stream
    }
}

pub struct Shard {
    pipeline: Arc<Pipeline>,
    encoder: Encoder,
    slots: HashMap<String, usize>,
    residents: Vec<Resident>,
    /// The slots of streams that have readings ready.
    active: Vec<usize>,
    /// And of those that have accepted messages in this epoch.
    heard: Vec<usize>,
    /// As the epoch before left it.
    pub fleet: FleetView,
    /// What this epoch has done to the fleet views so far.
    pub contribution: Contribution,
}

impl Shard {
    pub fn new(pipeline: Arc<Pipeline>) -> Result<Self, ModelError> {
        Ok(Self {
            encoder: Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest)?,
            slots: HashMap::default(),
            residents: Vec::new(),
            active: Vec::new(),
            heard: Vec::new(),
            fleet: FleetView::new(&pipeline.model.codebook),
            contribution: Contribution::default(),
            pipeline,
        })
    }

    pub fn pipeline(&self) -> &Arc<Pipeline> {
        &self.pipeline
    }

    /// Takes every window out of the fleet views, and gives that change.
    pub fn withdraw(&mut self) -> Contribution {
        let mut contribution = Contribution::default();
        self.residents.iter_mut().for_each(|resident| _ = resident.start_afresh(&mut contribution));
        contribution
    }

    /// Takes on new settings. If the model is new too, [`Shard::withdraw`] comes first.
    pub fn adopt(&mut self, pipeline: Arc<Pipeline>) -> Result<(), ModelError> {
        let new_model = pipeline.model.hash != self.pipeline.model.hash;
        if new_model {
            self.encoder = Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest)?;
            self.fleet = FleetView::new(&pipeline.model.codebook);
        }
        if new_model || pipeline.settings != self.pipeline.settings {
            self.residents.iter_mut().for_each(|resident| _ = Arc::make_mut(&mut resident.stream).adopt(&pipeline));
        }
        self.pipeline = pipeline;
        Ok(())
    }

    pub fn refuse_new_streams(&self, deliveries: &mut Vec<Delivery>, output: &mut Output) {
        let refusal = Reason::TooManyStreams.because("the pipeline takes no new streams; raise its `max_streams`");
        let new = deliveries.extract_if(.., |delivery| !self.slots.contains_key(&delivery.stream));
        output.rejections.extend(new.map(|Delivery { entry, stream, .. }| Rejection {
            entry: Some(entry),
            stream: Some(stream),
            refusal: refusal.clone(),
        }));
    }

    /// Processes an epoch's deliveries in the order of their entries.
    pub fn process(
        &mut self,
        mut deliveries: Vec<Delivery>,
        last: bool,
        output: &mut Output,
    ) -> Result<(), ModelError> {
        let began = Instant::now();
        deliveries.sort_by_key(|delivery| delivery.entry);
        for delivery in deliveries {
            let slot = self.slot(&delivery.stream, delivery.wall_time);
            let Resident { stream, ready, .. } = &mut self.residents[slot];
            let (was_idle, was_settled) = (ready.times.is_empty(), stream.inputs.is_settled());
            Arc::make_mut(stream).accept(&self.pipeline, delivery, ready, output);
            if was_settled && !stream.inputs.is_settled() {
                self.heard.push(slot);
            }
            if was_idle && !ready.times.is_empty() {
                self.active.push(slot);
            }
        }
        if last {
            self.residents
                .iter_mut()
                .for_each(|resident| Arc::make_mut(&mut resident.stream).flush(&mut resident.ready));
            self.active = (0..self.residents.len()).collect();
        }
        let encoding = self.analyse(output)?;
        output.tally.encoding += encoding;
        output.tally.analysing += began.elapsed() - encoding;
        Ok(())
    }

    fn slot(&mut self, name: &str, wall_time: Time) -> usize {
        self.slots.get(name).copied().unwrap_or_else(|| {
            self.slots.insert(name.to_owned(), self.residents.len());
            self.residents.push(Resident::new(Stream::new(name, wall_time)));
            self.residents.len() - 1
        })
    }

    /// Keeps a batch of streams going until each runs dry, which keeps their layer state in cache.
    fn analyse(&mut self, output: &mut Output) -> Result<Duration, ModelError> {
        let Self { pipeline, encoder, residents, active, fleet, contribution, .. } = self;
        let model = &pipeline.model;
        active.sort_unstable();
        let (mut unvisited, mut next_slot) = (residents.iter_mut(), 0);
        let mut waiting =
            active.drain(..).filter_map(|slot| unvisited.nth(slot - std::mem::replace(&mut next_slot, slot + 1)));

        let (mut batch, mut steps, mut encoding) =
            (Vec::<&mut Resident>::with_capacity(BATCH), Vec::new(), Duration::ZERO);
        loop {
            batch.retain_mut(|resident| resident.advance(pipeline, output));
            while batch.len() < BATCH
                && let Some(resident) = waiting.next()
            {
                if resident.advance(pipeline, output) {
                    batch.push(resident);
                }
            }
            if batch.is_empty() {
                return Ok(encoding);
            }

            let began = Instant::now();
            steps.clear();
            for monitor in batch.iter().filter_map(|resident| resident.stream.monitor()) {
                steps.extend_from_slice(monitor.stride(pipeline));
            }
            let layers = batch
                .iter_mut()
                .map(|resident| resident.layers.get_or_insert_with(|| LayerState::new(&model.manifest)));
            let features = encoder.encode(&steps, &mut layers.collect::<Vec<_>>())?;
            encoding += began.elapsed();

            for (features, resident) in features.chunks(features.len() / batch.len()).zip(&mut batch) {
                let stream = Arc::make_mut(&mut resident.stream);
                let window = stream.guarded(pipeline, &mut output.records, |monitor, context| {
                    monitor.finish_stride(features, context)
                });
                if let Some(window) = window.flatten() {
                    Arc::make_mut(&mut stream.members).push(&model.codebook, fleet, window, contribution);
                }
            }
            output.tally.strides += batch.len() as u64;
        }
    }

    /// Gives each of the epoch's records so far its stream's input root.
    pub fn tie_to_inputs(&mut self, records: &mut [Record]) {
        // A gap is told as its message comes, ahead of the records of earlier readings.
        for record in records.iter_mut().filter(|record| record.kind != Kind::Gap) {
            let stream = Arc::make_mut(&mut self.residents[self.slots[&record.stream]].stream);
            let head = stream.inputs.behind(record.time);
            if head.size > 0 {
                record.add("input", &head);
            }
        }
        for slot in self.heard.drain(..) {
            Arc::make_mut(&mut self.residents[slot].stream).inputs.settle(Time::MAX);
        }
    }

    pub fn testimony(&self, stream: &str) -> Testimony {
        let evidence = self.slots.get(stream).and_then(|slot| self.residents[*slot].stream.evidence());
        let recent = evidence.and_then(|evidence| self.pipeline.domain.verifier()?.testimony(&evidence));
        Testimony { stream: stream.to_owned(), recent }
    }

    pub fn obey(&mut self, order: &Order, wall_time: Time, output: &mut Output) {
        let state = self.carry_out(order, wall_time, output);
        if state.is_err() || !matches!(order.action, Action::Restore(_)) {
            let state = state.map(|slot| self.residents[slot].stream.describe(&self.pipeline, wall_time).to_string());
            output.replies.push(Reply { stream: order.stream.clone(), state });
        }
    }

    fn carry_out(&mut self, order: &Order, wall_time: Time, output: &mut Output) -> Result<usize, String> {
        let (pipeline, records) = (self.pipeline.clone(), &mut output.records);
        let restore = |saved: &[u8]| Stream::restore(&pipeline, saved).map_err(|error| error.to_string());
        let known = self.slots.get(&order.stream).copied();
        let known = known.ok_or_else(|| {
            format!("pipeline {:?} has accepted no message for stream {:?}", pipeline.name, order.stream)
        });
        match &order.action {
            Action::Restore(saved) => {
                let (stream, slot) = (restore(saved)?, self.slot(&order.stream, wall_time));
                self.contribution.add_all(&stream.members, 1);
                self.residents[slot] = Resident::new(stream);
            }
            Action::Import(saved) => {
                let (past, slot) = (restore(saved)?, self.slot(&order.stream, wall_time));
                self.residents[slot].start_afresh(&mut self.contribution).import(&pipeline, past, records);
            }
            Action::Mute { until } => {
                Arc::make_mut(&mut self.residents[known?].stream).mute(&pipeline, *until, wall_time, records)
            }
            Action::Unmute => Arc::make_mut(&mut self.residents[known?].stream).unmute(wall_time),
            Action::Rebaseline => {
                self.residents[known?].start_afresh(&mut self.contribution).rebaseline(&pipeline, records)
            }
            Action::Retire => self.residents[known?].start_afresh(&mut self.contribution).retire(&pipeline, records),
            Action::Inspect => return known,
        }
        Ok(self.slots[&order.stream])
    }

    /// Ends the wait of readings whose stream has gone quiet.
    pub fn release_overdue(&mut self, wall_time: Time, behind: &[i32], output: &mut Output) -> Result<(), ModelError> {
        for (slot, Resident { stream, ready, .. }) in self.residents.iter_mut().enumerate() {
            if stream.due(&self.pipeline, wall_time, behind) == Some(Due::Release) {
                Arc::make_mut(stream).release(wall_time, ready);
                self.active.push(slot);
            }
        }
        self.process(Vec::new(), false, output)
    }

    /// Acts on the wall clock: raises silence alerts, and retires streams.
    pub fn sweep(&mut self, wall_time: Time, behind: &[i32], output: &mut Output) {
        let Self { pipeline, residents, slots, contribution, .. } = self;
        residents.retain_mut(|resident| {
            let due = resident.stream.due(pipeline, wall_time, behind);
            match due {
                Some(Due::Silence) => {
                    Arc::make_mut(&mut resident.stream)
                        .guarded(pipeline, &mut output.records, |monitor, context| monitor.fall_silent(context));
                }
                Some(Due::Retirement) => resident.start_afresh(contribution).retire(pipeline, &mut output.records),
                Some(Due::Release | Due::Oblivion) | None => {}
            }
            due != Some(Due::Oblivion)
        });
        if residents.len() < slots.len() {
            *slots =
                residents.iter().enumerate().map(|(slot, resident)| (resident.stream.name.clone(), slot)).collect();
        }
    }

    /// Adds what the epoch asked to be told once it is done.
    pub fn report(&self, input: &Input, output: &mut Output) {
        output.tally.held = self.residents.len() as u64;
        if input.sweep || input.last {
            output.tally.streams =
                self.residents.iter().filter(|resident| resident.stream.monitor().is_some()).count() as u64;
            output.fleet = Some(self.fleet.clone());
        }
        if input.freeze {
            output.frozen = self.residents.iter().map(|resident| resident.stream.clone()).collect();
        }
    }
}
