//! One worker's copy of the dataflow.
//!
//! ```text
//! epoch ─ admit ═ monitor ─ contributions ═ fleet views
//!                    ├───── news ═ councils
//!                    └───── jobs ═ neighbours ═ solve     (═ is an exchange)
//! ```
//!
//! A worker runs one epoch at a time. Operators leave their records on its [`Desk`], which is cleared once the probe
//! has passed the epoch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use timely::dataflow::channels::pact::{Exchange, Pipeline as Local};
use timely::dataflow::operators::vec::{Broadcast, Map};
use timely::dataflow::operators::{OkErr, Operator, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle, StreamVec};
use timely::worker::Worker;

use super::Options;
use super::desk::Desk;
use super::fleet::{self, Generation};
use super::jobs::{self, Job};
use crate::admit::Admission;
use crate::council::News;
use crate::feed::Epoch;
use crate::fleet::Contribution;
use crate::look::Question;
use crate::output::Output;
use crate::record::Kind;
use crate::shipment::Shipment;

/// How often a waiting worker looks whether the dataflow has been given up.
const PATIENCE: Duration = Duration::from_millis(100);

pub type Shared = Rc<RefCell<Desk>>;
pub type Flow<'scope, Item> = StreamVec<'scope, u64, Item>;

/// With its epoch.
type Sums = (u64, Generation, Contribution);
/// With its pipeline's number.
type Bulletin = (usize, News);

#[derive(Clone)]
enum Monitored {
    Fleet(Sums),
    Job(Job),
    News(Bulletin),
}

pub struct Graph {
    input: InputHandleVec<u64, Arc<Epoch>>,
    probe: ProbeHandle<u64>,
    desk: Shared,
}

impl Graph {
    pub fn build(worker: &mut Worker, options: Options) -> Result<Self, Box<dyn Error>> {
        let mut graph = Self { input: InputHandleVec::new(), probe: ProbeHandle::new(), desk: Rc::default() };
        let (admission, desk) = (Admission::new()?, graph.desk.clone());
        worker.dataflow(|scope| {
            let epochs = graph.input.to_stream(scope);
            let shipments = admit(epochs.clone(), admission, options.workers, desk.clone());
            let (contributions, jobs, news) = monitor(epochs, shipments, desk.clone());
            let inbox = desk.clone();
            news.broadcast().map(move |news| inbox.borrow_mut().news.push(news)).probe_with(&graph.probe);
            jobs::dispatch(jobs, options.jobs, desk.clone()).probe_with(&graph.probe);
            fleet::views(contributions)
                .map(move |change| desk.borrow_mut().fleet_changes.push(change))
                .probe_with(&graph.probe);
        });
        Ok(graph)
    }

    pub fn run(
        &mut self,
        worker: &mut Worker,
        epoch: Arc<Epoch>,
        abandoned: &AtomicBool,
    ) -> Result<Vec<Output>, Box<dyn Error>> {
        if let Some(question) = Question::of(&epoch.input) {
            return Ok(self.desk.borrow().shards.iter().map(|shard| shard.look(question, &epoch.input)).collect());
        }
        self.desk.borrow_mut().begin(&epoch, worker.index(), worker.peers())?;
        let next = self.input.time() + 1;
        self.input.send(epoch.clone());
        self.input.advance_to(next);
        while self.probe.less_than(&next) {
            if abandoned.load(Ordering::Relaxed) {
                return Err("it was given up, or lost another process".into());
            }
            worker.step_or_park(Some(PATIENCE));
        }
        Ok(self.desk.borrow_mut().finish(&epoch))
    }
}

/// Each worker checks one run of the feed. Neighbouring entries share a partition, and so keys, whose terms merge.
fn admit<'scope>(
    epochs: Flow<'scope, Arc<Epoch>>,
    mut admission: Admission,
    local_workers: usize,
    desk: Shared,
) -> Flow<'scope, Shipment> {
    let (worker, workers) = (epochs.scope().index(), epochs.scope().peers());
    epochs.flat_map(move |epoch| {
        let mut shipments = Vec::new();
        for (number, (feed, output)) in epoch.input.feeds.iter().zip(&mut desk.borrow_mut().outputs).enumerate() {
            // The first process holds the whole feed, and each other one only its own part.
            let share = if worker < local_workers {
                feed.share(worker, workers)
            } else {
                feed.share(worker % local_workers, local_workers)
            };
            shipments.extend(admission.admit(&epoch, number, share, workers, output));
        }
        shipments.retain(|shipment| shipment.first_entry().is_some());
        shipments
    })
}

/// Timely promises no order within a timestamp, so this waits until it has all of an epoch's shipments.
fn monitor<'scope>(
    epochs: Flow<'scope, Arc<Epoch>>,
    shipments: Flow<'scope, Shipment>,
    desk: Shared,
) -> (Flow<'scope, Sums>, Flow<'scope, Job>, Flow<'scope, Bulletin>) {
    let to_owner = Exchange::new(|shipment: &Shipment| shipment.to as u64);
    let monitored: Flow<_> = epochs.binary_frontier(shipments, Local, to_owner, "Monitor", |_, _| {
        // A faster peer may already be sending for the next epoch.
        let (mut begun, mut held) = (None, BTreeMap::<u64, Vec<Shipment>>::new());
        move |(epochs, _), (shipments, frontier), downstream| {
            epochs.for_each_stamp(|stamp, mut batches| {
                begun = stamp.retain_least(0).zip(batches.next().and_then(Vec::pop))
            });
            shipments.for_each_stamp(|stamp, batches| {
                let time = *stamp.retain_least(0).expect("data comes with a time").time();
                batches.for_each(|batch| held.entry(time).or_default().append(batch));
            });
            let Some((capability, epoch)) = begun.take_if(|(capability, _)| !frontier.less_equal(capability.time()))
            else {
                return;
            };
            let (time, mut desk, mut session) =
                (*capability.time(), desk.borrow_mut(), downstream.session(&capability));
            let contributions = desk.monitor(&epoch, held.remove(&time).unwrap_or_default());
            session.give_iterator(contributions.into_iter().map(|(view, sums)| Monitored::Fleet((time, view, sums))));
            for (number, shard) in desk.shards.iter_mut().enumerate() {
                let news = std::mem::take(&mut shard.council.news);
                if !news.marks.is_empty() || !news.notices.is_empty() {
                    session.give(Monitored::News((number, news)));
                }
            }
            for (number, output) in desk.outputs.iter_mut().enumerate() {
                let jobs = output.records.extract_if(.., |record| record.kind == Kind::Job);
                session.give_iterator(jobs.map(|job| Monitored::Job((number, job))));
            }
        }
    });
    let (contributions, others): (_, Flow<_>) = monitored.ok_err(|monitored| match monitored {
        Monitored::Fleet(contribution) => Ok(contribution),
        Monitored::Job(job) => Err(Ok(job)),
        Monitored::News(news) => Err(Err(news)),
    });
    let (jobs, news) = others.ok_err(|other| other);
    (contributions, jobs, news)
}
