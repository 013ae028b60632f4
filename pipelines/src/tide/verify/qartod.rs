//! Verdicts in the terms of IOOS's Quality Assurance of Real-Time Oceanographic Data (QARTOD).

use driftline_operators::domain::{Fault, Verdict};
use serde_json::{Value, json};

/// The flag for a verdict's span, and for a fault the QARTOD test that comes nearest to it.
pub fn flag(verdict: Verdict, fault: Option<Fault>) -> Value {
    let (flag, meaning) = match verdict {
        Verdict::Physical => (1, "pass"),
        Verdict::Inconclusive => (3, "suspect"),
        Verdict::SensorFault => (4, "fail"),
    };
    let Some(fault) = fault else { return json!({"flag": flag, "meaning": meaning}) };
    let test = match fault {
        Fault::Range => "gross_range",
        Fault::Spike | Fault::Noise => "spike",
        Fault::Flatline => "flat_line",
        Fault::Offset => "rate_of_change",
        Fault::Gain | Fault::Clog => "attenuated_signal",
        Fault::Clock | Fault::Replay => "timing",
        Fault::Drift => "climatology",
    };
    json!({"flag": flag, "meaning": meaning, "test": test})
}
