//! The timely dataflow, and the worker threads that run it. Its timestamp is the epoch's number.
//!
//! Callers give it epochs through a [`Submitter`] and take their output, in order, from a [`Collector`].

mod fleet;
mod graph;
mod per_epoch;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};

use timely::CommunicationConfig;
use timely::worker::Worker;

use crate::feed::Epoch;
use crate::output::Output;
use crate::pipeline::Pipeline;

/// Epochs that may queue behind the one being collected. With the cap on an epoch's size, this bounds memory.
const EPOCHS_AHEAD: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jobs {
    /// Jobs come out as records, for a queue.
    Emit,
    /// Workers solve them, and verdicts come out in the same epoch.
    Solve,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub workers: usize,
    /// Exchange data as bytes, as separate processes would.
    pub serialise: bool,
    pub jobs: Jobs,
}

#[derive(Debug, thiserror::Error)]
#[error("the dataflow stopped: {0}")]
pub struct DataflowError(String);

/// A worker's number, and its output for each pipeline in its next epoch.
type Report = Result<(usize, Vec<Output>), DataflowError>;

/// Dropping it ends the dataflow, once the epochs already given are done.
pub struct Submitter<Note> {
    workers: Vec<Sender<Arc<Epoch>>>,
    submitted: SyncSender<(Arc<Epoch>, Note)>,
}

impl<Note> Submitter<Note> {
    /// Starts an epoch; `note` comes back with its output. Blocks until the workers' probes have passed earlier
    /// epochs and those have been collected, which is what throttles input.
    pub fn submit(&self, epoch: Epoch, note: Note) -> Result<(), DataflowError> {
        let epoch = Arc::new(epoch);
        let delivered = self.submitted.send((epoch.clone(), note)).is_ok()
            && self.workers.iter().all(|worker| worker.send(epoch.clone()).is_ok());
        if delivered { Ok(()) } else { Err(DataflowError("it takes no more input".into())) }
    }
}

pub struct Completed<Note> {
    pub epoch: Arc<Epoch>,
    pub note: Note,
    /// One for each pipeline, sorted.
    pub outputs: Vec<Output>,
}

pub struct Collector<Note> {
    submitted: Receiver<(Arc<Epoch>, Note)>,
    reports: Receiver<Report>,
    /// By worker: one may report its next epoch before another has reported this one.
    early: Vec<VecDeque<Vec<Output>>>,
}

impl<Note> Collector<Note> {
    fn next_outputs(&mut self, pipelines: usize) -> Result<Vec<Output>, DataflowError> {
        while self.early.iter().any(VecDeque::is_empty) {
            let (worker, outputs) =
                self.reports.recv().map_err(|_| DataflowError("its workers have gone".into()))??;
            self.early[worker].push_back(outputs);
        }
        let mut merged = vec![Output::default(); pipelines];
        for outputs in self.early.iter_mut().filter_map(VecDeque::pop_front) {
            merged.iter_mut().zip(outputs).for_each(|(merged, output)| merged.absorb(output));
        }
        merged.iter_mut().for_each(Output::sort);
        Ok(merged)
    }
}

impl<Note> Iterator for Collector<Note> {
    type Item = Result<Completed<Note>, DataflowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (epoch, note) = self.submitted.recv().ok()?;
        Some(self.next_outputs(epoch.feeds.len()).map(|outputs| Completed { epoch, note, outputs }))
    }
}

/// Starts the workers, and returns once each has loaded its models.
pub fn start<Note>(
    pipelines: &[Arc<Pipeline>],
    options: Options,
) -> Result<(Submitter<Note>, Collector<Note>), DataflowError> {
    let (workers, inboxes): (Vec<_>, Vec<_>) =
        (0..options.workers).map(|_| channel()).map(|(sender, inbox)| (sender, Mutex::new(inbox))).unzip();
    let ((report, reports), pipelines) = (channel(), pipelines.to_vec());
    let communication = match options {
        Options { serialise: true, workers, .. } => CommunicationConfig::ProcessBinary(workers),
        Options { workers: 1, .. } => CommunicationConfig::Thread,
        Options { workers, .. } => CommunicationConfig::Process(workers),
    };
    let guards = timely::execute(timely::Config { communication, worker: Default::default() }, move |worker| {
        let inbox = inboxes[worker.index()].lock().expect("each worker has its own inbox");
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            work(worker, &pipelines, options.jobs, &inbox, &report)
        }));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(DataflowError("a worker panicked".into()))) {
            let _ = report.send(Err(error));
        }
        // Input ends on an epoch boundary, so there is nothing left to wait for, least of all a failed peer.
        worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
    });
    // Dropping the guards waits for the workers, and the peers of a failed one never finish.
    let guards = guards.map_err(DataflowError)?;
    std::thread::spawn(move || guards.join());

    let (submitted, queue) = sync_channel(EPOCHS_AHEAD);
    let mut collector = Collector { submitted: queue, reports, early: vec![VecDeque::new(); options.workers] };
    collector.next_outputs(0)?;
    Ok((Submitter { workers, submitted }, collector))
}

fn work(
    worker: &mut Worker,
    pipelines: &[Arc<Pipeline>],
    jobs: Jobs,
    inbox: &Receiver<Arc<Epoch>>,
    report: &Sender<Report>,
) -> Result<(), DataflowError> {
    let mut graph = graph::build(worker, pipelines, jobs).map_err(|error| DataflowError(error.to_string()))?;
    // An empty first report says that this worker is ready.
    let mut outputs = Vec::new();
    while report.send(Ok((worker.index(), outputs))).is_ok()
        && let Ok(epoch) = inbox.recv()
    {
        outputs = graph.run(worker, epoch);
    }
    Ok(())
}
