//! When to take a snapshot, and when input should wait for one.

use std::time::{Duration, Instant};

/// How much of the workers' time a restart may have to redo. A state that is slow to save is slow to load too, and gets
/// less, down to the lower limit.
const MOST_REWORK: Duration = Duration::from_secs(5);
const MOST_REWORK_OF_A_LARGE_STATE: Duration = Duration::from_secs(2);
/// While the engine is behind, it works at least this many times as long as a snapshot takes.
const WORK_PER_COST_WHEN_BEHIND: f64 = 1.5;
/// Slow storage must not hold up a backlog for longer.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// Written at once, even a small snapshot takes enough of the cores to delay live input. So at first it pauses.
const SPREAD_OVER: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(70);
/// How many intervals pass between snapshots of an engine that has no input.
const IDLE_INTERVALS: u32 = 12;
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Taken {
    finished: Instant,
    cost: Duration,
    /// The work that was done while it was being written.
    overlap: Duration,
    failed: bool,
}

#[derive(Default)]
pub struct Schedule {
    interval: Duration,
    /// `None` until the first has been taken, which is as soon as recovery ends.
    last: Option<Taken>,
    began: Option<Instant>,
    /// A backlog is waiting for the one under way.
    is_awaited: bool,
    /// Since the latest one began.
    rework: Duration,
    has_input: bool,
    under_way: usize,
}

impl Schedule {
    pub fn new(interval: Duration) -> Self {
        Self { interval, ..Self::default() }
    }

    pub fn count_epoch(&mut self, work: Duration, had_input: bool) {
        (self.rework, self.has_input) = (self.rework + work, self.has_input || had_input);
    }

    pub fn is_due(&self, is_behind: bool, now: Instant) -> bool {
        let is_old = |Taken { finished, cost, overlap, failed }| {
            let (age, rest) = (now - finished, cost.mul_f64(if is_behind { WORK_PER_COST_WHEN_BEHIND } else { 1.0 }));
            let most_rework = MOST_REWORK.saturating_sub(3 * cost).max(MOST_REWORK_OF_A_LARGE_STATE);
            match (failed, self.has_input) {
                (true, _) => age > RETRY_AFTER.min(self.interval),
                // The next one is of no use to a restart until it is finished.
                (_, true) => age > self.interval || self.rework + overlap > most_rework && age > rest,
                (_, false) => age > IDLE_INTERVALS * self.interval,
            }
        };
        self.under_way == 0 && self.last.is_none_or(is_old)
    }

    /// A backlog would change every stream, so each would be copied, and it would leave the writer no time.
    pub fn holds_up_backlog(&mut self, now: Instant) -> bool {
        self.is_awaited = true;
        self.under_way > 0 && self.began.is_some_and(|began| now - began < LONGEST_WAIT)
    }

    pub fn pause_between_parts(&self, now: Instant) -> Duration {
        let is_early = self.began.is_some_and(|began| now - began < SPREAD_OVER);
        if is_early && !self.is_awaited { PAUSE } else { Duration::ZERO }
    }

    pub fn begin(&mut self, now: Instant) {
        (self.under_way, self.began, self.is_awaited) = (self.under_way + 1, Some(now), false);
        (self.rework, self.has_input) = (Duration::ZERO, false);
    }

    pub fn finish(&mut self, cost: Duration, failed: bool, now: Instant) {
        self.under_way -= 1;
        self.last = Some(Taken { finished: now, cost, overlap: self.rework, failed });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(50);

    /// Over ten minutes at `load`: the most that a restart would redo, and the share of time that input waited.
    fn run(load: f64, cost: Duration) -> (Duration, f64) {
        let (mut schedule, start, is_behind) = (Schedule::new(Duration::from_secs(60)), Instant::now(), load == 1.0);
        let (mut done, mut saved, mut worst) = (Duration::ZERO, Duration::ZERO, Duration::ZERO);
        let (mut writing, mut waits) = (None, 0);
        for now in (0..12_000).map(|tick| start + TICK * tick) {
            if let Some((_, frozen)) = writing.take_if(|(began, _)| now - *began >= cost) {
                schedule.finish(cost, false, now);
                saved = frozen;
            }
            if is_behind && schedule.holds_up_backlog(now) {
                waits += 1;
                continue;
            }
            done += TICK.mul_f64(load);
            schedule.count_epoch(TICK.mul_f64(load), true);
            worst = worst.max(done - saved);
            if schedule.is_due(is_behind, now) {
                schedule.begin(now);
                writing = Some((now, done));
            }
        }
        (worst, f64::from(waits) / 12_000.0)
    }

    #[test]
    fn rework_is_bounded_at_any_load() {
        for load in [0.01, 0.3, 0.6, 1.0] {
            assert!(run(load, Duration::from_secs(1)).0 <= MOST_REWORK_OF_A_LARGE_STATE + 2 * TICK, "{load}");
            assert!(run(load, TICK).0 <= MOST_REWORK, "{load}");
        }
    }

    #[test]
    fn a_backlog_gets_most_of_the_time_however_slow_the_storage() {
        for seconds in [0.1, 1.0, 3.0, 30.0] {
            assert!(run(1.0, Duration::from_secs_f64(seconds)).1 < 0.41, "{seconds}");
        }
    }
}
