//! What a pipeline keeps about all of its streams together: trust, and its domain's overseer.
//!
//! Every worker hears all the streams' news at the end of each epoch and takes it in the same order, so their copies of
//! trust agree. The first worker alone has the overseer, publishes, and is saved.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{AlertKind, FleetAlert, Notice, Overseer};
use crate::feed::Input;
use crate::governance::Actor;
use crate::governance::records::Rating;
use crate::governance::trust::{Mark, Standing, Summary, Trust};
use crate::pipeline::Pipeline;
use crate::record::{Alert, Kind, Record, Subject, derive_id};
use crate::stored::{self, StoredError};
use crate::time::Time;

const VERSION: u8 = 1;

/// What one worker's streams have for the council in one epoch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct News {
    /// With the stream that each comes from.
    pub marks: Vec<(String, Mark)>,
    pub notices: Vec<Notice>,
}

#[derive(Serialize, Deserialize)]
struct Saved<Trust> {
    trust: Trust,
    overseer: Option<Bytes>,
}

pub struct Council {
    pub trust: Trust,
    /// From this worker's streams.
    pub news: News,
    overseer: Option<Box<dyn Overseer>>,
    /// Actors whose standing or weight this epoch has changed.
    changed: BTreeSet<Actor>,
    pub is_first: bool,
}

impl Council {
    pub fn new(pipeline: &Pipeline, is_first: bool) -> Self {
        let overseer = pipeline.domain.overseer().filter(|_| is_first);
        Self { trust: Trust::default(), news: News::default(), overseer, changed: BTreeSet::new(), is_first }
    }

    pub fn save(&self) -> Bytes {
        let overseer = self.overseer.as_ref().map(|overseer| overseer.save().into());
        stored::encode_versioned(VERSION, &Saved { trust: &self.trust, overseer }).into()
    }

    pub fn restore(&mut self, saved: &[u8]) -> Result<(), StoredError> {
        let Saved { trust, overseer } = stored::decode_versioned("council", VERSION, saved)?;
        self.trust = trust;
        self.overseer.as_mut().zip(overseer).map_or(Ok(()), |(overseer, saved)| overseer.restore(&saved))
    }

    pub fn decree(&mut self, actor: Actor, standing: Standing, wall_time: Time) {
        if self.trust.decree(&actor, standing, wall_time) {
            self.changed.insert(actor);
        }
    }

    /// Takes every worker's news, and gives the records that follow from it.
    pub fn sit(&mut self, pipeline: &Pipeline, input: &Input, mut news: News) -> Vec<Record> {
        let mut records = Vec::new();
        // One stream's news comes from one worker, in order, and the sorts keep that order.
        news.marks.sort_by(|(one, mark), (other, later)| (mark.time, one).cmp(&(later.time, other)));
        news.notices.sort_by(|one, other| (one.time, &one.stream).cmp(&(other.time, &other.stream)));
        if let Some(rules) = &pipeline.governance {
            for (_, mark) in news.marks {
                let actor = mark.actor.clone();
                self.changed.extend(self.trust.mark(mark, rules).then_some(actor));
            }
            let changed = std::mem::take(&mut self.changed).into_iter().filter(|_| self.is_first);
            records.extend(changed.map(|actor| trust_record(pipeline, &self.trust.summary(&actor, rules))));
        }
        if let Some(overseer) = &mut self.overseer {
            let oversee = || overseer.oversee(&news.notices, input.sweep.then_some(input.wall_time), input.last);
            // A panic would recur on every restart.
            let alerts =
                catch_unwind(AssertUnwindSafe(oversee)).inspect_err(|_| self.overseer = pipeline.domain.overseer());
            records.extend(alerts.into_iter().flatten().map(|alert| alert_record(pipeline, alert)));
        }
        records
    }

    /// The present `trust` record of each of these actors, as a JSON array.
    pub fn describe<'a>(&self, pipeline: &Pipeline, actors: impl Iterator<Item = &'a str>) -> String {
        let rules = pipeline.governance.clone().unwrap_or_default();
        let records = actors.map(|actor| trust_record(pipeline, &self.trust.summary(actor, &rules)).json);
        format!("[{}]", Vec::from_iter(records).join(","))
    }

    /// How many actors have each of [`Standing::ALL`].
    pub fn census(&self, pipeline: &Pipeline) -> [u64; 3] {
        let mut census = [0; 3];
        if let Some(rules) = &pipeline.governance {
            self.trust.actors().for_each(|actor| census[self.trust.standing(actor, rules) as usize] += 1);
        }
        census
    }
}

fn trust_record(pipeline: &Pipeline, summary: &Summary) -> Record {
    let Summary { actor_id, standing, weight, time, revision, .. } = *summary;
    let id = derive_id(&[pipeline.name.as_bytes(), actor_id.as_bytes(), b"trust", &revision.to_be_bytes()]);
    let sentence = match standing {
        Standing::Probation => format!("{actor_id} is on probation, with weight {weight:.2}."),
        Standing::Trusted => format!("{actor_id} is trusted, with weight {weight:.2}."),
        Standing::Excluded => format!("{actor_id} is excluded: nothing of its counts until an operator reinstates it."),
    };
    let (r#type, pipeline) = (Kind::Trust.name(), &pipeline.name);
    let json = json!(Rating { r#type, id: &id, pipeline, account: summary, summary: sentence });
    Record { time, stream: String::new(), kind: Kind::Trust, id, json: json.to_string() }
}

fn alert_record(pipeline: &Pipeline, alert: FleetAlert) -> Record {
    let FleetAlert { name, state, onset, fired, time, details } = alert;
    let (subject, kind) = (Subject::new(pipeline, &name, time), AlertKind::Fleet);
    let summary = details.get("summary").and_then(|summary| summary.as_str()).unwrap_or_default().to_owned();
    let body = json!(Alert { kind, state, onset, warming_up: false, cause: details, summary });
    subject.record(Kind::Alert(kind, state), Subject { time: fired, ..subject }.id("fleet"), body)
}
