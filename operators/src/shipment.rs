//! Admitted entries on their way to the worker that owns their streams. They travel in columns, so that an entry
//! costs no allocation and is not moved.

use driftline_client::{Digest, Link, Rows};
use serde::{Deserialize, Serialize};

use crate::governance::Actor;
use crate::governance::said::Said;

/// What a message has and a table's row has not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The actor whose signature was verified.
    pub signed: Option<(Actor, Link)>,
    pub is_witness: bool,
    /// For the stream's Merkle tree.
    pub leaf: Option<Digest>,
    pub said: Option<Box<Said>>,
}

pub struct Delivery<'a> {
    /// The index in the epoch's feed.
    pub entry: u32,
    pub partition: i32,
    pub stream: &'a str,
    pub readings: Rows<'a>,
    pub provenance: Provenance,
}

/// An entry, and how much of each column is its own.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Label {
    entry: u32,
    partition: i32,
    name_bytes: u32,
    times: u32,
    values: u32,
    has_provenance: bool,
    is_withdrawn: bool,
}

/// One worker's share of one pipeline's feed, as far as it is for the worker `to`, in the order of the feed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shipment {
    /// An index into the epoch's pipelines.
    pub pipeline: usize,
    pub to: usize,
    labels: Vec<Label>,
    names: String,
    times: Vec<i64>,
    values: Vec<f64>,
    provenances: Vec<Provenance>,
}

/// Where an entry is in its shipment.
#[derive(Clone, Copy)]
pub struct Place {
    label: u32,
    name: u32,
}

impl Shipment {
    pub fn new(pipeline: usize, to: usize, entries: usize) -> Self {
        Self { pipeline, to, labels: Vec::with_capacity(entries), ..Self::default() }
    }

    pub fn push(&mut self, Delivery { entry, partition, stream, readings, provenance }: Delivery) -> Place {
        let place = Place { label: self.labels.len() as u32, name: self.names.len() as u32 };
        let [name_bytes, times, values] =
            [stream.len(), readings.times.len(), readings.values.len()].map(|count| count as u32);
        let has_provenance = provenance.leaf.is_some();
        self.labels.push(Label { entry, partition, name_bytes, times, values, has_provenance, is_withdrawn: false });
        self.names.push_str(stream);
        self.times.extend_from_slice(readings.times);
        self.values.extend_from_slice(readings.values);
        if has_provenance {
            self.provenances.reserve(self.labels.capacity().saturating_sub(self.provenances.len()));
            self.provenances.push(provenance);
        }
        place
    }

    /// The entry will not be delivered. Gives its index in the feed, and its stream.
    pub fn withdraw(&mut self, place: Place) -> (u32, &str) {
        let label = &mut self.labels[place.label as usize];
        label.is_withdrawn = true;
        (label.entry, &self.names[place.name as usize..][..label.name_bytes as usize])
    }

    /// Shares do not overlap, so this puts shipments back in the order of the feed.
    pub fn first_entry(&self) -> Option<u32> {
        self.labels.first().map(|label| label.entry)
    }

    pub fn unload(self, mut take: impl FnMut(Delivery)) {
        let (mut names, mut times, mut values) = (&self.names[..], &self.times[..], &self.values[..]);
        let mut provenances = self.provenances.into_iter();
        for label in self.labels {
            let (stream, mut readings);
            readings = Rows::default();
            (stream, names) = names.split_at(label.name_bytes as usize);
            (readings.times, times) = times.split_at(label.times as usize);
            (readings.values, values) = values.split_at(label.values as usize);
            let provenance = if label.has_provenance { provenances.next() } else { None }.unwrap_or_default();
            if !label.is_withdrawn {
                take(Delivery { entry: label.entry, partition: label.partition, stream, readings, provenance });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use driftline_client::Readings;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn gives_back_what_a_plain_list_would() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let (mut shipment, mut kept, mut doomed) = (Shipment::new(0, 0, 10), Vec::new(), Vec::new());
        for entry in 0..500 {
            let (stream, mut readings) = ("é".repeat(rng.random_range(1..9)), Readings::default());
            (0..rng.random_range(0..4)).for_each(|_| readings.push(rng.random(), &rng.random::<[f64; 3]>()));
            let leaf = rng.random_bool(0.5).then(|| rng.random());
            let provenance = Provenance { leaf, ..Provenance::default() };
            let place =
                shipment.push(Delivery { entry, partition: 1, stream: &stream, readings: readings.rows(), provenance });
            if rng.random_bool(0.3) {
                doomed.push((place, entry, stream));
            } else {
                kept.push((entry, stream, readings, leaf));
            }
        }
        for (place, entry, stream) in doomed {
            assert_eq!(shipment.withdraw(place), (entry, &stream[..]));
        }
        let mut unloaded = Vec::new();
        shipment.unload(|it| unloaded.push((it.entry, it.stream.to_owned(), it.readings.into(), it.provenance.leaf)));
        assert_eq!(unloaded, kept);
    }
}
