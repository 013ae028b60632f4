//! What a domain supplies to the engine: its channels, a front end for each stream, and its physics.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_repr::{Deserialize_repr, Serialize_repr};

use crate::look::Plot;
use crate::neighbours::Testimony;
use crate::pipeline::Settings;
use crate::planner::{Planner, Round, Trial};
use crate::record::AlertState;
use crate::stored::StoredError;
use crate::time::{Time, rfc3339};

/// A named quantity: a column of the readings, or an input of an encoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub name: &'static str,
    pub unit: &'static str,
    /// A file without this column is refused.
    pub required: bool,
}

/// The fixed facts about a domain.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The order of the values in every reading.
    pub channels: &'static [Channel],
    /// What the front end gives the encoder at each step. A model's manifest must list the same.
    pub features: &'static [Channel],
    /// Event time between encoder steps. Episodes and calibration scale with it.
    pub step: Time,
    /// The threshold on [`Observation::surprise`] for a stream with no past.
    pub starting_surprise: f64,
    /// However calm a stream's past, less surprise than this raises no alert.
    pub least_surprise: f64,
}

/// A kind of sensor.
pub trait Domain: Send + Sync {
    fn profile(&self) -> Profile;

    /// The state for a stream that has just appeared.
    fn front_end(&self) -> Box<dyn FrontEnd>;

    /// The front end that [`FrontEnd::save`] wrote, in this release or an earlier one.
    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError>;

    /// `None` for a domain without physics, whose alerts get no verdict.
    fn verifier(&self) -> Option<Arc<dyn Verifier>>;

    /// For a domain whose streams can be in trouble together.
    fn overseer(&self) -> Option<Box<dyn Overseer>> {
        None
    }

    /// For a domain that gives assessments. Completes "They need …".
    fn assessments_need(&self) -> Option<&'static str> {
        None
    }

    /// How many of a chain's messages can still be told as repeats or forks. Each takes 40 bytes of every stream.
    fn remembered_links(&self) -> usize {
        crate::chain::REMEMBERED_LINKS
    }

    /// What a pipeline has unless its config says otherwise.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// Whether its front ends give [`Report::Shift`], in which case the mix of clusters raises no regime alert.
    fn reports_shifts(&self) -> bool {
        false
    }

    /// Whether each reading is one step, whatever the cadence. Budgets then count it as [`Profile::step`] of time.
    fn steps_by_reading(&self) -> bool {
        false
    }
}

/// Turns one stream's readings into encoder steps, and judges each reading as it comes.
///
/// Its output may depend on nothing but the readings it was given.
pub trait FrontEnd: dyn_clone::DynClone + Send + Sync {
    /// Takes the next reading and appends the steps that it completes.
    ///
    /// Times rise strictly. `values` follows [`Profile::channels`]; NaN is a missing value, and any finite number
    /// may occur. Returns `None` if the reading holds nothing to judge.
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation>;

    /// For channels of any scale: what the last observation measured, which completes "The … of its channel".
    fn aspect(&self) -> Option<&'static str> {
        None
    }

    /// The survey that the last reading completed, if any. Without surveys, regimes are told by clusters alone.
    fn take_survey(&mut self) -> Option<Survey> {
        None
    }

    /// The next of the reports that the last reading completed.
    fn take_report(&mut self) -> Option<Report> {
        None
    }

    /// Whether the last reading ended what the stream was doing, as a landing does. The engine then drops all that it
    /// has learnt of the stream, and any later reading starts it afresh.
    fn has_ended(&self) -> bool {
        false
    }

    /// Everything that the [`Verifier`] needs to judge an episode that began at `onset`, as JSON under 256 KB.
    fn evidence(&self, onset: Time) -> serde_json::Value;

    /// For the dashboard: the recent signal against what was expected, the most telling first.
    fn plots(&self) -> Vec<Plot> {
        Vec::new()
    }

    /// The whole state. Once restored, it gives the same output to the bit as if it had never stopped.
    fn save(&self) -> Vec<u8>;
}

dyn_clone::clone_trait_object!(FrontEnd);

/// What a front end has concluded by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// The fields of an `assessment` record, as a JSON object. A reading gives at most one. Its
    /// `symbol`, if any, is one of a few names, from which [motifs](crate::motifs) are made.
    Assessment(serde_json::Value),
    /// Opens a regime alert. `name` is as for a [`Trait`], and a `change` of 0.1 is 10% more.
    Shift { onset: Time, name: &'static str, change: f64, score: f64, threshold: f64 },
    /// Resolves it.
    Settled,
    /// For the domain's [`Overseer`]. Every worker is sent it, so keep these few and small.
    Notice(Vec<u8>),
}

/// Watches all of a pipeline's streams at once, through their notices.
pub trait Overseer {
    /// Takes an epoch's notices, in order of time and then of stream. Those of a later epoch may be older.
    ///
    /// Every few seconds a live engine gives the wall clock too. If `is_last`, no input will follow.
    fn oversee(&mut self, notices: &[Notice], wall_time: Option<Time>, is_last: bool) -> Vec<FleetAlert>;

    fn save(&self) -> Vec<u8>;

    /// Takes the place of its state with what [`Overseer::save`] wrote, in this release or an earlier one.
    fn restore(&mut self, saved: &[u8]) -> Result<(), StoredError>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub time: Time,
    pub stream: String,
    pub body: Vec<u8>,
}

