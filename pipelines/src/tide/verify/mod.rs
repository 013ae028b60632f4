//! The verdict on an episode: weather that passes its checks, weighed against the best case for a fault.

mod checks;
mod cholesky;
mod distortion;
mod inverse;
mod neighbours;
mod pattern;
mod qartod;
mod rivals;
mod surrogate;
mod weather;

use driftline_operators::domain::{AlertKind, Case, Fault, Finding, Steps, Verdict, Verifier};
use driftline_operators::planner::Trial;
use driftline_operators::time::{DAY, HOUR, Time};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use self::inverse::WINDOWS;
use self::neighbours::{Panel, Recent};
use self::rivals::{Rival, residual};
use self::weather::Weather;
use super::evidence::Evidence;
use super::{LEVEL, PROFILE};

/// Storms distort the tide and roughen the water, and their readings matter most. So a fault that leaves a storm to
/// explain needs a strength of more than 1: this much for each m/s of wind beyond a strong breeze, up to a limit.
const BREEZE: f64 = 13.0;
const STORM_ALLOWANCE: f64 = 0.1;
const MOST_ALLOWANCE: f64 = 0.8;
/// A smaller residual, in the gauge's standard deviations, is no event for weather to explain.
const NOTABLE_SIGMAS: f64 = 2.0;

/// Readings that range this many times as far as their hourly mean goes are waves, not a surge.
const SWING_PER_SURGE: f64 = 3.0;

pub struct TideVerifier;

impl Verifier for TideVerifier {
    fn try_case(&self, case: &Case, reach: usize) -> Result<(Finding, Trial), String> {
        let evidence = Evidence::deserialize(&case.evidence).map_err(|error| format!("not tide evidence: {error}"))?;
        if evidence.usual.residual.min(evidence.usual.hourly_innovation) < 1e-3 {
            return Err("not tide evidence: a usual size is out of range".into());
        }
        let length = WINDOWS[reach];
        let weather = Weather::recover(&evidence, case, length);
        let panel = Panel::hear(&evidence, case);
        // A long episode is judged by its newest day, so that a mended gauge is not blamed for ever.
        let rivals = rivals::rivals(&evidence, (case.onset - 15 * HOUR).max(case.time - DAY));
        // Where the neighbours were calm, there was no storm to make allowance for.
        let storm = weather.as_ref().filter(|_| panel.calm().is_empty());
        let rivals: Vec<(f64, Rival)> = rivals.into_iter().map(|rival| weigh(rival, storm, &evidence)).collect();

        let proven = || rivals.iter().filter(|(needed, rival)| rival.strength >= *needed).map(|(_, rival)| rival);
        // A fault that had ended before another began is old news.
        let newest_onset = proven().map(|rival| rival.span.from).max().unwrap_or(Time::MIN);
        let winner = proven().find(|rival| rival.span.to >= newest_onset.saturating_sub(3 * HOUR));
        let (verdict, summary, failed) = match winner {
            Some(rival) => (Verdict::SensorFault, format!("The gauge {}.", rival.claim), Vec::new()),
            None => without_fault(&evidence, case, weather.as_ref(), &rivals, &panel),
        };
        // Without a winner, only the neighbours can have blamed the gauge, for standing apart from them.
        let fault = winner.map(|rival| rival.fault).or((verdict == Verdict::SensorFault).then_some(Fault::Offset));
        let finding = Finding {
            verdict,
            fault,
            channel: PROFILE.channels[LEVEL].name.into(),
            from: winner.map_or(case.onset.max(case.time - WINDOWS[0] as Time * HOUR), |rival| rival.span.from),
            to: winner.map_or(case.time, |rival| rival.span.to),
            summary,
            evidence: report(&evidence, weather.as_ref(), &rivals, &panel, qartod::flag(verdict, fault)),
            rounds: Vec::new(),
        };
        let can_lengthen = evidence.hours.iter().rev().skip(length).any(|hour| !hour.residual.is_nan());
        Ok((finding, Trial { window: length as Time * HOUR, failed, can_lengthen, is_sparse: false }))
    }

    fn testimony(&self, evidence: &Value) -> Option<Box<RawValue>> {
        to_raw_value(&Recent::of(&Evidence::deserialize(evidence).ok()?)).ok()
    }

    fn try_window(&self, steps: &Steps, window: usize, reach: usize) -> (String, Trial) {
        pattern::judge(steps, window, WINDOWS[reach])
    }
}

/// The strength at which a fault beats the weather.
///
/// A lasting fault that is too weak to condemn the readings of a storm is held to the hours after that storm.
fn weigh(mut rival: Rival, weather: Option<&Weather>, evidence: &Evidence) -> (f64, Rival) {
    let Some(weather) = weather.filter(|_| (1.0..1.0 + MOST_ALLOWANCE).contains(&rival.strength)) else {
        return (1.0, rival);
    };
    let winds = weather.winds_despite(&rival, evidence);
    let needed = |wind: f64| 1.0 + (STORM_ALLOWANCE * (wind - BREEZE)).clamp(0.0, MOST_ALLOWANCE);
    let too_windy = winds.iter().filter(|(_, wind)| needed(*wind) > rival.strength).map(|(end, _)| *end).max();
    let is_lasting = matches!(rival.fault, Fault::Gain | Fault::Clock | Fault::Clog | Fault::Drift);
    let calm_from = too_windy.map(|end| end.saturating_add(DAY)).filter(|from| is_lasting && *from < rival.span.to);
    rival.span.from = calm_from.unwrap_or(rival.span.from).max(rival.span.from);
    let counted = winds.iter().filter(|(end, _)| calm_from.is_none_or(|from| *end > from - DAY));
    (needed(counted.map(|(_, wind)| *wind).fold(0.0, f64::max)), rival)
}

