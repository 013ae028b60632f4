//! The tide domain, through the interface that the engine uses.

mod harmonics;
mod real;
mod regimes;
mod saved;
mod simulated;
mod watch;
