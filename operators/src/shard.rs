//! The streams of one pipeline that one worker owns, and the batching of their strides through the encoder.

mod orders;
mod sight;

use std::sync::Arc;
use std::time::{Duration, Instant};

use driftline_client::Readings;
use foldhash::HashMap;

use crate::council::Council;
use crate::feed::Input;
use crate::fleet::{Contribution, FleetView};
use crate::governance::gate::{Decision, Gate};
use crate::model::{BATCH, Encoder, LayerState, Manifest, ModelError};
use crate::monitor::Monitor;
use crate::neighbours::Testimony;
use crate::output::{Output, Reason, Rejection};
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record};
use crate::shipment::{Delivery, Shipment};
use crate::stream::{Due, Stream, Surroundings};
use crate::time::Time;

struct Resident {
    /// A snapshot shares it. It is copied only if it changes before the snapshot has been written.
    stream: Arc<Stream>,
    /// In order, and waiting for the monitor, which has taken those before `next`. Empty between epochs.
    ready: Readings,
    next: usize,
    /// Made when the first stride needs it.
    layers: Option<LayerState>,
    /// For a rehearsal, whose week never was and must not be remembered.
    rehearsed_layers: Option<LayerState>,
}

impl Resident {
    fn new(stream: Stream) -> Self {
        Self { stream: Arc::new(stream), ready: Readings::default(), next: 0, layers: None, rehearsed_layers: None }
    }

    /// Says whether a stride is ready.
    fn advance(&mut self, around: &mut Surroundings) -> bool {
        let has_stride = loop {
            let Self { stream, ready, next, .. } = self;
            let (stream, since) = (Arc::make_mut(stream), around.output.records.len());
            let has_stride = stream.guarded(around.pipeline, &mut around.output.records, |monitor, context| {
                monitor.advance(ready, next, context)
            });
            stream.follow_up(around, since);
            if has_stride == Some(true) || !stream.has_ended() {
                break has_stride;
            }
            self.start_afresh(around.contribution).begin_again(around.pipeline, &mut around.output.records);
        };
        if has_stride != Some(true) {
            (self.ready, self.next, self.rehearsed_layers) = (Readings::default(), 0, None);
        }
        has_stride == Some(true)
    }

    fn layers(&mut self, manifest: &Manifest) -> &mut LayerState {
        let is_rehearsing = self.stream.monitor().is_some_and(Monitor::is_rehearsing);
        let layers = if is_rehearsing { &mut self.rehearsed_layers } else { &mut self.layers };
        layers.get_or_insert_with(|| LayerState::new(manifest))
    }

    /// For when the monitor is replaced.
    fn start_afresh(&mut self, contribution: &mut Contribution) -> &mut Stream {
        self.layers = None;
        let stream = Arc::make_mut(&mut self.stream);
        stream.add_to_views(contribution, -1);
        stream.forget_all_but_outcomes();
        stream.add_to_views(contribution, 1);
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
    decisions: Vec<Decision>,
    /// These two are as the epoch before left them.
    pub fleet: FleetView,
    pub council: Council,
    /// What this epoch has done to the fleet views so far.
    pub contribution: Contribution,
}

/// Borrows all of a shard but its streams and its encoder.
macro_rules! surroundings {
    ($shard:expr, $wall_time:expr, $output:expr) => {
        &mut $crate::stream::Surroundings {
            pipeline: &$shard.pipeline,
            wall_time: $wall_time,
            council: &mut $shard.council,
            fleet: &$shard.fleet,
            contribution: &mut $shard.contribution,
            output: $output,
            decisions: &mut $shard.decisions,
        }
    };
}
use surroundings;

impl Shard {
    pub fn new(pipeline: Arc<Pipeline>, is_first: bool) -> Result<Self, ModelError> {
        Ok(Self {
            encoder: Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest)?,
            slots: HashMap::default(),
            residents: Vec::new(),
            active: Vec::new(),
            heard: Vec::new(),
            decisions: Vec::new(),
            fleet: FleetView::new(&pipeline.model.codebook),
            council: Council::new(&pipeline, is_first),
            contribution: Contribution::default(),
            pipeline,
        })
    }

    pub fn pipeline(&self) -> &Arc<Pipeline> {
        &self.pipeline
    }

