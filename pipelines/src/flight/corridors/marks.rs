//! The marks that a flight leaves. They lie on a sphere, so the date line and the poles are like anywhere else.

use driftline_operators::time::{MINUTE, Time};
use nalgebra::Vector3;

use crate::flight::ANOTHER_FLIGHT;
use crate::flight::geo::Place;
use crate::flight::ground::Ground;
use crate::flight::screen::Screen;
use crate::flight::state::State;

const EARTH_RADIUS: f64 = 6_371_000.0;
/// Between fixes further apart in time, or in marks, the path is unknown.
const LONGEST_GAP: Time = 2 * MINUTE;
const MOST_MARKS_A_HOP: f64 = 50.0;

pub type Point = Vector3<f64>;

pub struct Mark {
    pub point: Point,
    /// A unit vector.
    pub heading: Vector3<f32>,
    /// NaN if unknown.
    pub altitude: f32,
    pub flight: u32,
    pub time: Time,
}

fn point_of(place: Place) -> Point {
    let ((up, out), (east, ahead)) = (place.latitude.to_radians().sin_cos(), place.longitude.to_radians().sin_cos());
    EARTH_RADIUS * Point::new(out * ahead, out * east, up)
}

pub fn place_of(point: Point) -> Place {
    Place::new(point.z.atan2(point.xy().norm()).to_degrees(), point.y.atan2(point.x).to_degrees())
}

/// One stream's.
#[derive(Default)]
pub struct Marker {
    newest: Option<Time>,
    ground: Ground,
    screen: Screen,
    flight: Option<u32>,
    /// The time of the last sound fix, and the last mark.
    last: Option<(Time, Point)>,
}

impl Marker {
    /// Leaves a mark every half of `width`. Says whether the reading was in order.
    pub fn push(&mut self, time: Time, values: &[f64], width: f64, flights: &mut u32, marks: &mut Vec<Mark>) -> bool {
        match self.newest {
            Some(newest) if time <= newest => return false,
            Some(newest) if time - newest > ANOTHER_FLIGHT || self.ground.has_landed() => *self = Self::default(),
            _ => {}
        }
        self.newest = Some(time);
        let state = State::read(time, values).0;
        if self.ground.push(&state, self.screen.fastest()) {
            self.last = None;
            return true;
        }
        let screened = self.screen.push(&state);
        if screened.symptoms.iter().any(Option::is_some) {
            self.last = None;
        } else if let Some(point) = state.place.filter(|_| screened.has_new_position).map(point_of) {
            let flight = *self.flight.get_or_insert_with(|| std::mem::replace(flights, *flights + 1));
            let is_joined = |(then, last): &(Time, Point)| {
                time - then <= LONGEST_GAP && (point - last).norm() <= MOST_MARKS_A_HOP * width / 2.0
            };
            let mut last = self.last.filter(is_joined).map_or(point, |(_, last)| last);
            while (point - last).norm() >= width / 2.0 {
                let (heading, altitude) = ((point - last).normalize(), state.altitude.unwrap_or(f64::NAN) as f32);
                last += heading * width / 2.0;
                marks.push(Mark { point: last, heading: heading.cast(), altitude, flight, time });
            }
            self.last = Some((time, last));
        }
        true
    }
}
