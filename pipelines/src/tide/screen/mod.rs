//! Fault tests that run on each reading as it comes. They raise suspicion; the verifier decides.

mod flat_line;
mod jumps;
mod tide_match;

pub use flat_line::FlatLine;
pub use jumps::{Jumps, LAGS, Predictor, change_between};
pub use tide_match::{TideMatch, TideScatter, tide_fault};

/// A residual beyond the highest storm surges on record, in metres.
pub const RANGE_METRES: f64 = 10.0;
/// Tests that compare a gauge with its past wait for this many hours of it.
pub const SETTLED_HOURS: f64 = 20.0 * 24.0;
