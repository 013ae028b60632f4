//! What two actors' claims are about, and how far apart they may be.

use serde::{Deserialize, Serialize};

use crate::time::{MINUTE, Time};

/// As a `field`, it is `latitude` and `longitude` together.
pub const POSITION: &str = "position";
const EARTH_RADIUS_METRES: f64 = 6_371_000.0;

/// A `[pipelines.NAME.cross_references.NAME]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrossReference {
    /// The types of event that make the claim. `reading` stands for a message's readings.
    pub events: Vec<String>,
    pub field: String,
    /// In the field's unit; in metres for a position. Texts must be equal but for letter case.
    #[serde(default)]
    pub tolerance: f64,
    pub within_minutes: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claimed {
    Number(f64),
    Text(String),
    /// Latitude and longitude.
    Position([f64; 2]),
}

impl CrossReference {
    pub fn within(&self) -> Time {
        (self.within_minutes * MINUTE as f64) as Time
    }

    /// `event` is in lower case.
    pub fn reads(&self, event: &str) -> bool {
        self.events.iter().any(|kind| kind.to_lowercase() == event)
    }

    pub fn reads_readings(&self) -> bool {
        self.reads("reading") || self.reads("readings")
    }

    /// The numbers that a reading needs in order to make this claim.
    pub fn numbers(&self) -> Vec<&str> {
        if self.field == POSITION { vec!["latitude", "longitude"] } else { vec![&self.field] }
    }

    /// Of an event or a reading, given a way to look up its numbers.
    pub fn claimed(&self, number: impl Fn(&str) -> Option<f64>, text: Option<&str>) -> Option<Claimed> {
        let number = |name| number(name).filter(|value| !value.is_nan());
        if self.field == POSITION {
            return Some(Claimed::Position([number("latitude")?, number("longitude")?]));
        }
        number(&self.field).map(Claimed::Number).or_else(|| Some(Claimed::Text(text?.trim().to_lowercase())))
    }

    pub fn agrees(&self, one: &Claimed, other: &Claimed) -> bool {
        match (one, other) {
            (Claimed::Number(one), Claimed::Number(other)) => (one - other).abs() <= self.tolerance,
            (Claimed::Position(one), Claimed::Position(other)) => metres_between(*one, *other) <= self.tolerance,
            _ => one == other,
        }
    }
}

/// Along a great circle.
fn metres_between(one: [f64; 2], other: [f64; 2]) -> f64 {
    let ([north, east], [other_north, other_east]) = (one.map(f64::to_radians), other.map(f64::to_radians));
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let of_arc = haversine(north - other_north) + north.cos() * other_north.cos() * haversine(east - other_east);
    2.0 * EARTH_RADIUS_METRES * of_arc.clamp(0.0, 1.0).sqrt().asin()
}

#[cfg(test)]
mod tests {
    use super::Claimed::{Number, Position, Text};
    use super::*;

    #[test]
    fn claims_agree_within_the_tolerance() {
        let cases = [
            (2.0, Number(20.0), Number(22.0), true),
            (2.0, Number(20.0), Number(22.1), false),
            (2.0, Number(20.0), Text("20".into()), false),
            (0.0, Text("b".into()), Text("b".into()), true),
            // A minute of latitude is a nautical mile.
            (1860.0, Position([52.0, 4.0]), Position([52.0 + 1.0 / 60.0, 4.0]), true),
            (1850.0, Position([52.0, 4.0]), Position([52.0 + 1.0 / 60.0, 4.0]), false),
            (300.0, Position([0.0, 179.999]), Position([0.0, -179.999]), true),
        ];
        for (tolerance, one, other, expected) in cases {
            let reference = CrossReference { events: Vec::new(), field: String::new(), tolerance, within_minutes: 1.0 };
            assert_eq!(reference.agrees(&one, &other), expected, "{one:?} {other:?}");
        }
    }
}
