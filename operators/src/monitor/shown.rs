//! What a monitor keeps only to be shown.

use super::Monitor;
use crate::domain::Observation;
use crate::look::trace::{Moment, Scored, Trace};
use crate::pipeline::Pipeline;

impl Monitor {
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn is_alerting(&self) -> bool {
        !self.open.is_empty()
    }

    pub(super) fn trace_reading(&mut self, observation: &Observation, threshold: f64, pipeline: &Pipeline) {
        let surprise = observation.suspect.map_or((observation.surprise as f32).min(f32::MAX), |_| f32::INFINITY);
        let step = if self.stepped.is_some() { 1 } else { pipeline.profile().step };
        self.trace.add_reading(Moment { time: self.newest, surprise, threshold: threshold as f32 }, step);
    }

    /// Comes before the window is judged, which may move the thresholds.
    pub(super) fn trace_window(&mut self, found: Option<(usize, f64)>, jsd: f64, suspect: bool, pipeline: &Pipeline) {
        let (cluster, novelty) = found.unwrap_or((0, f64::NAN));
        let mix_threshold =
            if !pipeline.domain.reports_shifts() && self.judges_mix() { self.jsd.threshold() } else { f64::NAN };
        self.trace.add_window(Scored {
            time: self.newest,
            novelty: [novelty as f32, self.novelty.threshold() as f32],
            jsd: [jsd as f32, mix_threshold as f32],
            cluster: cluster as u32,
            suspect: suspect.into(),
        });
    }
}
