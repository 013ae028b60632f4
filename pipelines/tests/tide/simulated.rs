//! Verdicts on simulated gauges.

use driftline_operators::domain::{Fault, Finding, Verdict};
use driftline_operators::time::{DAY, HOUR, MINUTE, SECOND, Time};
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident, Reading};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::watch::{findings, level_only};

const SEEDS: u64 = 12;

/// The findings during an incident at a gauge with `days` of history, or up to ten more.
fn during(what: Incident, days: Time, duration: Time, seed: u64) -> Vec<Finding> {
    let at = (days + seed as Time % 11) * DAY + seed as Time * HOUR;
    let gauge = Gauge::new(seed, 0, 6 * MINUTE, vec![Event { at, duration, what }]);
    let gauge = if seed.is_multiple_of(2) { gauge.with_weather() } else { gauge };
    let all = findings(gauge.take_while(|reading| reading.time < at + duration));
    all.into_iter().filter(|(time, _)| *time >= at).map(|(_, finding)| finding).collect()
}

#[test]
fn a_surge_is_physical() {
    for seed in 0..SEEDS {
        let found = during(Incident::Surge, 30, DAY, seed);
        let said = |verdict| found.iter().any(|finding| finding.verdict == verdict);
        assert!(said(Verdict::Physical) && !said(Verdict::SensorFault), "seed {seed}: {found:?}");
    }
}

#[test]
fn each_fault_gets_its_name() {
    let cases = [
        (Incident::Stuck, 12 * HOUR, Fault::Flatline),
        (Incident::Spikes, 6 * HOUR, Fault::Spike),
        (Incident::Offset, DAY, Fault::Offset),
        (Incident::Noise, DAY, Fault::Noise),
    ];
    for (what, duration, fault) in cases {
        for seed in 0..SEEDS {
            let found = during(what, 30, duration, seed);
            let blames: Vec<_> = found.iter().filter(|finding| finding.verdict == Verdict::SensorFault).collect();
            let names: Vec<_> = blames.iter().map(|finding| finding.fault).collect();
            assert_eq!(names.last(), Some(&Some(fault)), "{what:?}, seed {seed}: {names:?}");
        }
    }
}

/// These need a settled fit, and can hide in the weather where the tide is small.
#[test]
fn a_wrong_gain_or_clock_is_usually_named() {
    for (what, fault) in [(Incident::Gain, Fault::Gain), (Incident::Clock, Fault::Clock)] {
        let last_name = |seed| during(what, 150, 7 * DAY, seed).iter().rev().find_map(|finding| finding.fault);
        let names: Vec<_> = (0..SEEDS).map(last_name).collect();
        assert!(names.iter().filter(|name| **name == Some(fault)).count() >= 9, "{what:?}: {names:?}");
    }
}

#[test]
fn a_lone_spike_is_found_even_in_hourly_readings() {
    for seed in 0..SEEDS {
        let spike = Event { at: 50 * DAY, duration: HOUR, what: Incident::Spikes };
        let found = findings(Gauge::new(seed, 0, HOUR, vec![spike]).take_while(|reading| reading.time < 51 * DAY));
        let is_it = |finding: &Finding| finding.fault == Some(Fault::Spike) && finding.from == spike.at;
        assert!(
            found.iter().any(|(_, finding)| is_it(finding)),
            "seed {seed}: {:?}",
            found.last().map(|it| &it.1.summary)
        );
    }
}

#[test]
fn a_sound_gauge_is_seldom_blamed() {
    let blamed = |&seed: &u64| {
        let gauge = Gauge::new(seed, 0, 6 * MINUTE, Vec::new()).take_while(|reading| reading.time < 60 * DAY);
        findings(gauge).iter().any(|(_, finding)| finding.verdict == Verdict::SensorFault)
    };
    let blamed: Vec<u64> = (0..SEEDS).filter(blamed).collect();
    assert!(blamed.len() <= 1, "{blamed:?}");
}

