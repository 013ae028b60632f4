//! The generic domain, on simulated channels.

mod changes;
mod faults;
mod guide;
mod saved;
mod watch;

// The template finds it here, as it would inside the crate.
use driftline_pipelines::generic;