    /// Takes every stream out of the fleet views, and gives that change.
    pub fn withdraw(&mut self) -> Contribution {
        let mut contribution = Contribution::default();
        for Resident { stream, layers, .. } in &mut self.residents {
            stream.add_to_views(&mut contribution, -1);
            Arc::make_mut(stream).forget_windows();
            *layers = None;
        }
        contribution
    }

    /// Takes on new settings. If the model is new too, [`Shard::withdraw`] comes first.
    pub fn adopt(&mut self, pipeline: Arc<Pipeline>) -> Result<(), ModelError> {
        let new_model = pipeline.model.hash != self.pipeline.model.hash;
        if new_model {
            self.encoder = Encoder::new(&pipeline.model.onnx, &pipeline.model.manifest)?;
            self.fleet = FleetView::new(&pipeline.model.codebook);
            self.residents.iter().for_each(|resident| resident.stream.add_to_views(&mut self.contribution, 1));
        }
        if new_model || pipeline.settings != self.pipeline.settings {
            self.residents.iter_mut().for_each(|resident| _ = Arc::make_mut(&mut resident.stream).adopt(&pipeline));
        }
        self.pipeline = pipeline;
        Ok(())
    }

    /// Does all of an epoch that follows its orders. `number` is the pipeline's.
    pub fn run(
        &mut self,
        input: &Input,
        number: usize,
        mut shipments: Vec<Shipment>,
        output: &mut Output,
    ) -> Result<(), ModelError> {
        // The epochs that restore a snapshot have no feeds, and must leave it as it was.
        let Some(feed) = input.feeds.get(number) else { return Ok(()) };
        let (began, wall_time, encoded) = (Instant::now(), input.wall_time, output.tally.encoding);
        let recounts = self.council.trust.take_change_of_exclusions();
        let reconsiders = recounts || input.sweep || input.reconsider || input.last;
        if reconsiders {
            self.review_gates(wall_time, output);
        }
        shipments.sort_by_key(Shipment::first_entry);
        for shipment in shipments {
            shipment.unload(|delivery| self.deliver(delivery, feed.is_full, wall_time, output));
        }
        if input.last {
            for Resident { stream, ready, .. } in &mut self.residents {
                Arc::make_mut(stream).flush(ready);
            }
            self.active = (0..self.residents.len()).collect();
        }
        self.analyse(wall_time, output)?;
        if input.sweep {
            self.release_overdue(wall_time, &feed.behind);
            self.analyse(wall_time, output)?;
        }
        self.tie_to_inputs(&mut output.records);

        let tied = output.records.len();
        if reconsiders {
            self.reconsider(recounts, wall_time, output);
        }
        if input.sweep {
            self.sweep(wall_time, &feed.behind, output);
        }
        self.tie_to_inputs(&mut output.records[tied..]);
        output.tally.analysing += began.elapsed().saturating_sub(output.tally.encoding - encoded);
        Ok(())
    }

    fn deliver(&mut self, delivery: Delivery, is_full: bool, wall_time: Time, output: &mut Output) {
        if is_full && !self.slots.contains_key(delivery.stream) {
            let refusal = Reason::TooManyStreams.because("the pipeline takes no new streams; raise its `max_streams`");
            let (entry, stream) = (Some(delivery.entry), Some(delivery.stream.into()));
            return output.rejections.push(Rejection { entry, stream, refusal });
        }
        let slot = self.slot(delivery.stream, wall_time);
        let Resident { stream, ready, .. } = &mut self.residents[slot];
        let (was_idle, was_settled) = (ready.times.is_empty(), stream.inputs.is_settled());
        Arc::make_mut(stream).accept(surroundings!(self, wall_time, output), delivery, ready);
        if was_settled && !stream.inputs.is_settled() {
            self.heard.push(slot);
        }
        if was_idle && !ready.times.is_empty() {
            self.active.push(slot);
        }
    }

    fn slot(&mut self, name: &str, wall_time: Time) -> usize {
        self.slots.get(name).copied().unwrap_or_else(|| {
            self.slots.insert(name.to_owned(), self.residents.len());
            self.residents.push(Resident::new(Stream::new(name, wall_time)));
            self.residents.len() - 1
        })
    }

