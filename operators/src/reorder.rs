//! Puts one stream's readings in time order.
//!
//! A reading that follows the last at the usual cadence goes on at once, so order costs no latency. Only readings
//! after a hole wait: until it is filled, or until later ones show that the stream has really moved on. A wild
//! timestamp gets no such backing, and is dropped once the stream has carried on without it.
//!
//! Time cannot go back, so following a false jump makes every reading late until the true time catches up. The more a
//! jump puts at stake, the more readings must bear it out.

use std::collections::VecDeque;

use driftline_client::{Readings, Rows};
use serde::{Deserialize, Serialize};

use crate::cadence::Cadence;
use crate::time::{DAY, Time};

/// More than this many waiting readings end the wait.
const CAPACITY: usize = 256;
/// A reading that is still far ahead after this many deliveries have gone past it is wild.
const OVERTAKINGS: u32 = 3;
/// A reading this far behind the wall clock is history, and one this far ahead is wild.
const PRESENT: Time = DAY;
/// Each reading after a jump vouches for this many that the jump puts at stake.
const STAKE_PER_WITNESS: Time = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped {
    pub time: Time,
    /// For a late or repeated reading, the time that the stream had reached. `None` for a wild one.
    pub behind: Option<Time>,
    /// It came in an earlier delivery.
    pub was_held: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Held {
    time: Time,
    values: Box<[f64]>,
    delivery: u64,
    overtaken: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reorder {
    held: VecDeque<Held>,
    deliveries: u64,
    /// The time and delivery of the last reading to go on.
    last: Option<(Time, u64)>,
    /// The last delivery that had a late reading, which speaks against any jump.
    #[serde(default)]
    last_late: u64,
    cadence: Cadence,
}

impl Reorder {
    /// Takes one message's readings, and appends to `ready` all that can go on.
    pub fn deliver(&mut self, readings: Rows, wall_time: Time, allowance: Time, ready: &mut Readings) -> Vec<Dropped> {
        self.deliveries += 1;
        let (before, mut dropped) = (self.last, Vec::new());
        for (time, values) in readings.iter() {
            let place = self.held.partition_point(|held| held.time < time);
            let mut drop = |behind| dropped.push(Dropped { time, behind, was_held: false });
            match self.last {
                Some((reached, _)) if time <= reached => {
                    self.last_late = self.deliveries;
                    self.cadence.forget_gaps();
                    drop(Some(reached));
                }
                Some((reached, _)) if time > reached.max(wall_time) + PRESENT => drop(None),
                _ if self.held.get(place).is_some_and(|held| held.time == time) => drop(Some(time)),
                _ if place == 0 && self.is_next(time) => self.release(time, values, self.deliveries, ready),
                _ => self
                    .held
                    .insert(place, Held { time, values: values.into(), delivery: self.deliveries, overtaken: 0 }),
            }
            self.release_while(ready, |this, first| this.is_next(first.time));
        }
        self.release_while(ready, |this, first| {
            this.is_next(first.time) || this.has_moved_on(first, allowance, wall_time)
        });

        if let Some((reached, latest)) = self.last.filter(|_| self.last != before) {
            self.held.retain_mut(|held| {
                held.overtaken += u32::from(held.delivery < latest && held.time > reached + allowance);
                let wild = held.overtaken >= OVERTAKINGS;
                dropped.extend(wild.then_some(Dropped { time: held.time, behind: None, was_held: true }));
                !wild
            });
        }
        dropped
    }

    /// Gives stored readings the channels that their domain has gained since, as missing values.
    pub fn widen(&mut self, channels: usize) {
        for held in self.held.iter_mut().filter(|held| held.values.len() < channels) {
            held.values = held.values.iter().copied().chain(std::iter::repeat(f64::NAN)).take(channels).collect();
        }
    }

    /// The time of the last reading to go on.
    pub fn reached(&self) -> Option<Time> {
        self.last.map(|(time, _)| time)
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Whether readings wait for a stream that has been quiet for too long to bear them out.
    pub fn is_overdue(&self, quiet: Time, wall_time: Time) -> bool {
        let mut cadence = self.cadence;
        if self.last.is_none() {
            self.held.iter().zip(self.held.iter().skip(1)).for_each(|(a, b)| cadence.observe(b.time - a.time));
        }
        cadence.has_missed_several(quiet) && self.held.front().is_some_and(|first| self.is_credible(first, wall_time))
    }

    /// Ends the wait, except for readings that may be wild.
    pub fn give_up(&mut self, wall_time: Time, ready: &mut Readings) {
        self.release_while(ready, |this, first| this.is_credible(first, wall_time));
    }

    fn is_credible(&self, first: &Held, wall_time: Time) -> bool {
        first.time <= wall_time && self.at_stake(first, wall_time) <= PRESENT
    }

    /// How long honest readings would be late for, if `first` went on and its time was false.
    fn at_stake(&self, first: &Held, wall_time: Time) -> Time {
        let is_live = first.time > wall_time - PRESENT;
        self.reached().map_or(0, |reached| first.time - if is_live { reached.max(wall_time) } else { reached })
    }

    /// Ends every wait.
    pub fn flush(&mut self, ready: &mut Readings) {
        self.release_while(ready, |_, _| true);
    }

    fn release_while(&mut self, ready: &mut Readings, may_go: impl Fn(&Self, &Held) -> bool) {
        while self.held.front().is_some_and(|first| may_go(self, first))
            && let Some(Held { time, values, delivery, .. }) = self.held.pop_front()
        {
            self.release(time, &values, delivery, ready);
        }
    }

    fn release(&mut self, time: Time, values: &[f64], delivery: u64, ready: &mut Readings) {
        if let Some((last, _)) = self.last.replace((time, delivery)) {
            self.cadence.observe(time - last);
        }
        ready.push(time, values);
    }

    fn is_next(&self, time: Time) -> bool {
        let cadence = self.cadence.usual();
        self.last.is_some_and(|(last, _)| time - last <= cadence + cadence / 2)
    }

    /// Whether the hole before `first` has had its chance to be filled.
    fn has_moved_on(&self, first: &Held, allowance: Time, wall_time: Time) -> bool {
        if self.held.len() > CAPACITY {
            return true;
        }
        // Only what came after the stream was last heard on this side of the hole bears it out. A message cannot vouch
        // for a hole before itself, as the one that fills it may be next.
        let since = match self.last {
            None => 0,
            Some((_, last)) if last == first.delivery => last,
            Some((_, last)) => last.max(first.delivery) + 1,
        };
        let witnesses = || self.held.iter().skip(1).filter(|held| held.delivery >= since);
        // One may be wild itself. So may a few, which can span any length of time, so the stake is set against a count.
        let has_waited = witnesses().filter(|witness| witness.time - first.time >= allowance).nth(1).is_some();
        let count = witnesses().filter(|witness| witness.delivery >= self.last_late).count() as Time;
        let cadence = self.cadence.usual();
        has_waited
            && (cadence == 0 || cadence.saturating_mul(STAKE_PER_WITNESS * count) >= self.at_stake(first, wall_time))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::time::{MINUTE, YEAR};

    const WILD: Time = 5_000_000;

    /// Minutes in; minutes that went on without a flush, and minutes dropped, out.
    fn run(messages: &[Vec<Time>], wall_time: Time) -> (Vec<Time>, Vec<Time>) {
        let (mut reorder, mut ready, mut dropped) = (Reorder::default(), Readings::default(), Vec::new());
        for minutes in messages {
            let times = minutes.iter().map(|minute| minute * MINUTE).collect();
            let readings = Readings { times, values: minutes.iter().map(|minute| *minute as f64).collect() };
            dropped.extend(reorder.deliver(readings.rows(), wall_time, 30 * MINUTE, &mut ready));
        }
        assert!(ready.iter().all(|(time, values)| time == values[0] as Time * MINUTE));
        (
            ready.times.iter().map(|time| time / MINUTE).collect(),
            dropped.iter().map(|dropped| dropped.time / MINUTE).collect(),
        )
    }

    /// After an hour of readings ten minutes apart, one to a message.
    fn after_an_hour(minutes: &[Time], wall_time: Time) -> (Vec<Time>, Vec<Time>) {
        let messages: Vec<_> = (0..=60).step_by(10).chain(minutes.iter().copied()).map(|minute| vec![minute]).collect();
        let (ready, dropped) = run(&messages, wall_time);
        (ready[7..].to_vec(), dropped)
    }

    #[test]
    fn handles_each_kind_of_disorder() {
        type Minutes<'a> = &'a [Time];
        let cases: [(&str, Minutes, Minutes, Minutes); 8] = [
            ("in order: no wait", &[70, 80], &[70, 80], &[]),
            ("swapped", &[80, 90, 70], &[70, 80, 90], &[]),
            ("a hole waits", &[80, 90], &[], &[]),
            ("then is given up", &[80, 90, 100, 110, 120, 70], &[80, 90, 100, 110, 120], &[70]),
            ("repeated times", &[70, 70, 90, 90, 80], &[70, 80, 90], &[70, 90]),
            ("wild past", &[-WILD, 70], &[70], &[-WILD]),
            ("wild future", &[WILD, 70, 80, 90], &[70, 80, 90], &[WILD]),
            ("wild now and then", &[WILD, 70, WILD + 99, 80, WILD + 999, 90], &[70, 80, 90], &[WILD]),
        ];
        for (name, input, ready, dropped) in cases {
            assert_eq!(after_an_hour(input, 100 * YEAR), (ready.to_vec(), dropped.to_vec()), "{name}");
        }
    }

    #[test]
    fn a_clock_that_jumps_past_the_present_is_not_followed() {
        let wild: Vec<_> = (0..20).map(|step| WILD + 10 * step).collect();
        assert_eq!(after_an_hour(&[&wild[..], &[70]].concat(), 60 * MINUTE), (vec![70], wild));
    }

    #[test]
    fn a_day_of_old_readings_with_the_wrong_year_strands_nothing() {
        let wild: Vec<_> = (0..144).map(|step| WILD + 10 * step).collect();
        assert_eq!(after_an_hour(&[&wild[..], &[70, 80, 90]].concat(), 100 * YEAR), (vec![70, 80, 90], wild));
    }

    #[test]
    fn a_wild_first_reading_strands_nothing() {
        let messages: Vec<_> = [WILD].into_iter().chain((0..100).step_by(10)).map(|minute| vec![minute]).collect();
        assert_eq!(run(&messages, 100 * YEAR), ((0..100).step_by(10).collect(), vec![WILD]));
    }

    #[test]
    fn whole_messages_may_swap_or_be_wild() {
        let day = |start: Time| (0..24).map(|hour| start + 60 * hour).collect::<Vec<_>>();
        let (ready, dropped) = run(&[0, 2880, 1440, WILD, 4320, 5760, 7200].map(day), 100 * YEAR);
        assert_eq!((ready, dropped), ((0..144).map(|hour| 60 * hour).collect(), day(WILD)));
    }

    #[test]
    fn ordered_input_loses_nothing_however_irregular() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(4);
        for longest_message in [1, 3, 50] {
            let mut minute = 0;
            let mut message = || {
                let count = rng.random_range(1..=longest_message);
                let step = |_| {
                    minute += 1 << rng.random_range(0..13);
                    minute
                };
                (0..count).map(step).collect::<Vec<Time>>()
            };
            let messages: Vec<_> = (0..500).map(|_| message()).collect();
            let (ready, dropped) = run(&messages, 100 * YEAR);
            assert_eq!(dropped, [0; 0]);
            let sent = messages.concat();
            assert!(sent.starts_with(&ready) && ready.len() + CAPACITY >= sent.len());
        }
    }

    #[test]
    fn a_live_stream_is_followed_across_an_outage_without_delay() {
        let back: Vec<_> = (0..5).map(|step| WILD + 10 * step).collect();
        assert_eq!(after_an_hour(&back, (WILD + 40) * MINUTE), (back, vec![]));
    }

    #[test]
    fn scattered_wild_timestamps_do_not_vouch_for_each_other() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(5);
        let (mut messages, mut honest) = (Vec::new(), 0);
        for minute in (0..600_000).step_by(3) {
            if rng.random_ratio(1, 25) {
                messages.push(vec![minute + (1 << rng.random_range(4..24))]);
            } else if rng.random_ratio(1, 4) {
                messages.push(vec![minute]);
                honest += 1;
            }
        }
        let (ready, _) = run(&messages, 100 * YEAR);
        let kept = ready.iter().filter(|minute| *minute % 3 == 0).count();
        assert!(kept > honest * 97 / 100, "{kept} of {honest}");
    }
}
