//! The domain-free logic of driftline, as plain state machines, and the timely dataflow that wraps them.

pub mod domain;
pub mod drift;
pub mod model;
pub mod resample;
pub mod time;
pub mod window;
