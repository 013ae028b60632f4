//! A storage tank, as a domain to copy: `docs/domains.md` says how. The generic front end finds changes, and a balance
//! of volumes says whether they are real.

use std::collections::VecDeque;
use std::sync::Arc;

use driftline_operators::domain::{Case, Domain, Finding, FrontEnd, Observation, Profile, Steps, Verdict, Verifier};
use driftline_operators::pipeline::Settings;
use driftline_operators::planner::Trial;
use driftline_operators::stored::{self, StoredError};
use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::generic::{Declared, Generic};

/// In order of name, which is the order of a reading's values.
const CHANNELS: [(&str, &str); 3] = [("inflow", "m³/s"), ("outflow", "m³/s"), ("volume", "m³")];
/// Of the stored state. Raise it for a change that `#[serde(default)]` cannot bridge.
const VERSION: u8 = 1;
const READINGS_KEPT: usize = 32;
/// The balance may be out by this share of all that flowed.
const TOLERANCE: f64 = 0.02;

pub struct Tank;

fn generic() -> Generic {
    Generic::new(&Declared::all(CHANNELS.map(|(name, unit)| (name.into(), unit.into())))).expect("the names differ")
}

impl Domain for Tank {
    fn profile(&self) -> Profile {
        generic().profile()
    }

    fn settings(&self) -> Settings {
        generic().settings()
    }

    fn steps_by_reading(&self) -> bool {
        true
    }

    fn front_end(&self) -> Box<dyn FrontEnd> {
        Box::new(TankFrontEnd { changes: generic().front_end(), recent: VecDeque::new() })
    }

    fn restore(&self, saved: &[u8]) -> Result<Box<dyn FrontEnd>, StoredError> {
        let (changes, recent): (Vec<u8>, _) = stored::decode_versioned("tank", VERSION, saved)?;
        Ok(Box::new(TankFrontEnd { changes: generic().restore(&changes)?, recent }))
    }

    fn verifier(&self) -> Option<Arc<dyn Verifier>> {
        Some(Arc::new(Balance))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Reading {
    time: Time,
    inflow: f64,
    outflow: f64,
    volume: f64,
}

#[derive(Clone)]
struct TankFrontEnd {
    changes: Box<dyn FrontEnd>,
    recent: VecDeque<Reading>,
}

impl FrontEnd for TankFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        if let [inflow, outflow, volume] = *values
            && !values.iter().any(|value| value.is_nan())
        {
            self.recent.push_back(Reading { time, inflow, outflow, volume });
            self.recent.drain(..self.recent.len().saturating_sub(READINGS_KEPT));
        }
        self.changes.push(time, values, steps)
    }

    fn aspect(&self) -> Option<&'static str> {
        self.changes.aspect()
    }

    fn evidence(&self, onset: Time) -> Value {
        json!({"changes": self.changes.evidence(onset), "recent": self.recent})
    }

    fn save(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, &(self.changes.save(), &self.recent))
    }
}

struct Balance;

impl Verifier for Balance {
    fn try_case(&self, case: &Case, reach: usize) -> Result<(Finding, Trial), String> {
        let fault_tests = generic().verifier().expect("it has one");
        let changes = Case { evidence: case.evidence["changes"].clone(), ..case.clone() };
        let (mut finding, mut trial) = fault_tests.try_case(&changes, reach)?;
        if finding.verdict == Verdict::SensorFault {
            return Ok((finding, trial));
        }

        let recent = Vec::<Reading>::deserialize(&case.evidence["recent"]).map_err(|error| error.to_string())?;
        let (mut unexplained, mut flowed) = (0.0, 0.0);
        for (before, now) in recent.iter().zip(recent.iter().skip(1)) {
            let seconds = (now.time - before.time) as f64 / SECOND as f64;
            unexplained += now.volume - before.volume - (now.inflow - now.outflow) * seconds;
            flowed += (now.inflow.abs() + now.outflow.abs()) * seconds;
        }
        if unexplained.abs() < TOLERANCE * flowed {
            finding.verdict = Verdict::Physical;
            finding.summary = "The flows account for the change in volume.".into();
        } else {
            trial.failed.push("balance");
            finding.summary = format!("{unexplained:.1} m³ is not accounted for: a leak, or a faulty meter.");
        }
        Ok((finding, trial))
    }

    // Encoder steps are standardised, so they cannot be balanced.
    fn judges_patterns(&self) -> bool {
        false
    }
}
