//! What one Alertmanager is to be sent: changes as they come, and all that is firing in rounds.

use std::collections::BTreeMap;
use std::ops::Bound;

use driftline_operators::time::Time;

use super::board::Notice;

/// Of changes, and again of a round, in one request. So neither waits for the other.
const MOST_AT_ONCE: usize = 256;

/// An episode's id and its `verdict` label.
type Key = (String, String);

fn key(notice: &Notice) -> Key {
    (notice.episode.alert.id.clone(), notice.episode.label().into())
}

#[derive(Default)]
pub struct Agenda {
    firing: BTreeMap<Key, Notice>,
    /// With when each came.
    changes: BTreeMap<Key, (Notice, Time)>,
    /// Where the round goes on, if one is under way.
    round: Option<Bound<Key>>,
}

pub struct Batch {
    changes: Vec<(Notice, Time)>,
    repeats: Vec<Notice>,
    /// Where its part of the round ends, unless the round ends with it.
    last: Option<Key>,
}

impl Batch {
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.changes.iter().map(|(notice, _)| notice).chain(&self.repeats)
    }
}

impl Agenda {
    pub fn add(&mut self, notice: Notice, now: Time) {
        let key = key(&notice);
        match notice.ending {
            None => self.firing.insert(key.clone(), notice.clone()),
            Some(_) => self.firing.remove(&key),
        };
        self.changes.insert(key, (notice, now));
    }

    pub fn backlog(&self) -> usize {
        self.changes.len()
    }

    /// A round that is under way goes on, or the last alerts of a slow one would never be reached.
    pub fn begin_round(&mut self) {
        self.round.get_or_insert(Bound::Unbounded);
    }

    /// A round with nothing firing gives an empty batch, which shows whether the target is there.
    pub fn next_batch(&self) -> Option<Batch> {
        let round = self.round.iter().flat_map(|from| self.firing.range((from.clone(), Bound::Unbounded)));
        let repeats = Vec::from_iter(round.take(MOST_AT_ONCE).map(|(_, notice)| notice.clone()));
        let last = repeats.get(MOST_AT_ONCE - 1).map(key);
        let changes = self.changes.values().take(MOST_AT_ONCE).cloned().collect();
        (self.round.is_some() || !self.changes.is_empty()).then_some(Batch { changes, repeats, last })
    }

    /// A change that came while the batch was on its way stays.
    pub fn finish(&mut self, batch: Batch) {
        for change in batch.changes {
            let key = key(&change.0);
            if self.changes.get(&key) == Some(&change) {
                self.changes.remove(&key);
            }
        }
        self.round = batch.last.map(Bound::Excluded);
    }

    /// The target may have restarted and forgotten everything. Endings from before `expired` need no telling.
    pub fn fail(&mut self, expired: Time) {
        self.round = Some(Bound::Unbounded);
        self.changes.retain(|_, (notice, came)| notice.ending.is_none() || *came >= expired);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use driftline_operators::record::AlertState;

    use super::super::board::Episode;
    use super::super::board::tests::alert;
    use super::*;

    fn notice(number: usize, is_over: bool) -> Notice {
        let episode = Episode { alert: alert(&number.to_string(), AlertState::Firing), since: 0, verdict: None };
        Notice { episode: episode.into(), ending: is_over.then(String::new) }
    }

    fn deliver(batch: &Batch, held: &mut BTreeSet<Key>) {
        for notice in batch.notices() {
            _ = if notice.ending.is_none() { held.insert(key(notice)) } else { held.remove(&key(notice)) };
        }
    }

    #[test]
    fn the_target_ends_up_with_what_is_firing_through_failures_and_restarts() {
        for seed in 1..=20_u64 {
            let mut state = seed;
            let mut below = |limit: usize| {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (state >> 33) as usize % limit
            };
            let (mut agenda, mut held, mut firing) = (Agenda::default(), BTreeSet::new(), BTreeSet::new());
            for _ in 0..20 {
                let batch = agenda.next_batch();
                for _ in 0..below(200) {
                    let notice = notice(below(900), below(4) == 0);
                    _ = if notice.ending.is_none() {
                        firing.insert(key(&notice))
                    } else {
                        firing.remove(&key(&notice))
                    };
                    agenda.add(notice, 0);
                }
                let Some(batch) = batch else { continue };
                let fate = below(6);
                deliver(&batch, &mut held);
                if fate == 0 {
                    held.clear();
                }
                if fate < 2 { agenda.fail(0) } else { agenda.finish(batch) }
            }
            while let Some(batch) = agenda.next_batch() {
                deliver(&batch, &mut held);
                agenda.finish(batch);
            }
            assert_eq!(held, firing, "seed {seed}");
        }
    }

    #[test]
    fn endings_do_not_pile_up_for_a_target_that_is_down() {
        let mut agenda = Agenda::default();
        (0..100).for_each(|number| agenda.add(notice(number, number > 0), number as Time));
        agenda.fail(90);
        assert_eq!(agenda.backlog(), 11);
    }
}
