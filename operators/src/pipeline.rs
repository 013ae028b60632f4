//! A domain, a model and the user's settings, under one name.

use std::sync::Arc;

use crate::domain::{Domain, Profile};
use crate::model::Model;
use crate::time::{MINUTE, Time};

pub struct Pipeline {
    pub name: String,
    /// What signed messages must be addressed to. `None` takes unsigned ones, and the records say so.
    pub audience: Option<String>,
    pub domain: Arc<dyn Domain>,
    pub model: Model,
    pub settings: Settings,
}

impl Pipeline {
    pub fn profile(&self) -> Profile {
        self.domain.profile()
    }

    pub fn channel_names(&self) -> Vec<&'static str> {
        self.profile().channels.iter().map(|channel| channel.name).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub novelty_alerts_per_year: f64,
    pub regime_alerts_per_year: f64,
    /// How long, in event time, readings wait for earlier ones that have not come.
    pub reorder_allowance: Time,
    /// Whether each window gets a `score` record.
    pub scores: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            novelty_alerts_per_year: 10.0,
            regime_alerts_per_year: 0.5,
            reorder_allowance: 30 * MINUTE,
            scores: true,
        }
    }
}
