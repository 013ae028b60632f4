//! The metrics of re-mining and promotion.

use std::time::Duration;

use driftline_operators::domain::name_of;
use driftline_operators::mining::Outcome;
use prometheus::{GaugeVec, IntCounterVec, Registry, Result};

use super::{add, named};
use crate::bundle::Bundle;

pub struct Mining {
    pub fleet_psi: GaugeVec,
    minings: IntCounterVec,
    seconds: GaugeVec,
    promoted: GaugeVec,
    patterns: GaugeVec,
    distance: GaugeVec,
}

impl Mining {
    pub fn new(registry: &Registry) -> Result<Self> {
        let gauges = |name, labels: &[&str], help| add(registry, GaugeVec::new(named(name, help), labels));
        let minings = named("minings_total", "Minings that led to a proposal, or failed.");
        Ok(Self {
            fleet_psi: gauges("fleet_psi", &["pipeline"], "The fleet's stability index, less what chance gives.")?,
            minings: add(registry, IntCounterVec::new(minings, &["pipeline", "outcome"]))?,
            seconds: gauges("last_mining_duration_seconds", &["pipeline"], "How long the last mining took.")?,
            promoted: gauges("model_promoted", &["pipeline"], "1 while a promoted model is in force.")?,
            patterns: gauges("proposal_patterns", &["pipeline", "result"], "Patterns in the standing proposal.")?,
            distance: gauges(
                "proposal_distance_ratio",
                &["pipeline"],
                "Held-out windows' distance from the standing proposal's centroids, over that from those in force.",
            )?,
        })
    }

    pub fn prepare(&self, bundle: &Bundle) {
        [&self.fleet_psi, &self.promoted, &self.patterns, &self.distance].into_iter().for_each(GaugeVec::reset);
        for name in bundle.setup.pipelines.iter().map(|pipeline| pipeline.name.as_str()) {
            for outcome in ["proposed", "failed"] {
                self.minings.with_label_values(&[name, outcome]);
            }
            let models = bundle.describe_models(name).unwrap_or_default();
            self.promoted.with_label_values(&[name]).set(models["demotes_to"].is_string().into());
            let (patterns, fit) = (models["proposal"]["patterns"].as_array(), &models["proposal"]["fit"]);
            for result in [Outcome::Passed, Outcome::Pruned, Outcome::Unverified].map(name_of) {
                let count = patterns.into_iter().flatten().filter(|pattern| pattern["result"] == result).count();
                self.patterns.with_label_values(&[name, &result]).set(count as f64);
            }
            if let Some((proposed, in_force)) = fit["distance"].as_f64().zip(fit["distance_in_force"].as_f64()) {
                self.distance.with_label_values(&[name]).set(proposed / in_force);
            }
        }
    }

    pub fn count(&self, pipeline: &str, has_proposed: bool, took: Duration) {
        self.minings.with_label_values(&[pipeline, if has_proposed { "proposed" } else { "failed" }]).inc();
        self.seconds.with_label_values(&[pipeline]).set(took.as_secs_f64());
    }
}
