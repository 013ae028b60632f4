//! What follows from a verification that fails, for alerts and for mined patterns alike.
//!
//! ```text
//! an alert        fails ─ longer window ─ fails ─ longer window ─ fails ─ reject
//! a rare pattern  fails ─ longer window ─ passes ─ more windows ─ passes ─ accept
//! ```

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::{SECOND, Time};

pub const MOST_ROUNDS: usize = 3;

/// How one round of verification went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    /// The event time that was solved at once.
    pub window: Time,
    /// The checks that stand in the way.
    pub failed: Vec<&'static str>,
    /// There is history for a longer window.
    pub can_lengthen: bool,
    /// For a pattern: too few training windows lie near it.
    pub is_sparse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Accept,
    LongerWindow,
    MoreWindows,
    /// The last word on a failure: a pattern is pruned, and an alert stays inconclusive.
    Reject,
}

/// A round, as verdicts and proposals report it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    pub window_seconds: Time,
    pub failed: Vec<String>,
    pub action: Action,
}

/// The course of one verification.
#[derive(Clone, Debug, Default)]
pub struct Planner {
    rounds: Vec<Round>,
}

impl Planner {
    /// How many times the window has been lengthened.
    pub fn reach(&self) -> usize {
        self.count(Action::LongerWindow)
    }

    pub fn is_done(&self) -> bool {
        self.rounds.last().is_some_and(|round| matches!(round.action, Action::Accept | Action::Reject))
    }

    pub fn rounds(&self) -> &[Round] {
        &self.rounds
    }

    /// Takes the next round's result. The last round always ends in [`Action::Accept`] or [`Action::Reject`].
    pub fn decide(&mut self, trial: &Trial) -> Action {
        let (has_failed, can_go_on) = (!trial.failed.is_empty(), self.rounds.len() + 1 < MOST_ROUNDS);
        let can_retry = can_go_on && has_failed && trial.can_lengthen;
        let can_draw = can_go_on && trial.is_sparse && self.count(Action::MoreWindows) == 0;
        // A longer window is cheaper than mining again, so it goes first.
        let action = match (can_retry, can_draw) {
            (true, true) if self.reach() > 0 => Action::MoreWindows,
            (true, _) => Action::LongerWindow,
            (false, true) => Action::MoreWindows,
            (false, false) if has_failed => Action::Reject,
            (false, false) => Action::Accept,
        };
        let failed = trial.failed.iter().map(|check| check.to_string()).collect();
        self.rounds.push(Round { window_seconds: trial.window / SECOND, failed, action });
        action
    }

    fn count(&self, action: Action) -> usize {
        self.rounds.iter().filter(|round| round.action == action).count()
    }
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    /// The actions for a verification that fails its first `failures` rounds.
    fn course(failures: usize, can_lengthen: bool, is_sparse: bool) -> Vec<Action> {
        let mut planner = Planner::default();
        while !planner.is_done() {
            let failed = if planner.rounds().len() < failures { vec!["fit"] } else { Vec::new() };
            planner.decide(&Trial { window: 0, failed, can_lengthen, is_sparse });
        }
        planner.rounds().iter().map(|round| round.action).collect()
    }

    #[test]
    fn each_failure_has_its_consequence_within_three_rounds() {
        let cases: [(&str, _, &[Action]); 8] = [
            ("passes", course(0, true, false), &[Accept]),
            ("passes when longer", course(1, true, false), &[LongerWindow, Accept]),
            ("never passes", course(9, true, false), &[LongerWindow, LongerWindow, Reject]),
            ("has no more history", course(9, false, false), &[Reject]),
            ("rare, and sound", course(0, true, true), &[MoreWindows, Accept]),
            ("rare, and passes on other windows", course(2, true, true), &[LongerWindow, MoreWindows, Accept]),
            ("rare, and never passes", course(9, true, true), &[LongerWindow, MoreWindows, Reject]),
            ("rare, with no more history", course(9, false, true), &[MoreWindows, Reject]),
        ];
        for (name, found, expected) in cases {
            assert_eq!(found, expected, "{name}");
        }
    }
}
