//! What is usual for one cell.

use serde::{Deserialize, Serialize};

/// A mean that forgets once it has seen enough.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usual {
    pub mean: f64,
    pub count: f64,
}

impl Usual {
    pub fn learn(&mut self, value: f64, memory: f64) {
        self.count = (self.count + 1.0).min(memory);
        self.mean += (value - self.mean) / self.count;
    }
}
