//! The fault tests that need no physics: a stuck value, and a lone reading far from both of its neighbours.

use driftline_operators::domain::Fault;
use serde::{Deserialize, Serialize};

/// A run of equal values is a flat line if it is this long, and this many times the longest before it.
const SHORTEST_FLAT_LINE: u32 = 20;
const FLAT_LINE_FACTOR: u32 = 4;
/// A flat line is then taken as normal, since its open alert would hide those of other channels.
const LONGEST_FLAT_LINE: u32 = 1000;
/// A coarse sensor or a switch can rest on one value for any time, so a channel must usually move to be called stuck.
const LEAST_MOVING_SHARE: f64 = 0.8;
/// A spike is this many of the channel's usual steps out, and comes back to within this share of that.
const SPIKE_STEPS: f64 = 10.0;
const SPIKE_RETURN: f64 = 0.2;
/// In readings.
const MEMORY: u32 = 2000;
const LEAST_PAST: u32 = 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Screen {
    count: u32,
    /// The last two values, oldest first.
    last: [f64; 2],
    has_leapt: bool,
    step_power: f64,
    moving_share: f64,
    repeats: u32,
    most_repeats: u32,
}

impl Screen {
    /// Having learnt from a `past` that is not empty and has no wild value.
    pub fn new(past: &[f64]) -> Self {
        let mut screen = Self { last: [past[0]; 2], ..Self::default() };
        past.iter().for_each(|value| _ = screen.push(*value, f64::MAX));
        screen
    }

    /// Gives a fault with the value at fault: for a spike, the one before this.
    pub fn push(&mut self, value: f64, resolution: f64) -> Option<(Fault, f64)> {
        let [before, last] = self.last;
        self.last = [last, value];
        let (step, is_ready) = ((value - last).abs(), self.count >= LEAST_PAST);

        let longest = SHORTEST_FLAT_LINE.max(FLAT_LINE_FACTOR.saturating_mul(self.most_repeats));
        let can_stick = is_ready && self.moving_share > LEAST_MOVING_SHARE;
        if step == 0.0 {
            self.repeats = self.repeats.saturating_add(1);
            self.has_leapt = false;
            let is_flat = can_stick && self.repeats >= longest && self.repeats - longest < LONGEST_FLAT_LINE;
            return is_flat.then_some((Fault::Flatline, value));
        }
        // Each flat line doubles the limit, so a machine that is often switched off soon stops being blamed.
        let repeats = std::mem::take(&mut self.repeats);
        let repeats = if can_stick && repeats >= longest { longest / 2 } else { repeats };
        self.most_repeats = self.most_repeats.max(repeats);

        let usual = self.step_power.sqrt().max(resolution);
        let is_spike = self.has_leapt && (value - before).abs() < SPIKE_RETURN * (last - before).abs();
        self.has_leapt = is_ready && !is_spike && usual > 0.0 && step > SPIKE_STEPS * usual;

        self.count = (self.count + 1).min(MEMORY);
        let (count, taught) = (f64::from(self.count), if usual > 0.0 { step.min(SPIKE_STEPS * usual) } else { step });
        self.step_power += (taught * taught - self.step_power) / count;
        self.moving_share += (f64::from(repeats == 0) - self.moving_share) / count;
        is_spike.then_some((Fault::Spike, last))
    }
}
