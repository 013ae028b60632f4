//! What a failed fault test says, in one sentence.

use driftline_operators::domain::Fault;

use crate::battery::evidence::Symptom;
use crate::battery::{PROFILE, VOLTAGE, seconds};

pub fn claim(symptom: &Symptom) -> String {
    let Symptom { fault, channel, size, .. } = *symptom;
    let (name, unit) = (PROFILE.channels[channel].name, PROFILE.channels[channel].unit);
    let (millivolts, minutes) = (1000.0 * size, seconds(symptom.to - symptom.from) / 60.0);
    let claim = match fault {
        Fault::Range if size.abs() < 1e6 => format!("read {size:.2} {unit}, which no cell can"),
        Fault::Range => format!("read {size:.2e} {unit}, which no cell can"),
        Fault::Spike => format!("jumped by {millivolts:+.0} mV and came straight back, with no such change of current"),
        Fault::Noise => format!("scattered by about {millivolts:.0} mV between readings under a steady current"),
        Fault::Flatline => {
            let reason = if channel == VOLTAGE { "the current should have moved it" } else { "the voltage jumped" };
            format!("stayed at {size:.4} {unit} for {minutes:.0} min while {reason}")
        }
        Fault::Gain if symptom.is_from_review => {
            format!("reads {:+.1}% off: the charge delivered changed with it, as no real load makes it", 100.0 * size)
        }
        Fault::Gain => format!("stepped by {:+.1}% and the voltage did not answer", 100.0 * size),
        Fault::Drift => {
            format!("reads {millivolts:+.0} mV off, both in the charger's hold and all along the discharge")
        }
        Fault::Replay => format!("and the current repeat the very noise of a discharge about {size:.0} cycles ago"),
        Fault::Offset | Fault::Clock | Fault::Clog => {
            format!("stepped by {millivolts:+.0} mV between two readings, with no such change of current")
        }
    };
    format!("The {name} {claim}.")
}
