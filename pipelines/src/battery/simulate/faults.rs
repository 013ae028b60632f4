//! What each fault does to a cycle's readings.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Incident, Reading};
use crate::battery::{CURRENT, VOLTAGE};

const OFFSET_VOLTS: f64 = 0.04;
const GAIN: f64 = 1.08;
const SPIKE_VOLTS: f64 = 0.1;
const NOISE_VOLTS: f64 = 0.004;

/// `loaded` are the readings of the discharge.
pub fn corrupt(readings: &mut [Reading], loaded: Range<usize>, what: Incident, is_first: bool, rng: &mut impl Rng) {
    let (count, onset) = (readings.len(), loaded.start + loaded.len() / 3);
    let (affected, frozen) = (onset..loaded.start + 2 * loaded.len() / 3, readings[onset].values[VOLTAGE]);
    for (index, Reading { values, .. }) in readings.iter_mut().enumerate() {
        match what {
            Incident::Offset if !is_first || index >= onset => values[VOLTAGE] += OFFSET_VOLTS,
            Incident::Creep if is_first => values[VOLTAGE] += OFFSET_VOLTS * index as f64 / count as f64,
            Incident::Creep => values[VOLTAGE] += OFFSET_VOLTS,
            Incident::Gain => values[CURRENT] *= GAIN,
            Incident::Stuck if affected.contains(&index) => values[VOLTAGE] = frozen,
            Incident::Spikes if affected.contains(&index) && index % 12 == 0 => values[VOLTAGE] += SPIKE_VOLTS,
            Incident::Noise if loaded.contains(&index) => {
                values[VOLTAGE] += NOISE_VOLTS * rng.sample::<f64, _>(StandardNormal);
            }
            Incident::Wrap if index == 0 => values[CURRENT] = 654.0,
            _ => {}
        }
    }
}
