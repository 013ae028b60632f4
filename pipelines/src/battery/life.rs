//! A cell's health over its cycles: how long it has left, and whether it has begun to fade faster.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use driftline_operators::domain::Report;
use driftline_operators::keep;
use driftline_operators::stored::rows;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::discharge::Conditions;
use crate::quantile::median;

/// The share of its rated or first capacity at which a cell's first life ends.
pub const END_OF_LIFE: f64 = 0.8;
/// The first capacity is the median of this many, and so is the present health.
const SETTLING: usize = 5;
const CYCLES_KEPT: usize = 2048;
/// The weight of the second half of its life, against the whole, in the rate of fade.
const RECENT_WEIGHT: f64 = 0.4;
/// Fade speeds up as a cell ages. Its rate is expected to grow by this many e-folds over as many cycles again.
const QUICKENING: f64 = 1.2;
/// No cell is taken to have lost less than this, which noise could hide.
pub const LEAST_LOSS: f64 = 0.002;
/// Shares of the first capacity: the most that a rest gives back for a while, and what it usually does.
const MOST_FLEETING: f64 = 0.05;
const LAST_RECOVERY: f64 = 0.01;
/// A well-timed rest moves the end of life by this share of the cell's age.
const SLACK: f64 = 0.2;
/// After this many cycles under other conditions, health is measured under those.
const CYCLES_TO_REBASE: u32 = 10;

const KNEE_CYCLES: usize = 30;
/// A knee is a rate this many times the lifetime's, which loses at least this much.
const KNEE_RATIO: f64 = 2.5;
const KNEE_LOSS: f64 = 0.03;
const KNEE_ALERT_CYCLES: u64 = 10;
/// Fade stays fast past a knee. Another is no sooner than this, and this many times as steep.
const KNEE_REARM_CYCLES: u64 = 60;
const NEXT_KNEE_RATIO: f64 = 2.0;
/// The shares of its rating that a cell may first deliver. Outside them the rating is a slip, such as mAh for Ah.
const CREDIBLE_SHARES: RangeInclusive<f64> = 0.01..=1.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Life {
    cycles: u64,
    first_capacities: Vec<f64>,
    /// The conditions under which health is measured, and the capacity that is full health under them.
    yardstick: Option<(Conditions, f64)>,
    cycles_unlike: u32,
    /// One for each cycle, oldest first, as shares of the first capacity.
    #[serde(with = "rows")]
    healths: VecDeque<f64>,
    /// The time of each of the latest cycles, and the lowest health up to it, which a recovery cannot raise.
    lows: VecDeque<(Time, f64)>,
    /// The cycle of the latest knee.
    knee: Option<u64>,
    /// What the cycles before it lost.
    #[serde(default)]
    knee_loss: f64,
    /// The rated capacity that readings have stated.
    #[serde(default)]
    pub rating: Option<f64>,
}

impl Life {
    /// Counts a cycle, and the capacity that it showed, if any.
    pub fn push(&mut self, time: Time, measured: Option<(f64, Conditions)>) -> Option<Report> {
        self.cycles += 1;
        let health = measured.and_then(|(capacity, conditions)| self.health_of(capacity, conditions));
        let health = health.unwrap_or(self.kept());
        keep(&mut self.healths, health, CYCLES_KEPT);
        let lowest = self.lows.back().map_or(1.0, |(_, lowest)| *lowest).min(self.kept());
        keep(&mut self.lows, (time, lowest), KNEE_CYCLES + 1);
        self.watch_for_knee()
    }

    fn health_of(&mut self, capacity: f64, conditions: Conditions) -> Option<f64> {
        let (usual, full) = self.yardstick.unwrap_or((conditions, capacity));
        if !self.is_settled() {
            if !conditions.is_like(&usual) {
                self.first_capacities.clear();
            }
            self.first_capacities.push(capacity);
            self.yardstick = Some((conditions, self.first_capacity()?));
            return Some(1.0);
        }
        self.cycles_unlike = if conditions.is_like(&usual) { 0 } else { self.cycles_unlike.saturating_add(1) };
        // A load that the cell can hardly carry measures its resistance, not its capacity.
        if self.cycles_unlike >= CYCLES_TO_REBASE && capacity > 0.5 * full * self.kept() {
            (self.yardstick, self.cycles_unlike) = (Some((conditions, capacity / self.kept())), 0);
            return None;
        }
        (self.cycles_unlike == 0).then_some((capacity / full).clamp(0.01, 2.0))
    }

