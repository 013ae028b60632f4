//! How a cell is usually charged and loaded, and how often.

use std::collections::VecDeque;

use driftline_operators::keep;
use serde::{Deserialize, Serialize};

use super::discharge::Discharge;
use super::seconds;
use crate::quantile::median;

const DISCHARGES_KEPT: usize = 9;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Habit {
    /// From the start of one discharge to the start of the next.
    pub period_seconds: Option<f64>,
    pub held: Option<f64>,
    pub load: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Habits(VecDeque<Habit>);

impl Habits {
    pub fn learn(&mut self, discharge: &Discharge) {
        let (outset, load) = (discharge.outset, Some(discharge.conditions().load));
        keep(
            &mut self.0,
            Habit { period_seconds: outset.period.map(seconds), held: outset.held, load },
            DISCHARGES_KEPT,
        );
    }

    pub fn usual(&self) -> Habit {
        let usual = |of: fn(&Habit) -> Option<f64>| median(self.0.iter().filter_map(of));
        Habit {
            period_seconds: usual(|habit| habit.period_seconds),
            held: usual(|habit| habit.held),
            load: usual(|habit| habit.load),
        }
    }
}