#[test]
fn extreme_readings_give_finite_answers() {
    let extremes = [f64::MAX, f64::MIN, f64::MIN_POSITIVE, f64::NAN, 0.0, 1e5, -9999.0, 12.0];
    for seed in 0..SEEDS {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        let (wild_share, mut time) = ([1.0, 0.3, 0.01][seed as usize % 3], -40 * DAY);
        let spoil = |mut reading: Reading| {
            let wild_step = *[1, SECOND, 7 * MINUTE, 3 * DAY, 400 * DAY].choose(rng).unwrap();
            time += if rng.random_bool(wild_share / 2.0) { wild_step } else { HOUR };
            for value in &mut reading.values {
                *value = if rng.random_bool(wild_share) { *extremes.choose(rng).unwrap() } else { *value };
            }
            Reading { time, ..reading }
        };
        let found = findings(Gauge::new(seed, 0, HOUR, Vec::new()).with_weather().take(900).map(spoil));
        assert!(!found.is_empty());
        for (time, finding) in found {
            // JSON writes NaN as null.
            let text = format!("{} {}", finding.summary, finding.evidence);
            assert!(["NaN", "inf ", "null"].iter().all(|word| !text.contains(word)), "{text}");
            assert!(finding.from <= finding.to && finding.to <= time, "{finding:?}");
        }
    }
}

/// A day of readings with a tide of 0.7 m, in which `change` makes the level from the 17th hour on.
fn first_day(change: impl Fn(f64, f64) -> f64) -> Vec<Option<Fault>> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let reading = |time: Time| {
        let (tide, jitter) = (0.7 * (0.506 * time as f64 / HOUR as f64).sin(), rng.random_range(-1.0..1.0));
        level_only(time, if time < 17 * HOUR { tide + 0.004 * jitter } else { change(tide, jitter) })
    };
    let found = findings((0..DAY).step_by(6 * MINUTE as usize).map(reading));
    found.into_iter().map(|(_, finding)| finding.fault).collect()
}

#[test]
fn a_stall_is_found_before_there_is_a_tide_but_rough_water_is_not_one() {
    assert!(first_day(|_, jitter| 0.5 + 0.06 * jitter).contains(&Some(Fault::Flatline)));
    assert!(!first_day(|tide, jitter| tide + 0.06 * jitter).contains(&Some(Fault::Flatline)));
}

/// Whether a gauge is blamed for spikes when these metres are added to its readings from day 50 on.
fn is_blamed_for(added: &[f64], cadence: Time, seed: u64) -> bool {
    let add = |mut reading: Reading| {
        let index = usize::try_from((reading.time - 50 * DAY) / cadence).ok();
        reading.values[0] += index.and_then(|index| added.get(index)).unwrap_or(&0.0);
        reading
    };
    let gauge = Gauge::new(seed, 0, cadence, Vec::new()).take_while(|reading| reading.time < 52 * DAY);
    findings(gauge.map(add)).iter().any(|(time, finding)| *time >= 50 * DAY && finding.fault == Some(Fault::Spike))
}

#[test]
fn a_brief_surge_in_hourly_readings_is_no_spike() {
    for seed in 0..SEEDS {
        assert!(!is_blamed_for(&[0.9, 2.2, 1.0], HOUR, seed), "seed {seed}");
        assert!(is_blamed_for(&[0.9, 0.0, 2.2, 0.0, 1.0], HOUR, seed), "seed {seed}");
    }
}

#[test]
fn small_dips_like_those_of_ships_are_blamed_less_than_spikes_to_both_sides() {
    let blamed = |middle: f64| {
        let added = [-0.1, 0.0, 0.0, 0.0, middle, 0.0, 0.0, 0.0, 0.0, -0.1];
        (0..2 * SEEDS).filter(|seed| is_blamed_for(&added, 6 * MINUTE, *seed)).count()
    };
    assert!(blamed(-0.1) < blamed(0.1), "{} against {}", blamed(-0.1), blamed(0.1));
}
