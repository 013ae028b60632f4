//! All that is known about one channel of one stream.

use driftline_operators::domain::Fault;
use serde::{Deserialize, Serialize};

use super::contrast::{Contrasts, Departure};
use super::lanes::Scale;
use super::screen::Screen;

/// Values that are gathered before any is judged.
const WARM_UP: usize = 32;
/// Among those, this many at each end may be wild, as a sensor's first readings often are.
const WILD_AT_FIRST: usize = 2;
/// In readings.
const LEVEL_SPANS: [f64; 3] = [1.0, 4.0, 16.0];
const SCATTER_SPANS: [f64; 2] = [4.0, 16.0];
/// Scatter is skewed, so its contrasts have heavier tails than those of a level.
const SCATTER_WEIGHT: f64 = 0.8;
/// Leaves room to square and add.
const LARGEST_VALUE: f64 = 1e100;

/// What can change about a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Level,
    /// The size of the steps from one reading to the next.
    Scatter,
}

impl Aspect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Level => "level",
            Self::Scatter => "scatter",
        }
    }
}

pub enum Judgement {
    Sound { aspect: Aspect, departure: Departure, distance: f64 },
    Faulty { fault: Fault, value: f64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Tracker {
    Gathering(Vec<f64>),
    Judging(Box<Judge>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judge {
    screen: Screen,
    level: Contrasts,
    scatter: Contrasts,
    scale: Scale,
    last: f64,
}

impl Tracker {
    /// `None` while it warms up. A surprise above `changed` makes for a new normal.
    pub fn push(&mut self, value: f64, changed: f64) -> Option<Judgement> {
        let value = value.clamp(-LARGEST_VALUE, LARGEST_VALUE);
        match self {
            Self::Judging(judge) => return Some(judge.push(value, changed)),
            Self::Gathering(past) if past.len() + 1 < WARM_UP => past.push(value),
            Self::Gathering(past) => *self = Self::Judging(Box::new(Judge::new([past, &[value][..]].concat()))),
        }
        None
    }

    pub fn last(&self) -> Option<f64> {
        match self {
            Self::Judging(judge) => Some(judge.last),
            Self::Gathering(past) => past.last().copied(),
        }
    }

    pub fn expected(&self) -> Option<f64> {
        match self {
            Self::Judging(judge) => Some(judge.level.level()),
            Self::Gathering(_) => self.last(),
        }
    }
}

impl Judge {
    fn new(past: Vec<f64>) -> Self {
        // Before taming, which takes the rare flicker of a coarse sensor for a wild value.
        let steps = past.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|step| *step > 0.0);
        let (resolution, past) = (steps.reduce(f64::min).unwrap_or(0.0), &tamed(past));
        let steps: Vec<f64> = past.windows(2).map(|pair| root_step(pair[0], pair[1])).collect();
        let mut scale = Scale::default();
        past.iter().for_each(|value| _ = scale.push(*value, true));
        Self {
            screen: Screen::new(past),
            level: Contrasts::new(&LEVEL_SPANS, past, resolution),
            scatter: Contrasts::new(&SCATTER_SPANS, &steps, resolution.sqrt()),
            scale,
            last: past[past.len() - 1],
        }
    }

    fn push(&mut self, value: f64, changed: f64) -> Judgement {
        let fault = self.screen.push(value, self.level.resolution());
        if let Some((fault @ Fault::Flatline, value)) = fault {
            return Judgement::Faulty { fault, value };
        }
        let level = self.level.push(value, changed);
        let step = root_step(std::mem::replace(&mut self.last, value), value);
        let Departure { surprise, expected, observed } = self.scatter.push(step, changed / SCATTER_WEIGHT);
        let scatter =
            Departure { surprise: SCATTER_WEIGHT * surprise, expected: expected.powi(2), observed: observed.powi(2) };
        let distance = self.scale.push(value, false);
        match fault {
            Some((fault, value)) => Judgement::Faulty { fault, value },
            // A step in level is one large step too, but that is not the news.
            None if scatter.surprise > level.surprise && level.surprise <= changed => {
                Judgement::Sound { aspect: Aspect::Scatter, departure: scatter, distance }
            }
            None => Judgement::Sound { aspect: Aspect::Level, departure: level, distance },
        }
    }
}

/// The root makes the steps of Gaussian noise nearly Gaussian.
fn root_step(from: f64, to: f64) -> f64 {
    (to - from).abs().sqrt()
}

/// With any value far outside the rest replaced by their median.
fn tamed(mut values: Vec<f64>) -> Vec<f64> {
    let mut sorted = values.clone();
    sorted.sort_by(f64::total_cmp);
    let (low, high) = (sorted[WILD_AT_FIRST], sorted[sorted.len() - 1 - WILD_AT_FIRST]);
    let tame = low - 3.0 * (high - low)..=high + 3.0 * (high - low);
    values.iter_mut().filter(|value| !tame.contains(value)).for_each(|value| *value = sorted[sorted.len() / 2]);
    values
}
