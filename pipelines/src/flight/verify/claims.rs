//! A symptom in one plain sentence.

use crate::flight::evidence::{Sign, Symptom};
use crate::flight::{GROUND_SPEED, PROFILE, TRACK, seconds};

fn length(metres: f64) -> String {
    if metres.abs() < 2000.0 { format!("{:.0} m", metres.abs()) } else { format!("{:.1} km", metres.abs() / 1000.0) }
}

pub fn claim(symptom: &Symptom) -> String {
    let (channel, size, lasted) = (PROFILE.channels[symptom.channel], symptom.size, seconds(symptom.to - symptom.from));
    let (what, rate) = match symptom.is_of_position() {
        true => ("position".to_owned(), "velocity"),
        false => (channel.name.replace('_', " "), "vertical rate"),
    };
    match symptom.sign {
        Sign::Impossible => format!("No aircraft has a `{}` of {size:.3e} {}.", channel.name, channel.unit),
        Sign::Stray if [GROUND_SPEED, TRACK].contains(&symptom.channel) => {
            format!("The velocity changed by {:.0} m/s at once, which no airframe would survive.", size.abs())
        }
        Sign::Stray => format!("The {what} strayed {} from the path that the {rate} gives.", length(size)),
        Sign::Jump => format!("The {what} jumped by {}, which the {rate} does not account for.", length(size)),
        Sign::Frozen => format!("The {what} stood still for {lasted:.0} s, while the aircraft moved {}.", length(size)),
        Sign::Repeated => format!(
            "The whole report repeated for {lasted:.0} s, in which the aircraft moved {}; the feed may have lost it.",
            length(size)
        ),
        Sign::Drift => format!(
            "The {what} has parted from the reported {rate} at {:.1} m/s for {lasted:.0} s, so one of them is false.",
            size.abs()
        ),
        Sign::TooSlow => format!(
            "At {size:.0} m/s over the ground this aircraft could not stay at its altitude in any likely wind, \
             so its position and velocity are false."
        ),
    }
}
