//! The domain-free logic of driftline, as plain state machines, and the timely dataflow that wraps them.

pub mod admit;
pub mod cadence;
pub mod calibration;
pub mod chain;
pub mod council;
pub mod dataflow;
pub mod domain;
pub mod drift;
pub mod episode;
pub mod feed;
pub mod fleet;
pub mod governance;
pub mod history;
pub mod inputs;
pub mod job;
pub mod look;
pub mod merkle;
pub mod mining;
pub mod model;
pub mod monitor;
pub mod motifs;
pub mod neighbours;
pub mod order;
pub mod output;
pub mod pipeline;
pub mod planner;
pub mod record;
pub mod registry;
pub mod reorder;
pub mod resample;
pub mod shard;
pub mod shift;
mod shipment;
pub mod stored;
pub mod stream;
pub mod time;
pub mod window;
pub mod wire;

/// Appends to a queue that holds only its latest `most` items.
pub fn keep<Item>(queue: &mut std::collections::VecDeque<Item>, item: Item, most: usize) {
    if queue.len() >= most {
        queue.pop_front();
    }
    queue.push_back(item);
}
