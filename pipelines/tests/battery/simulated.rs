//! Seeds 0 to 3 are the four chemistries.

use driftline_operators::domain::{Fault, Verdict};
use driftline_operators::time::SECOND;
use driftline_pipelines::battery::simulate::{Duty, Event, Incident, Plan};
use rand::{RngExt, SeedableRng};

use crate::watch::{Row, rows, watch};

fn scripted(seed: u64, what: Incident, cycle: u32, cycles: u32) -> Plan {
    Plan { script: vec![Event { cycle, cycles, what }], ..Plan::new(seed) }
}

#[test]
fn sound_cells_raise_no_fault_whatever_their_duty() {
    for (duty, seconds, cycles) in
        [(Duty::Steady, 30, 150), (Duty::Steady, 2, 8), (Duty::Drive, 1, 6), (Duty::Drive, 20, 40)]
    {
        for seed in 0..8 {
            let watched = watch(rows(Plan { duty, cadence: seconds * SECOND, ..Plan::new(seed) }, cycles));
            assert_eq!(watched.faults().first(), None, "{duty:?} every {seconds} s, seed {seed}");
            // A long descent can cut a drive in two.
            assert!(
                (cycles..=cycles + 1).contains(&(watched.assessments.len() as u32)),
                "{duty:?} every {seconds} s, seed {seed}"
            );
        }
    }
}

#[test]
fn each_fault_is_named_and_leaves_the_capacity_alone() {
    let cases = [
        (Incident::Offset, Fault::Offset, "voltage"),
        (Incident::Creep, Fault::Drift, "voltage"),
        (Incident::Gain, Fault::Gain, "current"),
        (Incident::Stuck, Fault::Flatline, "voltage"),
        (Incident::Spikes, Fault::Spike, "voltage"),
        (Incident::Noise, Fault::Noise, "voltage"),
        (Incident::Replay, Fault::Replay, "voltage"),
        (Incident::Wrap, Fault::Range, "current"),
    ];
    for seed in 0..3 {
        let sound = watch(rows(Plan::new(seed), 40)).each("capacity_ah");
        for (what, fault, channel) in cases {
            let watched = watch(rows(scripted(seed, what, 30, 2), 40));
            let is_named = watched.faults().iter().any(|found| found.fault == Some(fault) && found.channel == channel);
            assert!(is_named, "{what:?}, seed {seed}: {:?}", watched.faults().first());
            for (found, sound) in watched.each("capacity_ah").iter().zip(&sound) {
                assert!((found / sound - 1.0).abs() < 0.01, "{what:?}, seed {seed}: {found} against {sound}");
            }
        }
    }
}

#[test]
fn real_changes_are_not_faults() {
    let cases = [
        (Incident::Rest, Some("recovery")),
        (Incident::Cold, Some("cold")),
        (Incident::Heavier, None),
        (Incident::Gentler, None),
    ];
    for (what, cause) in cases {
        for seed in 0..4 {
            let watched = watch(rows(scripted(seed, what, 100, 1), 104));
            assert_eq!(watched.faults().first(), None, "{what:?}, seed {seed}");
            if let Some(cause) = cause {
                let first = watched.findings.first().unwrap_or_else(|| panic!("{what:?}, seed {seed}: no alert"));
                assert_eq!((first.verdict, &first.evidence["recovered"]["cause"]), (Verdict::Physical, &cause.into()));
            }
        }
    }
}

#[test]
fn capacity_that_returns_without_a_rest_is_neither_called_physical_nor_assessed() {
    let (old, young) = (rows(Plan::new(0), 150), rows(Plan { life: 4000.0, ..Plan::new(0) }, 153));
    // Another cell's cycles follow on at once.
    let skipped = rows(Plan { life: 4000.0, ..Plan::new(0) }, 150).len();
    let shift = old[old.len() - 1].0 - young[skipped - 1].0;
    let watched = watch(old.into_iter().chain(young[skipped..].iter().map(|(time, values)| (time + shift, *values))));
    assert_eq!(watched.findings[0].verdict, Verdict::Inconclusive, "{}", watched.findings[0].summary);
    let (before, after) = (&watched.assessments[149], &watched.assessments[150..]);
    assert_eq!(after.len(), 3);
    for assessment in after {
        let [capacity, doubted] = ["capacity_ah", "doubted_capacity_ah"].map(|name| assessment[name].as_f64().unwrap());
        assert!(capacity <= before["capacity_ah"].as_f64().unwrap() && doubted > 1.03 * capacity, "{assessment}");
        assert!(assessment["basis"] == "carried" && assessment["health"].as_f64() <= before["health"].as_f64());
    }
}

#[test]
fn the_way_back_from_a_dip_is_assessed() {
    // LCO is far from full after a gentler charge.
    let watched = watch(rows(scripted(0, Incident::Gentler, 20, 2), 30));
    let capacities = watched.each("capacity_ah");
    assert!(capacities[20] < 0.97 * capacities[21], "{capacities:?}");
    assert!(watched.assessments.iter().all(|assessment| assessment["basis"] == "whole"));
}