/// An alert of the kind `fleet`.
#[derive(Clone, Debug, PartialEq)]
pub struct FleetAlert {
    /// Stands as its `stream`. With `fired`, it tells one episode from another.
    pub name: String,
    pub state: AlertState,
    pub onset: Time,
    pub fired: Time,
    pub time: Time,
    /// Its other fields, with a `summary`.
    pub details: serde_json::Map<String, serde_json::Value>,
}

/// How a stream behaved over one stride of sound readings. Each survey lists the same things, and all are finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub traits: Vec<Trait>,
    /// What the traits depend on even if nothing has changed, such as the season. Each is of about unit size.
    pub conditions: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trait {
    /// Completes "The stream's …".
    pub name: &'static str,
    /// On a logarithmic scale: 0.01 more is 1% more.
    pub value: f64,
    /// The least change in `value` that is worth an alert.
    pub notable: f64,
    /// Set if `value` rises by 0.01 when these frequencies of the encoder's first input grow by 1%. They are in cycles
    /// a step, from 0 to 0.5. The encoder can then take the weather out of this trait.
    pub band: Option<[f64; 2]>,
}

/// What a front end made of one reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    /// Index into [`Profile::channels`].
    pub channel: usize,
    pub expected: f64,
    pub observed: f64,
    /// How far the recent readings lie from what was expected, in the stream's own standard deviations. Finite.
    pub surprise: f64,
    /// Set when an inline fault test fails. That opens an episode, and keeps the reading out of baselines.
    pub suspect: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize_repr, Deserialize_repr)]
#[repr(u8)]
pub enum Quality {
    Observed = 0,
    Missing = 1,
    Suspect = 2,
}

/// Encoder steps, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps {
    /// One row of [`Profile::features`] for each step. Finite.
    #[serde(with = "crate::stored::rows")]
    pub features: Vec<f32>,
    pub quality: Vec<Quality>,
}

impl Steps {
    pub fn push(&mut self, features: &[f32], quality: Quality) {
        self.features.extend_from_slice(features);
        self.quality.push(quality);
    }

    pub fn len(&self) -> usize {
        self.quality.len()
    }

    pub fn is_empty(&self) -> bool {
        self.quality.is_empty()
    }

    /// A copy of these steps.
    pub fn slice(&self, steps: std::ops::Range<usize>) -> Self {
        let width = self.features.len() / self.len().max(1);
        Self {
            features: self.features[steps.start * width..steps.end * width].into(),
            quality: self.quality[steps].into(),
        }
    }

    pub fn discard_oldest(&mut self, count: usize) {
        let width = self.features.len() / self.len().max(1);
        self.features.drain(..count * width);
        self.quality.drain(..count);
    }
}

/// Decides whether the world or the sensor caused an episode or a pattern. The same input always gets the same answer.
///
/// `reach` is how many times the planner has asked for a longer window.
pub trait Verifier: Send + Sync {
    /// One round for an episode. Fails only on evidence that this domain's front end did not write.
    fn try_case(&self, case: &Case, reach: usize) -> Result<(Finding, Trial), String>;

    /// One round for the last `window` of these steps; earlier ones are its history. Also describes that window in
    /// one sentence, in physical units.
    fn try_window(&self, _steps: &Steps, _window: usize, _reach: usize) -> (String, Trial) {
        (String::new(), Trial { failed: vec!["not_judged"], ..Trial::default() })
    }

    /// If not, it needs no [`Verifier::try_window`], and mined patterns stay unverified.
    fn judges_patterns(&self) -> bool {
        true
    }

    /// Of a stream's [`FrontEnd::evidence`], the little that helps to judge its neighbours.
    fn testimony(&self, _evidence: &serde_json::Value) -> Option<Box<RawValue>> {
        None
    }

    /// The finding of the last round that the planner calls for.
    fn verify(&self, case: &Case) -> Result<Finding, String> {
        let mut planner = Planner::default();
        loop {
            let (finding, trial) = self.try_case(case, planner.reach())?;
            planner.decide(&trial);
            if planner.is_done() {
                return Ok(Finding { rounds: planner.rounds().into(), ..finding });
            }
        }
    }
}

/// An episode as it stood at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    pub kind: AlertKind,
    #[serde(with = "rfc3339")]
    pub onset: Time,
    /// The newest reading.
    #[serde(with = "rfc3339")]
    pub time: Time,
    /// For the solver's random restarts.
    pub seed: u32,
    /// From [`FrontEnd::evidence`].
    pub evidence: serde_json::Value,
    /// A job carries them beside its case, as other workers add them.
    #[serde(skip)]
    pub neighbours: Vec<Testimony>,
}

/// A verifier's answer. Its fields appear in the verdict record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub verdict: Verdict,
    pub fault: Option<Fault>,
    pub channel: String,
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    pub from: Time,
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    pub to: Time,
    /// One plain sentence, in physical units.
    pub summary: String,
    /// Each check's result and the recovered forcing.
    pub evidence: serde_json::Value,
    /// [`Verifier::verify`] fills them in.
    #[schemars(description = "What the planner tried, in order.")]
    #[serde(default)]
    pub rounds: Vec<Round>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// The last hours look unlike the stream's past.
    Novelty,
    /// The stream's mix of patterns has shifted over a long span.
    Regime,
    /// It stopped reporting.
    Silence,
    /// Many streams are in the same trouble.
    Fleet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Physical,
    SensorFault,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Spike,
    Flatline,
    Offset,
    Gain,
    Clock,
    Noise,
    Clog,
    Drift,
    Range,
    /// Earlier readings, sent again as new.
    Replay,
}

/// The name that a unit variant has in records, such as `sensor_fault`.
pub fn name_of(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        other => panic!("not a unit variant: {other:?}"),
    }
}
