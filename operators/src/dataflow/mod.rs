//! The timely dataflow, and the worker threads that run it. Its timestamp is the epoch's number.
//!
//! Callers give it epochs through a [`Submitter`] and take their output, in order, from a [`Collector`].

mod cushion;
mod desk;
mod fleet;
mod graph;
mod jobs;

use std::any::Any;
use std::collections::VecDeque;
use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Mutex};

use timely::CommunicationConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
pub use timely::communication::allocator::zero_copy::stream::Stream as Socket;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::worker::Worker;

use self::cushion::Cushion;
pub use self::desk::owner;
use self::graph::Graph;
use crate::feed::Epoch;
use crate::output::Output;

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
    /// In this process.
    pub workers: usize,
    /// Exchange data as bytes, as separate processes do.
    pub serialise: bool,
    pub jobs: Jobs,
}

#[derive(Debug, thiserror::Error)]
#[error("the dataflow stopped: {0}")]
pub struct DataflowError(pub String);

/// A member's number, and its output for each pipeline in its next epoch. Members are workers, then other processes.
type Report = Result<(usize, Vec<Output>), DataflowError>;

/// Dropping it ends the dataflow, once the epochs already given are done.
pub struct Submitter<Note> {
    members: Vec<Sender<Arc<Epoch>>>,
    submitted: SyncSender<(Arc<Epoch>, Note)>,
}

impl<Note> Submitter<Note> {
    /// Starts an epoch; `note` comes back with its output. Blocks until the workers' probes have passed earlier
    /// epochs and those have been collected, which is what throttles input.
    pub fn submit(&self, epoch: Epoch, note: Note) -> Result<(), DataflowError> {
        let epoch = Arc::new(epoch);
        let delivered = self.submitted.send((epoch.clone(), note)).is_ok()
            && self.members.iter().all(|member| member.send(epoch.clone()).is_ok());
        if delivered { Ok(()) } else { Err(DataflowError("it takes no more input".into())) }
    }
}

pub struct Completed<Note> {
    pub epoch: Arc<Epoch>,
    pub note: Note,
    /// One for each pipeline, sorted.
    pub outputs: Vec<Output>,
}

/// Dropping it gives up the epochs under way.
pub struct Collector<Note> {
    submitted: Receiver<(Arc<Epoch>, Note)>,
    reports: Receiver<Report>,
    /// By member: one may report its next epoch before another has reported this one.
    early: Vec<VecDeque<Vec<Output>>>,
    abandoned: Arc<AtomicBool>,
}

impl<Note> Collector<Note> {
    fn next_outputs(&mut self, pipelines: usize) -> Result<Vec<Output>, DataflowError> {
        while self.early.iter().any(VecDeque::is_empty) {
            let (member, outputs) =
                self.reports.recv().map_err(|_| DataflowError("its workers have gone".into()))??;
            self.early[member].push_back(outputs);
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
        Some(self.next_outputs(epoch.setup.pipelines.len()).map(|outputs| Completed { epoch, note, outputs }))
    }
}

impl<Note> Drop for Collector<Note> {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

/// Where a worker, or a link to another process, says what became of each epoch.
#[derive(Clone)]
pub struct Reporter {
    member: usize,
    reports: Sender<Report>,
}

impl Reporter {
    /// Says whether anyone still listens.
    pub fn report(&self, outputs: Result<Vec<Output>, DataflowError>) -> bool {
        self.reports.send(outputs.map(|outputs| (self.member, outputs))).is_ok()
    }
}

/// The epochs that a member must do, and where to report them.
pub type Member = (Receiver<Arc<Epoch>>, Reporter);

pub type Started<Note> = (Submitter<Note>, Collector<Note>, Vec<Member>);

/// Starts a dataflow that has this process to itself.
pub fn start<Note>(options: Options) -> Result<(Submitter<Note>, Collector<Note>), DataflowError> {
    let communication = match options {
        Options { serialise: true, workers, .. } => CommunicationConfig::ProcessBinary(workers),
        Options { workers: 1, .. } => CommunicationConfig::Thread,
        Options { workers, .. } => CommunicationConfig::Process(workers),
    };
    let (allocators, guard) = communication.try_build().map_err(DataflowError)?;
    launch(options, allocators, guard, 0, Arc::default()).map(|(submitter, collector, _)| (submitter, collector))
}

/// Starts this process's part of a dataflow. `sockets` has one for each process, and `None` for this one.
///
/// The first process also gets a [`Member`] for each of the others, through which it must relay their work.
pub fn start_among<Note>(
    options: Options,
    sockets: Vec<Option<impl Socket + 'static>>,
) -> Result<Started<Note>, DataflowError> {
    let process = sockets.iter().position(Option::is_none).expect("this process needs no socket to itself");
    let (hooks, others) = (Hooks::default(), if process == 0 { sockets.len() - 1 } else { 0 });
    let abandoned = Arc::<AtomicBool>::default();
    let sockets =
        sockets.into_iter().map(|socket| socket.map(|socket| Cushion::new(socket, abandoned.clone()))).collect();
    let local = ProcessBuilder::new_typed_vector(options.workers, hooks.refill.clone(), hooks.spill.clone());
    let (allocators, guard) = initialize_networking_from_sockets(local, sockets, process, options.workers, hooks)
        .map_err(|error| DataflowError(error.to_string()))?;
    launch(options, allocators.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard), others, abandoned)
}

fn launch<Note>(
    options: Options,
    allocators: Vec<AllocatorBuilder>,
    guard: Box<dyn Any + Send>,
    other_processes: usize,
    abandoned: Arc<AtomicBool>,
) -> Result<Started<Note>, DataflowError> {
    let (report, reports) = channel();
    let enlist = |member| {
        let (sender, epochs) = channel();
        (sender, (epochs, Reporter { member, reports: report.clone() }))
    };
    let (members, mut workers): (Vec<_>, Vec<Member>) = (0..options.workers + other_processes).map(enlist).unzip();
    let others = workers.split_off(options.workers);

    let (workers, given_up) = (Mutex::new(workers), abandoned.clone());
    let guards = timely::execute::execute_from(allocators, guard, Default::default(), move |worker| {
        let (epochs, reporter) = workers.lock().expect("never poisoned").pop().expect("there is one for each worker");
        let outcome = catch_unwind(AssertUnwindSafe(|| work(worker, options, &epochs, &reporter, &given_up)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err("a worker panicked, or lost a peer".into())) {
            reporter.report(Err(DataflowError(error.to_string())));
        }
        // Input ends on an epoch boundary, so there is nothing left to wait for, least of all a failed peer.
        worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
    });
    let guards = guards.map_err(DataflowError)?;
    // Dropping the guards waits for the workers and for the network.
    std::thread::spawn(move || guards.join());

    let (submitted, queue) = sync_channel(EPOCHS_AHEAD);
    let collector = Collector { submitted: queue, reports, early: vec![VecDeque::new(); members.len()], abandoned };
    Ok((Submitter { members, submitted }, collector, others))
}

fn work(
    worker: &mut Worker,
    options: Options,
    epochs: &Receiver<Arc<Epoch>>,
    reporter: &Reporter,
    abandoned: &AtomicBool,
) -> Result<(), Box<dyn Error>> {
    let mut graph = Graph::build(worker, options)?;
    while let Ok(epoch) = epochs.recv()
        && reporter.report(Ok(graph.run(worker, epoch, abandoned)?))
    {}
    Ok(())
}
