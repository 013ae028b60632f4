//! When an aircraft's report is from, in a snapshot that holds the last that was heard of each.

use driftline_operators::time::{SECOND, Time, seconds};

/// An older position means that the aircraft is heard, but no longer says where it is.
const FRESH: Time = 10 * SECOND;

/// The report's time and its `position_age`. A report is dated by its position, with which the altitude comes. Once
/// that is stale it is dated by the last message, so that the loss shows.
pub fn date(heard: Time, placed: Option<Time>) -> (Time, f64) {
    match placed {
        Some(placed) if heard - placed <= FRESH => (placed, 0.0),
        Some(placed) => (heard, seconds(heard - placed)),
        None => (heard, f64::NAN),
    }
}
