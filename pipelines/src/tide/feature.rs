//! Metres to the encoder's bounded inputs, and back.

/// Metres for one unit of a feature, and the value that features approach but never reach.
const METRES: f32 = 0.2;
const BOUND: f32 = 8.0;

pub fn feature(metres: f32) -> f32 {
    let units = metres / METRES;
    units / (1.0 + (units / BOUND).powi(2)).sqrt()
}

pub fn metres(feature: f32) -> f64 {
    (METRES * feature / (1.0 - (feature / BOUND).powi(2)).max(1e-4).sqrt()).into()
}
