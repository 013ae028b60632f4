//! Names each cycle by how fast the cell is fading and what it is put through: 16 symbols, from which motifs are made.

use std::collections::VecDeque;

use driftline_operators::keep;
use serde::{Deserialize, Serialize};

use super::discharge::Conditions;
use crate::quantile::median;

const CYCLES_KEPT: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Symbols {
    last_capacity: Option<f64>,
    /// Shares of the capacity, one for each cycle.
    losses: VecDeque<f64>,
}

impl Symbols {
    /// For a cycle whose capacity was measured. The first has none.
    pub fn push(&mut self, capacity: f64, conditions: Conditions) -> Option<String> {
        let loss = 1.0 - capacity / self.last_capacity.replace(capacity)?;
        keep(&mut self.losses, loss, CYCLES_KEPT);
        // The median passes over what a rest gives back, and over a change of load or temperature.
        let pace = match median(self.losses.iter().copied())? {
            ..0.0004 => "slow",
            ..0.0012 => "steady",
            ..0.0036 => "fast",
            _ => "steep",
        };
        let stress = match conditions.temperature {
            Some(..15.0) => "cold",
            Some(40.0..) => "hot",
            _ if conditions.load > 1.5 * capacity => "heavy",
            _ => "mild",
        };
        Some(format!("{pace}-{stress}"))
    }
}
