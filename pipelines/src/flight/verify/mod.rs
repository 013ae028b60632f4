//! Decides whether an aircraft flew as it reported.
//!
//! A point mass is fitted to the reports. They are physical if it passes through them, with accelerations and a wind
//! that lie inside a flight envelope. A failed fault test is something that no point mass does.

mod claims;
mod path;
mod wind;

use driftline_operators::domain::{Case, Finding, Steps, Verdict, Verifier};
use driftline_operators::planner::Trial;
use driftline_operators::record::rounded;
use driftline_operators::time::{SECOND, Time};
use nalgebra::Vector3;
use serde::Deserialize;
use serde_json::json;

use self::path::Path;
use super::evidence::{Evidence, Sample};
use super::features::{Physical, WIDTH};
use super::geo::{Vector, bearing, wrapped};
use super::screen::{LONGEST_HOP, MOST_LOAD};
use super::{GRAVITY, LATITUDE, PROFILE};
use crate::check::Check;

const LEAST_SAMPLES: usize = 4;
/// In standard errors.
const WORST_MISFIT: f64 = 3.0;
/// In m/s: the strongest jet stream, Concorde's airspeed, and the height that a fighter's engines can add in a second.
const MOST_WIND: f64 = 130.0;
const MOST_AIRSPEED: f64 = 620.0;
const MOST_POWER: f64 = 300.0;

pub struct FlightVerifier;

/// What a stretch of flight asks of an aircraft.
struct Demands {
    /// In g.
    loads: [f64; 2],
    speeds: [f64; 2],
    climbs: [f64; 2],
    /// The fastest gain of height and speed together, as m/s of climb.
    power: f64,
    degrees_turned: f64,
    /// It climbed hard out of a slow descent.
    goes_around: bool,
}

impl Demands {
    /// From velocities through the air, each with its acceleration and the degrees that it then turns.
    fn of(moments: impl Iterator<Item = (Vector3<f64>, Vector3<f64>, f64)>) -> Self {
        let none = [f64::MAX, f64::MIN];
        let mut demands =
            Self { loads: none, speeds: none, climbs: none, power: 0.0, degrees_turned: 0.0, goes_around: false };
        let widen = |range: &mut [f64; 2], value: f64| *range = [range[0].min(value), range[1].max(value)];
        let mut is_approaching = false;
        for (velocity, acceleration, turn) in moments {
            let (force, speed) = (acceleration / GRAVITY + Vector3::z(), velocity.xy().norm());
            widen(&mut demands.loads, force.norm());
            widen(&mut demands.speeds, speed);
            widen(&mut demands.climbs, velocity.z);
            demands.power = demands.power.max(force.dot(&velocity));
            demands.degrees_turned += turn;
            is_approaching = (is_approaching || velocity.z < -2.0) && (40.0..110.0).contains(&speed);
            demands.goes_around |= is_approaching && velocity.z > 6.0;
        }
        demands
    }

    fn checks(&self) -> [Check; 3] {
        [
            Check::at_most("load", self.loads[1], MOST_LOAD),
            Check::at_most("airspeed", self.speeds[1], MOST_AIRSPEED),
            Check::at_most("power", self.power, MOST_POWER),
        ]
    }

    fn name(&self) -> &'static str {
        match self {
            Self { loads: [..0.45, _], .. } => "a near-weightless arc",
            _ if self.loads[1] > 1.4 && self.climbs[1] > 25.0 => "a pull-up",
            Self { goes_around: true, .. } => "a go-around",
            Self { speeds: [_, ..3.0], .. } => "a hover",
            _ if self.degrees_turned.abs() > 270.0 && self.speeds[1] > 60.0 => "a hold",
            _ if self.degrees_turned.abs() > 270.0 => "circles",
            _ if self.degrees_turned.abs() > 30.0 => "a turn",
            Self { climbs: [low, high], .. } if low + high > 3.0 => "a climb",
            Self { climbs: [low, high], .. } if low + high < -3.0 => "a descent",
            _ => "a level path",
        }
    }

    fn describe(&self) -> String {
        let Self { loads, speeds, climbs, .. } = self;
        format!(
            "{} at {:.0} to {:.0} m/s, with a vertical rate of {:.0} to {:.0} m/s and a load of {:.1} to {:.1} g",
            self.name(),
            speeds[0],
            speeds[1],
            climbs[0].round() + 0.0,
            climbs[1].round() + 0.0,
            loads[0],
            loads[1]
        )
    }
}

struct Account {
    summary: String,
    checks: Vec<Check>,
    recovered: serde_json::Value,
}

fn failures(checks: &[Check]) -> Vec<&'static str> {
    checks.iter().filter(|check| !check.pass).map(|check| check.name).collect()
}

