//! A front end's recent signal beside what it expected, for the dashboard.

use serde::Serialize;

use crate::domain::Channel;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plot {
    /// The channel that it shows, or comes nearest to.
    pub channel: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    /// Oldest first: a time, what was observed, and what was expected. NaN is unknown.
    pub points: Vec<(Time, f32, f32)>,
}

impl Plot {
    pub fn new(channel: Channel, points: impl IntoIterator<Item = (Time, f64, f64)>) -> Self {
        let points = points.into_iter().map(|(time, observed, expected)| (time, observed as f32, expected as f32));
        Self { channel: channel.name, title: channel.name, unit: channel.unit, points: points.collect() }
    }
}
