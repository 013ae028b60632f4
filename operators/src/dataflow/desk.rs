//! What one worker's operators share: its shards, and the output of the epoch under way.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::fleet::Generation;
use crate::council::News;
use crate::feed::Epoch;
use crate::fleet::{Contribution, FleetChange};
use crate::model::ModelError;
use crate::order::Order;
use crate::output::Output;
use crate::pipeline::{Pipeline, Setup};
use crate::shard::Shard;
use crate::shipment::Shipment;

/// The same on every worker. Nothing stored depends on it.
pub fn route(key: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Which of `workers` owns a stream.
pub fn owner(stream: &str, workers: usize) -> usize {
    (route(stream) % workers as u64) as usize
}

fn generation(pipeline: &Pipeline) -> Generation {
    route((&pipeline.name, &pipeline.kind, &pipeline.model.hash))
}

#[derive(Default)]
pub struct Desk {
    setup: Option<Arc<Setup>>,
    /// One of each for each pipeline.
    pub shards: Vec<Shard>,
    pub outputs: Vec<Output>,
    /// From pipelines and models that are gone.
    withdrawn: Vec<(Generation, Contribution)>,
    pub fleet_changes: Vec<(Generation, FleetChange)>,
    /// From every worker, by pipeline.
    pub news: Vec<(usize, News)>,
}

impl Desk {
    /// Puts the epoch's setup in force, and carries out the orders for this worker's streams.
    pub fn begin(&mut self, epoch: &Epoch, worker: usize, workers: usize) -> Result<(), ModelError> {
        if !self.setup.as_ref().is_some_and(|setup| Arc::ptr_eq(setup, &epoch.setup)) {
            self.adopt(&epoch.setup, worker == 0)?;
        }
        self.outputs = vec![Output::default(); self.shards.len()];
        let is_own = |order: &&Order| order.is_for_all() || owner(&order.stream, workers) == worker;
        for order in epoch.input.orders.iter().filter(is_own) {
            self.shards[order.pipeline].obey(order, epoch.input.wall_time, &mut self.outputs[order.pipeline]);
        }
        Ok(())
    }

    fn adopt(&mut self, setup: &Arc<Setup>, is_first: bool) -> Result<(), ModelError> {
        let mut earlier = std::mem::take(&mut self.shards);
        for shard in &mut earlier {
            let view = generation(shard.pipeline());
            if setup.pipelines.iter().all(|pipeline| generation(pipeline) != view) {
                self.withdrawn.push((view, shard.withdraw()));
            }
        }
        for pipeline in &setup.pipelines {
            let same = |shard: &mut Shard| {
                (&shard.pipeline().name, &shard.pipeline().kind) == (&pipeline.name, &pipeline.kind)
            };
            let mut shard =
                earlier.extract_if(.., same).next().map_or_else(|| Shard::new(pipeline.clone(), is_first), Ok)?;
            shard.adopt(pipeline.clone())?;
            self.shards.push(shard);
        }
        self.setup = Some(setup.clone());
        Ok(())
    }

    /// Takes all of the epoch's shipments for this worker, and gives their effect on the fleet views.
    pub fn monitor(&mut self, epoch: &Epoch, mut shipments: Vec<Shipment>) -> Vec<(Generation, Contribution)> {
        let (input, mut contributions) = (&epoch.input, std::mem::take(&mut self.withdrawn));
        for (number, (shard, output)) in self.shards.iter_mut().zip(&mut self.outputs).enumerate() {
            let own = shipments.extract_if(.., |shipment| shipment.pipeline == number).collect();
            // The encoder ran on every batch size when it was loaded, so no reading can cause this.
            shard.run(input, number, own, output).expect("the encoder failed");
            contributions.push((generation(shard.pipeline()), std::mem::take(&mut shard.contribution)));
        }
        contributions
    }

    pub fn finish(&mut self, epoch: &Epoch) -> Vec<Output> {
        self.fleet_changes.sort_unstable();
        for (number, (shard, output)) in self.shards.iter_mut().zip(&mut self.outputs).enumerate() {
            let (pipeline, mut news) = (shard.pipeline().clone(), News::default());
            for (_, more) in self.news.extract_if(.., |(of, _)| *of == number) {
                news.marks.extend(more.marks);
                news.notices.extend(more.notices);
            }
            output.records.extend(shard.council.sit(&pipeline, &epoch.input, news));
            let view = generation(&pipeline);
            let changes = self.fleet_changes.iter().filter(|(changed, _)| *changed == view);
            shard.fleet.apply(&pipeline.model.codebook, changes.map(|(_, change)| change));
            shard.report(&epoch.input, output);
        }
        self.fleet_changes.clear();
        std::mem::take(&mut self.outputs)
    }
}
