//! Verdicts from the fault tests alone. Without physics nothing can show that a change is real.

use driftline_operators::domain::{Case, Channel, Fault, Finding, Verdict, Verifier};
use driftline_operators::planner::Trial;
use driftline_operators::record::{quantity, rounded, significant};
use driftline_operators::time::{Time, timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::contrast::Departure;
use super::tracker::Aspect;

/// Of the channels that changed, and of those at fault.
const MOST_LISTED: usize = 8;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Change {
    pub time: Time,
    pub aspect: Aspect,
    pub departure: Departure,
}

/// A run of readings that failed one test. A spike fails at the reading after it, so that is its `to`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Symptom {
    pub fault: Fault,
    pub from: Time,
    pub to: Time,
    pub value: f64,
}

#[derive(Serialize, Deserialize)]
struct In<What> {
    channel: String,
    unit: String,
    what: What,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The most surprising first.
    changes: Vec<In<Change>>,
    /// The latest first.
    symptoms: Vec<In<Symptom>>,
    /// Stands in the verdict if no channel is singled out.
    first_channel: String,
}

impl Evidence {
    pub fn since(onset: Time, channels: impl Iterator<Item = (Channel, Option<Change>, Option<Symptom>)>) -> Self {
        fn of<What>(channel: Channel) -> impl Fn(What) -> In<What> {
            move |what| In { channel: channel.name.into(), unit: channel.unit.into(), what }
        }
        let mut evidence = Self::default();
        for (channel, change, symptom) in channels {
            if evidence.first_channel.is_empty() {
                evidence.first_channel = channel.name.into();
            }
            evidence.changes.extend(change.filter(|change| change.time >= onset).map(of(channel)));
            evidence.symptoms.extend(symptom.filter(|symptom| symptom.to >= onset).map(of(channel)));
        }
        evidence.changes.sort_by(|left, right| right.what.departure.surprise.total_cmp(&left.what.departure.surprise));
        evidence.symptoms.sort_by_key(|symptom| std::cmp::Reverse(symptom.what.to));
        evidence.changes.truncate(MOST_LISTED);
        evidence.symptoms.truncate(MOST_LISTED);
        evidence
    }

    fn published(&self) -> serde_json::Value {
        let change = |In { channel, what: Change { time, aspect, departure }, .. }: &In<Change>| {
            let [expected, observed] = [departure.expected, departure.observed].map(significant);
            json!({
                "channel": channel, "aspect": aspect, "time": timestamp(*time),
                "expected": expected, "observed": observed, "score": rounded(departure.surprise),
            })
        };
        let symptom = |In { channel, what: Symptom { fault, from, to, value }, .. }: &In<Symptom>| json!({"channel": channel, "fault": fault, "from": timestamp(*from), "to": timestamp(*to), "value": value});
        json!({
            "changes": self.changes.iter().map(change).collect::<Vec<_>>(),
            "faults": self.symptoms.iter().map(symptom).collect::<Vec<_>>(),
        })
    }
}

pub struct FaultTests;

impl Verifier for FaultTests {
    fn try_case(&self, case: &Case, _reach: usize) -> Result<(Finding, Trial), String> {
        let evidence = Evidence::deserialize(&case.evidence).map_err(|error| error.to_string())?;
        let unproven = "No fault test fails, and without physics nothing can show that the change is real.";
        let mut finding = Finding {
            verdict: Verdict::Inconclusive,
            fault: None,
            channel: evidence.first_channel.clone(),
            from: case.onset,
            to: case.time,
            summary: format!("No one channel stands out. {unproven}"),
            evidence: evidence.published(),
            rounds: Vec::new(),
        };
        if let Some(In { channel, unit, what: Symptom { fault, from, to, value } }) = evidence.symptoms.first() {
            let value = quantity(*value, unit);
            let summary = match fault {
                Fault::Spike => format!("One reading of {channel} leapt to {value}, and the next was back."),
                Fault::Flatline => format!("{channel} is stuck at {value}, for far longer than it ever rests."),
                _ => format!("{channel} read {value}, which is outside its declared range."),
            };
            let to = if *fault == Fault::Spike { *from } else { *to };
            let (verdict, fault, channel) = (Verdict::SensorFault, Some(*fault), channel.clone());
            finding = Finding { verdict, fault, channel, from: *from, to, summary, ..finding };
        } else if let Some(In { channel, unit, what: Change { aspect, departure, .. } }) = evidence.changes.first() {
            let [from, to] = [departure.expected, departure.observed].map(|value| quantity(value, unit));
            let summary = format!("The {} of {channel} went from {from} to {to}. {unproven}", aspect.name());
            finding = Finding { channel: channel.clone(), summary, ..finding };
        }
        Ok((finding, Trial { window: case.time - case.onset, ..Trial::default() }))
    }

    fn judges_patterns(&self) -> bool {
        false
    }
}
