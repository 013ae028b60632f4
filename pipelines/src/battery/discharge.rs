//! One discharge, in a bounded number of points.

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::sample::Sample;
use super::seconds;
use crate::quantile::{median, quantile};

/// Capacity is counted down to this voltage under load.
pub const EMPTY_VOLTS: f64 = 2.7;
/// Below this, every common chemistry is in the last few percent of its charge.
pub const NEARLY_EMPTY_VOLTS: f64 = 3.05;
const MOST_POINTS: usize = 256;
/// A current is steady if nearly all of its readings lie within this share of each other.
const STEADY_SPREAD: f64 = 0.02;
/// Anything briefer is a pulse.
const SHORTEST: Time = 30 * SECOND;

/// The mean of some readings under load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    pub seconds: f64,
    /// Net ampere-hours since the discharge began.
    pub drawn: f64,
    pub voltage: f64,
    /// The current, counted positive.
    pub load: f64,
    pub temperature: Option<f64>,
}

impl Point {
    pub fn towards(self, other: Self, share: f64) -> Self {
        let mix = |from: f64, to: f64| from + share * (to - from);
        Self {
            seconds: mix(self.seconds, other.seconds),
            drawn: mix(self.drawn, other.drawn),
            voltage: mix(self.voltage, other.voltage),
            load: mix(self.load, other.load),
            temperature: self.temperature.zip(other.temperature).map(|(from, to)| mix(from, to)),
        }
    }
}

/// How the cell stood when a discharge began.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Outset {
    /// The voltage at rest just before.
    pub rested: Option<f64>,
    /// The voltage at which a charger held the cell until its current had died away.
    pub held: Option<f64>,
    /// The time since the discharge before this one began.
    pub period: Option<Time>,
}

/// What capacity depends on besides the cell's health.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    pub load: f64,
    pub is_steady: bool,
    pub temperature: Option<f64>,
}

impl Conditions {
    /// The logarithm of the ratio of the loads.
    pub fn load_change(&self, before: &Self) -> f64 {
        (self.load / before.load).ln()
    }

    pub fn warming(&self, before: &Self) -> f64 {
        self.temperature.zip(before.temperature).map_or(0.0, |(now, before)| now - before)
    }

    /// Whether capacities measured under both can be compared.
    pub fn is_like(&self, other: &Self) -> bool {
        self.load_change(other).abs() < 0.3 && self.warming(other).abs() < 8.0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Discharge {
    pub began: Time,
    pub outset: Outset,
    /// Net ampere-hours up to the newest reading, under load or not.
    pub drawn: f64,
    /// The latest reading under load.
    pub end: Point,
    /// A reading failed a fault test.
    pub is_suspect: bool,
    points: Vec<Point>,
    readings_per_point: u32,
    readings_in_last: u32,
}

impl Discharge {
    pub fn new(began: Time, outset: Outset) -> Self {
        let (end, points) = (Point::default(), Vec::new());
        Self { began, outset, drawn: 0.0, end, is_suspect: false, points, readings_per_point: 1, readings_in_last: 1 }
    }

    /// Takes a reading under load, once `drawn` has been brought up to it.
    pub fn push(&mut self, sample: Sample) {
        let Sample { time, voltage, current, temperature } = sample;
        let (before, seconds) = (self.end, seconds(time - self.began));
        self.end = Point { seconds, drawn: self.drawn, voltage, load: -current, temperature };
        if voltage < EMPTY_VOLTS && before.voltage > EMPTY_VOLTS {
            let crossing = before.towards(self.end, (before.voltage - EMPTY_VOLTS) / (before.voltage - voltage));
            self.end = Point { voltage: EMPTY_VOLTS, ..crossing };
        }
        if let Some(last) = self.points.last_mut().filter(|_| self.readings_in_last < self.readings_per_point) {
            self.readings_in_last += 1;
            *last = last.towards(self.end, 1.0 / f64::from(self.readings_in_last));
            return;
        }
        if self.points.len() == MOST_POINTS {
            self.points = self.points.chunks(2).map(|pair| pair[0].towards(pair[1], 0.5)).collect();
            self.readings_per_point = self.readings_per_point.saturating_mul(2);
        }
        self.points.push(self.end);
        self.readings_in_last = 1;
    }

    pub fn ended(&self) -> Time {
        self.began + (self.end.seconds * SECOND as f64) as Time
    }

    pub fn is_pulse(&self) -> bool {
        self.ended() - self.began < SHORTEST || self.end.drawn < 1e-6
    }

    pub fn points(&self) -> &[Point] {
        &self.points
    }

    pub fn conditions(&self) -> Conditions {
        let load = |share| quantile(self.points.iter().map(|point| point.load), share).unwrap_or(self.end.load);
        let is_steady = load(0.9) - load(0.1) < STEADY_SPREAD * load(0.5);
        Conditions {
            load: load(0.5),
            is_steady,
            temperature: median(self.points.iter().filter_map(|point| point.temperature)),
        }
    }

    /// The voltage once so much had been drawn, as it would have been under a steady `load`.
    pub fn voltage_at(&self, drawn: f64, load: f64, resistance: f64) -> f64 {
        let after = self.points.iter().position(|point| point.drawn > drawn).unwrap_or(self.points.len());
        let next = self.points.get(after).copied().unwrap_or(self.end);
        let point = match after.checked_sub(1).map(|index| self.points[index]) {
            Some(last) if next.drawn > last.drawn => {
                last.towards(next, ((drawn - last.drawn) / (next.drawn - last.drawn)).min(1.0))
            }
            _ => next,
        };
        point.voltage + resistance * (point.load - load)
    }
}
