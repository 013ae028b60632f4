//! One cell's assessments, and what they say of when it will be due for refurbishing.

use driftline_operators::time::{Time, rfc3339};
use serde::Deserialize;

use crate::battery::assessment::{Disposition, INTERVAL_SIGMAS, LEAST_FOR_REUSE};
use crate::battery::life::{END_OF_LIFE, LEAST_LOSS};

/// Fewer cycles than this show no fade.
const LEAST_CYCLES: f64 = 9.0;
/// Loss grows with a power of age: this one for a new cell, whose film forms fastest at first, and 1 for a used one.
const NEW_CELL_POWER: f64 = 0.5;
const POWERS: (f64, f64) = (0.2, 1.5);
const LEAST_NEW_HEALTH: f64 = 0.97;
const MOST_NEW_CYCLES: u64 = 5;
/// Health is a median of five cycles, so a grade changes this many cycles late.
const LAG_CYCLES: f64 = 2.0;

/// The fields of an `assessment` record that a forecast uses.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Assessment {
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub cycle: u64,
    pub capacity_ah: f64,
    pub capacity_interval_ah: [f64; 2],
    pub health: f64,
    pub reference_capacity_ah: Option<f64>,
    pub remaining_cycles: Option<f64>,
    pub disposition: Disposition,
}

impl Assessment {
    pub fn is_sound(&self) -> bool {
        let [least, most] = self.capacity_interval_ah;
        let sizes = [self.capacity_ah, self.health, least, most, self.reference_capacity_ah.unwrap_or(1.0)];
        sizes.iter().all(|size| (0.0..1e6).contains(size))
            && least <= most
            && self.remaining_cycles.is_none_or(|cycles| cycles >= 0.0)
    }

    /// The standard deviation of its health, as the capacity's interval gives it.
    pub(super) fn health_error(&self) -> f64 {
        let [least, most] = self.capacity_interval_ah;
        self.health * (most - least) / (2.0 * INTERVAL_SIGMAS * self.capacity_ah.max(1e-6))
    }
}

/// Oldest first, and never empty.
pub(super) struct History(Vec<Assessment>);

/// How a cell goes on losing health.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fade {
    /// The health that it has yet to lose.
    left: f64,
    /// What it has lost in `cycles`, growing with their `power`.
    lost: f64,
    cycles: f64,
    power: f64,
}

impl Fade {
    /// The cycles until it is graded `refurbish`, if its health is really `error` higher.
    pub fn cycles_left(&self, error: f64) -> f64 {
        self.cycles * ((1.0 + (self.left + error).max(0.0) / self.lost).powf(self.power.recip()) - 1.0) + LAG_CYCLES
    }
}

impl History {
    /// They may come in any order, and twice. Those before a rebaseline, which starts the count again, are dropped.
    pub fn new(mut assessments: Vec<Assessment>) -> Option<Self> {
        assessments.sort_by_key(|assessment| assessment.time);
        assessments.dedup_by_key(|assessment| assessment.time);
        let restart = assessments.windows(2).rposition(|pair| pair[1].cycle <= pair[0].cycle);
        assessments.drain(..restart.map_or(0, |before| before + 1));
        // A rating that comes late changes what health is a share of.
        let reference = assessments.last()?.reference_capacity_ah.filter(|reference| *reference > 0.0);
        for assessment in &mut assessments {
            assessment.health *= assessment.reference_capacity_ah.zip(reference).map_or(1.0, |(then, now)| then / now);
        }
        Some(Self(assessments))
    }

    pub fn last(&self) -> &Assessment {
        &self.0[self.0.len() - 1]
    }

    /// The time that a cycle takes, pauses included, over the later half of the history.
    pub fn pace(&self) -> Option<f64> {
        let (from, to) = (&self.0[self.0.len().checked_sub(2)? / 2], self.last());
        Some((to.time - from.time) as f64 / (to.cycle - from.cycle) as f64)
    }

    /// It follows the lowest health so far, since what a rest gives back is soon lost.
    pub fn fade(&self) -> Option<Fade> {
        let (first, last) = (&self.0[0], self.last());
        let cycles = (last.cycle - first.cycle) as f64;
        if cycles < LEAST_CYCLES {
            // The files have too little of its past, but the engine may have had more.
            let (lost, left) = ((last.health - END_OF_LIFE).max(LEAST_LOSS), last.health - LEAST_FOR_REUSE);
            return last.remaining_cycles.map(|cycles| Fade { left, lost, cycles, power: 1.0 });
        }
        let lost_by = |cycles: f64| {
            let until = self.0.iter().take_while(|assessment| (assessment.cycle - first.cycle) as f64 <= cycles);
            until.map(|assessment| first.health - assessment.health).fold(0.0, f64::max)
        };
        let (lost, by_half) = (lost_by(cycles).max(LEAST_LOSS), lost_by(cycles / 2.0).max(LEAST_LOSS / 2.0));
        let is_new = first.cycle <= MOST_NEW_CYCLES && first.health >= LEAST_NEW_HEALTH;
        // One cell's curve says about as much as the usual shape does.
        let power =
            ((lost / by_half).log2().clamp(POWERS.0, POWERS.1) * if is_new { NEW_CELL_POWER } else { 1.0 }).sqrt();
        Some(Fade { left: first.health - lost - LEAST_FOR_REUSE, lost, cycles, power })
    }
}
