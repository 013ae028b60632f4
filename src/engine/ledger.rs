//! What consumers have been told: which alerts are firing, and which jobs await a verdict.
//!
//! It is built from what was committed, never from what a re-run gives, so it holds even if the two differ.

use std::collections::BTreeMap;

use driftline_client::PublicKey;
use driftline_operators::domain::AlertKind;
use driftline_operators::merkle::Frontier;
use driftline_operators::record::{Alert, AlertState, Cause, Closure, Kind, Record, Subject, derive_id};
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};

/// The fields of an alert's record that it takes to close it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertNote {
    pub id: String,
    pub pipeline: String,
    pub stream: String,
    pub kind: AlertKind,
    pub state: AlertState,
    #[serde(with = "rfc3339")]
    pub onset: Time,
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub attested: bool,
    pub warming_up: bool,
    pub model: String,
}

impl AlertNote {
    pub fn of(alert: &Record) -> Self {
        serde_json::from_str(&alert.json).expect("an alert has all these fields")
    }

    pub fn closing(&self, because: Closure) -> Record {
        let Self { id, pipeline, stream, kind, onset, time, attested, warming_up, model, .. } = self;
        let subject = Subject { pipeline, stream, time: *time, attested: *attested, model };
        Alert::record(&subject, id.clone(), *kind, AlertState::Resolved, *onset, *warming_up, Cause::Closed { because })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    Alert(AlertNote),
    Dispatched { job: String, engine_key: String },
    Settled { job: String },
}

/// Binds a verdict to the whole of its job, so that a forged job with a real one's id settles nothing.
pub fn job_digest(job: &[u8]) -> String {
    derive_id(&[job])
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub firing: BTreeMap<String, AlertNote>,
    /// For an episode that a re-run found a moment sooner or later: the id that consumers know it by.
    pub published_as: BTreeMap<String, String>,
    /// By digest, with the engine's public key when each was dispatched.
    pub jobs: BTreeMap<String, String>,
    /// The Merkle tree of the epochs' entries.
    #[serde(default)]
    pub log: Frontier,
}

impl Ledger {
    pub fn learn(&mut self, fact: &Fact) {
        match fact {
            Fact::Alert(note) if note.state == AlertState::Firing => {
                _ = self.firing.insert(note.id.clone(), note.clone())
            }
            Fact::Alert(note) => _ = self.firing.remove(&note.id),
            Fact::Dispatched { job, engine_key } => _ = self.jobs.insert(job.clone(), engine_key.clone()),
            Fact::Settled { job } => _ = self.jobs.remove(job),
        }
    }

    /// Keeps only the records that tell consumers something new, and gives the facts that publishing them makes.
    pub fn admit(&mut self, records: &mut Vec<Record>, engine_key: &PublicKey) -> Vec<Fact> {
        let mut facts = Vec::new();
        records.retain_mut(|record| {
            if !matches!(record.kind, Kind::Alert(..) | Kind::Job) {
                return true;
            }
            for (own, published) in &self.published_as {
                if record.json.contains(own) {
                    (record.json, record.id) = (record.json.replace(own, published), record.id.replace(own, published));
                }
            }
            let fact = match record.kind {
                Kind::Alert(_, state) if self.firing.contains_key(&record.id) == (state == AlertState::Firing) => {
                    return false;
                }
                Kind::Alert(..) => Fact::Alert(AlertNote::of(record)),
                _ => Fact::Dispatched { job: job_digest(record.json.as_bytes()), engine_key: engine_key.to_string() },
            };
            self.learn(&fact);
            facts.push(fact);
            true
        });
        self.published_as.retain(|_, published| self.firing.contains_key(published));
        facts
    }
}
