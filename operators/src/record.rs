//! The JSON records that driftline publishes. `docs/records.md` describes them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::domain::{AlertKind, Fault, Verdict, name_of};
use crate::pipeline::Pipeline;
use crate::time::{Time, rfc3339};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertState {
    Firing,
    Resolved,
}

/// As much about a record as routing and counting it need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Gap,
    Score,
    Alert(AlertKind, AlertState),
    Job,
    Verdict(Verdict),
    Quarantine,
    Rejected,
    /// An operator's command, or a reload.
    Command,
    /// Something that Kafka no longer held was passed over.
    Loss,
    /// A newly mined codebook.
    Proposal,
    /// A front end's estimate of what its stream watches.
    Assessment,
    /// A handoff.
    Custody,
    /// A ruling on a claim that another actor contradicts.
    Dispute,
    /// A message enters or leaves quarantine.
    Held,
    /// A change in an actor's standing or weight.
    Trust,
    /// An assessment should be looked at again.
    Review,
}

impl Kind {
    /// The record's `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gap => "gap",
            Self::Score => "score",
            Self::Alert(..) => "alert",
            Self::Job => "job",
            Self::Verdict(_) => "verdict",
            Self::Quarantine | Self::Held => "quarantine",
            Self::Rejected => "rejected",
            Self::Command => "command",
            Self::Loss => "loss",
            Self::Proposal => "proposal",
            Self::Assessment => "assessment",
            Self::Custody => "custody",
            Self::Dispute => "dispute",
            Self::Trust => "trust",
            Self::Review => "review",
        }
    }
}

/// A finished record. Its fields are in the order that records sort in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Record {
    pub time: Time,
    pub stream: String,
    pub kind: Kind,
    pub id: String,
    pub json: String,
}

impl Record {
    /// For a field that is known only once the rest has been written.
    pub fn add(&mut self, field: &str, value: &impl Serialize) {
        self.json.pop();
        let value = serde_json::to_string(value).expect("records have string keys");
        self.json.extend([",\"", field, "\":", &value, "}"]);
    }
}

/// A struct's fields, in the order of their names. Digests of stored epochs depend on which records have that order.
pub fn fields_of(body: impl Serialize) -> serde_json::Map<String, serde_json::Value> {
    match serde_json::to_value(body) {
        Ok(serde_json::Value::Object(fields)) => fields,
        other => panic!("not a struct: {other:?}"),
    }
}

/// 128 bits of SHA-256 over the parts, in hex.
pub fn derive_id(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    const_hex::encode(&hash.finalize()[..16])
}

/// What every record about a stream says first.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Subject<'a> {
    pub pipeline: &'a str,
    pub stream: &'a str,
    /// The event time of the newest reading used.
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    pub time: Time,
    /// Whether signatures were checked.
    pub attested: bool,
    /// The SHA-256 of the model's manifest.
    pub model: &'a str,
}

impl<'a> Subject<'a> {
    pub fn new(pipeline: &'a Pipeline, stream: &'a str, time: Time) -> Self {
        Self {
            pipeline: &pipeline.name,
            stream,
            time,
            attested: pipeline.audience.is_some(),
            model: &pipeline.model.hash,
        }
    }

    /// The same for the same pipeline, stream, event time and `what`, so a replay gives the same ids.
    pub fn id(&self, what: &str) -> String {
        derive_id(&[self.pipeline.as_bytes(), self.stream.as_bytes(), what.as_bytes(), &self.time.to_be_bytes()])
    }

