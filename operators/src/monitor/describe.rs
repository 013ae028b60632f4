//! A monitor's state, for an operator to read.

use serde_json::json;

use super::Monitor;
use super::alerts::alert_id;
use crate::domain::AlertKind;
use crate::episode::Episode;
use crate::pipeline::Pipeline;
use crate::record::{Subject, rounded};
use crate::time::{SECOND, timestamp};

impl Monitor {
    pub fn describe(&self, pipeline: &Pipeline, stream: &str) -> serde_json::Value {
        let (subject, warming_up) = (Subject::new(pipeline, stream, self.newest), !self.occupancy.has_own_baseline());
        let alert = |&(kind, episode): &(AlertKind, Episode)| json!({"id": alert_id(subject, kind, episode), "kind": kind, "onset": timestamp(episode.onset)});
        json!({
            "newest_reading": (self.newest != 0).then(|| timestamp(self.newest)),
            "usual_interval_seconds": self.usual_interval().map(|usual| usual as f64 / SECOND as f64),
            "warming_up": warming_up,
            "warming_up_because": warming_up.then(|| self.why_warming_up(pipeline)),
            "firing": self.open.iter().map(alert).collect::<Vec<_>>(),
            "thresholds": {
                "surprise": rounded(self.surprise.threshold().max(pipeline.profile().least_surprise)),
                "novelty": rounded(self.novelty.threshold()),
                "jsd": rounded(self.jsd.threshold()),
            },
        })
    }

    fn why_warming_up(&self, pipeline: &Pipeline) -> String {
        let (manifest, step) = (&pipeline.model.manifest, self.step(pipeline) as f64 / SECOND as f64);
        match self.pool.coverage(manifest) {
            Some(coverage) if coverage < 0.5 => format!(
                "It is too sparse to finish: {:.0}% of its latest {step} s steps have a reading, and a window needs half.",
                100.0 * coverage
            ),
            _ => format!(
                "It needs {} more sound windows, which come every {} s.",
                self.occupancy.windows_wanted(),
                step * manifest.stride as f64
            ),
        }
    }
}
