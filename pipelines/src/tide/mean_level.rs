//! The level that a gauge's water returns to, and how far it usually strays.

use serde::{Deserialize, Serialize};

use super::YEAR_HOURS;
use super::average::Average;

const TREND_HOURS: f64 = 30.0 * 24.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeanLevel {
    /// Over the last month, and over years.
    trend: Average,
    datum: Average,
    variance: Average,
    /// How many hours of sound readings there have been.
    pub hours: f64,
}

impl MeanLevel {
    pub fn new() -> Self {
        Self { trend: Average::EMPTY, datum: Average::EMPTY, variance: Average::guess(0.04, 24.0), hours: 0.0 }
    }

    pub fn metres(&self) -> f64 {
        self.trend.mean
    }

    /// The last month against the years before it.
    pub fn trend(&self) -> f64 {
        self.trend.mean - self.datum.mean
    }

    /// The residual's standard deviation.
    pub fn usual_residual(&self) -> f64 {
        self.variance.root().max(0.01)
    }

    /// Accepts that the gauge now reads this much higher.
    pub fn shift(&mut self, metres: f64) {
        self.trend.mean += metres;
        self.datum.mean += metres;
    }

    /// While the tide is unknown, the level is the plain mean of every reading.
    pub fn learn_with_tide(&mut self, residual: f64, hours: f64) {
        self.hours += hours;
        self.trend = Average::guess(self.trend.mean + residual * hours / self.hours, 3.0 * self.hours);
        self.datum = self.trend;
    }

    pub fn learn(&mut self, residual: f64, hours: f64) {
        let level = self.trend.mean + residual;
        self.hours += hours;
        self.variance.add_square(residual, hours, YEAR_HOURS);
        self.trend.add(level, hours, TREND_HOURS);
        self.datum.add(level, hours, 10.0 * YEAR_HOURS);
    }
}
