//! Counts streams by severity and keeps one page of them, in one pass and in memory that does not grow with the fleet.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    SensorFault,
    Physical,
    /// It has no verdict, or an inconclusive one.
    Unexplained,
    Silent,
    /// Muted or quarantined.
    Unwatched,
    Normal,
}

impl Severity {
    pub const ALL: [Self; 6] =
        [Self::SensorFault, Self::Physical, Self::Unexplained, Self::Silent, Self::Unwatched, Self::Normal];
}

/// Where a stream stands in the list. Its fields are in the order that the list is sorted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub severity: Severity,
    pub stream: String,
    pub pipeline: String,
}

impl Place {
    fn key(&self) -> (Severity, &str, &str) {
        (self.severity, &self.stream, &self.pipeline)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub place: Place,
    /// On the wall clock: when its alert was published, or else when it was last heard.
    pub time: Option<Time>,
    pub note: String,
}

/// Which streams a viewer wants listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sieve {
    pub pipeline: Option<String>,
    /// Part of a name, in either ASCII case.
    pub search: String,
    pub severity: Option<Severity>,
    /// The last of the page before.
    pub after: Option<Place>,
}

impl Sieve {
    pub fn takes_pipeline(&self, pipeline: &str) -> bool {
        self.pipeline.as_ref().is_none_or(|wanted| wanted == pipeline)
    }

    fn takes(&self, severity: Severity, stream: &str) -> bool {
        let search = self.search.as_bytes();
        self.severity.is_none_or(|wanted| wanted == severity)
            && (search.is_empty() || stream.as_bytes().windows(search.len()).any(|it| it.eq_ignore_ascii_case(search)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    /// For each of [`Severity::ALL`], whatever the search.
    pub counts: [u64; 6],
    /// Those that the sieve takes: on earlier pages, and from this one on.
    pub earlier: u64,
    pub onward: u64,
    pub rows: BTreeSet<Row>,
}

impl Census {
    pub const PAGE: usize = 50;

    /// `describe` gives the row's time and note, and is called only if it may be on the page.
    pub fn add(
        &mut self,
        sieve: &Sieve,
        key @ (severity, stream, pipeline): (Severity, &str, &str),
        describe: impl FnOnce() -> (Option<Time>, String),
    ) {
        self.counts[severity as usize] += 1;
        if !sieve.takes(severity, stream) {
            return;
        }
        if sieve.after.as_ref().is_some_and(|after| key <= after.key()) {
            return self.earlier += 1;
        }
        self.onward += 1;
        if self.rows.len() < Self::PAGE || self.rows.last().is_some_and(|last| key < last.place.key()) {
            let (time, note) = describe();
            self.list(Row { place: Place { severity, stream: stream.into(), pipeline: pipeline.into() }, time, note });
        }
    }

    /// Takes in a census of other streams.
    pub fn absorb(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(sum, more)| *sum += more);
        (self.earlier, self.onward) = (self.earlier + other.earlier, self.onward + other.onward);
        other.rows.into_iter().for_each(|row| self.list(row));
    }

    fn list(&mut self, row: Row) {
        self.rows.insert(row);
        if self.rows.len() > Self::PAGE {
            self.rows.pop_last();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn pages_from_several_workers_add_up_to_the_sorted_list() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let place = |number: usize| Place {
            severity: Severity::ALL[rng.random_range(0..6)],
            stream: format!("Gauge-{}", number / 2),
            pipeline: ["tide", "river"][number % 2].into(),
        };
        let fleet = Vec::from_iter((0..1000).map(place));
        for (search, severity) in [("", None), ("gAUGE-1", None), ("2", Some(Severity::Silent)), ("é", None)] {
            let (mut sieve, mut listed) = (Sieve { search: search.into(), severity, ..Sieve::default() }, Vec::new());
            let is_wanted = |place: &&Place| {
                place.stream.to_lowercase().contains(&search.to_lowercase())
                    && severity.is_none_or(|severity| severity == place.severity)
            };
            let wanted = BTreeSet::from_iter(fleet.iter().filter(is_wanted).cloned());
            loop {
                let mut whole = Census::default();
                for share in fleet.chunks(300) {
                    let mut part = Census::default();
                    share.iter().for_each(|place| part.add(&sieve, place.key(), Default::default));
                    whole.absorb(part);
                }
                assert_eq!(whole.counts.iter().sum::<u64>(), 1000);
                assert_eq!(
                    [whole.earlier, whole.onward],
                    [listed.len(), wanted.len() - listed.len()].map(|n| n as u64)
                );
                assert_eq!(whole.rows.len(), Census::PAGE.min(whole.onward as usize));
                let Some(last) = whole.rows.last() else { break };
                sieve.after = Some(last.place.clone());
                listed.extend(whole.rows.into_iter().map(|row| row.place));
            }
            assert_eq!(listed, Vec::from_iter(wanted));
        }
    }
}
