//! Values that no single lithium-ion cell can have.

use std::ops::RangeInclusive;

const VOLTS: RangeInclusive<f64> = 1.0..=5.0;
const DEGREES: RangeInclusive<f64> = -60.0..=150.0;
/// In amperes, and in multiples of the capacity. A small negative current in an unsigned 16-bit field reads 655 A.
const MOST_AMPERES: f64 = 600.0;
const FASTEST_RATE: f64 = 100.0;

/// For each channel.
pub fn limits(capacity: Option<f64>) -> [RangeInclusive<f64>; 3] {
    let amperes = capacity.map_or(MOST_AMPERES, |capacity| (FASTEST_RATE * capacity).clamp(50.0, MOST_AMPERES));
    [VOLTS, -amperes..=amperes, DEGREES]
}
