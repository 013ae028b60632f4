use driftline_operators::domain::{AlertKind, Case, Domain, Fault, Finding, Quality, Steps, Verdict};
use driftline_operators::time::{MINUTE, SECOND, Time};
use driftline_pipelines::flight::geo::Place;
use driftline_pipelines::flight::simulate::{Craft, Event, Incident, Plan, Route};
use driftline_pipelines::flight::*;
use rand::{RngExt, SeedableRng};

use crate::watch::{Row, rows, watch};

const ONSET: Time = 15 * MINUTE;

fn flown(seed: u64, craft: Craft, seconds: Time) -> Vec<Row> {
    rows(Plan { cadence: seconds * SECOND, ..Plan::new(seed, craft) })
}

/// A sound flight, altered for two minutes from the onset.
fn altered(alter: impl Fn(Time, &mut Values, &Values)) -> Vec<Row> {
    let mut rows = flown(1, Craft::Airliner, 1);
    let first = rows[(ONSET / SECOND) as usize].1;
    for (time, values) in rows.iter_mut().filter(|(time, _)| (ONSET..ONSET + 2 * MINUTE).contains(time)) {
        alter(*time - ONSET, values, &first);
    }
    rows
}

/// What the verifier would say if the encoder found the latest readings novel.
fn verdict_after(rows: &[Row]) -> Finding {
    let mut front_end = Flight.front_end();
    rows.iter().for_each(|(time, values)| _ = front_end.push(*time, values, &mut Steps::default()));
    let time = rows.last().unwrap().0;
    let evidence = front_end.evidence(time + 1);
    let case = Case { kind: AlertKind::Novelty, onset: time, time, seed: 0, evidence, neighbours: Vec::new() };
    Flight.verifier().unwrap().verify(&case).unwrap()
}

#[test]
fn no_sound_flight_is_blamed_at_any_cadence() {
    for (craft, seed) in Craft::ALL.into_iter().flat_map(|craft| (0..12).map(move |seed| (craft, seed))) {
        for seconds in [1, 4, 10] {
            let watched = watch(flown(seed, craft, seconds));
            assert!(watched.faults().is_empty(), "{craft:?} {seed} {seconds}: {:?}", watched.faults()[0].1.summary);
            assert!(craft != Craft::Airliner || watched.findings.is_empty(), "{seed} {:?}", watched.findings[0]);
        }
    }
}

#[test]
fn each_fault_is_named_in_time() {
    let cases = [
        (Incident::Jump(2000.0), Fault::Offset, 30),
        (Incident::Jump(50_000.0), Fault::Offset, 30),
        (Incident::Freeze, Fault::Flatline, 30),
        (Incident::Drag(12.0), Fault::Drift, 120),
        (Incident::Altitude(-150.0), Fault::Offset, 30),
        (Incident::Speed(0.08), Fault::Drift, 120),
        (Incident::Track(-5.0), Fault::Drift, 120),
        (Incident::Spoof, Fault::Range, 30),
    ];
    for (what, fault, deadline) in cases {
        for (seed, seconds) in (0..6).flat_map(|seed| [(seed, 1), (seed, 10)]) {
            let script = vec![Event { at: ONSET, duration: 4 * MINUTE, what }];
            let watched = watch(rows(Plan { script, cadence: seconds * SECOND, ..Plan::new(seed, Craft::Airliner) }));
            let (faults, case) = (watched.faults(), format!("{what:?}, seed {seed}, every {seconds} s"));
            assert!(
                faults.first().is_some_and(|(time, _)| (0..=deadline * SECOND).contains(&(time - ONSET))),
                "{case}"
            );
            assert!(
                faults.iter().any(|(_, finding)| finding.fault == Some(fault)),
                "{case}: {:?}",
                faults[0].1.summary
            );
            assert!(faults.iter().all(|(_, it)| it.from > ONSET - MINUTE && it.to < ONSET + 5 * MINUTE), "{case}");
            assert!(watched.steps.quality.contains(&Quality::Suspect), "{case}");
        }
    }
}

#[test]
fn a_drone_is_held_to_finer_limits() {
    for what in [Incident::Jump(120.0), Incident::Drag(3.0), Incident::Altitude(45.0)] {
        let script = vec![Event { at: 3 * MINUTE, duration: 3 * MINUTE, what }];
        assert!(!watch(rows(Plan { script, ..Plan::new(3, Craft::Drone) })).faults().is_empty(), "{what:?}");
    }
}

#[test]
fn parabolas_and_go_arounds_raise_alerts_and_are_physical() {
    for (craft, name) in [(Craft::Parabolas, "a near-weightless arc"), (Craft::GoAround, "a go-around")] {
        for seed in 0..4 {
            let findings = watch(flown(seed, craft, 1)).findings;
            assert!(findings.iter().all(|(_, finding)| finding.verdict == Verdict::Physical), "{craft:?} {seed}");
            assert!(findings.iter().any(|(_, finding)| finding.summary.contains(name)), "{craft:?} {seed}");
        }
    }
}

