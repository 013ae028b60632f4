//! Event time.

/// Microseconds since 1970-01-01 UTC, negative before it. Spans of time use the same unit.
pub type Time = i64;

pub const MILLISECOND: Time = 1_000;
pub const SECOND: Time = 1_000 * MILLISECOND;
pub const MINUTE: Time = 60 * SECOND;
pub const HOUR: Time = 60 * MINUTE;
pub const DAY: Time = 24 * HOUR;
pub const YEAR: Time = 365 * DAY + 6 * HOUR;

pub fn seconds(span: Time) -> f64 {
    span as f64 / SECOND as f64
}

/// The wall clock.
pub fn now() -> Time {
    jiff::Timestamp::now().as_microsecond()
}

/// The instant as a calendar time, held within the years -9999 to 9999.
pub fn timestamp(time: Time) -> jiff::Timestamp {
    let limit = if time < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_microsecond(time).unwrap_or(limit)
}

/// For `#[serde(with = "rfc3339")]` on a [`Time`].
pub mod rfc3339 {
    use schemars::JsonSchema;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// For `#[schemars(with = "rfc3339::Text")]` beside it.
    #[derive(JsonSchema)]
    #[schemars(rename = "Time", description = "RFC 3339, in UTC.", extend("format" = "date-time"))]
    pub struct Text(#[schemars(pattern(r"^-?[0-9]+-[0-9]{2}-[0-9]{2}T[0-9:.]+Z$"))] pub String);

    pub fn serialize<S: Serializer>(time: &super::Time, serializer: S) -> Result<S::Ok, S::Error> {
        super::timestamp(*time).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::Time, D::Error> {
        jiff::Timestamp::deserialize(deserializer).map(|instant| instant.as_microsecond())
    }
}
