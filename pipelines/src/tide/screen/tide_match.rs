//! A residual that follows the tide, day after day: a wrong gain, a wrong clock or a clogged well.
//!
//! Storms also distort the tide, but not in the same way for days on end.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use serde::{Deserialize, Serialize};

use crate::tide::YEAR_HOURS;
use crate::tide::average::Average;
use crate::tide::evidence::Hour;

const DAY_HOURS: usize = 25;
const CHECK_EVERY_HOURS: u32 = 6;
/// A number of days in a row, and the standard deviations that each must reach.
const NEEDED: [(usize, f64); 3] = [(3, 2.8), (2, 4.5), (1, 8.0)];
/// However unsteady the day, this much missing or surplus tide counts as a standard deviation.
const SIGMA_METRES: f64 = 0.07;
/// Real tides wander by less than this share of their size, in phase or out of it.
const LEAST_MISMATCH: f64 = 0.08;

/// What is usual in a day, as sums of squares: the residual that the tide leaves unexplained, and the [`Day::ratio`]
/// along the tide and along its fall.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TideScatter {
    unexplained: f64,
    ratios: [f64; 2],
}

/// One lunar day's residual regressed on the tide and on the tide's fall, all differenced to remove the surge.
#[derive(Clone, Copy, Debug, Default)]
struct Day {
    products: [f64; 2],
    squares: [f64; 2],
    unexplained: f64,
}

impl Day {
    fn ending(hours: &VecDeque<Hour>, days_ago: usize) -> Option<Self> {
        let end = hours.len().checked_sub(days_ago * DAY_HOURS + 1)?;
        let (mut day, mut count) = (Self::default(), 0);
        for middle in end.checked_sub(DAY_HOURS + 1)? + 1..end {
            let (before, now, after) = (&hours[middle - 1], &hours[middle], &hours[middle + 1]);
            // False for NaN, so missing hours are left out too.
            if before.broken + now.broken + after.broken == 0.0 {
                let shapes = [after.tide - before.tide, 2.0 * (2.0 * now.tide - before.tide - after.tide)];
                let change = after.residual - before.residual;
                for (part, shape) in shapes.into_iter().enumerate() {
                    day.products[part] += f64::from(shape * change);
                    day.squares[part] += f64::from(shape * shape);
                }
                day.unexplained += f64::from(change * change);
                count += 1;
            }
        }
        if count < 18 || day.squares.iter().any(|square| *square < 1e-6) {
            return None;
        }
        let explained: f64 = (0..2).map(|part| day.products[part].powi(2) / day.squares[part]).sum();
        Some(Self { unexplained: (day.unexplained - explained).max(0.0), ..day })
    }

    /// The residual along one shape, against the rest of it. A stormy day must show more.
    fn ratio(&self, part: usize, scatter: &TideScatter) -> f64 {
        self.products[part] / (self.squares[part] * (self.unexplained + scatter.unexplained / 4.0 + 1e-5)).sqrt()
    }

    fn sigmas(&self, part: usize, scatter: &TideScatter) -> f64 {
        let relative = self.ratio(part, scatter) / scatter.ratios[part].max(0.01).sqrt();
        let explained = self.products[part].powi(2) / self.squares[part];
        let metres = if explained > self.unexplained { (explained / DAY_HOURS as f64).sqrt() } else { 0.0 };
        relative.abs().max(metres / SIGMA_METRES).copysign(relative)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TideFault {
    pub fault: Fault,
    /// One or more when the mismatch is significant.
    pub strength: f64,
    pub hours: usize,
    /// The observed tide's size against the predicted, and how late it is.
    pub gain: f64,
    pub late_minutes: f64,
}

/// The best case that the newest hours make for a distorted tide.
pub fn tide_fault(hours: &VecDeque<Hour>, scatter: TideScatter) -> Option<TideFault> {
    let days: Vec<Day> = (0..).map_while(|days_ago| Day::ending(hours, days_ago)).collect();
    let (part, span, significance) = NEEDED
        .into_iter()
        .flat_map(|needed| [(0, needed), (1, needed)])
        .filter_map(|(part, (span, needed))| {
            let sigmas = |day: &Day| day.sigmas(part, &scatter) * days[0].products[part].signum();
            let weakest = days.get(..span)?.iter().map(sigmas).fold(f64::MAX, f64::min);
            Some((part, span, weakest / needed))
        })
        .max_by(|one, other| one.2.total_cmp(&other.2))?;

    let total = |of: &dyn Fn(&Day) -> f64| days[..span].iter().map(of).sum::<f64>();
    let squares = [0, 1].map(|part| total(&|day| day.squares[part]));
    let speed = (squares[1] / squares[0]).sqrt();
    let mismatch = [total(&|day| day.products[0]) / squares[0], total(&|day| day.products[1]) / squares[1] * speed];
    let (gain, lag) = ((1.0 + mismatch[0]).hypot(mismatch[1]), mismatch[1].atan2(1.0 + mismatch[0]));
    let fault = if (gain - 1.0).abs() > 2.0 * lag.abs() || (part == 0 && gain > 1.0 + lag.abs()) {
        Fault::Gain
    } else if lag > 0.0 && gain < 0.95 * (1.0 + lag.cos()) / 2.0 {
        // A first-order lag shrinks the tide by the cosine of its delay; a wrong clock does not shrink it.
        Fault::Clog
    } else {
        Fault::Clock
    };
    let strength = significance.min(mismatch[part].abs() / LEAST_MISMATCH);
    Some(TideFault { fault, strength, hours: span * DAY_HOURS, gain, late_minutes: 60.0 * lag / speed })
}

/// Runs [`tide_fault`] every few hours, and learns the scatter that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TideMatch {
    unexplained: Average,
    ratios: [Average; 2],
    hours_seen: u32,
    pub fault: Option<Fault>,
}

impl TideMatch {
    pub fn new() -> Self {
        Self {
            unexplained: Average::guess(0.1, 24.0),
            ratios: [Average::guess(1.0, 24.0); 2],
            hours_seen: 0,
            fault: None,
        }
    }

    pub fn scatter(&self) -> TideScatter {
        TideScatter { unexplained: self.unexplained.mean, ratios: self.ratios.map(|ratio| ratio.mean) }
    }

    /// Call as each hour is added.
    pub fn push(&mut self, hours: &VecDeque<Hour>, learning: bool) {
        self.hours_seen = (self.hours_seen + 1) % CHECK_EVERY_HOURS;
        if self.hours_seen != 0 {
            return;
        }
        self.fault = None;
        let Some(day) = Day::ending(hours, 0) else { return };
        let scatter = self.scatter();
        if (0..2).any(|part| day.sigmas(part, &scatter).abs() > NEEDED[0].1) {
            self.fault = tide_fault(hours, scatter).filter(|found| found.strength >= 1.0).map(|found| found.fault);
        }
        if learning {
            let weight = f64::from(CHECK_EVERY_HOURS);
            self.unexplained.add_square(day.unexplained.sqrt(), weight, YEAR_HOURS);
            for (part, ratio) in self.ratios.iter_mut().enumerate() {
                // Clipped hard, because a fault feeds this for days before it is found.
                ratio.add(day.ratio(part, &scatter).powi(2).min(6.0 * ratio.mean + 0.01), weight, YEAR_HOURS);
            }
        }
    }
}