#[test]
fn holds_and_thermals_are_physical_and_show_the_wind() {
    for (craft, name) in [(Craft::Hold, "a hold"), (Craft::Glider, "circles")] {
        let rows = flown(2, craft, 1);
        let findings: Vec<_> = (200..rows.len() - 200).step_by(40).map(|end| verdict_after(&rows[..end])).collect();
        assert!(findings.iter().all(|finding| finding.verdict == Verdict::Physical), "{craft:?}");
        let shows_wind = |finding: &Finding| finding.evidence["recovered"]["wind_speed"].is_number();
        assert!(findings.iter().any(|finding| finding.summary.contains(name) && shows_wind(finding)), "{craft:?}");
    }
}

#[test]
fn the_point_mass_cannot_be_made_to_fit_a_fault() {
    for what in [Incident::Jump(2000.0), Incident::Drag(30.0), Incident::Speed(0.15), Incident::Altitude(300.0)] {
        let script = vec![Event { at: ONSET, duration: 4 * MINUTE, what }];
        let rows = rows(Plan { script, ..Plan::new(1, Craft::Airliner) });
        let at = |time: Time| verdict_after(&rows[..(time / SECOND) as usize]).verdict;
        assert_eq!([at(ONSET), at(ONSET + 100 * SECOND)], [Verdict::Physical, Verdict::Inconclusive], "{what:?}");
    }
}

#[test]
fn what_feeds_do_is_told_from_what_fails() {
    type Alter = fn(Time, &mut Values, &Values);
    type Named = Option<(Fault, &'static str)>;
    let cases: [(&str, Alter, Named); 9] = [
        (
            "stale for 8 s",
            |time, it, first| {
                if time < 8 * SECOND {
                    it[..2].copy_from_slice(&first[..2])
                }
            },
            None,
        ),
        (
            "out of range, and dated",
            |time, it, first| {
                *it = *first;
                it[POSITION_AGE] = (time / SECOND) as f64;
            },
            None,
        ),
        ("no fix", |_, it, _| it[..2].fill(0.0), None),
        ("no velocity", |_, it, _| it[GROUND_SPEED..=VERTICAL_RATE].fill(f64::NAN), None),
        ("on the ground at cruise", |_, it, _| it[ON_GROUND] = 1.0, None),
        (
            "frozen, and dated",
            |time, it, first| {
                it[..2].copy_from_slice(&first[..2]);
                it[POSITION_AGE] = (time / SECOND) as f64;
            },
            Some((Fault::Flatline, "latitude")),
        ),
        (
            "one wild altitude",
            |time, it, _| it[ALTITUDE] += if time == 0 { 9000.0 } else { 0.0 },
            Some((Fault::Spike, "altitude")),
        ),
        ("satellite altitude", |_, it, _| it[GEO_ALTITUDE] -= 600.0, Some((Fault::Offset, "geo_altitude"))),
        ("a percentage", |_, it, _| it[ENERGY] = 80.0, Some((Fault::Range, "energy"))),
    ];
    for (name, alter, expected) in cases {
        let watched = watch(altered(alter));
        let found = watched.faults().first().map(|(_, finding)| (finding.fault.unwrap(), finding.channel.as_str()));
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn the_date_line_and_high_latitudes_are_like_anywhere_else() {
    for (from, to) in [((-17.0, 178.0), (-16.0, -177.5)), ((78.0, 10.0), (79.0, 32.0))] {
        let route = Route { from: Place::new(from.0, from.1), to: Place::new(to.0, to.1), busy_hour: None };
        assert!(watch(rows(Plan { route, ..Plan::new(5, Craft::Airliner) })).findings.is_empty(), "{from:?}");
    }
}

#[test]
fn a_window_of_steps_is_described_and_held_to_the_envelope() {
    let (verifier, mut steps) = (Flight.verifier().unwrap(), watch(flown(0, Craft::Glider, 1)).steps.slice(0..90));
    let (description, trial) = verifier.try_window(&steps, 16, 0);
    assert!(description.contains("circles") && trial.failed.is_empty(), "{description}");
    *steps.features.iter_mut().nth_back(3).unwrap() = 5.0;
    assert_eq!(verifier.try_window(&steps, 16, 0).1.failed, ["load"]);
}

#[test]
fn any_values_at_any_times_cause_no_panic() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(9);
    let wild = [f64::NAN, 0.0, -0.0, 1.0, 90.0, -90.0, 180.0, 360.0, 1e-300, 1100.0, 1e7, f64::MAX, f64::MIN];
    for seed in 0..12 {
        let (mut rows, mut time) = (flown(seed, Craft::ALL[seed as usize % 6], 2), -50 * MINUTE);
        for (when, values) in &mut rows {
            time += if rng.random_ratio(1, 20) { 1 << rng.random_range(0..33) } else { 2 * SECOND };
            *when = time;
            for value in values {
                *value = if rng.random_ratio(1, 30) { wild[rng.random_range(0..wild.len())] } else { *value };
            }
        }
        assert!(!watch(rows).faults().is_empty());
    }
}
