//! Another CPU or build may round differently, so that a re-run crosses a threshold where the first run did not.
//! What was committed stands, and this works out the records that bring consumers and the engine back in step.

use std::collections::{BTreeMap, BTreeSet};

use driftline_operators::record::{AlertState, Closure, Kind, Record};
use driftline_operators::time::Time;
use serde::Deserialize;

use super::ledger::{AlertNote, Fact, Ledger};

struct Episode {
    note: AlertNote,
    resolved: Option<Time>,
    /// Its alerts and jobs in epochs that came out differently.
    held: Vec<Record>,
}

impl Episode {
    fn overlaps(&self, other: &Self) -> bool {
        let (a, b) = (&self.note, &other.note);
        (&a.pipeline, &a.stream, a.kind) == (&b.pipeline, &b.stream, b.kind)
            && self.resolved.is_none_or(|end| b.onset <= end)
            && other.resolved.is_none_or(|end| a.onset <= end)
    }
}

/// By id.
#[derive(Default)]
struct Episodes(BTreeMap<String, Episode>);

impl Episodes {
    fn add(&mut self, note: AlertNote) -> &mut Episode {
        let resolved = (note.state == AlertState::Resolved).then_some(note.time);
        let episode = self.0.entry(note.id.clone()).or_insert(Episode { note, resolved, held: Vec::new() });
        episode.resolved = resolved;
        episode
    }
}

/// The episodes since a snapshot, as they were published and as the re-run found them.
#[derive(Default)]
pub struct Rerun {
    published: Episodes,
    found: Episodes,
}

impl Rerun {
    pub fn from_snapshot(ledger: &Ledger) -> Self {
        let mut rerun = Self::default();
        for note in ledger.firing.values() {
            let own = ledger.published_as.iter().find(|(_, published)| **published == note.id);
            rerun.found.add(AlertNote { id: own.map_or(&note.id, |(own, _)| own).clone(), ..note.clone() });
            rerun.published.add(note.clone());
        }
        rerun
    }

    pub fn observe(&mut self, facts: Vec<Fact>, found: impl Iterator<Item = Record>, diverged: bool) {
        #[derive(Deserialize)]
        struct Job {
            alert_id: String,
        }
        for fact in facts {
            if let Fact::Alert(note) = fact {
                self.published.add(note);
            }
        }
        for record in found {
            let episode = match record.kind {
                Kind::Alert(..) => Some(self.found.add(AlertNote::of(&record))),
                Kind::Job if diverged => {
                    serde_json::from_str(&record.json).ok().and_then(|job: Job| self.found.0.get_mut(&job.alert_id))
                }
                _ => None,
            };
            if let Some(episode) = episode.filter(|_| diverged) {
                episode.held.push(record);
            }
        }
    }

    /// Gives the episodes that consumers never heard of, and closes those that only they know.
    pub fn reconcile(self, ledger: &mut Ledger) -> Vec<Record> {
        let (Self { published: Episodes(published), found: Episodes(found) }, mut records) = (self, Vec::new());
        let mut going_on = BTreeSet::new();
        for (id, episode) in &found {
            let known = published.get(ledger.published_as.get(id).unwrap_or(id));
            let alike = || {
                let unmatched = published.values().filter(|other| !found.contains_key(&other.note.id));
                unmatched.filter(|other| other.overlaps(episode)).max_by_key(|other| other.resolved.is_none())
            };
            match known.or_else(alike) {
                None => records.extend(episode.held.iter().cloned()),
                Some(twin) if episode.resolved.is_none() => {
                    going_on.insert(&twin.note.id);
                    ledger.published_as.extend((twin.note.id != *id).then(|| (id.clone(), twin.note.id.clone())));
                }
                Some(_) => {}
            }
        }
        let abandoned = ledger.firing.values().filter(|note| !going_on.contains(&note.id));
        abandoned.map(|note| note.closing(Closure::Reconciled)).chain(records).collect()
    }
}

#[cfg(test)]
mod tests {
    use driftline_client::SecretKey;
    use driftline_operators::domain::AlertKind;
    use driftline_operators::record::AlertState::{Firing, Resolved};
    use driftline_operators::record::{Alert, Cause, Subject};

    use super::*;

    /// An id's letter, its state, and the times of its onset and of this record.
    type Sketch = (char, AlertState, Time, Time);

    fn records(sketches: &[Sketch]) -> Vec<Record> {
        let record = |&(id, state, onset, time): &Sketch| {
            let subject = Subject { pipeline: "p", stream: "s", time, attested: true, model: "m" };
            let cause = Cause::Jsd { score: 1.0, threshold: 0.5 };
            Alert::record(&subject, id.to_string().repeat(32), AlertKind::Regime, state, onset, false, cause)
        };
        sketches.iter().map(record).collect()
    }

    /// What consumers hear after a restart.
    fn heard(published: &[Sketch], found: &[Sketch], later: &[Sketch]) -> Vec<(char, AlertState)> {
        let (mut ledger, key) = (Ledger::default(), SecretKey::from_seed([1; 32]).public_key());
        let mut rerun = Rerun::from_snapshot(&ledger);
        rerun.observe(ledger.admit(&mut records(published), &key), records(found).into_iter(), true);
        let mut heard = [rerun.reconcile(&mut ledger), records(later)].concat();
        ledger.admit(&mut heard, &key);
        assert!(ledger.firing.is_empty() && ledger.published_as.is_empty());
        heard.iter().map(AlertNote::of).map(|note| (note.id.chars().next().unwrap(), note.state)).collect()
    }

    #[test]
    fn consumers_hear_of_each_episode_once_and_of_its_end() {
        let (a_fired, a_ended) = (('a', Firing, 0, 1), ('a', Resolved, 0, 9));
        let (b_fired, b_ended) = (('b', Firing, 1, 2), ('b', Resolved, 1, 9));
        assert_eq!(heard(&[a_fired], &[a_fired], &[a_ended]), [('a', Resolved)], "the same");
        assert_eq!(heard(&[a_fired], &[b_fired], &[b_ended]), [('a', Resolved)], "found a moment later");
        assert_eq!(heard(&[a_fired], &[], &[]), [('a', Resolved)], "not found");
        assert_eq!(heard(&[a_fired], &[a_fired, a_ended], &[]), [('a', Resolved)], "ended sooner");
        assert_eq!(heard(&[a_fired, a_ended], &[a_fired], &[a_ended]), [], "ends later");
        assert_eq!(heard(&[a_fired, a_ended], &[b_fired, b_ended], &[]), [], "over, under either id");
        assert_eq!(heard(&[], &[b_fired], &[b_ended]), [('b', Firing), ('b', Resolved)], "never published");
        let apart = [('c', Firing, 20, 21), ('c', Resolved, 20, 25)];
        assert_eq!(heard(&[a_fired, a_ended], &apart, &[]), [('c', Firing), ('c', Resolved)], "another episode");
    }
}
