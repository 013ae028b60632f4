//! A mean level that leaves its season behind at a steady rate, for weeks.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::time::{DAY, Time};
use serde::{Deserialize, Serialize};

use super::Suspicion;
use crate::tide::average::Average;
use crate::tide::evidence::Span;
use crate::tide::season::{Season, Signs};

/// The lengths of ramp that are tried, the days before one that set where it starts, and the newest days, which must
/// not be all that there is to it.
const RAMP_DAYS: [usize; 3] = [32, 42, 56];
const BEFORE_DAYS: usize = 28;
const NEWEST_DAYS: usize = 7;
const KEPT_DAYS: usize = RAMP_DAYS[2] + BEFORE_DAYS;
/// The share of the sea's departure from its season that lasts into the next month.
const PERSISTENCE: f64 = 0.5;

/// How many times more a drift needs soon after another.
const RELAPSE: f64 = 1.6;
/// With this much history, the season's error is as large as the weather's.
const YOUTH_DAYS: f64 = 500.0;
/// A ramp counts for at most this many times its height without the newest days.
const WITHOUT_NEWEST: f64 = 1.5;
const DRIFT_SIGMAS: f64 = 2.35;
/// A ramp's height at a sound gauge, against the spread of weekly levels.
const RAMP_SPREAD: f64 = 1.3;
const LEAST_DRIFT_METRES: f64 = 0.27;
/// How closely that spread follows the day-to-day changes, which are larger in the stormy season.
const STORMINESS: f64 = 0.25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drift {
    /// Each day's level, which is NaN if it was not sound, the level that was expected, and its weather.
    days: VecDeque<(f32, f32, Signs)>,
    season: Season,
    week: Average,
    quarter: Average,
    /// Mean squares: of the week's level against the quarter's, and of a ramp's height.
    weekly: Average,
    heights: Average,
    /// The mean change from one day to the next, over the last weeks and over years.
    lately: Average,
    daily: Average,
    drifting: bool,
    pub latest: Option<Suspicion>,
}

impl Drift {
    pub fn new() -> Self {
        Self {
            days: VecDeque::new(),
            season: Season::default(),
            week: Average::EMPTY,
            quarter: Average::EMPTY,
            weekly: Average::guess(0.005, 30.0),
            heights: Average::guess(1.0, 1500.0),
            lately: Average::EMPTY,
            daily: Average::EMPTY,
            drifting: false,
            latest: None,
        }
    }

    pub fn is_drifting(&self) -> bool {
        self.drifting
    }

    /// Takes a day's mean level without its tide, or NaN.
    pub fn push(&mut self, end: Time, level: f64, signs: Signs) {
        if self.days.len() == KEPT_DAYS {
            self.days.pop_back();
        }
        let expected = self.season.expected(end, signs);
        self.days.push_front((level as f32, expected as f32, signs));
        // The season learns late, so that it does not follow a drift that has yet to be found.
        if let Some(&(old, _, signs)) = self.days.get(RAMP_DAYS[1]).filter(|day| !day.0.is_nan()) {
            let then = end - RAMP_DAYS[1] as Time * DAY;
            if !self.latest.is_some_and(|latest| latest.strength >= 1.0 && then < latest.span.to) {
                self.season.learn(then, signs, old.into());
            }
        }
        if let Some(change) = self.days.get(1).map(|day| (level - f64::from(day.0)).abs()).filter(|it| !it.is_nan()) {
            self.lately.add(change, 1.0, 30.0);
            self.daily.add(change, 1.0, 3.0 * 365.0);
        }
        if !level.is_nan() && !self.drifting {
            let level = level - (expected - self.season.expected(end, Signs::default()));
            self.week.add(level, 1.0, 7.0);
            self.quarter.add(level, 1.0, 45.0);
            self.weekly.add_square(self.week.mean - self.quarter.mean, 1.0, 3.0 * 365.0);
        }
        if self.season.days >= 330.0 && self.days.len() == KEPT_DAYS {
            self.look(end);
        }
    }

    fn look(&mut self, end: Time) {
        let storminess = ((self.lately.mean + 1e-3) / (self.daily.mean + 1e-3)).powf(STORMINESS);
        // A short history gives a rough season.
        let spread =
            RAMP_SPREAD * storminess * self.weekly.root().max(0.01) * (1.0 + YOUTH_DAYS / self.season.days).sqrt();
        let needed = (DRIFT_SIGMAS * spread * self.heights.root().max(0.8)).max(LEAST_DRIFT_METRES);
        // A sea that has just strayed far often does so again, or swings back too far.
        let is_relapse =
            !self.drifting && self.latest.is_some_and(|latest| end - latest.span.to < RAMP_DAYS[2] as Time * DAY);
        let needed = needed * if is_relapse { RELAPSE } else { 1.0 };
        let heights = RAMP_DAYS.map(|days| self.ramp(days));
        if let Some(([whole, _], false)) = heights[1].map(|height| (height, self.drifting)) {
            self.heights.add((whole / spread).powi(2).min(6.0 * self.heights.mean), 1.0, 5.0 * 365.0);
        }
        let judged = RAMP_DAYS.into_iter().zip(heights).filter_map(|(days, height)| {
            let [whole, without_newest] = height?;
            let proven = whole.abs().min(WITHOUT_NEWEST * without_newest * whole.signum()).max(0.0);
            Some((whole, (proven / needed).powi(2) * (days as f64 / RAMP_DAYS[1] as f64).sqrt().min(1.0)))
        });
        let (metres, strength) = judged.max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default();
        let newest = self.anomalies(0..3).map(|(_, anomaly)| anomaly).sum::<f64>() / 3.0;
        self.drifting = if self.drifting {
            strength >= 0.8 && newest / metres > 0.2
        } else {
            strength >= 1.0 && newest / metres > 0.5
        };
        if self.drifting {
            // Only the top of the ramp is far enough off to condemn its readings.
            let span = Span { from: end - 2 * DAY, to: end };
            Suspicion { fault: Fault::Drift, span, metres, strength: strength.max(1.0) }.record(&mut self.latest);
        }
    }

    /// Each sound day's age and departure from its season.
    fn anomalies(&self, ages: std::ops::Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let anomalies = ages.clone().zip(self.days.range(ages)).map(|(age, day)| (age, f64::from(day.0 - day.1)));
        anomalies.filter(|(_, anomaly)| !anomaly.is_nan())
    }

    /// Today's height on the ramp that fits the last `days`, and on the one that fits all but the newest of them.
    fn ramp(&self, days: usize) -> Option<[f64; 2]> {
        let before = self.anomalies(days..days + BEFORE_DAYS).fold((0.0, 3.0), |sum, day| (sum.0 + day.1, sum.1 + 1.0));
        let start = PERSISTENCE * before.0 / before.1;
        let sums = |ages| {
            self.anomalies(ages).fold((0.0, 0.0), |(product, square), (age, anomaly)| {
                let rise = (days - age) as f64 / days as f64;
                (product + rise * (anomaly - start), square + rise * rise)
            })
        };
        let (newest, older) = (sums(0..NEWEST_DAYS), sums(NEWEST_DAYS..days));
        (older.1 > days as f64 / 12.0).then(|| [(newest.0 + older.0) / (newest.1 + older.1), older.0 / older.1])
    }
}
