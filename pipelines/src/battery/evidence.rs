//! What a front end tells the verifier.

use driftline_operators::domain::Fault;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::review::Review;
use super::sample::Sample;

/// A failed fault test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub fault: Fault,
    pub channel: usize,
    pub from: Time,
    pub to: Time,
    /// When the test last failed.
    pub found: Time,
    /// In the channel's unit. For a gain it is a share, and for a replay the cycles back to the original.
    pub size: f64,
    /// It shows only when two discharges are compared.
    pub is_from_review: bool,
}

impl Symptom {
    pub fn at(time: Time, fault: Fault, channel: usize, size: f64) -> Self {
        Self { fault, channel, from: time, to: time, found: time, size, is_from_review: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The latest of this episode.
    pub symptom: Option<Symptom>,
    /// The latest discharge from full to nearly empty.
    pub review: Option<Review>,
    /// The latest readings, oldest first.
    pub recent: Vec<Sample>,
}
