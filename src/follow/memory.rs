//! What a follower knows of the readings that it has taken, so that it takes none twice.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use driftline_operators::keep;
use driftline_operators::time::{MILLISECOND, MINUTE, SECOND, Time};
use serde::{Deserialize, Serialize};

/// Several times what can be stored while its acknowledgements are still on their way to the broker.
const RECEIPTS: usize = 4096;
/// Past this many, streams are forgotten after a minute.
const MOST_STREAMS: usize = 250_000;
/// A list of aircraft rounds the age of a report, so its time wavers from one list to the next.
const SAME_REPORT: Time = 200 * MILLISECOND;
/// How long a reading that comes one channel at a time waits for the others.
const JOIN_WINDOW: Time = SECOND;

/// A reading that comes one channel at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    pub time: Time,
    /// By name, since the config may change before it is whole.
    pub values: BTreeMap<String, Option<f64>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Place {
    latest: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    partial: Option<Partial>,
    /// By the wall clock.
    #[serde(skip)]
    heard: Time,
}

/// A part of a [`Memory`], as it is stored. Later notes replace earlier ones.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    places: BTreeMap<String, Place>,
    receipts: Vec<u64>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.receipts.is_empty()
    }
}

#[derive(Default)]
pub struct Memory {
    places: BTreeMap<String, Place>,
    receipts: VecDeque<u64>,
    /// The streams that have a partial reading.
    joining: BTreeSet<String>,
    changed: BTreeSet<String>,
    new_receipts: Vec<u64>,
}

impl Memory {
    pub fn recall(&mut self, notes: Notes, now: Time) {
        for (stream, place) in notes.places {
            if place.partial.is_some() {
                self.joining.insert(stream.clone());
            } else {
                self.joining.remove(&stream);
            }
            self.places.insert(stream, Place { heard: now, ..place });
        }
        notes.receipts.into_iter().for_each(|receipt| keep(&mut self.receipts, receipt, RECEIPTS));
    }

    /// What is new since this was last called.
    pub fn changes(&mut self) -> Notes {
        let changed = std::mem::take(&mut self.changed).into_iter();
        let places = changed.filter_map(|stream| self.places.get(&stream).cloned().map(|place| (stream, place)));
        Notes { places: places.collect(), receipts: std::mem::take(&mut self.new_receipts) }
    }

    pub fn everything(&self) -> Notes {
        Notes { places: self.places.clone(), receipts: self.receipts.iter().copied().collect() }
    }

    pub fn latest(&self, stream: &str) -> Option<Time> {
        self.places.get(stream)?.latest
    }

    pub fn hear(&mut self, stream: &str, now: Time) {
        self.places.entry(stream.into()).or_default().heard = now;
    }

    fn change(&mut self, stream: &str, now: Time) -> &mut Place {
        self.changed.insert(stream.into());
        let place = self.places.entry(stream.into()).or_default();
        place.heard = now;
        place
    }

    /// Whether a polled reading is new, in which case it is now the stream's latest.
    pub fn advance(&mut self, stream: &str, time: Time, now: Time) -> bool {
        // One time in the future must not hide the readings until then.
        let is_new = self
            .latest(stream)
            .is_none_or(|latest| (time - latest).abs() > SAME_REPORT && (time > latest || latest > now + MINUTE));
        if is_new {
            self.change(stream, now).latest = Some(time);
        } else {
            self.hear(stream, now);
        }
        is_new
    }

    /// A time for a reading that states none. No two of a stream are the same, as the engine would drop one.
    pub fn date(&mut self, stream: &str, now: Time) -> Time {
        let latest = &mut self.change(stream, now).latest;
        let time = latest.filter(|latest| (now..now + SECOND).contains(latest)).map_or(now, |latest| latest + 1);
        *latest.insert(time)
    }

    /// Adds a value to the stream's partial reading or, if it cannot be part of that, begins another and gives the old.
    pub fn join(&mut self, stream: &str, time: Option<Time>, channel: &str, value: f64, now: Time) -> Option<Partial> {
        let fits =
            |partial: &Partial| !partial.values.contains_key(channel) && time.is_none_or(|time| time == partial.time);
        let (mut partial, ended) = match self.change(stream, now).partial.take() {
            Some(partial) if fits(&partial) => (partial, None),
            ended => (Partial { time: time.unwrap_or_else(|| self.date(stream, now)), values: BTreeMap::new() }, ended),
        };
        partial.values.insert(channel.into(), (!value.is_nan()).then_some(value));
        self.change(stream, now).partial = Some(partial);
        self.joining.insert(stream.into());
        ended
    }

