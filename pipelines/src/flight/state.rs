//! One reading, less the values that no aircraft can have.

use std::ops::RangeInclusive;

use driftline_operators::time::{SECOND, Time};

use super::evidence::{Sign, Symptom};
use super::features::Motion;
use super::geo::{Place, Vector, direction};
use super::{
    ALTITUDE, ENERGY, GEO_ALTITUDE, GROUND_SPEED, LATITUDE, LONGITUDE, ON_GROUND, POSITION_AGE, PROFILE, TRACK,
    VERTICAL_RATE,
};

/// For each channel. Balloons reach 40 km, and some feeds give signed tracks or longitudes up to 360.
pub const LIMITS: [RangeInclusive<f64>; PROFILE.channels.len()] = [
    -90.0..=90.0,
    -180.0..=360.0,
    -1000.0..=45_000.0,
    0.0..=1100.0,
    -180.0..=360.0,
    -350.0..=350.0,
    -1000.0..=45_000.0,
    0.0..=1.0,
    -5.0..=1e7,
    0.0..=1.0,
];

#[derive(Clone, Copy, Debug)]
pub struct State {
    pub time: Time,
    pub place: Option<Place>,
    /// How long before `time` the place was measured, if the feed says.
    pub age: Option<Time>,
    pub altitude: Option<f64>,
    pub geo_altitude: Option<f64>,
    pub speed: Option<f64>,
    pub track: Option<f64>,
    pub velocity: Option<Vector>,
    pub climb: Option<f64>,
    pub on_ground: Option<bool>,
    pub energy: Option<f64>,
}

impl State {
    /// Also gives the first value that was left out.
    pub fn read(time: Time, values: &[f64]) -> (Self, Option<Symptom>) {
        let value = |channel: usize| Some(values[channel]).filter(|value| LIMITS[channel].contains(value));
        let wild = (0..LIMITS.len()).find(|channel| !values[*channel].is_nan() && value(*channel).is_none());
        // Receivers without a fix report 0°N 0°E.
        let place = value(LATITUDE).zip(value(LONGITUDE)).filter(|place| *place != (0.0, 0.0));
        let (speed, track) = (value(GROUND_SPEED), value(TRACK));
        let state = Self {
            time,
            place: place.map(|(latitude, longitude)| Place::new(latitude, longitude)),
            age: value(POSITION_AGE).map(|age| (age.max(0.0) * SECOND as f64) as Time),
            altitude: value(ALTITUDE),
            geo_altitude: value(GEO_ALTITUDE),
            speed,
            track,
            velocity: speed.zip(track).map(|(speed, track)| speed * direction(track)),
            climb: value(VERTICAL_RATE),
            on_ground: value(ON_GROUND).map(|flag| flag > 0.5),
            energy: value(ENERGY),
        };
        (state, wild.map(|channel| Symptom::at(time, Sign::Impossible, channel, values[channel])))
    }

    /// Many transponders give no vertical rate in level flight.
    pub fn motion(&self) -> Option<Motion> {
        let (ground_speed, track) = self.speed.zip(self.track)?;
        Some(Motion { ground_speed, track, vertical_rate: self.climb.unwrap_or(0.0), energy: self.energy })
    }
}
