//! A domain, a model and the user's settings, under one name.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::domain::{Domain, Profile};
use crate::governance::Governance;
use crate::model::Model;
use crate::neighbours::Neighbours;
use crate::registry::Registry;
use crate::time::{HOUR, MINUTE, Time};
use crate::wire::Wire;

/// The keys, settings and models in force.
pub struct Setup {
    pub registry: Registry,
    pub pipelines: Vec<Arc<Pipeline>>,
    pub files: Files,
}

/// What a setup was made from, so that it can be stored, and made again in another process.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files {
    /// The hash of the file that names all the others.
    pub root: String,
    pub by_hash: BTreeMap<String, Bytes>,
}

pub struct Pipeline {
    pub name: String,
    /// What signed messages must be addressed to. `None` takes unsigned ones, and the records say so.
    pub audience: Option<String>,
    /// The name of its domain.
    pub kind: String,
    pub domain: Arc<dyn Domain>,
    pub model: Model,
    pub settings: Settings,
    pub neighbours: Neighbours,
    /// `None` in a setup that was stored without any, whose epochs must come out as they did.
    pub governance: Option<Governance>,
    /// `None` takes only driftline's own JSON.
    pub wire: Option<Wire>,
}

impl Pipeline {
    pub fn profile(&self) -> Profile {
        self.domain.profile()
    }

    pub fn has_cross_references(&self) -> bool {
        self.governance.as_ref().is_some_and(|rules| !rules.cross_references.is_empty())
    }

    pub fn channel_names(&self) -> Vec<&'static str> {
        self.profile().channels.iter().map(|channel| channel.name).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub novelty_alerts_per_year: f64,
    pub regime_alerts_per_year: f64,
    /// How long, in event time, readings wait for earlier ones that have not come.
    pub reorder_allowance: Time,
    /// The shortest quiet spell that is a silence.
    pub least_silence: Time,
    /// A stream that has been quiet for this long is retired.
    pub retire_after: Option<Time>,
    /// Whether each window gets a `score` record.
    pub scores: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            novelty_alerts_per_year: 10.0,
            regime_alerts_per_year: 0.5,
            reorder_allowance: 30 * MINUTE,
            least_silence: HOUR,
            retire_after: None,
            scores: true,
        }
    }
}
