//! The verdict on an episode: weather that passes its checks, weighed against the best case for a fault.

mod checks;
mod inverse;
mod jumps;
mod rivals;

use driftline_operators::domain::{AlertKind, Case, Finding, Verdict, Verifier};
use driftline_operators::time::{DAY, HOUR, SECOND, Time, timestamp};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::checks::{Check, Ensemble};
use self::inverse::{Problem, WINDOW};
use self::rivals::Rival;
use super::evidence::{Evidence, Hour};
use super::shallow_water::wind_speed;
use super::{LEVEL, PROFILE};

const RESTARTS: usize = 8;
/// The strength that a fault needs to beat weather that passes every check.
const DECISIVE: f64 = 1.5;
/// A smaller residual, in the gauge's standard deviations, is no event for weather to explain.
const NOTABLE_SIGMAS: f64 = 2.0;

pub struct TideVerifier;

/// The best case that weather made the episode.
struct Weather {
    checks: Vec<Check>,
    /// The episode's largest residual in metres, and the strongest onshore wind behind it in m/s.
    surge: f64,
    wind: f64,
    forcing: Value,
}

impl Verifier for TideVerifier {
    fn verify(&self, case: &Case) -> Result<Finding, String> {
        let evidence = Evidence::deserialize(&case.evidence).map_err(|error| format!("not tide evidence: {error}"))?;
        let usual = &evidence.usual;
        if !(SECOND..=HOUR).contains(&usual.cadence) || usual.residual.min(usual.innovation) < 1e-3 {
            return Err("not tide evidence: the cadence or a usual size is out of range".into());
        }
        // A long episode is judged by its newest day, so that a mended gauge is not blamed for ever.
        let rivals = rivals::rivals(&evidence, (case.onset - 3 * HOUR).max(case.time - DAY));
        let weather = weather(&evidence, case);
        let failed: Vec<&str> = weather
            .iter()
            .flat_map(|weather| &weather.checks)
            .filter(|check| !check.pass)
            .map(|check| check.name)
            .collect();
        let winner = |needed: f64| rivals.iter().find(|rival| rival.strength >= needed);

        let mut finding = Finding {
            verdict: Verdict::Inconclusive,
            fault: None,
            channel: PROFILE.channels[LEVEL].name.into(),
            from: case.onset.max(case.time - WINDOW as Time * HOUR),
            to: case.time,
            summary: String::new(),
            evidence: report(&evidence, weather.as_ref(), &rivals),
        };
        // Restarts that disagree show that the weather is unknown, not that it is unlikely.
        let plausible = failed.iter().all(|name| *name == "ensemble");
        if let Some(rival) = winner(if plausible { DECISIVE } else { 1.0 }) {
            (finding.verdict, finding.fault) = (Verdict::SensorFault, Some(rival.fault));
            (finding.from, finding.to) = (rival.span.from, rival.span.to);
            finding.summary = format!("The gauge {}.", rival.claim);
            return Ok(finding);
        }
        let Some(Weather { surge, wind, .. }) = weather else {
            finding.summary = "There are too few readings with a known tide to judge.".into();
            return Ok(finding);
        };
        let water =
            format!("The water stood {:.2} m {} the tide", surge.abs(), if surge < 0.0 { "below" } else { "above" });
        finding.summary = if case.kind == AlertKind::Regime {
            "Three days from one gauge cannot say what shifted over months, and they show no fault.".into()
        } else if let Some(rival) = winner(1.0) {
            format!("The gauge {}, but weather could also do that.", rival.claim)
        } else if surge.abs() < NOTABLE_SIGMAS * usual.residual {
            format!("{water}, which is ordinary here, and no fault shows.")
        } else if !failed.is_empty() {
            format!("{water}; no fault shows, but the weather it needs fails on {}.", failed.join(" and "))
        } else if evidence.last_broken.is_some_and(|time| time > case.time - HOUR) {
            format!("{water} after a jump that only later readings can explain.")
        } else {
            finding.verdict = Verdict::Physical;
            format!(
                "{water}, as an {} wind of {:.0} m/s would drive it.",
                if wind < 0.0 { "offshore" } else { "onshore" },
                wind.abs()
            )
        };
        Ok(finding)
    }
}

fn weather(evidence: &Evidence, case: &Case) -> Option<Weather> {
    let hours: [Hour; WINDOW] = std::array::from_fn(|hour| {
        (evidence.hours.len() + hour).checked_sub(WINDOW).map_or([f32::NAN; _].into(), |index| evidence.hours[index])
    });
    let end_of = |hour: usize| evidence.hours_end.saturating_sub((WINDOW - 1 - hour) as Time * HOUR);
    let in_episode = |&hour: &usize| end_of(hour) > case.onset - 6 * HOUR && !hours[hour].residual.is_nan();
    let episode: Vec<usize> = (0..WINDOW).filter(in_episode).collect();
    if episode.is_empty() {
        return None;
    }

    let departures = |of: fn(&Hour) -> f32| {
        let ordinary = median(evidence.hours.iter().map(|hour| f64::from(of(hour))));
        hours.map(|hour| f64::from(of(&hour)) - ordinary)
    };
    let problem = Problem {
        residual: hours.map(|hour| f64::from(hour.residual)),
        pressure: departures(|hour| hour.pressure),
        discharge: departures(|hour| hour.discharge),
        usual_residual: evidence.usual.residual,
        noise: evidence.usual.innovation.hypot(0.2 * evidence.usual.residual),
    };
    let mut rng = ChaCha8Rng::seed_from_u64(case.seed.into());
    let solutions = (0..RESTARTS).map(|_| inverse::solve(&problem, &mut rng)).collect();
    let ensemble = Ensemble { problem: &problem, hours: &hours, solutions, episode };

    let stress = ensemble.mean(|forcing| forcing.stress);
    let series = |hourly: [f64; WINDOW]| hourly.into_iter().skip(2).step_by(3).map(rounded).collect::<Vec<_>>();
    Some(Weather {
        checks: ensemble.checks(),
        surge: problem.residual[ensemble.peak(&problem.residual)],
        wind: wind_speed(stress[ensemble.peak(&stress)]),
        forcing: json!({
            "from": timestamp(end_of(2)),
            "step_hours": 3,
            "wind_stress_pa": series(stress),
            "pressure_hpa": series(ensemble.mean(|forcing| forcing.pressure)),
            "discharge_m3_s": series(ensemble.mean(|forcing| forcing.discharge.round())),
            "boundary_m": series(ensemble.mean(|forcing| forcing.boundary)),
        }),
    })
}

fn report(evidence: &Evidence, weather: Option<&Weather>, rivals: &[Rival]) -> Value {
    let rivals = rivals.iter().map(|rival| json!({"fault": rival.fault, "strength": rounded(rival.strength)}));
    let mut report = json!({"usual_residual_m": rounded(evidence.usual.residual), "rivals": Value::from_iter(rivals)});
    if let Some(weather) = weather {
        report["peak_residual_m"] = rounded(weather.surge).into();
        report["peak_wind_m_s"] = rounded(weather.wind).into();
        report["checks"] = Map::from_iter(weather.checks.iter().map(|check| (check.name.into(), json!(check)))).into();
        report["forcing"] = weather.forcing.clone();
    }
    report
}

/// Zero for no values.
fn rms(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum) = values.fold((0, 0.0), |(count, sum), value| (count + 1, sum + value * value));
    (sum / f64::from(count.max(1))).sqrt()
}

/// Leaves out NaN. Zero for no values.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