    fn watch_for_knee(&mut self) -> Option<Report> {
        match self.knee.map(|knee| self.cycles - knee) {
            Some(KNEE_ALERT_CYCLES) => return Some(Report::Settled),
            Some(..KNEE_REARM_CYCLES) => return None,
            _ => {}
        }
        let (&(onset, then), &(_, now)) = (self.lows.front()?, self.lows.back()?);
        let earlier_cycles =
            self.cycles.checked_sub(KNEE_CYCLES as u64).filter(|count| *count >= KNEE_CYCLES as u64)?;
        let ratio = (then - now) / KNEE_CYCLES as f64 / ((1.0 - then).max(LEAST_LOSS) / earlier_cycles as f64);
        (ratio > KNEE_RATIO && then - now > KNEE_LOSS.max(NEXT_KNEE_RATIO * self.knee_loss)).then(|| {
            (self.knee, self.knee_loss) = (Some(self.cycles), then - now);
            Report::Shift { onset, name: "loss of capacity", change: ratio - 1.0, score: ratio, threshold: KNEE_RATIO }
        })
    }

    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    pub fn first_capacity(&self) -> Option<f64> {
        median(self.first_capacities.iter().copied())
    }

    /// Whether its first capacity is known for good.
    pub fn is_settled(&self) -> bool {
        self.first_capacities.len() >= SETTLING
    }

    /// The highest stands, or a seller could flatter a cell by stating a lower one.
    pub fn rate(&mut self, rating: f64) {
        if self.rating == Some(rating) {
            return;
        }
        let rank = |rating: f64| (self.is_credible(rating), rating);
        self.rating = self.rating.filter(|known| rank(*known) > rank(rating)).or(Some(rating));
    }

    fn is_credible(&self, rating: f64) -> bool {
        self.first_capacity().is_some_and(|first| CREDIBLE_SHARES.contains(&(first / rating)))
    }

    pub fn credible_rating(&self) -> Option<f64> {
        self.rating.filter(|rating| self.is_credible(*rating))
    }

    /// Its health when it was first seen.
    fn first_health(&self) -> f64 {
        self.first_capacity().zip(self.credible_rating()).map_or(1.0, |(first, rating)| first / rating)
    }

    /// Capacity as a share of the rating or, without one, of the first.
    pub fn health(&self) -> f64 {
        self.first_health() * self.kept()
    }

    /// Capacity as a share of the first, under like conditions.
    fn kept(&self) -> f64 {
        median(self.healths.iter().rev().take(SETTLING).copied()).unwrap_or(1.0)
    }

    /// Whether the latest capacity was measured under the conditions that health is.
    pub fn is_comparable(&self) -> bool {
        self.cycles_unlike == 0
    }

    pub fn is_past_knee(&self) -> bool {
        self.knee.is_some()
    }

    /// The cycles until health stays under [`END_OF_LIFE`]. `None` until there has been time to see any fade.
    pub fn remaining(&self) -> Option<Remaining> {
        let first = self.first_health();
        // What a rest gives back is soon lost again.
        let lasting = first * self.lows.back()?.1.max(self.kept() - MOST_FLEETING);
        let (lost, left) = ((first - lasting).max(LEAST_LOSS), (lasting - END_OF_LIFE + LAST_RECOVERY).max(0.0));
        let lag = self.healths.len() / 4;
        let losses = (2 * lag..3 * lag).map(|cycle| (self.healths[cycle] - self.healths[cycle + lag]) / lag as f64);
        let recent = median(losses).filter(|_| self.healths.len() >= 2 * SETTLING)?.max(0.0);
        let rate = RECENT_WEIGHT * first * recent + (1.0 - RECENT_WEIGHT) * lost / self.cycles as f64;
        // A used cell is older than its cycles here, by as many as its earlier loss would take at this rate.
        let lost_before = (1.0 - first).max(0.0);
        let (age, lost) = (self.cycles as f64 + lost_before / rate, lost + lost_before);
        let likely = age / QUICKENING * (left / rate * QUICKENING / age).ln_1p();

        // At best the loss so far is all the anode's film, which grows with the root of age.
        let film_only = age * (((lost + left) / lost).powi(2) - 1.0);
        let slack = if self.health() < END_OF_LIFE - MOST_FLEETING { 0.0 } else { SLACK * age };
        let most = film_only.clamp(2.0 * likely, 20.0 * likely) + slack;
        Some(Remaining { likely, least: (likely / 2.0 - slack).max(0.0), most })
    }
}

/// In cycles.
#[derive(Clone, Copy, Debug)]
pub struct Remaining {
    pub likely: f64,
    pub least: f64,
    pub most: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knee_is_told_again_only_if_the_fade_doubles() {
        let knees = |last_rate: f64| {
            let (mut life, mut capacity, conditions) =
                (Life::default(), 1.0, Conditions { load: 1.0, ..Default::default() });
            let is_knee = |cycle: &Time| {
                capacity -= [0.00002, 0.00002, 0.00002, 0.00002, 0.0015, last_rate][*cycle as usize / 150];
                matches!(life.push(*cycle, Some((capacity, conditions))), Some(Report::Shift { .. }))
            };
            (0..900).filter(is_knee).count()
        };
        assert_eq!([knees(0.0015), knees(0.003)], [1, 2]);
    }
}
