//! The fields of the records about custody, disputes and trust.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Actor;
use super::claims::Ruling;
use super::gate::Hold;
use super::reference::Claimed;
use super::trust::Summary;
use crate::merkle::{Head, Hex};
use crate::motifs::{Motif, Rule};

/// What a gate has decided.
#[derive(Serialize, JsonSchema)]
pub struct Decided<Body> {
    #[serde(flatten)]
    pub body: Body,
    pub input: Head,
    /// Of the records with one id, the highest stands.
    pub revision: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct Handoff {
    pub from: Option<Actor>,
    pub to: Actor,
    /// Null if an operator assigned the stream.
    pub message: Option<Hex>,
    pub summary: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Held<'a> {
    pub state: HeldState,
    pub reason: Option<Hold>,
    pub actor_id: &'a str,
    pub message: Hex,
    pub readings: usize,
    pub summary: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HeldState {
    Held,
    Released,
    Discarded,
}

#[derive(Serialize, JsonSchema)]
pub struct Dispute<'a> {
    pub actor_id: &'a str,
    pub message: Hex,
    pub ruling: Ruling,
    pub agreed_by: &'a BTreeSet<Actor>,
    pub denied_by: Vec<Denial<'a>>,
    pub summary: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Denial<'a> {
    pub actor_id: &'a str,
    pub cross_reference: &'a str,
    pub claimed: Claim<'a>,
    pub against: Claim<'a>,
    pub message: Hex,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Claim<'a> {
    Number(f64),
    Text(&'a str),
    Position { latitude: f64, longitude: f64 },
}

impl<'a> From<&'a Claimed> for Claim<'a> {
    fn from(claimed: &'a Claimed) -> Self {
        match *claimed {
            Claimed::Number(number) => Self::Number(number),
            Claimed::Text(ref text) => Self::Text(text),
            Claimed::Position([latitude, longitude]) => Self::Position { latitude, longitude },
        }
    }
}

/// A `trust` record.
#[derive(Serialize, JsonSchema)]
pub struct Rating<'a> {
    pub r#type: &'static str,
    pub id: &'a str,
    pub pipeline: &'a str,
    #[serde(flatten)]
    pub account: &'a Summary<'a>,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Excluded,
    Contradicted,
    Probation,
    /// The fleet no longer fits the codebook, and this stream is a cause.
    Unfamiliar,
}

#[derive(Serialize, JsonSchema)]
pub struct Review {
    pub assessment_id: String,
    pub because: Doubt,
    pub actor_id: Option<Actor>,
    pub psi: Option<f64>,
    pub summary: String,
}

/// What a governed pipeline adds to an assessment.
#[derive(Serialize, JsonSchema)]
pub struct Backing<'a> {
    pub actor_id: Option<&'a str>,
    pub under_review: bool,
    #[schemars(with = "Vec<Shown<'a>>")]
    pub motifs: serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld<'a>>,
}

/// Why there is no disposition.
#[derive(Serialize, JsonSchema)]
pub struct Withheld<'a> {
    pub because: Doubt,
    pub actor_id: &'a str,
}

/// A motif of one stream, with the fleet's rule for it if there is one.
#[derive(Serialize, JsonSchema)]
pub struct Shown<'a> {
    pub symbols: &'a Motif,
    pub times: usize,
    #[serde(flatten)]
    pub rule: Option<Rule<'a>>,
}
