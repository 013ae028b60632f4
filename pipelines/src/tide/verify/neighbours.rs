//! What other gauges on the same water saw during an episode.

use driftline_operators::domain::Case;
use driftline_operators::neighbours::Testimony;
use driftline_operators::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

use super::{rms, rounded};
use crate::tide::PROFILE;
use crate::tide::evidence::{Evidence, HOURS};

/// A neighbour may have read a day further, and so have forgotten a day more.
const COMPARED_HOURS: usize = HOURS - 24;
/// The newest hours of an episode, by which it is judged.
const EPISODE_HOURS: usize = 24;
/// A surge may reach one gauge this much sooner than the other.
const LEAD_HOURS: usize = 6;
/// A neighbour that is further behind may not have seen it yet.
const MOST_DELAY_HOURS: usize = 2;
/// Both must have read this many hours before the episode, to show how alike they are.
const LEAST_SHARED_HOURS: usize = 72;
const LEAST_CORRELATION: f64 = 0.7;
/// A neighbour shares an event if it saw this much of it.
const SHARE: f64 = 0.5;
/// It was calm if it saw under this much, and stayed within what never raises an alert at this gauge.
const CALM_SHARE: f64 = 1.0 / 3.0;
const CALM_SIGMAS: f64 = PROFILE.least_surprise;
/// Gauges that are this close, or within five times their usual difference, do not contradict each other.
const LEAST_DISAGREEMENT_METRES: f64 = 0.3;

/// A gauge's newest hourly residuals, in metres.
#[derive(Serialize, Deserialize)]
pub struct Recent {
    end: Time,
    residuals: Vec<Option<f64>>,
}

impl Recent {
    /// Only sound hours are given.
    pub fn of(evidence: &Evidence) -> Self {
        let sound = evidence.hours.iter().map(|hour| (hour.broken == 0.0).then(|| rounded(hour.residual.into())));
        Self { end: evidence.hours_end, residuals: sound.collect() }
    }

    /// The hours compared, oldest first, up to `end`. NaN where there is none.
    fn until(&self, end: Time) -> Vec<f64> {
        let at = |hours_ago: usize| {
            let back = usize::try_from(self.end.saturating_sub(end) / HOUR + hours_ago as Time).ok()?;
            *self.residuals.iter().nth_back(back)?
        };
        (0..COMPARED_HOURS).rev().map(|hours_ago| at(hours_ago).unwrap_or(f64::NAN)).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    /// It has too few sound readings, before the episode or in it.
    #[default]
    NoData,
    Shares,
    /// It usually follows this gauge, and did not now.
    Calm,
    Unclear,
}

#[derive(Debug, Default, Serialize)]
pub struct Witness {
    pub stream: String,
    pub stance: Stance,
    /// Its largest residual towards the side of this gauge's.
    peak_residual_m: Option<f64>,
    /// Of the two residuals, before the episode.
    correlation: Option<f64>,
}

/// The episode is the last `lasted` hours.
fn compare(own: &[f64], other: &[f64], lasted: usize, usual_residual: f64) -> Option<Witness> {
    let is_known = |hour: &usize| !own[*hour].is_nan() && !other[*hour].is_nan();
    let before: Vec<usize> = (0..COMPARED_HOURS.saturating_sub(lasted + LEAD_HOURS)).filter(is_known).collect();
    let episode = (COMPARED_HOURS - lasted.min(EPISODE_HOURS)..COMPARED_HOURS).filter(|hour| !own[*hour].is_nan());
    let peak = episode.max_by(|a, b| own[*a].abs().total_cmp(&own[*b].abs()))?;
    let around = &other[peak - LEAD_HOURS..(peak + LEAD_HOURS + 1).min(COMPARED_HOURS)];
    let is_up_to_date = other[peak - MOST_DELAY_HOURS..=peak].iter().any(|residual| !residual.is_nan());
    if before.len() < LEAST_SHARED_HOURS || !is_up_to_date {
        return None;
    }

    let mean = |of: &dyn Fn(usize) -> f64| before.iter().map(|hour| of(*hour)).sum::<f64>() / before.len() as f64;
    let (own_mean, other_mean) = (mean(&|hour| own[hour]), mean(&|hour| other[hour]));
    let spread = |series: &[f64], mean: f64| rms(before.iter().map(|hour| series[*hour] - mean)).max(1e-3);
    let covariance = mean(&|hour| (own[hour] - own_mean) * (other[hour] - other_mean));
    let correlation = covariance / (spread(own, own_mean) * spread(other, other_mean));
    let usual_difference = rms(before.iter().map(|hour| own[*hour] - other[*hour]));

    let (side, size) = (own[peak].signum(), own[peak].abs());
    let seen = around.iter().map(|residual| side * residual).fold(f64::MIN, f64::max);
    // A hurricane that comes ashore between two gauges fills one bay and empties the other.
    let unrest = around.iter().map(|residual| residual.abs()).fold(0.0, f64::max);
    let contradicts = unrest < (CALM_SHARE * size).min(CALM_SIGMAS * usual_residual)
        && size - seen > LEAST_DISAGREEMENT_METRES.max(5.0 * usual_difference);
    let stance = if seen >= SHARE * size {
        Stance::Shares
    } else if contradicts && correlation >= LEAST_CORRELATION {
        Stance::Calm
    } else {
        Stance::Unclear
    };
    let (peak_residual_m, correlation) = (Some(rounded(side * seen)), Some(rounded(correlation)));
    Some(Witness { stream: String::new(), stance, peak_residual_m, correlation })
}

/// The neighbours' word, taken together.
pub struct Panel(pub Vec<Witness>);

impl Panel {
    pub fn hear(evidence: &Evidence, case: &Case) -> Self {
        let end = evidence.hours_end;
        let own = Recent { end, residuals: evidence.hours.iter().map(|hour| Some(hour.residual.into())).collect() };
        let (own, lasted) =
            (own.until(end), (end.saturating_sub(case.onset) / HOUR).clamp(0, HOURS as Time) as usize + 1);
        let witness = |testimony: &Testimony| {
            let recent = testimony.recent.as_ref().and_then(|recent| serde_json::from_str::<Recent>(recent.get()).ok());
            let heard = recent.and_then(|recent| compare(&own, &recent.until(end), lasted, evidence.usual.residual));
            Witness { stream: testimony.stream.clone(), ..heard.unwrap_or_default() }
        };
        Self(case.neighbours.iter().map(witness).collect())
    }

    fn with(&self, stance: Stance) -> Vec<&str> {
        self.0.iter().filter(|witness| witness.stance == stance).map(|witness| witness.stream.as_str()).collect()
    }

    pub fn has_no_data(&self) -> bool {
        !self.0.is_empty() && self.with(Stance::NoData).len() == self.0.len()
    }

    /// Those that saw the same event.
    pub fn sharing(&self) -> Vec<&str> {
        self.with(Stance::Shares)
    }

    /// Those that were calm, unless another saw something: two gauges seldom fail alike at once.
    pub fn calm(&self) -> Vec<&str> {
        if self.sharing().is_empty() && self.with(Stance::Unclear).is_empty() {
            self.with(Stance::Calm)
        } else {
            vec![]
        }
    }
}
