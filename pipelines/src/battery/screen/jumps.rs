//! Changes in one of voltage and current that the other does not answer.
//!
//! Under a steady load the voltage bends, but its slope between two readings lies between the slopes on either side.
//! What it moves beyond that is its *excess*. So a reading is judged when the next has come.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use serde::{Deserialize, Serialize};

use crate::battery::evidence::Symptom;
use crate::battery::sample::{GAP, Phase, RESTING_AMPERES, Sample, Scales};
use crate::battery::statistics::Usual;
use crate::battery::{CURRENT, VOLTAGE, seconds};

/// The judged reading, the next, and those before, whose changes of current may still be felt.
const SPAN: usize = 6;
const LEAST_JUMP_VOLTS: f64 = 0.005;
/// A resting cell also feels loads that the ammeter does not, such as a balancing resistor or a cycler's relay.
const LEAST_RESTING_JUMP_VOLTS: f64 = 0.025;
const LEAST_NOISE_VOLTS: f64 = 0.001;
/// Below this voltage only a rise of this size is a jump.
const COLLAPSING_VOLTS: f64 = 3.15;
const MOST_RALLY_VOLTS: f64 = 0.15;
/// In multiples of the usual excess.
const JUMP_TIMES: f64 = 14.0;
const NOISE_TIMES: f64 = 5.0;
/// Resistance is this many times higher when nearly empty or cold.
const RESISTANCE_DOUBT: f64 = 3.0;
/// Noise is this many rough readings among the last 24.
const ROUGH_READINGS: u32 = 11;
const ROUGH_MASK: u32 = (1 << 24) - 1;
const LEAST_LEARNT: f64 = 48.0;
const MEMORY: f64 = 1000.0;
const LEAST_CURRENT_STEP: f64 = 0.02;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jumps {
    /// The usual excess in a discharge, at rest, in a steady charge and in a falling one, where a charger adds ripple.
    usual: [Usual; 4],
    /// A bit for each of the latest quiet readings.
    rough: u32,
    readings_to_skip: usize,
}

/// From one sample to the next.
#[derive(Clone, Copy)]
struct Change {
    seconds: f64,
    volts: f64,
    amperes: f64,
}

impl Change {
    /// The volts that it would have moved at the slope of `other`.
    fn at_slope_of(self, other: Self) -> f64 {
        other.volts * self.seconds / other.seconds
    }
}

impl Jumps {
    /// Leaves the next few readings unjudged.
    pub fn look_away(&mut self) {
        self.readings_to_skip = 4;
    }

    pub fn push(&mut self, recent: &VecDeque<Sample>, scales: &Scales) -> Option<Symptom> {
        if let Some(left) = self.readings_to_skip.checked_sub(1) {
            self.readings_to_skip = left;
            return None;
        }
        let first = recent.len().checked_sub(SPAN)?;
        let changes: [Change; SPAN - 1] = std::array::from_fn(|index| {
            let (from, to) = (recent[first + index], recent[first + index + 1]);
            let (volts, amperes) = (to.voltage - from.voltage, to.current - from.current);
            Change { seconds: seconds(to.time - from.time), volts, amperes }
        });
        // A relay that opens or closes disturbs the voltage by more than its current says.
        let relays = |sample: &Sample| (sample.current > RESTING_AMPERES, sample.current < -RESTING_AMPERES);
        let has_switched = recent.range(first..).any(|sample| relays(sample) != relays(&recent[first]));
        if has_switched || changes.iter().any(|change| change.seconds > seconds(GAP)) {
            return None;
        }
        let (judged, found) = (recent[first + SPAN - 2], recent[first + SPAN - 1].time);
        let (fault, channel, size) = self.judge(&changes, judged, scales)?;
        Some(Symptom { found, ..Symptom::at(judged.time, fault, channel, size) })
    }

