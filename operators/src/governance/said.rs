//! What one message says that governance acts on. Reading it needs no state, so any worker can.

use std::collections::BTreeMap;

use driftline_client::{Event, FormatError, MAX_NAME_BYTES, Message, Readings, check_name};
use serde::{Deserialize, Serialize};

use super::reference::Claimed;
use super::{Actor, Governance};
use crate::time::Time;

const CUSTODY: &str = "custody";
const OUTCOME: &str = "outcome";
/// For each cross-reference. A message with more has an even sample of them compared.
const CLAIMS_PER_MESSAGE: usize = 1000;

/// By cross-reference, oldest first.
pub type Assertions = BTreeMap<String, Vec<(Time, Claimed)>>;

/// What takes effect only once the gate has passed its message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deeds {
    pub handoff: Option<(Time, Actor)>,
    /// What became of the thing that the stream watches.
    pub outcome: Option<(Time, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Said {
    pub deeds: Deeds,
    pub claims: Assertions,
    /// Why the first event that could not be read was left out.
    pub problem: Option<String>,
}

impl Said {
    /// `may_hold` says whether an actor can be given this stream. Gives `None` for a message of plain readings.
    pub fn read(
        rules: &Governance,
        message: Option<&Message>,
        (channels, readings): (&[&str], &Readings),
        may_hold: impl Fn(&str) -> bool,
    ) -> Result<Option<Box<Self>>, FormatError> {
        let references = &rules.cross_references;
        let is_wanted = |kind: &str| [CUSTODY, OUTCOME].contains(&kind) || references.values().any(|it| it.reads(kind));
        let mut said = Self::default();
        for event in message.map_or(Ok(Vec::new()), |message| message.events(is_wanted))? {
            if let Err(problem) = said.take(rules, &event, &may_hold) {
                said.problem.get_or_insert(format!("a {:?} event was left out: {problem}", event.kind));
            }
        }
        for (name, reference) in references.iter().filter(|(_, reference)| reference.reads_readings()) {
            let claims = readings.iter().filter_map(|(time, values)| {
                let number = |name: &str| Some(values[channels.iter().position(|channel| *channel == name)?]);
                Some((time, reference.claimed(number, None)?))
            });
            said.claims.entry(name.clone()).or_default().extend(claims);
        }
        said.claims.retain(|_, claims| !claims.is_empty());
        for claims in said.claims.values_mut() {
            claims.sort_by_key(|(time, _)| *time);
            *claims = claims.iter().step_by(claims.len().div_ceil(CLAIMS_PER_MESSAGE)).cloned().collect();
        }
        Ok((said != Self::default()).then(|| said.into()))
    }

    fn take(&mut self, rules: &Governance, event: &Event, may_hold: impl Fn(&str) -> bool) -> Result<(), String> {
        let time = event.time.ok_or("`timestamp` must be RFC 3339 with a zone, such as \"2012-10-30T01:24:00Z\"")?;
        let name = |field: &str| {
            let text = event.texts.get(field).and_then(|text| check_name(field, text.trim()).ok());
            text.ok_or_else(|| format!("it needs `{field}`, as a text of 1 to {MAX_NAME_BYTES} bytes"))
        };
        match &*event.kind {
            CUSTODY if self.deeds.handoff.is_some() => return Err("a message can hand a stream over only once".into()),
            CUSTODY => {
                let to = name("to")?;
                if !may_hold(to) {
                    return Err(format!("the key registry has no {to:?} that may hold this stream"));
                }
                self.deeds.handoff = Some((time, to.into()));
            }
            OUTCOME => {
                let outcome = name(OUTCOME)?.to_lowercase();
                self.deeds.outcome = self.deeds.outcome.take().max(Some((time, outcome)));
            }
            _ => {}
        }
        for (name, reference) in rules.cross_references.iter().filter(|(_, reference)| reference.reads(&event.kind)) {
            let number = |name: &str| event.numbers.get(&name.to_lowercase()).copied();
            let text = event.texts.get(&reference.field.to_lowercase());
            let missing =
                || format!("the cross-reference {name:?} needs its `{}`", reference.numbers().join("` and `"));
            let claimed = reference.claimed(number, text.copied()).ok_or_else(missing)?;
            self.claims.entry(name.clone()).or_default().push((time, claimed));
        }
        Ok(())
    }
}
