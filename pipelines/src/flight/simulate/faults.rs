//! What can go wrong with a flight's reports.

use driftline_operators::time::Time;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::pilot::State;
use crate::flight::geo::{Place, direction};
use crate::flight::{ALTITUDE, GROUND_SPEED, LATITUDE, LONGITUDE, TRACK, Values, seconds};

/// A false velocity grows over so many seconds, so that no step gives it away.
const FADE: f64 = 30.0;
/// The circle on which a spoofer puts its victims: metres, and m/s.
const SPOOFED_RADIUS: f64 = 1500.0;
const SPOOFED_SPEED: f64 = 26.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Incident {
    /// The position is off by so many metres.
    Jump(f64),
    /// It repeats.
    Freeze,
    /// It is pulled away at so many m/s.
    Drag(f64),
    /// The altitude is off by so many metres.
    Altitude(f64),
    /// The speed is off by this share.
    Speed(f64),
    /// The track is off by so many degrees.
    Track(f64),
    /// Position and velocity agree on a slow circle, 80 km from where it began.
    Spoof,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub at: Time,
    pub duration: Time,
    pub what: Incident,
}

/// Freezes or spoofs the position of every aircraft in the air within its reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jammer {
    pub centre: Place,
    /// In metres.
    pub radius: f64,
    pub at: Time,
    pub duration: Time,
}

pub struct Faults {
    script: Vec<Event>,
    jammers: Vec<Jammer>,
    bearing: f64,
    when_jammed: Incident,
    /// The last position that no incident altered.
    sound: Place,
}

impl Faults {
    pub fn new(script: Vec<Event>, jammers: Vec<Jammer>, rng: &mut ChaCha8Rng) -> Self {
        let when_jammed = if rng.random_bool(0.7) { Incident::Freeze } else { Incident::Spoof };
        Self { script, jammers, bearing: rng.random_range(0.0..360.0), when_jammed, sound: Place::default() }
    }

    /// Says whether anything applied.
    pub fn apply(&mut self, time: Time, truth: &State, values: &mut Values) -> bool {
        let reaching = self.jammers.iter().filter(|jammer| jammer.centre.distance_to(truth.place) <= jammer.radius);
        let jamming = reaching.map(|jammer| Event { at: jammer.at, duration: jammer.duration, what: self.when_jammed });
        let events = self.script.iter().copied().chain(jamming.filter(|_| !truth.on_ground));
        let (mut place, mut is_faulty) = (Place::new(values[LATITUDE], values[LONGITUDE]), false);
        if self.sound == Place::default() {
            self.sound = place;
        }
        for event in events.filter(|event| (event.at..event.at + event.duration).contains(&time)) {
            let (lasted, away) = (seconds(time - event.at), direction(self.bearing));
            let faded = (lasted / FADE).min(1.0);
            match event.what {
                Incident::Jump(metres) => place = place.moved(metres * away),
                Incident::Freeze => place = self.sound,
                Incident::Drag(speed) => place = place.moved(speed * lasted * away),
                Incident::Altitude(metres) => values[ALTITUDE] += metres,
                Incident::Speed(share) => values[GROUND_SPEED] *= 1.0 + share * faded,
                Incident::Track(degrees) => values[TRACK] = (values[TRACK] + degrees * faded).rem_euclid(360.0),
                Incident::Spoof => {
                    let angle = (SPOOFED_SPEED * lasted / SPOOFED_RADIUS).to_degrees();
                    place = self.sound.moved(80_000.0 * away).moved(SPOOFED_RADIUS * direction(angle));
                    (values[GROUND_SPEED], values[TRACK]) = (SPOOFED_SPEED, (angle + 90.0) % 360.0);
                }
            }
            is_faulty = true;
        }
        (values[LATITUDE], values[LONGITUDE]) = (place.latitude, place.longitude);
        if !is_faulty {
            self.sound = place;
        }
        is_faulty
    }
}