    fn judge(&mut self, changes: &[Change; SPAN - 1], at: Sample, scales: &Scales) -> Option<(Fault, usize, f64)> {
        let [.., before, this, after] = *changes;
        let (earlier, later) = (this.at_slope_of(before), this.at_slope_of(after));
        let excess = this.volts - this.volts.clamp(earlier.min(later), earlier.max(later));
        // A cell that is nearly empty collapses, and rallies a little as it warms.
        if at.voltage - this.volts < COLLAPSING_VOLTS {
            let is_quiet = changes.iter().all(|change| change.amperes.abs() <= 0.01 * at.current.abs());
            return (excess > MOST_RALLY_VOLTS && is_quiet).then_some((Fault::Offset, VOLTAGE, excess));
        }
        let swings = changes.iter().map(|change| change.amperes.abs());
        let from_current = RESISTANCE_DOUBT * scales.resistance() * swings.fold(0.0, f64::max);
        let usual = &mut self.usual[match scales.phase(at.current) {
            Phase::Discharge => 0,
            Phase::Rest => 1,
            Phase::Charge if changes.iter().map(|change| change.amperes).sum::<f64>() > -0.01 * at.current => 2,
            Phase::Charge => 3,
        }];
        let (is_learnt, usual_excess) = (usual.count >= LEAST_LEARNT, usual.mean);
        let noise_bar = LEAST_NOISE_VOLTS.max(NOISE_TIMES * usual_excess).max(2.5 * scales.resolution());
        let least = if scales.phase(at.current) == Phase::Rest { LEAST_RESTING_JUMP_VOLTS } else { LEAST_JUMP_VOLTS };
        let jump_bar = least.max(JUMP_TIMES * usual_excess).max(4.0 * scales.resolution());
        if from_current < jump_bar {
            usual.learn(excess.abs().min(if is_learnt { noise_bar } else { 0.05 }), MEMORY);
            let is_rough = is_learnt && excess.abs() > noise_bar + from_current / RESISTANCE_DOUBT;
            self.rough = (self.rough << 1 | u32::from(is_rough)) & ROUGH_MASK;
            if is_rough && self.rough.count_ones() >= ROUGH_READINGS {
                return Some((Fault::Noise, VOLTAGE, excess.abs()));
            }
        }

        // The steepest part of a curve exceeds both of its neighbours, by a share of its own slope.
        let bend = 0.5 * earlier.abs().min(later.abs());
        let bar = if is_learnt { jump_bar } else { 10.0 * jump_bar } + 2.0 * from_current + bend;
        if excess.abs() > bar {
            let is_undone = (after.volts - after.at_slope_of(before)) / excess < -0.5;
            self.readings_to_skip = usize::from(is_undone);
            return Some((if is_undone { Fault::Spike } else { Fault::Offset }, VOLTAGE, excess));
        }
        unanswered_step(changes, at, noise_bar, scales).map(|share| (Fault::Gain, CURRENT, share))
    }
}

/// The share by which a steady current stepped while the voltage kept its course.
fn unanswered_step(changes: &[Change; SPAN - 1], at: Sample, least_volts: f64, scales: &Scales) -> Option<f64> {
    let [first, second, before, this, after] = *changes;
    let (earlier, owed) = (at.current - this.amperes, scales.measured_resistance()? * this.amperes.abs());
    let is_loaded = scales.phase(at.current) != Phase::Rest;
    let is_step = this.amperes.abs() > LEAST_CURRENT_STEP * earlier.abs()
        && [first, second, before, after].iter().all(|other| other.amperes.abs() < 0.15 * this.amperes.abs());
    // A logger may take its voltage a reading before or after its current.
    let kept_course =
        [before, this, after].iter().all(|next| (next.volts - next.at_slope_of(second)).abs() < owed / 4.0);
    let is_moving = this.volts.abs() > scales.resolution();
    (is_loaded && is_step && kept_course && is_moving && owed > 2.0 * least_volts).then(|| this.amperes / earlier)
}
