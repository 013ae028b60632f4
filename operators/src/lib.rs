//! The domain-free logic of driftline, as plain state machines, and the timely dataflow that wraps them.

pub mod admit;
pub mod cadence;
pub mod calibration;
pub mod chain;
pub mod dataflow;
pub mod domain;
pub mod drift;
pub mod episode;
pub mod feed;
pub mod fleet;
pub mod history;
pub mod job;
pub mod model;
pub mod monitor;
pub mod order;
pub mod output;
pub mod pipeline;
pub mod record;
pub mod registry;
pub mod reorder;
pub mod resample;
pub mod shard;
pub mod stored;
pub mod stream;
pub mod time;
pub mod window;
