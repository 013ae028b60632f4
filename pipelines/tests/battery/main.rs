//! The battery front end and verifier, on simulated and real cells.

mod real;
mod saved;
mod simulated;
mod supply;
mod watch;
