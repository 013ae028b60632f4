//! The movement from one fix to the next, along one axis, set against the reported velocity.

use driftline_operators::time::Time;

#[derive(Clone, Copy, Debug, Default)]
pub struct Hop {
    /// Of the later fix.
    pub time: Time,
    pub seconds: f64,
    /// The metres that the velocity does not account for.
    pub error: f64,
    /// The change in velocity. If velocity is reported a second later than position, the error is this much.
    pub lever: f64,
    /// The metres that a manoeuvre between the fixes could account for.
    pub doubt: f64,
    /// The speed that errors of timing and scale are multiplied by.
    pub speed: f64,
    /// The metres that this feed's erratic timing could account for.
    pub slip: f64,
    /// The seconds for which the velocity may have been stale. Its next update may yet explain their error.
    pub stale: f64,
}