#[test]
fn a_used_cell_is_graded_against_its_rating() {
    let (plan, skipped) = (Plan::new(1), rows(Plan::new(1), 200).len());
    let (whole, new) = (rows(plan.clone(), 260), watch(rows(plan, 460)));
    let rating = new.assessments[10]["reference_capacity_ah"].as_f64().unwrap();
    let last_with = |rating: f64| {
        let stated = |(index, (time, [volts, amperes, degrees])): (usize, &Row)| {
            (*time, [*volts, *amperes, *degrees, if index == 7 { rating } else { f64::NAN }])
        };
        watch(whole[skipped..].iter().enumerate().map(stated)).assessments.pop().unwrap()
    };
    let (rated, known) = (last_with(rating), &new.assessments[259]);
    assert_eq!((&rated["health_relative_to"], &rated["disposition"]), (&"rated_capacity".into(), &"refurbish".into()));
    assert!((rated["health"].as_f64().unwrap() - known["health"].as_f64().unwrap()).abs() < 0.001);
    let left = new.assessments.iter().position(|found| found["stage"] == "end_of_life").unwrap() as u64 - 259;
    let [least, most] = [0, 1].map(|end| rated["remaining_cycles_interval"][end].as_u64().unwrap());
    assert!((least..=most).contains(&left) && rated["remaining_cycles"].as_u64() < Some(3 * left), "{left} {rated}");

    for (rating, remark) in
        [(f64::NAN, "unknown"), (0.0, "unknown"), (1000.0 * rating, "cannot be"), (1e-300, "cannot be")]
    {
        let unrated = last_with(rating);
        assert_eq!(
            (&unrated["health_relative_to"], &unrated["disposition"]),
            (&"first_capacity".into(), &"reuse".into())
        );
        assert!(unrated["summary"].as_str().unwrap().contains(remark), "{unrated}");
    }
}

#[test]
fn a_wild_first_reading_is_a_range_fault_and_nothing_more() {
    for (channel, value) in [(0, 8.39), (1, 654.0), (2, -273.0)] {
        let sound = rows(Plan::new(1), 8);
        let mut wild = (sound[0].0 - SECOND, sound[0].1);
        wild.1[channel] = value;
        let watched = watch([wild].into_iter().chain(sound.clone()));
        let spans: Vec<_> = watched.findings.iter().map(|found| (found.fault, found.from, found.to)).collect();
        assert!(!spans.is_empty() && spans.iter().all(|span| *span == (Some(Fault::Range), wild.0, wild.0)));
        assert_eq!(watched.assessments, watch(sound).assessments);
    }
}

#[test]
fn partial_discharges_follow_the_capacity_within_their_intervals() {
    for seed in 0..4 {
        let plan = Plan { life: 250.0, ..Plan::new(seed) };
        let truth = watch(rows(plan.clone(), 200)).each("capacity_ah");
        let watched = watch(rows(Plan { duty: Duty::Glimpsed, ..plan }, 200));
        let errors: Vec<_> = watched.each("capacity_ah").iter().zip(&truth).map(|(a, b)| (a / b - 1.0).abs()).collect();
        let holds = |(assessment, truth): &(&serde_json::Value, &f64)| {
            let [least, most] = [0, 1].map(|end| assessment["capacity_interval_ah"][end].as_f64().unwrap());
            (least..=most).contains(*truth)
        };
        let (error, held) =
            (errors.iter().sum::<f64>() / 199.0, watched.assessments.iter().zip(&truth).filter(holds).count());
        assert!(
            errors.len() == 199 && error < 0.03 && held > 180,
            "seed {seed}: {} {error}, {held} held",
            errors.len()
        );
    }
}

#[test]
fn a_whole_life_has_its_stages_a_knee_and_a_forecast_that_holds() {
    for seed in 0..4 {
        let watched = watch(rows(Plan::new(seed), 560));
        let mut stages: Vec<_> = watched.assessments.iter().map(|found| found["stage"].as_str().unwrap()).collect();
        let life = stages.iter().position(|stage| *stage == "end_of_life").unwrap();
        stages.dedup();
        assert_eq!(stages, ["early", "middle", "late", "end_of_life"]);
        assert!(watched.knees.first().is_some_and(|knee| *knee > life), "seed {seed}: {:?} of {life}", watched.knees);
        for cycle in life / 2..life {
            let [least, most] = [0, 1].map(|end| watched.assessments[cycle]["remaining_cycles_interval"][end].as_u64());
            assert!((least..=most).contains(&Some((life - cycle) as u64)), "seed {seed}, cycle {cycle} of {life}");
        }
    }
}

#[test]
fn no_finite_input_breaks_it() {
    let values = [0.0, -0.0, 1e-300, -1e-9, 0.02, -0.02, 1.0, 2.69, 4.2, 5.0, -599.0, 599.0, 1e300, -1e300, f64::NAN];
    for seed in 0..60 {
        let (mut rng, mut delay) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), 0);
        let (rarity, mut held) = (1 << (seed % 12), [None; 3]);
        let spoil = |(time, mut row): Row| {
            for (value, held) in row.iter_mut().zip(&mut held) {
                if rng.random_ratio(1, rarity) {
                    *held = rng.random_ratio(1, 3).then(|| values[rng.random_range(0..values.len())]);
                }
                *value = held.unwrap_or(*value);
            }
            if rng.random_ratio(1, 4 * rarity) {
                delay += 1_i64 << rng.random_range(0..42);
            }
            (time / if seed % 7 == 6 { 100_000 } else { 1 } + delay, row)
        };
        for assessment in watch(rows(Plan::new(seed), 30).into_iter().map(spoil)).assessments {
            let numbers = [&assessment["capacity_ah"], &assessment["health"], &assessment["capacity_interval_ah"][1]];
            assert!(numbers.iter().all(|number| number.is_number()), "seed {seed}: {assessment}");
        }
    }
}