    /// Keeps a batch of streams going until each runs dry, which keeps their layer state in cache.
    fn analyse(&mut self, wall_time: Time, output: &mut Output) -> Result<(), ModelError> {
        let around = surroundings!(self, wall_time, output);
        let pipeline = around.pipeline;
        self.active.sort_unstable();
        self.active.dedup();
        let (mut unvisited, mut next_slot) = (self.residents.iter_mut(), 0);
        let mut waiting =
            self.active.drain(..).filter_map(|slot| unvisited.nth(slot - std::mem::replace(&mut next_slot, slot + 1)));

        let (mut batch, mut steps, mut encoding) =
            (Vec::<&mut Resident>::with_capacity(BATCH), Vec::new(), Duration::ZERO);
        loop {
            batch.retain_mut(|resident| resident.advance(around));
            while batch.len() < BATCH
                && let Some(resident) = waiting.next()
            {
                if resident.advance(around) {
                    batch.push(resident);
                }
            }
            if batch.is_empty() {
                around.output.tally.encoding += encoding;
                return Ok(());
            }

            let began = Instant::now();
            steps.clear();
            for monitor in batch.iter().filter_map(|resident| resident.stream.monitor()) {
                steps.extend_from_slice(monitor.stride(pipeline));
            }
            let layers = batch.iter_mut().map(|resident| resident.layers(&pipeline.model.manifest));
            let features = self.encoder.encode(&steps, &mut layers.collect::<Vec<_>>())?;
            encoding += began.elapsed();

            for (features, resident) in features.chunks(features.len() / batch.len()).zip(&mut batch) {
                let stream = Arc::make_mut(&mut resident.stream);
                let window = stream.guarded(pipeline, &mut around.output.records, |monitor, context| {
                    monitor.finish_stride(features, context)
                });
                if let Some(window) = window.flatten() {
                    stream.add_window(around, window);
                }
            }
            around.output.tally.strides += batch.len() as u64;
        }
    }

    /// Gives each of the epoch's records so far its stream's input root.
    fn tie_to_inputs(&mut self, records: &mut [Record]) {
        // These are told as their message comes, ahead of the records of earlier readings.
        let is_early = |kind| matches!(kind, Kind::Gap | Kind::Custody | Kind::Dispute | Kind::Held);
        for record in records.iter_mut().filter(|record| !is_early(record.kind)) {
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

    /// Rules again on disputes, which may release messages.
    fn review_gates(&mut self, wall_time: Time, output: &mut Output) {
        let around = surroundings!(self, wall_time, output);
        for (slot, Resident { stream, ready, .. }) in self.residents.iter_mut().enumerate() {
            if stream.gate.claims.need_review(&around.council.trust) {
                Arc::make_mut(stream).consult_gate(around, None, ready, Gate::review);
                self.active.push(slot);
            }
        }
    }

    /// Brings the fleet views in line with trust, and flags the recommendations that have come into doubt.
    fn reconsider(&mut self, recounts: bool, wall_time: Time, output: &mut Output) {
        let around = surroundings!(self, wall_time, output);
        let limit = around.pipeline.governance.as_ref().map_or(0.0, |rules| rules.unstable_psi);
        let psi = Some(around.fleet.excess_psi(&around.pipeline.model.manifest));
        // The views still hold what is about to be retracted.
        let unstable_psi = psi.filter(|psi| limit > 0.0 && *psi > limit && !recounts);
        for Resident { stream, .. } in &mut self.residents {
            if recounts {
                Arc::make_mut(stream).recount(around);
            }
            if stream.needs_reconsidering(around, unstable_psi) {
                Arc::make_mut(stream).reconsider(around, unstable_psi);
            }
        }
    }

    /// Ends the wait of readings whose stream has gone quiet.
    fn release_overdue(&mut self, wall_time: Time, behind: &[i32]) {
        for (slot, Resident { stream, ready, .. }) in self.residents.iter_mut().enumerate() {
            if stream.due(&self.pipeline, wall_time, behind) == Some(Due::Release) {
                Arc::make_mut(stream).release(wall_time, ready);
                self.active.push(slot);
            }
        }
    }

    /// Acts on the wall clock: raises silence alerts, and retires streams.
    fn sweep(&mut self, wall_time: Time, behind: &[i32], output: &mut Output) {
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
            output.tally.quarantined =
                self.residents.iter().flat_map(|it| it.stream.gate.held()).map(|(_, held)| held as u64).sum();
            if self.council.is_first {
                (output.fleet, output.tally.actors) = (Some(self.fleet.clone()), self.council.census(&self.pipeline));
            }
        }
        if input.freeze {
            output.council = self.council.is_first.then(|| self.council.save());
            output.frozen = self.residents.iter().map(|resident| resident.stream.clone()).collect();
        }
    }
}
