//! An aircraft's positions against what its own velocities say, for the dashboard.

use std::collections::VecDeque;

use driftline_operators::look::Plot;

use super::evidence::Sample;
use super::geo::Vector;
use super::screen::LONGEST_HOP;
use super::{ALTITUDE, GROUND_SPEED, LATITUDE, PROFILE, VERTICAL_RATE, seconds};

pub fn of(recent: &VecDeque<Sample>) -> Vec<Plot> {
    let recent = Vec::from(recent.clone());
    let run = recent.chunk_by(|before, next| next.time - before.time <= LONGEST_HOP).last().unwrap_or_default();
    let (mut altitudes, mut strays, mut speeds) = (Vec::new(), Vec::new(), Vec::new());
    let (mut stray, mut climbed) = (Vector::zeros(), 0.0);
    for [before, now] in run.array_windows() {
        let (elapsed, moved) = (seconds(now.time - before.time), before.place().offset_to(now.place()));
        stray += moved - (before.level_velocity() + now.level_velocity()) / 2.0 * elapsed;
        climbed += (before.climb() + now.climb()) / 2.0 * elapsed;
        altitudes.push((now.time, f64::from(now.altitude), f64::from(run[0].altitude) + climbed));
        strays.push((now.time, stray.norm(), 0.0));
        speeds.push((now.time, now.level_velocity().norm(), moved.norm() / elapsed));
    }
    vec![
        Plot::new(PROFILE.channels[ALTITUDE], altitudes),
        Plot { title: "distance off its reckoned path", unit: "m", ..Plot::new(PROFILE.channels[LATITUDE], strays) },
        Plot::new(PROFILE.channels[GROUND_SPEED], speeds),
        Plot::new(PROFILE.channels[VERTICAL_RATE], run.iter().map(|sample| (sample.time, sample.climb(), f64::NAN))),
    ]
}
