//! A gauge's level against its tide, for the dashboard.

use std::collections::VecDeque;

use driftline_operators::look::Plot;
use driftline_operators::time::{HOUR, Time};

use super::evidence::{Hour, Sample};
use super::{LEVEL, PROFILE};

/// `end` is that of the last hour.
pub fn of(hours: &VecDeque<Hour>, end: Time, samples: &VecDeque<Sample>, mean_level: f64) -> Vec<Plot> {
    let hourly = (0..hours.len() as Time).rev().zip(hours).map(|(hours_ago, hour)| {
        (end - hours_ago * HOUR - HOUR / 2, f64::from(hour.tide + hour.residual), f64::from(hour.tide))
    });
    let latest = samples.iter().map(|it| (it.time, f64::from(it.level), f64::from(it.tide) + mean_level));
    vec![
        Plot { title: "hourly level about its mean", ..Plot::new(PROFILE.channels[LEVEL], hourly) },
        Plot { title: "latest readings", ..Plot::new(PROFILE.channels[LEVEL], latest) },
    ]
}
