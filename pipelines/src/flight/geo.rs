//! Places on the WGS 84 ellipsoid, and the flat geometry between places that are near each other.

use nalgebra::Vector2;
use serde::{Deserialize, Serialize};

/// East and north: metres, or metres a second.
pub type Vector = Vector2<f64>;

/// In degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub latitude: f64,
    pub longitude: f64,
}

impl Place {
    pub const fn new(latitude: f64, longitude: f64) -> Self {
        Self { latitude, longitude }
    }

    pub fn offset_to(self, other: Self) -> Vector {
        let degrees = Vector::new(wrapped(other.longitude - self.longitude), other.latitude - self.latitude);
        degrees.component_mul(&metres_per_degree((self.latitude + other.latitude) / 2.0))
    }

    pub fn distance_to(self, other: Self) -> f64 {
        self.offset_to(other).norm()
    }

    pub fn moved(self, offset: Vector) -> Self {
        let latitude = (self.latitude + offset.y / metres_per_degree(self.latitude).y).clamp(-90.0, 90.0);
        let east = metres_per_degree((self.latitude + latitude) / 2.0).x.max(1.0);
        Self { latitude, longitude: wrapped(self.longitude + offset.x / east) }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let north = if self.latitude < 0.0 { 'S' } else { 'N' };
        let east = if self.longitude < 0.0 { 'W' } else { 'E' };
        write!(out, "{:.2}°{north} {:.2}°{east}", self.latitude.abs(), self.longitude.abs())
    }
}

/// A sphere would be out by up to 0.5%, which is over 1 m/s at an airliner's speed.
pub fn metres_per_degree(latitude: f64) -> Vector {
    let cosine = latitude.to_radians().cos();
    let sine_squared = 1.0 - cosine * cosine;
    Vector::new(cosine * (111_319.5 + 374.0 * sine_squared), 110_574.3 + 1_117.0 * sine_squared)
}

/// The same angle, from -180 to 180 degrees.
pub fn wrapped(degrees: f64) -> f64 {
    if degrees.abs() <= 180.0 { degrees } else { (degrees + 180.0).rem_euclid(360.0) - 180.0 }
}

/// The unit vector so many degrees clockwise from north.
pub fn direction(bearing: f64) -> Vector {
    let (east, north) = bearing.to_radians().sin_cos();
    Vector::new(east, north)
}

/// From 0 to 360 degrees.
pub fn bearing(vector: Vector) -> f64 {
    vector.x.atan2(vector.y).to_degrees().rem_euclid(360.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_degree_is_as_long_as_on_the_ellipsoid() {
        let (radius, eccentricity_squared) = (6_378_137.0, 0.006_694_38);
        for latitude in [0.0_f64, 23.0, -45.0, 60.0, 89.0] {
            let squash = 1.0 - eccentricity_squared * latitude.to_radians().sin().powi(2);
            let east = radius / squash.sqrt() * latitude.to_radians().cos();
            let exact = Vector::new(east, radius * (1.0 - eccentricity_squared) / squash.powf(1.5));
            assert!((metres_per_degree(latitude) - exact * 1_f64.to_radians()).norm() < 4.0, "{latitude}");
        }
    }

    #[test]
    fn a_move_is_undone_across_the_date_line() {
        let (start, offset) = (Place::new(-17.0, 179.99), Vector::new(5000.0, -2000.0));
        assert!(start.moved(offset).longitude < -179.9);
        assert!((start.offset_to(start.moved(offset)) - offset).norm() < 0.1);
    }
}
