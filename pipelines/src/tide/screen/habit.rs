//! What a gauge does all the time is its site, not a fault: passing ships, a harbour that rings, a sluice.

use driftline_operators::time::{DAY, Time, YEAR};
use serde::{Deserialize, Serialize};

/// Cases of these strengths are near misses or narrow passes. Gross ones never become a habit.
const MILD: std::ops::Range<f64> = 0.8..2.0;
/// Days a year with a mild case that any gauge may have.
const TOLERATED: f64 = 6.0;
/// The strengths of a habit thin out exponentially, by an e-fold in this much.
const TAIL: f64 = 0.3;

/// Raises one test's bar at a gauge that keeps coming close to it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Habit {
    /// Mild cases, fading over a year, as of the last one.
    cases: f64,
    last: Option<Time>,
}

impl Habit {
    /// Takes a case's strength, and returns it as a share of this gauge's bar.
    pub fn discount(&mut self, time: Time, strength: f64) -> f64 {
        let elapsed = self.last.map_or(YEAR, |last| time.saturating_sub(last));
        let cases = self.cases * (-elapsed as f64 / YEAR as f64).exp();
        if MILD.contains(&strength) && elapsed >= DAY {
            *self = Self { cases: cases + 1.0, last: Some(time) };
        }
        strength / (1.0 + TAIL * (cases / TOLERATED).max(1.0).ln())
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn only_frequent_mild_cases_raise_the_bar_and_it_falls_again() {
        let after = |every: Time, strength: f64, pause: Time| {
            let mut habit = Habit::default();
            (0..YEAR).step_by(every as usize).for_each(|time| _ = habit.discount(time, strength));
            habit.discount(YEAR + pause, 1.2)
        };
        assert!(after(2 * DAY, 1.1, 0) < 0.8);
        assert_eq!([after(90 * DAY, 1.1, 0), after(2 * DAY, 5.0, 0), after(2 * DAY, 1.1, 4 * YEAR)], [1.2; 3]);
    }
}
