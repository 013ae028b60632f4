//! Decides whether the cell or its sensors caused an episode.
//!
//! A failed fault test is something that no circuit does. Anything else is physical only if the circuit can be made to
//! give it, and if something in the cell's use accounts for the change.

mod cause;
mod circuit;
mod claims;

use driftline_operators::domain::{AlertKind, Case, Finding, Steps, Verdict, Verifier};
use driftline_operators::planner::Trial;
use driftline_operators::record::rounded;
use driftline_operators::time::Time;
use serde::Deserialize;
use serde_json::json;

use self::circuit::{Drive, fit_circuit, fit_thermal};
use super::evidence::Evidence;
use super::features::{self, Minute};
use super::review::Review;
use super::sample::{GAP, Sample};
use super::{PROFILE, VOLTAGE, seconds};
use crate::check::Check;

/// In standard errors of a curve, in volts, and in kelvin.
const WORST_CURVE_MISFIT: f64 = 4.0;
const WORST_CIRCUIT_MISFIT: f64 = 0.08;
const WORST_THERMAL_MISFIT: f64 = 3.0;
/// A pattern is fitted in pieces of this many steps, over which the open-circuit voltage is simple.
const PIECE_STEPS: usize = 24;

pub struct BatteryVerifier;

struct Account {
    from: Time,
    to: Time,
    summary: String,
    checks: Vec<Check>,
    recovered: serde_json::Value,
}

impl Verifier for BatteryVerifier {
    fn try_case(&self, case: &Case, _: usize) -> Result<(Finding, Trial), String> {
        let evidence = Evidence::deserialize(&case.evidence).map_err(|error| format!("bad evidence: {error}"))?;
        let symptom = evidence.symptom.filter(|_| case.kind == AlertKind::Novelty);
        let review = evidence.review.as_ref().filter(|review| review.time >= case.onset);
        let Account { from, to, summary, checks, recovered } =
            match review.filter(|_| symptom.is_none_or(|symptom| symptom.is_from_review)) {
                Some(review) => account_for_discharge(review, case.kind),
                None => account_for_readings(&evidence.recent, case),
            };
        let failed: Vec<_> = checks.iter().filter(|check| !check.pass).map(|check| check.name).collect();
        let mut finding = Finding {
            verdict: if failed.is_empty() { Verdict::Physical } else { Verdict::Inconclusive },
            fault: None,
            channel: PROFILE.channels[VOLTAGE].name.to_owned(),
            from: if case.kind == AlertKind::Regime { case.onset } else { from },
            to,
            summary,
            evidence: json!({"checks": checks, "recovered": recovered}),
            rounds: Vec::new(),
        };
        let Some(symptom) = symptom else {
            return Ok((finding, Trial { window: to - from, failed, ..Trial::default() }));
        };
        (finding.verdict, finding.fault) = (Verdict::SensorFault, Some(symptom.fault));
        (finding.from, finding.to, finding.summary) = (symptom.from, symptom.to, claims::claim(&symptom));
        finding.channel = PROFILE.channels[symptom.channel].name.to_owned();
        finding.evidence["size"] = rounded(symptom.size).into();
        Ok((finding, Trial { window: to - from, ..Trial::default() }))
    }

    fn try_window(&self, steps: &Steps, window: usize, _: usize) -> (String, Trial) {
        let latest = steps.features.chunks(features::WIDTH).skip(steps.len().saturating_sub(window));
        let minutes: Vec<Minute> = latest.map(Minute::of).collect();
        let drive =
            |minute: &Minute| Drive { seconds: seconds(PROFILE.step), current: minute.rate, voltage: minute.voltage };
        let pieces = minutes.chunk_by(|_, next| !next.follows_pause).flat_map(|run| run.chunks(PIECE_STEPS));
        let circuits = pieces.filter_map(|piece| fit_circuit(&piece.iter().map(drive).collect::<Vec<_>>()));
        let misfit = crate::quantile::quantile(circuits.map(|circuit| circuit.misfit_volts), 0.75);
        let failed = if misfit.is_none_or(|volts| volts <= WORST_CIRCUIT_MISFIT) { vec![] } else { vec!["fit"] };

        let most = |of: fn(&Minute) -> f64| minutes.iter().map(of).fold(f64::MIN, f64::max);
        let description = format!(
            "A cell between {:.2} V and {:.2} V, charged at up to {:.1} C and discharged at up to {:.1} C, reaching {:.0} °C.",
            -most(|minute| -minute.voltage),
            most(|minute| minute.voltage),
            most(|minute| minute.rate.max(0.0)),
            most(|minute| (-minute.rate).max(0.0)),
            most(|minute| minute.temperature),
        );
        (description, Trial { window: window as Time * PROFILE.step, failed, ..Trial::default() })
    }
}