    pub fn record(&self, kind: Kind, id: String, body: impl Serialize) -> Record {
        let whole = Whole { r#type: kind.name(), id: &id, subject: self, body };
        let json = serde_json::to_string(&whole).expect("records have string keys");
        Record { time: self.time, stream: self.stream.to_owned(), kind, id, json }
    }
}

/// A record about a stream.
#[derive(Serialize, JsonSchema)]
pub struct Whole<'a, Body> {
    r#type: &'static str,
    id: &'a str,
    #[serde(flatten)]
    subject: &'a Subject<'a>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Alert<Why = Cause> {
    pub kind: AlertKind,
    pub state: AlertState,
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    pub onset: Time,
    /// Whether the stream still leans on the model's baseline in place of its own.
    pub warming_up: bool,
    #[serde(flatten)]
    pub cause: Why,
    pub summary: String,
}

impl Alert {
    pub fn record(
        subject: &Subject,
        id: String,
        kind: AlertKind,
        state: AlertState,
        onset: Time,
        warming_up: bool,
        cause: Cause,
    ) -> Record {
        let alert = Self { kind, state, onset, warming_up, cause, summary: cause.summary(state) };
        subject.record(Kind::Alert(kind, state), id, alert)
    }
}

/// The statistic that opened or closed an episode.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(tag = "statistic", rename_all = "snake_case")]
pub enum Cause {
    Surprise {
        score: f64,
        threshold: f64,
        channel: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        aspect: Option<&'static str>,
        unit: &'static str,
        expected: f64,
        observed: f64,
        suspect: Option<Fault>,
    },
    Novelty {
        score: f64,
        threshold: f64,
    },
    Jsd {
        score: f64,
        threshold: f64,
    },
    Shift {
        score: f64,
        threshold: f64,
        r#trait: &'static str,
        /// Against the baseline: 0.1 is 10% more.
        change: f64,
    },
    /// No statistic: a shift has been reported for long enough.
    Settled,
    Silence {
        usual_interval_seconds: f64,
    },
    /// No statistic: the alert was ended from outside.
    Closed {
        because: Closure,
    },
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Closure {
    Muted,
    Rebaselined,
    Retired,
    Quarantined,
    /// The stream's state after a restart does not have this alert.
    Reconciled,
}

impl Cause {
    pub fn summary(&self, state: AlertState) -> String {
        match (*self, state) {
            (Self::Surprise { channel, aspect, unit, expected, observed, suspect, score, .. }, _) => {
                let [observed, expected] = [observed, expected].map(|value| match aspect {
                    Some(_) => quantity(value, unit),
                    None => format!("{} {unit}", brief(value)),
                });
                let aspect = aspect.map(|aspect| format!("{aspect} of ")).unwrap_or_default();
                let reading = format!("{aspect}{channel} is {observed} where {expected} was expected");
                match (state, suspect) {
                    (AlertState::Resolved, _) => format!("No longer unusual for this stream: {reading}."),
                    // These tests have no other value to expect.
                    (_, Some(Fault::Replay)) => {
                        "The latest readings fail the replay test: they repeat earlier ones.".into()
                    }
                    (_, Some(Fault::Flatline)) if expected == observed => {
                        format!("The latest readings fail the flatline test: {channel} stays at {observed}.")
                    }
                    (_, Some(fault)) if expected == observed => {
                        format!("The latest readings of {channel} fail the {} test.", name_of(fault))
                    }
                    (_, Some(fault)) => format!("The latest readings fail the {} test; now {reading}.", name_of(fault)),
                    (_, None) => format!("The {reading}, {score:.1} standard deviations from normal."),
                }
            }
            (Self::Novelty { score, threshold }, _) => format!(
                "The latest window lies {score:.1} cluster radii from any known pattern, where this stream seldom passes {threshold:.1}."
            ),
            (Self::Jsd { .. }, AlertState::Firing) => {
                "The stream's recent mix of patterns differs from its past.".into()
            }
            (Self::Jsd { .. }, AlertState::Resolved) => {
                "The stream's mix of patterns matches its baseline again.".into()
            }
            (Self::Shift { r#trait, change, .. }, _) => {
                let (percent, side) = (100.0 * change.abs(), if change < 0.0 { "below" } else { "above" });
                format!("The stream's {trait} is {percent:.0}% {side} what is usual for these conditions.")
            }
            (Self::Settled, _) => "Whatever remains of the shift is being learnt as the new normal.".into(),
            (Self::Silence { .. }, AlertState::Firing) => {
                "The stream stopped reporting, or its readings are empty.".into()
            }
            (Self::Silence { .. }, AlertState::Resolved) => "The stream is reporting again.".into(),
            (Self::Closed { because }, _) => format!("Closed, since the stream was {}.", name_of(because)),
        }
    }
}

fn brief(value: f64) -> String {
    if value.abs() < 1e6 { format!("{value:.2}") } else { format!("{value:.2e}") }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Score {
    /// The nearest frozen cluster, unless the window is insufficient.
    pub cluster: Option<usize>,
    /// The distance from it, in cluster radii.
    pub novelty: Option<f64>,
    pub jsd: f64,
    pub psi: f64,
    pub warming_up: bool,
    pub insufficient: bool,
    pub suspect: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Gap<'a> {
    pub actor_id: &'a str,
    pub chain: u64,
    pub first_missing: u64,
    pub last_missing: u64,
}

/// Something went wrong, and a sentence is all there is to say of it.
#[derive(Serialize, JsonSchema)]
pub struct Mishap<'a> {
    pub summary: &'a str,
}

/// To six digits, for a channel whose scale is not known.
pub fn significant(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

/// The same in words, with a unit that may be empty.
pub fn quantity(value: f64, unit: &str) -> String {
    format!("{:?} {unit}", significant(value)).trim_end().to_owned()
}

/// Four decimals are finer than any sensor or statistic here, and keep records short.
pub fn rounded(value: f64) -> f64 {
    if value.abs() < 1e12 { (value * 1e4).round() / 1e4 } else { value }
}