    /// Gives up the partial readings that have all their `channels`, or have waited long enough for more.
    pub fn joined(&mut self, channels: usize, now: Time) -> Vec<(String, Partial)> {
        let mut joined = Vec::new();
        self.joining.retain(|stream| {
            let Some(Place { partial, heard, .. }) = self.places.get_mut(stream) else { return false };
            let has_waited = !(0..JOIN_WINDOW).contains(&(now - *heard));
            if let Some(whole) = partial.take_if(|partial| has_waited || partial.values.len() >= channels) {
                self.changed.insert(stream.clone());
                joined.push((stream.clone(), whole));
            }
            partial.is_some()
        });
        joined
    }

    pub fn has_receipt(&self, receipt: u64) -> bool {
        self.receipts.contains(&receipt)
    }

    pub fn add_receipt(&mut self, receipt: u64) {
        self.new_receipts.push(receipt);
        keep(&mut self.receipts, receipt, RECEIPTS);
    }

    /// Forgets the streams that have not been heard for `idle`, and names them.
    pub fn forget(&mut self, idle: Time, now: Time) -> Vec<String> {
        let idle = if self.places.len() > MOST_STREAMS { MINUTE } else { idle };
        let gone = self.places.extract_if(.., |_, place| place.partial.is_none() && now - place.heard > idle);
        gone.map(|(stream, _)| stream).collect()
    }
}

#[cfg(test)]
mod tests {
    use driftline_operators::time::{DAY, HOUR};

    use super::*;

    #[test]
    fn a_polled_reading_is_new_once_and_a_wild_time_hides_none() {
        let mut memory = Memory::default();
        let polled =
            [(10, true), (10, false), (11, false), (5, false), (20, true), (9000, true), (8999, false), (30, true)];
        for (tenths, is_new) in polled {
            assert_eq!(memory.advance("a", tenths * SECOND / 10, 3 * SECOND), is_new, "{tenths}");
        }
    }

    #[test]
    fn aircraft_that_come_and_go_take_bounded_memory_and_one_that_is_frozen_stays_known() {
        let mut memory = Memory::default();
        for minute in 0..2000 {
            let now = minute * MINUTE;
            assert!(memory.advance(&minute.to_string(), now, now));
            assert_eq!(memory.advance("frozen", 0, now), minute == 0);
            memory.forget(HOUR, now);
            assert!(memory.everything().places.len() <= 62);
        }
    }

    #[test]
    fn arrival_times_differ_and_follow_a_clock_that_is_set_back() {
        let mut memory = Memory::default();
        assert_eq!([HOUR, HOUR, HOUR + 1, 0].map(|now| memory.date("a", now)), [HOUR, HOUR + 1, HOUR + 2, 0]);
    }

    #[test]
    fn channels_are_joined_until_one_repeats_and_across_a_restart() {
        let partial = |time, values: &[(&str, f64)]| Partial {
            time,
            values: values.iter().map(|(name, value)| (name.to_string(), Some(*value))).collect(),
        };
        let mut memory = Memory::default();
        assert_eq!(memory.join("a", None, "flow", 1.0, 10), None);
        assert_eq!(memory.join("a", None, "heat", 2.0, 20), None);
        assert_eq!(memory.join("a", None, "flow", 3.0, 30), Some(partial(10, &[("flow", 1.0), ("heat", 2.0)])));

        let stored = serde_json::to_string(&memory.changes()).unwrap();
        let mut memory = Memory::default();
        memory.recall(serde_json::from_str(&stored).unwrap(), 40);
        assert_eq!(memory.join("a", Some(35), "heat", 4.0, 50), Some(partial(30, &[("flow", 3.0)])));
        assert_eq!(memory.joined(2, 60), []);
        assert_eq!(memory.joined(2, 50 + JOIN_WINDOW), [("a".into(), partial(35, &[("heat", 4.0)]))]);
        assert_eq!(memory.joined(2, DAY), []);
    }
}
