//! Verdicts on simulated gauges.

use driftline_operators::domain::{Fault, Finding, Verdict};
use driftline_operators::time::{DAY, HOUR, MINUTE, SECOND, Time};
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident, Reading};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::watch::findings;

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
