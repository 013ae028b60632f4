//! A stream as the dashboard shows it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Life, Stream};
use crate::look::trace::{Moment, Scored};
use crate::look::{Census, Plot, Severity, Sieve};
use crate::monitor::Monitor;
use crate::pipeline::Pipeline;
use crate::time::Time;

#[derive(Serialize)]
struct Portrait<'a> {
    state: Value,
    plots: Vec<Plot>,
    moments: Option<&'a VecDeque<Moment>>,
    windows: Option<&'a VecDeque<Scored>>,
}

impl Stream {
    /// One with an alert firing is left out, since its severity depends on a verdict, which workers never hear.
    pub fn enter_in(&self, census: &mut Census, sieve: &Sieve, pipeline: &str, wall_time: Time) {
        let (severity, note) = match &self.life {
            Life::Retired => return,
            Life::Quarantined => (Severity::Unwatched, "Quarantined, since processing it failed"),
            Life::Monitored(monitor) if monitor.is_alerting() => return,
            Life::Monitored(_) if self.is_muted(wall_time) => (Severity::Unwatched, "Muted"),
            Life::Monitored(_) => (Severity::Normal, ""),
        };
        census.add(sieve, (severity, &self.name, pipeline), || (Some(self.heard.wall_time), note.into()));
    }

    /// `None` if its domain panics, which a look must not be able to make a worker do.
    pub fn portray(&self, pipeline: &Pipeline, wall_time: Time) -> Option<Box<RawValue>> {
        let plots = || self.front_end.as_ref().map(|front_end| front_end.plots()).unwrap_or_default();
        let (mut plots, trace) = (catch_unwind(AssertUnwindSafe(plots)).ok()?, self.monitor().map(Monitor::trace));
        plots.retain(|plot| plot.points.iter().any(|(_, observed, _)| observed.is_finite()));
        let (moments, windows) = trace.map(|trace| (&trace.moments, &trace.windows)).unzip();
        to_raw_value(&Portrait { state: self.describe(pipeline, wall_time), plots, moments, windows }).ok()
    }
}
