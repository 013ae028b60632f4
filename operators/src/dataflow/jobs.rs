//! A job's way from its stream's worker: past the workers that own its neighbours, then to a queue or a solver.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use timely::ExchangeData;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Capability, Concat, Operator};

use super::Jobs;
use super::desk::{owner, route};
use super::graph::{Flow, Shared};
use crate::job;
use crate::record::Record;

/// With its pipeline's number.
pub type Job = (usize, Record);

#[derive(Clone, Serialize, Deserialize)]
enum Part {
    Job(Record),
    /// As JSON, which is all that bincode can carry of it.
    Testimony(String),
}

pub fn dispatch<'scope>(jobs: Flow<'scope, Job>, mode: Jobs, desk: Shared) -> Flow<'scope, ()> {
    let (workers, own_desk, witness_desk) = (jobs.scope().peers(), desk.clone(), desk.clone());
    let summonses = jobs.clone().flat_map(move |(number, job)| {
        let pipeline = own_desk.borrow().shards[number].pipeline().clone();
        Vec::from_iter(pipeline.neighbours.of(&job.stream).map(|stream| (number, job.id.clone(), stream.to_owned())))
    });
    // No summons is answered until every worker has monitored the epoch, so the number of workers changes nothing.
    let by_stream = move |(_, _, stream): &(usize, String, String)| owner(stream, workers) as u64;
    let testimonies = once_complete(summonses, by_stream).flat_map(move |summonses| {
        let desk = witness_desk.borrow();
        let testify = |(number, id, stream): (usize, String, String)| {
            let testimony = serde_json::to_string(&desk.shards[number].testimony(&stream)).expect("it is plain JSON");
            (number, id, Part::Testimony(testimony))
        };
        Vec::from_iter(summonses.into_iter().map(testify))
    });

    // Jobs are spread by id, so that even one stream keeps every worker busy.
    let parts = jobs.map(|(number, job)| (number, job.id.clone(), Part::Job(job))).concat(testimonies);
    once_complete(parts, |(_, id, _)| route(id)).map(move |parts| {
        let (mut jobs, mut testimonies) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (number, id, part) in parts {
            match part {
                Part::Job(job) => jobs.push((number, job)),
                Part::Testimony(json) => _ = testimonies.entry(id).or_default().insert(json),
            }
        }
        let mut desk = desk.borrow_mut();
        for (number, mut job) in jobs {
            if let Some(testimonies) = testimonies.get(&job.id) {
                let parsed = |json| serde_json::from_str::<&RawValue>(json).expect("it was written here");
                job.add("neighbours", &Vec::from_iter(testimonies.iter().map(String::as_str).map(parsed)));
            }
            let domain = desk.shards[number].pipeline().domain.clone();
            desk.outputs[number].records.push(match mode {
                Jobs::Emit => job,
                Jobs::Solve => job::solve(job.json.as_bytes(), |_| Some(domain.clone())).expect("it was written here"),
            });
        }
    })
}

/// Routes items between workers, and gives each worker its share of an epoch at once.
fn once_complete<'scope, Item: ExchangeData + Clone>(
    items: Flow<'scope, Item>,
    route: impl FnMut(&Item) -> u64 + 'static,
) -> Flow<'scope, Vec<Item>> {
    items.unary_frontier(Exchange::new(route), "OnceComplete", |_, _| {
        let mut held = BTreeMap::<u64, (Capability<u64>, Vec<Item>)>::new();
        move |(items, frontier), downstream| {
            items.for_each_stamp(|stamp, batches| {
                let capability = stamp.retain_least(0).expect("data comes with a time");
                let (_, items) = held.entry(*capability.time()).or_insert((capability, Vec::new()));
                batches.for_each(|batch| items.append(batch));
            });
            for (_, (capability, items)) in held.extract_if(.., |time, _| !frontier.less_equal(time)) {
                downstream.session(&capability).give(items);
            }
        }
    })
}
