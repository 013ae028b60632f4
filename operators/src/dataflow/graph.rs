//! One worker's copy of the dataflow.
//!
//! ```text
//! epoch ─ admit ═ monitor ─ windows ─ fleet views
//!                    └───── jobs ═ solve             (═ is an exchange)
//! ```
//!
//! Operators add their records to the worker's [`Output`], which is taken once the probe has passed the epoch.

use std::cell::RefCell;
use std::error::Error;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange as _, OkErr, Operator, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle, StreamVec};
use timely::worker::Worker;

use super::per_epoch::Stash;
use super::{Jobs, fleet};
use crate::admit::{Admission, Delivery};
use crate::feed::Epoch;
use crate::job;
use crate::monitor::Assigned;
use crate::output::Output;
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record};
use crate::shard::{Shard, Slot};

type SharedOutput = Rc<RefCell<Output>>;

#[derive(Clone, Serialize, Deserialize)]
enum Work {
    Deliver(Delivery),
    /// For the worker with this number: the input has ended.
    Flush(u64),
}

#[derive(Clone)]
enum Monitored {
    Window((Slot, Assigned)),
    Job(Record),
}

pub struct Graph {
    input: InputHandleVec<u64, Arc<Epoch>>,
    probe: ProbeHandle<u64>,
    outputs: Vec<SharedOutput>,
}

impl Graph {
    pub fn run(&mut self, worker: &mut Worker, epoch: Arc<Epoch>) -> Vec<Output> {
        let next = self.input.time() + 1;
        self.input.send(epoch);
        self.input.advance_to(next);
        worker.step_or_park_while(None, || self.probe.less_than(&next));
        self.outputs.iter().map(|output| output.take()).collect()
    }
}

pub fn build(worker: &mut Worker, pipelines: &[Arc<Pipeline>], jobs: Jobs) -> Result<Graph, Box<dyn Error>> {
    let mut graph = Graph { input: InputHandleVec::new(), probe: ProbeHandle::new(), outputs: Vec::new() };
    let load = |pipeline: &Arc<Pipeline>| Ok((pipeline.clone(), Admission::new()?, Shard::new(pipeline.clone())?));
    let loaded = pipelines.iter().map(load).collect::<Result<Vec<_>, Box<dyn Error>>>()?;
    worker.dataflow(|scope| {
        let epochs = graph.input.to_stream(scope);
        for (index, (pipeline, admission, shard)) in loaded.into_iter().enumerate() {
            let output = SharedOutput::default();
            let deliveries = admit(epochs.clone(), index, pipeline.clone(), admission, output.clone());
            let (windows, to_solve) = monitor(deliveries, shard, jobs, output.clone());
            solve(to_solve, pipeline.clone(), output.clone()).probe_with(&graph.probe);
            let views = output.clone();
            fleet::views(windows, pipeline)
                .map(move |change| views.borrow_mut().fleet.push(change))
                .probe_with(&graph.probe);
            graph.outputs.push(output);
        }
    });
    Ok(graph)
}

/// The same on every worker. Nothing stored depends on it.
fn route(key: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Each worker checks one run of the feed. Neighbouring entries share a partition, and so keys, whose terms merge.
fn admit<'scope>(
    epochs: StreamVec<'scope, u64, Arc<Epoch>>,
    feed: usize,
    pipeline: Arc<Pipeline>,
    mut admission: Admission,
    output: SharedOutput,
) -> StreamVec<'scope, u64, Work> {
    let (worker, peers) = (epochs.scope().index(), epochs.scope().peers());
    epochs.flat_map(move |epoch| {
        let feed = &epoch.feeds[feed];
        let share = feed.entries.len() * worker / peers..feed.entries.len() * (worker + 1) / peers;
        let deliveries = admission.admit(&pipeline, &epoch, feed, share, &mut output.borrow_mut());
        deliveries.into_iter().map(Work::Deliver).chain(epoch.last.then_some(Work::Flush(worker as u64)))
    })
}

fn monitor<'scope>(
    work: StreamVec<'scope, u64, Work>,
    mut shard: Shard,
    jobs: Jobs,
    output: SharedOutput,
) -> (StreamVec<'scope, u64, (Slot, Assigned)>, StreamVec<'scope, u64, Record>) {
    let by_stream = Exchange::new(|work: &Work| match work {
        Work::Deliver(delivery) => route(&delivery.stream),
        Work::Flush(worker) => *worker,
    });
    let monitored: StreamVec<_, _> = work.unary_frontier(by_stream, "Monitor", |_, _| {
        let mut stash = Stash::new();
        move |(input, frontier), downstream| {
            input.for_each_stamp(|stamp, batches| stash.hold(stamp, batches));
            while let Some((capability, work)) = stash.take_complete(|epoch| frontier.less_equal(epoch)) {
                let last = work.iter().any(|work| matches!(work, Work::Flush(_)));
                let deliveries = work
                    .into_iter()
                    .filter_map(|work| if let Work::Deliver(delivery) = work { Some(delivery) } else { None });
                let (mut output, mut session) = (output.borrow_mut(), downstream.session(&capability));
                // The encoder ran on every batch size when it was loaded, so no reading can cause this.
                let windows = shard.process(deliveries.collect(), last, &mut output).expect("the encoder failed");
                session.give_iterator(windows.into_iter().map(Monitored::Window));
                if jobs == Jobs::Solve {
                    session.give_iterator(
                        output.records.extract_if(.., |record| record.kind == Kind::Job).map(Monitored::Job),
                    );
                }
            }
        }
    });
    monitored.ok_err(|monitored| match monitored {
        Monitored::Window(window) => Ok(window),
        Monitored::Job(job) => Err(job),
    })
}

/// Jobs are spread by id, so that even one stream keeps every worker busy.
fn solve<'scope>(
    jobs: StreamVec<'scope, u64, Record>,
    pipeline: Arc<Pipeline>,
    output: SharedOutput,
) -> StreamVec<'scope, u64, ()> {
    jobs.exchange(|job| route(&job.id)).map(move |job| {
        let verdict = job::solve(std::slice::from_ref(&pipeline), job.json.as_bytes());
        output.borrow_mut().records.push(verdict.expect("this pipeline wrote the job"));
    })
}
