//! A cell's last deep discharge against its own curve, and its latest readings, for the dashboard.

use std::collections::VecDeque;

use driftline_operators::look::Plot;
use driftline_operators::time::{SECOND, Time};

use super::review::Review;
use super::sample::Sample;
use super::{CURRENT, PROFILE, TEMPERATURE, VOLTAGE};

pub fn of(review: Option<&Review>, recent: &VecDeque<Sample>) -> Vec<Plot> {
    let discharge = review.into_iter().flat_map(|Review { discharge, before, expected_capacity, .. }| {
        discharge.points().iter().map(move |point| {
            let depth = point.drawn / expected_capacity;
            let expected = if depth <= 1.0 { before.at(depth).0 } else { f64::NAN };
            (discharge.began + (point.seconds * SECOND as f64) as Time, point.voltage, expected)
        })
    });
    let latest = |channel: usize, value: fn(&Sample) -> f64| {
        Plot::new(PROFILE.channels[channel], recent.iter().map(|sample| (sample.time, value(sample), f64::NAN)))
    };
    vec![
        Plot { title: "last full discharge", ..Plot::new(PROFILE.channels[VOLTAGE], discharge) },
        latest(VOLTAGE, |sample| sample.voltage),
        latest(CURRENT, |sample| sample.current),
        latest(TEMPERATURE, |sample| sample.temperature.unwrap_or(f64::NAN)),
    ]
}