/// Also gives the failed checks, if they are what leaves the verdict open.
fn without_fault(
    evidence: &Evidence,
    case: &Case,
    weather: Option<&Weather>,
    rivals: &[(f64, Rival)],
    panel: &Panel,
) -> (Verdict, String, Vec<&'static str>) {
    let undecided = |summary: String| (Verdict::Inconclusive, summary, Vec::new());
    let Some(weather @ &Weather { surge, wind, .. }) = weather else {
        return undecided("There are too few readings with a known tide to judge.".into());
    };
    let water = format!(
        "The water's hourly mean stood {:.2} m {} the tide",
        surge.abs(),
        if surge < 0.0 { "below" } else { "above" }
    );
    let failed: Vec<&str> = weather.failed_checks().map(|check| check.name).collect();
    // Only an error in the level itself could stand in for the surge.
    let displaces = |rival: &Rival| matches!(rival.fault, Fault::Offset | Fault::Flatline | Fault::Range);
    let notable = NOTABLE_SIGMAS * evidence.usual.residual;
    let is_notable = surge.abs() >= notable;
    let mut doubts = rivals.iter().map(|(_, rival)| rival).filter(|rival| rival.strength >= 1.0);

    let (sharing, calm) = (panel.sharing().join(" and "), panel.calm());

    if case.kind == AlertKind::Regime {
        undecided("The last days show no fault, and one gauge cannot say why its water changed over weeks.".into())
    } else if let Some(rival) = doubts.find(|rival| displaces(rival) || !is_notable) {
        undecided(format!("The gauge {}, but a storm could also do that.", rival.claim))
    } else if let Some((low, high)) =
        swing(evidence, case.onset).filter(|(low, high)| high - low > SWING_PER_SURGE * surge.abs())
    {
        undecided(format!(
            "The water swung from {low:+.2} to {high:+.2} m about the tide, too fast for wind but as a tsunami or seiche would."
        ))
    } else if !is_notable && let Some(newest) = newest_residual(evidence).filter(|newest| newest.abs() >= notable) {
        undecided(format!("The newest reading is {newest:+.2} m from the tide, which only later readings can explain."))
    } else if !is_notable {
        undecided(format!("{water}, which is ordinary here, and no fault shows."))
    } else if let [neighbour] = calm[..] {
        undecided(format!("{water} while {neighbour} stayed calm, so the event is local or one of the two is wrong."))
    } else if !calm.is_empty() {
        let summary = format!("The gauge moved {surge:+.2} m from the tide while {} stayed calm.", calm.join(" and "));
        (Verdict::SensorFault, summary, Vec::new())
    } else if !failed.is_empty() && !sharing.is_empty() {
        (
            Verdict::Physical,
            format!("{water}, which ordinary weather does not explain, but {sharing} saw it too."),
            Vec::new(),
        )
    } else if !failed.is_empty() {
        let checks = failed.join(" and ");
        let summary = format!("{water}; no fault shows, but the weather that this needs is unlikely ({checks}).");
        (Verdict::Inconclusive, summary, failed)
    } else if evidence.last_broken.is_some_and(|time| time > case.time - HOUR) {
        undecided(format!("{water} after a jump that only later readings can explain."))
    } else {
        let side = if wind < 0.0 { "offshore" } else { "onshore" };
        let unasked = if panel.has_no_data() { ", though no neighbour had readings to compare" } else { "" };
        let summary = format!("{water}, as an {side} wind of {:.0} m/s would drive it{unasked}.", wind.abs());
        (Verdict::Physical, summary, Vec::new())
    }
}

fn newest_residual(evidence: &Evidence) -> Option<f64> {
    Some(residual(evidence, evidence.samples.last()?))
}

/// The lowest and highest residual since `onset`, if the readings went notably far to both sides of the tide.
fn swing(evidence: &Evidence, onset: Time) -> Option<(f64, f64)> {
    let samples = evidence.samples.iter().filter(|sample| sample.time >= onset);
    let residuals = samples.map(|sample| residual(evidence, sample));
    let (low, high) = residuals.fold((0.0_f64, 0.0_f64), |(low, high), next| (low.min(next), high.max(next)));
    (high.min(-low) >= evidence.usual.residual).then_some((low, high))
}

fn report(
    evidence: &Evidence,
    weather: Option<&Weather>,
    rivals: &[(f64, Rival)],
    panel: &Panel,
    qartod: Value,
) -> Value {
    let rivals = rivals.iter().map(|(needed, rival)| {
        json!({"fault": rival.fault, "strength": rounded(rival.strength), "needed": rounded(*needed)})
    });
    let mut report = json!({
        "qartod": qartod,
        "usual_residual_m": rounded(evidence.usual.residual),
        "rivals": Value::from_iter(rivals),
    });
    if !panel.0.is_empty() {
        report["neighbours"] = json!(panel.0);
    }
    if let Some(newest) = evidence.samples.last() {
        report["observed_m"] = rounded(newest.level.into()).into();
        report["expected_m"] = rounded(f64::from(newest.tide) + evidence.usual.mean_level).into();
    }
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
    crate::quantile::median(values.filter(|value| !value.is_nan())).unwrap_or(0.0)
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}
