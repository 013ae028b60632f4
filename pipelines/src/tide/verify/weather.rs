//! The best case that weather made an episode.

use driftline_operators::domain::{Case, Fault};
use driftline_operators::time::{HOUR, Time, timestamp};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::checks::{Check, Ensemble};
use super::inverse::{self, Problem, WINDOWS};
use super::rivals::Rival;
use super::{median, rounded};
use crate::tide::evidence::{Evidence, Hour};
use crate::tide::shallow_water::{Forcing, wind_speed};

/// Water takes this long to answer the wind, and to settle after it.
const RESPONSE: Time = 6 * HOUR;
/// A bay rings for this long after a storm, which looks like noise.
const RINGING: Time = 30 * HOUR;

pub struct Weather {
    pub checks: Vec<Check>,
    /// The episode's largest residual in metres, and the strongest onshore wind behind it in m/s.
    pub surge: f64,
    pub wind: f64,
    pub forcing: Value,
    seed: u64,
}

fn end_of(hour: usize, length: usize, end: Time) -> Time {
    end.saturating_sub((length - 1 - hour) as Time * HOUR)
}

/// `length` hours, which end this many before the newest.
fn window(evidence: &Evidence, length: usize, hours_ago: usize) -> Vec<Hour> {
    let at = |hour: usize| {
        let index = (evidence.hours.len() + hour).checked_sub(length + hours_ago);
        index.map_or([f32::NAN; _].into(), |index| evidence.hours[index])
    };
    (0..length).map(at).collect()
}

fn problem(evidence: &Evidence, hours: &[Hour]) -> Problem {
    let departures = |of: fn(&Hour) -> f32| {
        let ordinary = median(evidence.hours.iter().map(|hour| f64::from(of(hour))));
        hours.iter().map(|hour| f64::from(of(hour)) - ordinary).collect()
    };
    Problem {
        residual: hours.iter().map(|hour| f64::from(hour.residual)).collect(),
        pressure: departures(|hour| hour.pressure),
        discharge: departures(|hour| hour.discharge),
        usual_residual: evidence.usual.residual,
        noise: evidence.usual.hourly_innovation.hypot(0.2 * evidence.usual.residual),
    }
}

impl Weather {
    /// From the newest `length` hours. `None` if no hour of the episode has a residual.
    pub fn recover(evidence: &Evidence, case: &Case, length: usize) -> Option<Self> {
        let (end, seed) = (evidence.hours_end, case.seed.into());
        let hours = window(evidence, length, 0);
        let in_episode =
            |&hour: &usize| end_of(hour, length, end) > case.onset - RESPONSE && !hours[hour].residual.is_nan();
        // A longer window adds what led up to the same hours.
        let episode: Vec<usize> = (length - WINDOWS[0]..length).filter(in_episode).collect();
        if episode.is_empty() {
            return None;
        }

        let problem = problem(evidence, &hours);
        let ensemble = Ensemble::solve(&problem, episode, seed);

        let stress = ensemble.mean(|forcing| forcing.stress);
        let series = |hourly: Vec<f64>| hourly.into_iter().skip(2).step_by(3).map(rounded).collect::<Vec<_>>();
        Some(Self {
            checks: ensemble.checks(&hours),
            surge: problem.residual[ensemble.peak(&problem.residual)],
            wind: wind_speed(stress[ensemble.peak(&stress)]),
            forcing: json!({
                "from": timestamp(end_of(2, length, end)),
                "step_hours": 3,
                "wind_stress_pa": series(stress),
                "pressure_hpa": series(ensemble.mean(|forcing| forcing.pressure)),
                "discharge_m3_s": series(ensemble.mean(|forcing| forcing.discharge.round())),
                "boundary_m": series(ensemble.mean(|forcing| forcing.boundary)),
            }),
            seed,
        })
    }

    pub fn failed_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| !check.pass)
    }

    /// Restarts that disagree show that the weather is unknown, not that it is unlikely.
    pub fn is_plausible(&self) -> bool {
        self.failed_checks().all(|check| check.name == "ensemble")
    }

    /// Each hour's end around a fault, and the wind in m/s that the water still needs then once the fault's error is
    /// taken out. Earlier windows are solved too, if the fault reaches back into them.
    pub fn winds_despite(&self, rival: &Rival, evidence: &Evidence) -> Vec<(Time, f64)> {
        let lead = if rival.fault == Fault::Noise { RINGING } else { RESPONSE };
        let around = rival.span.from.saturating_sub(lead)..=rival.span.to.saturating_add(RESPONSE);
        // A wind can hold water still against the tide. If that weather is plausible, it is what the fault must beat.
        let at_face_value = rival.fault == Fault::Flatline && self.is_plausible();
        let (length, mut winds) = (WINDOWS[0], Vec::new());
        for hours_ago in (0..evidence.hours.len()).step_by(length) {
            let end = evidence.hours_end.saturating_sub(hours_ago as Time * HOUR);
            if end < *around.start() {
                break;
            }
            let mut problem = problem(evidence, &window(evidence, length, hours_ago));
            for (hour, residual) in problem.residual.iter_mut().enumerate().filter(|_| !at_face_value) {
                *residual -= rival.error(hours_ago + length - 1 - hour, end_of(hour, length, end));
            }
            let solution = inverse::solve(&problem, 0, &mut ChaCha8Rng::seed_from_u64(self.seed));
            let wind =
                |(hour, forcing): (usize, &Forcing)| (end_of(hour, length, end), wind_speed(forcing.stress.abs()));
            winds.extend(solution.forcing.iter().enumerate().map(wind).filter(|(end, _)| around.contains(end)));
        }
        winds
    }
}