/// Whether the discharge delivered more than expected, and would get the verdict `inconclusive`.
pub fn is_doubtful_gain(review: &Review) -> bool {
    review.capacity_change() >= cause::ORDINARY_GAIN
        && account_for_discharge(review, AlertKind::Novelty).checks.iter().any(|check| !check.pass)
}

fn account_for_discharge(review: &Review, kind: AlertKind) -> Account {
    let (discharge, conditions) = (&review.discharge, review.discharge.conditions());
    let (solution, cause) = (review.solve(), cause::cause_of(review));
    let thermal = fit_thermal(discharge.points(), conditions.load);
    let mut checks = vec![Check::at_most("cause", f64::from(cause.is_none()), 0.0)];
    // Under other conditions the curve has another shape, so the last one is no test of it.
    if conditions.is_like(&review.before.conditions) {
        let misfit = solution.as_ref().map_or(100.0, |solution| solution.misfit);
        checks.push(Check::at_most("fit", misfit, WORST_CURVE_MISFIT));
    }
    checks.extend(thermal.as_ref().map(|node| Check::at_most("thermal", node.misfit_kelvin, WORST_THERMAL_MISFIT)));

    let (delivered, expected) = (discharge.end.drawn, review.expected_capacity);
    let (cause, reason) = cause.unzip();
    let reason = match (checks.iter().find(|check| !check.pass), reason) {
        (_, None) => "and no rest, warmth or lighter load accounts for it".to_owned(),
        (Some(check), _) => format!("but its readings fail the {} check", check.name),
        (None, Some(reason)) => reason,
    };
    let summary = if kind == AlertKind::Regime {
        format!(
            "The cell is down to {delivered:.3} Ah from {:.3} Ah and fading faster, {reason}.",
            review.first_capacity
        )
    } else {
        format!("The cell delivered {delivered:.3} Ah where {expected:.3} Ah was expected, {reason}.")
    };
    let belief = solution.as_ref().map(|solution| &solution.belief);
    let recovered = json!({
        "cause": cause,
        "capacity_ah": belief.map(|belief| rounded(belief.capacity())),
        "starting_state_of_charge": belief.map(|belief| rounded(1.0 - belief.start())),
        "resistance_ohm": rounded(review.resistance),
        "resistance_change_ohm": belief.map(|belief| rounded(-belief.lift() / conditions.load)),
        "heating_k_per_h": thermal.map(|node| rounded(node.kelvin_per_hour)),
    });
    Account { from: discharge.began, to: discharge.ended(), summary, checks, recovered }
}

fn account_for_readings(recent: &[Sample], case: &Case) -> Account {
    let run = recent.chunk_by(|before, next| next.time - before.time <= GAP).max_by_key(|run| run.len()).unwrap_or(&[]);
    let drive = |pair: &[Sample]| Drive {
        seconds: seconds(pair[1].time - pair[0].time),
        current: pair[1].current,
        voltage: pair[1].voltage,
    };
    let (from, to) = (case.onset, case.time);
    let Some(circuit) = fit_circuit(&run.windows(2).map(drive).collect::<Vec<_>>()) else {
        let summary = "There are too few readings in a row to fit the cell's circuit to.".to_owned();
        return Account { from, to, summary, checks: vec![Check::at_most("fit", 1.0, 0.0)], recovered: json!({}) };
    };
    let check = Check::at_most("fit", circuit.misfit_volts, WORST_CIRCUIT_MISFIT);
    let verb = if check.pass { "gives the latest readings within" } else { "misses the latest readings by" };
    let summary = format!("An equivalent circuit {verb} {:.0} mV.", (1000.0 * circuit.misfit_volts).ceil());
    // Under one steady current, resistance cannot be told from open-circuit voltage.
    let has_step =
        run.windows(2).any(|pair| (pair[1].current - pair[0].current).abs() > 0.2 * pair[0].current.abs() + 0.05);
    let ohms = |value: f64| has_step.then(|| rounded(value));
    let recovered = json!({"resistance_ohm": ohms(circuit.series), "polarisation_ohm": ohms(circuit.polarisation)});
    Account { from, to, summary, checks: vec![check], recovered }
}