fn account_for(samples: &[Sample]) -> Account {
    if samples.len() < LEAST_SAMPLES {
        let summary = "There are too few whole reports in a row to fit a path to.".to_owned();
        return Account { summary, checks: vec![Check::at_most("fit", 1.0, 0.0)], recovered: json!({}) };
    }
    let path = Path::through(samples);
    let level: Vec<Vector> = path.velocities.iter().map(|velocity| velocity.xy()).collect();
    let wind = wind::wind(&level);
    let air = wind.unwrap_or_default().push(0.0);
    let demands = Demands::of(path.velocities.windows(2).zip(&path.accelerations).map(|(pair, acceleration)| {
        ((pair[0] + pair[1]) / 2.0 - air, *acceleration, wrapped(bearing(pair[1].xy()) - bearing(pair[0].xy())))
    }));

    let mut checks = vec![Check::at_most("fit", path.misfit[0], WORST_MISFIT)];
    // Feeds hold the altitude through the steepest flight, so there it is no test.
    if demands.climbs[1].max(-demands.climbs[0]) < super::screen::STEEPEST {
        checks.push(Check::at_most("vertical_fit", path.misfit[1], WORST_MISFIT));
    }
    checks.extend(demands.checks());
    checks.extend(wind.map(|wind| Check::at_most("wind", wind.norm(), MOST_WIND)));
    let in_wind = wind.map(|wind| format!(", in a wind of {:.0} m/s from {:.0}°", wind.norm(), bearing(-wind)));
    let summary = match failures(&checks).first() {
        None => format!("The aircraft flew {}{}.", demands.describe(), in_wind.unwrap_or_default()),
        Some(check) => format!("The reports show {}, but fail the {check} check.", demands.describe()),
    };
    let recovered = json!({
        "manoeuvre": demands.name(),
        "load_g": demands.loads.map(rounded),
        "wind_speed": wind.map(|wind| rounded(wind.norm())),
        "wind_direction": wind.map(|wind| rounded(bearing(-wind))),
        "velocity_lag_s": path.lag,
        "accelerations": path.accelerations.iter().map(|push| [push.x, push.y, push.z].map(|value| (value * 100.0).round() / 100.0)).collect::<Vec<_>>(),
    });
    Account { summary, checks, recovered }
}

impl Verifier for FlightVerifier {
    fn try_case(&self, case: &Case, _: usize) -> Result<(Finding, Trial), String> {
        let Evidence { symptoms, recent } =
            Evidence::deserialize(&case.evidence).map_err(|error| format!("bad evidence: {error}"))?;
        let runs = recent.chunk_by(|before, next| next.time - before.time <= LONGEST_HOP);
        let run = runs.last().unwrap_or_default();
        let Account { summary, checks, recovered } = account_for(run);
        let window = run.last().zip(run.first()).map_or(0, |(last, first)| last.time - first.time);
        let mut trial = Trial { window, failed: failures(&checks), ..Trial::default() };
        let mut finding = Finding {
            verdict: if trial.failed.is_empty() { Verdict::Physical } else { Verdict::Inconclusive },
            fault: None,
            channel: PROFILE.channels[LATITUDE].name.to_owned(),
            from: case.onset,
            to: case.time,
            summary,
            evidence: json!({"checks": checks, "recovered": recovered}),
            rounds: Vec::new(),
        };
        if let Some(longest) = symptoms.iter().max_by_key(|symptom| symptom.to - symptom.from) {
            (finding.verdict, finding.fault) = (Verdict::SensorFault, Some(longest.sign.fault()));
            finding.from = symptoms.iter().map(|symptom| symptom.from).fold(longest.from, Time::min);
            finding.to = symptoms.iter().map(|symptom| symptom.to).fold(longest.to, Time::max);
            finding.channel = PROFILE.channels[longest.channel].name.to_owned();
            finding.summary = claims::claim(longest);
            finding.evidence["size"] = rounded(longest.size).into();
            finding.evidence["symptoms"] = symptoms.iter().map(claims::claim).collect();
            trial.failed.clear();
        }
        Ok((finding, trial))
    }

    fn try_window(&self, steps: &Steps, window: usize, _: usize) -> (String, Trial) {
        let latest = steps.features.chunks(WIDTH).skip(steps.len().saturating_sub(window)).map(Physical::of);
        let lasted: f64 = latest.clone().map(|step| step.seconds).sum();
        let demands = Demands::of(latest.map(|step| {
            let acceleration = Vector3::new(step.acceleration, step.bank, step.heave);
            (Vector3::new(step.speed, 0.0, step.climb), acceleration, step.turn * step.seconds)
        }));
        let trial = Trial { window: lasted as Time * SECOND, failed: failures(&demands.checks()), ..Trial::default() };
        (format!("An aircraft flies {}.", demands.describe()), trial)
    }
}
