//! A city as its file describes it, in metres.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::outline::{Outline, Point};
use super::{RouteError, invalid};

const FORMAT: u32 = 1;
const SIDES: RangeInclusive<f64> = 200.0..=20_000.0;
const CEILINGS: RangeInclusive<f64> = 10.0..=300.0;
/// A shape may reach far outside the city, as an airport's zone does.
const COORDINATES: RangeInclusive<f64> = -1e6..=1e6;
const MOST_CORNERS: usize = 1000;
/// Wind is stated at this height, and grows with this power of height, as it does over a city.
const WIND_HEIGHT: f64 = 100.0;
const WIND_SHEAR: f64 = 0.25;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct City {
    #[serde(default = "format")]
    pub format: u32,
    #[serde(default)]
    pub name: String,
    /// Its extent east and north.
    pub size: Point,
    /// The highest that a vehicle may fly above the ground, which is flat.
    #[serde(default = "usual_ceiling")]
    pub ceiling: f64,
    #[serde(default)]
    pub wind: Wind,
    #[serde(default)]
    pub separation: Separation,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trips: Vec<Request>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub no_fly: Vec<Obstacle>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buildings: Vec<Obstacle>,
}

fn format() -> u32 {
    FORMAT
}

fn usual_ceiling() -> f64 {
    120.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wind {
    /// Metres a second, 100 m up.
    pub speed: f64,
    /// Where it comes from, in degrees clockwise from north.
    pub from: f64,
}

impl Wind {
    /// Metres a second east and north.
    pub fn at(self, altitude: f64) -> [f64; 2] {
        let (speed, from) = (self.speed * (altitude / WIND_HEIGHT).powf(WIND_SHEAR), self.from.to_radians());
        [-speed * from.sin(), -speed * from.cos()]
    }
}

/// Two vehicles are separated while they keep either distance, in metres.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Separation {
    pub horizontal: f64,
    pub vertical: f64,
}

impl Default for Separation {
    fn default() -> Self {
        Self { horizontal: 100.0, vertical: 20.0 }
    }
}

/// A building or a no-fly zone. It has `corners`, or else a `centre` and a `radius`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Obstacle {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub corners: Vec<Point>,
    pub centre: Option<Point>,
    pub radius: Option<f64>,
    /// Without one it cannot be flown over.
    pub height: Option<f64>,
}

impl Obstacle {
    pub fn outline(&self) -> Outline<'_> {
        match (self.centre, self.radius) {
            (Some(centre), Some(radius)) => Outline::Circle { centre, radius },
            _ => Outline::Polygon(&self.corners),
        }
    }

    pub fn top(&self) -> f64 {
        self.height.unwrap_or(f64::INFINITY)
    }

    fn may_reach(&self, size: Point) -> bool {
        let margin = self.radius.unwrap_or(0.0);
        (0..2).all(|axis| {
            let along = self.corners.iter().chain(&self.centre).map(|point| point[axis]);
            let (least, most) =
                (along.clone().fold(f64::MAX, f64::min) - margin, along.fold(f64::MIN, f64::max) + margin);
            most > 0.0 && least < size[axis] && most - least >= 1.0
        })
    }

    fn check(&self, key: &str) -> Result<(), RouteError> {
        match (self.corners.len(), self.centre, self.radius) {
            (0, Some(_), Some(radius)) => within(&format!("{key}.radius"), radius, 0.0..=*COORDINATES.end())?,
            (3..=MOST_CORNERS, None, None) => {}
            _ => {
                let remedy = format!("give it 3 to {MOST_CORNERS} `corners`, or else a `centre` and a `radius`");
                return Err(invalid(format!("`{key}` is neither a polygon nor a circle"), remedy));
            }
        }
        let mut coordinates = self.corners.iter().chain(&self.centre).flatten();
        coordinates.try_for_each(|at| within(key, *at, COORDINATES))?;
        self.height.map_or(Ok(()), |height| within(&format!("{key}.height"), height, 0.0..=*COORDINATES.end()))
    }
}

/// A trip that the file asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub from: Point,
    pub to: Point,
}

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Result<(), RouteError> {
    let remedy = || format!("give a number from {} to {}", range.start(), range.end());
    if range.contains(&value) { Ok(()) } else { Err(invalid(format!("`{key}` holds {value}"), remedy())) }
}

impl City {
    /// With no wind, and nothing in it.
    pub fn empty(size: Point) -> Self {
        Self {
            format: FORMAT,
            name: String::new(),
            size,
            ceiling: usual_ceiling(),
            wind: Wind::default(),
            separation: Separation::default(),
            trips: Vec::new(),
            no_fly: Vec::new(),
            buildings: Vec::new(),
        }
    }

    pub(super) fn check(&self) -> Result<(), RouteError> {
        if self.format != FORMAT {
            let problem = format!("it has format {}, and this build reads format {FORMAT}", self.format);
            return Err(invalid(problem, "use the release of driftline that wrote it"));
        }
        self.size.iter().try_for_each(|side| within("size", *side, SIDES))?;
        within("ceiling", self.ceiling, CEILINGS)?;
        within("wind.speed", self.wind.speed, 0.0..=20.0)?;
        within("wind.from", self.wind.from, 0.0..=360.0)?;
        within("separation.horizontal", self.separation.horizontal, 1.0..=1000.0)?;
        within("separation.vertical", self.separation.vertical, 1.0..=1000.0)?;
        for (list, obstacles) in [("buildings", &self.buildings), ("no_fly", &self.no_fly)] {
            obstacles.iter().enumerate().try_for_each(|(index, it)| it.check(&format!("{list}[{index}]")))?;
        }
        // Flying through a zone that was misplaced would show no violation.
        if let Some(index) = self.no_fly.iter().position(|zone| !zone.may_reach(self.size)) {
            let remedy = "give it in metres east and north of the city's south-west corner, or leave it out";
            return Err(invalid(format!("`no_fly[{index}]` lies outside the city, or is under a metre wide"), remedy));
        }
        Ok(())
    }
}
