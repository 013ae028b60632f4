//! Real gauges, from `$DRIFTLINE_SHARED/data/tide` or `shared/data/tide` beside the repository. Skipped without them.

use std::io::Read;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use driftline_operators::domain::Verdict;
use driftline_operators::time::{DAY, MINUTE, Time};
use driftline_pipelines::tide::simulate::{Gauge, Reading};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::harmonics::{fitted, phasor};
use crate::watch::{findings, level_only};

fn read(name: &str) -> Option<String> {
    let beside = || concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared").into();
    let folder = std::env::var_os("DRIFTLINE_SHARED").map_or_else(beside, PathBuf::from).join("data/tide");
    if !folder.exists() {
        eprintln!("skipped: there is no {}", folder.display());
        return None;
    }
    let bytes = std::fs::read(folder.join(name)).unwrap();
    let mut text = String::new();
    if name.ends_with(".gz") {
        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
    } else {
        text = String::from_utf8(bytes).unwrap();
    }
    Some(text)
}

fn utc(format: &str, text: &str) -> Option<Time> {
    Some(TimeZone::UTC.to_timestamp(DateTime::strptime(format, text).ok()?).ok()?.as_microsecond())
}

fn pier_21(years: RangeInclusive<u32>) -> Option<Vec<(Time, f64)>> {
    let level = |line: &str| {
        let mut cells = line.split(',');
        Some((utc("%F %R", cells.next()?)?, cells.next()?.parse().ok()?))
    };
    let mut levels = Vec::new();
    for year in years {
        levels.extend(read(&format!("galveston/pier21_{year}_water_level.csv.gz"))?.lines().filter_map(level));
    }
    Some(levels)
}

#[test]
fn constituents_match_the_published_ones() {
    let (Some(levels), Some(published)) = (pier_21(2009..=2012), read("constituents/8771450.json")) else { return };
    let (fit, published) = (fitted(&levels, 6 * MINUTE), published.parse::<serde_json::Value>().unwrap());
    for name in ["K1", "O1", "P1", "Q1", "M2", "S2", "N2"] {
        let entries = published["harmonic_constituents"].as_array().unwrap();
        let entry = entries.iter().find(|entry| entry["name"] == name).unwrap();
        let expected = (entry["amplitude"].as_f64().unwrap(), entry["phase_UTC"].as_f64().unwrap());
        let found = fit.constant(name).unwrap();
        assert!((phasor(found) - phasor(expected)).norm() < 0.01, "{name}: {found:?} against {expected:?}");
    }
}

#[test]
fn harvey_and_laura_are_physical_at_galveston() {
    let Some(levels) = pier_21(2015..=2020) else { return };
    let found = findings(levels.into_iter().map(|(time, level)| level_only(time, level)));
    for (storm, peak) in [("Harvey", "2017-08-29 04:18"), ("Laura", "2020-08-27 10:54")] {
        let peak = utc("%F %R", peak).unwrap();
        let said = |verdict, within: Time| {
            let mut findings = found.iter().map(|(_, finding)| finding).filter(|finding| finding.verdict == verdict);
            findings.any(|finding| finding.from <= peak + within && finding.to >= peak - within)
        };
        assert!(said(Verdict::Physical, DAY) && !said(Verdict::SensorFault, 4 * DAY), "{storm}");
    }
}

/// The levels as they are, or the tsunami's waves on top of a simulated gauge that has been running for `history`.
fn after_a_quiet_past(levels: &[(Time, f64)], cadence: Time, history: Time) -> Vec<Reading> {
    if history == 0 {
        return levels.iter().map(|&(time, level)| level_only(time, level)).collect();
    }
    let mean_near = |time: Time| {
        let near: Vec<f64> = levels.iter().filter(|it| (it.0 - time).abs() <= 90 * MINUTE).map(|it| it.1).collect();
        near.iter().sum::<f64>() / near.len() as f64
    };
    let arrival = utc("%F %R", "2011-03-11 13:00").unwrap();
    let add_waves = |mut reading: Reading| {
        if let Ok(index) = levels.binary_search_by_key(&reading.time, |level| level.0)
            && reading.time >= arrival
        {
            reading.values[0] += levels[index].1 - mean_near(reading.time);
        }
        reading
    };
    let (start, end) = (levels[0].0 - history, levels[levels.len() - 1].0);
    Gauge::new(4, start, cadence, Vec::new()).take_while(|reading| reading.time <= end).map(add_waves).collect()
}

#[test]
fn the_hilo_tsunami_is_never_a_fault() {
    let Some(text) = read("tsunami/1617760__2011-03-11_to_2011-03-13.csv") else { return };
    let level = |line: &str| Some((utc("%m/%d/%Y,%R", line.get(..16)?)?, line.split(',').nth(2)?.parse().ok()?));
    let levels: Vec<(Time, f64)> = text.lines().filter_map(level).collect();
    assert!(levels.len() > 2800);
    let weeks = 40 * DAY;
    let cases =
        [(MINUTE, 0, 1.0), (6 * MINUTE, 0, 1.0), (MINUTE, weeks, 1.0), (6 * MINUTE, weeks, 1.0), (MINUTE, weeks, 0.25)];
    for (cadence, history, scale) in cases {
        let thinned: Vec<_> =
            levels.iter().filter(|(time, _)| time % cadence == 0).map(|it| (it.0, scale * it.1)).collect();
        let found = findings(after_a_quiet_past(&thinned, cadence, history));
        assert!(history == 0 || !found.is_empty(), "no alert at a cadence of {cadence}");
        assert!(history == 0 || scale < 1.0 || found.iter().any(|(_, finding)| finding.summary.contains("tsunami")));
        let blames: Vec<_> = found.iter().filter(|(_, finding)| finding.verdict == Verdict::SensorFault).collect();
        assert!(
            blames.is_empty(),
            "{cadence}, {history}, {scale}:  {:?}",
            blames.iter().map(|it| (it.0, &it.1.summary)).collect::<Vec<_>>()
        );
    }
}
