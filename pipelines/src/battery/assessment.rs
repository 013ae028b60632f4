//! The fields of an `assessment` record.

use driftline_operators::domain::name_of;
use driftline_operators::record::rounded;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::gauge::Gauge;
use super::life::{END_OF_LIFE, Life};

/// Standard deviations either side that hold 90%.
pub const INTERVAL_SIGMAS: f64 = 1.645;
/// Under this health a cell is refurbished before it is used again.
pub const LEAST_FOR_REUSE: f64 = 0.9;

/// What the capacity rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Whole,
    Partial,
    /// Earlier discharges alone: this one failed a fault test, gained capacity without a cause, or fits no part of
    /// the curve.
    Carried,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Early,
    Middle,
    Late,
    EndOfLife,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    Reuse,
    Refurbish,
    Remanufacture,
    Recycle,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reference {
    RatedCapacity,
    FirstCapacity,
}

#[derive(Serialize, JsonSchema)]
pub struct Assessment {
    cycle: u64,
    basis: Basis,
    capacity_ah: f64,
    capacity_interval_ah: [f64; 2],
    /// What the discharge delivered, if that was a gain and was not believed.
    doubted_capacity_ah: Option<f64>,
    comparable: bool,
    /// Capacity as a share of `reference_capacity_ah`.
    health: f64,
    health_relative_to: Reference,
    reference_capacity_ah: Option<f64>,
    resistance_ohm: Option<f64>,
    remaining_cycles: Option<u64>,
    remaining_cycles_interval: Option<[u64; 2]>,
    past_knee: bool,
    stage: Stage,
    /// Null if it is withheld.
    #[schemars(with = "Option<Disposition>")]
    disposition: Disposition,
    pub(super) symbol: Option<String>,
    summary: String,
}

fn stage(health: f64, is_past_knee: bool) -> Stage {
    match health {
        ..END_OF_LIFE => Stage::EndOfLife,
        _ if is_past_knee || health < 0.85 => Stage::Late,
        ..0.95 => Stage::Middle,
        _ => Stage::Early,
    }
}

/// A cell past its knee goes down one grade, as what it has left will not last.
fn disposition(health: f64, is_past_knee: bool) -> Disposition {
    let grade =
        [LEAST_FOR_REUSE, END_OF_LIFE, 0.7].iter().filter(|least| health < **least).count() + usize::from(is_past_knee);
    [Disposition::Reuse, Disposition::Refurbish, Disposition::Remanufacture, Disposition::Recycle][grade.min(3)]
}

/// `doubted` is what the discharge claimed, if that was not believed.
pub fn assess(gauge: &Gauge, life: &Life, basis: Basis, doubted: Option<f64>, resistance: Option<f64>) -> Assessment {
    let (capacity, health, remaining) = (gauge.capacity(), life.health(), life.remaining());
    let margin = (INTERVAL_SIGMAS * gauge.error()).exp();
    let disposition = disposition(health, life.is_past_knee());
    let outlook = match remaining.map(|cycles| cycles.likely.round()) {
        None => String::new(),
        Some(0.0) => " and has reached the end of its first life".to_owned(),
        Some(cycles) => format!(" and has about {cycles} cycles left"),
    };
    let (relative_to, reference) = match (life.credible_rating(), life.rating) {
        (Some(rating), _) => (Reference::RatedCapacity, format!("its rated {rating:.3} Ah")),
        (None, Some(rating)) => (
            Reference::FirstCapacity,
            format!("what it had when first seen (a rating of {rating:.3e} Ah cannot be right)"),
        ),
        (None, None) => (Reference::FirstCapacity, "what it had when first seen (its rating is unknown)".to_owned()),
    };
    let doubt = doubted.map(|claimed| format!(" (not the {claimed:.3} Ah just measured, which nothing explains)"));
    Assessment {
        cycle: life.cycles(),
        basis,
        capacity_ah: rounded(capacity),
        capacity_interval_ah: [rounded(capacity / margin), rounded(capacity * margin)],
        doubted_capacity_ah: doubted.map(rounded),
        comparable: life.is_comparable(),
        health: rounded(health),
        health_relative_to: relative_to,
        reference_capacity_ah: life.credible_rating().or(life.first_capacity()).map(rounded),
        resistance_ohm: resistance.map(rounded),
        remaining_cycles: remaining.map(|cycles| cycles.likely.round() as u64),
        remaining_cycles_interval: remaining.map(|cycles| [cycles.least.floor() as u64, cycles.most.ceil() as u64]),
        past_knee: life.is_past_knee(),
        stage: stage(health, life.is_past_knee()),
        disposition,
        symbol: None,
        summary: format!(
            "The cell delivers {capacity:.3} Ah{}, keeps {:.0}% of {reference}{outlook}: {}.",
            doubt.unwrap_or_default(),
            100.0 * health,
            name_of(disposition)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grades_follow_health_and_drop_past_the_knee() {
        let cases = [
            (0.97, false, Stage::Early, Disposition::Reuse),
            (0.92, true, Stage::Late, Disposition::Refurbish),
            (0.88, false, Stage::Middle, Disposition::Refurbish),
            (0.75, false, Stage::EndOfLife, Disposition::Remanufacture),
            (0.75, true, Stage::EndOfLife, Disposition::Recycle),
            (0.5, true, Stage::EndOfLife, Disposition::Recycle),
        ];
        for (health, knee, expected_stage, expected) in cases {
            assert_eq!((stage(health, knee), disposition(health, knee)), (expected_stage, expected), "{health} {knee}");
        }
    }
}
