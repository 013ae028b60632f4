//! Real cells, from `$DRIFTLINE_SHARED/data/battery` or `shared/data/battery` beside the repository. Skipped without
//! them.

use std::io::Read;
use std::path::PathBuf;

use driftline_operators::domain::Fault;
use driftline_operators::time::{SECOND, Time};

use crate::watch::{Row, watch};

/// These columns of a table. One that it lacks is NaN.
fn read<const COUNT: usize>(name: &str, columns: [&str; COUNT]) -> Option<Vec<[f64; COUNT]>> {
    let beside = || concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared").into();
    let folder = std::env::var_os("DRIFTLINE_SHARED").map_or_else(beside, PathBuf::from).join("data/battery");
    if !folder.exists() {
        eprintln!("skipped: there is no {}", folder.display());
        return None;
    }
    let (bytes, mut text) = (std::fs::read(folder.join(name)).unwrap(), String::new());
    if name.ends_with(".gz") {
        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
    } else {
        text = String::from_utf8(bytes).unwrap();
    }
    let places = columns.map(|column| text.lines().next().unwrap().split(',').position(|name| name == column));
    let row =
        |line: &str| places.map(|place| place.and_then(|at| line.split(',').nth(at)?.parse().ok()).unwrap_or(f64::NAN));
    Some(text.lines().skip(1).map(row).collect())
}

fn readings(name: &str, columns: [&str; 4]) -> Option<Vec<Row>> {
    let row = |[seconds, values @ ..]: [f64; 4]| ((seconds * SECOND as f64) as Time, values);
    let mut rows: Vec<Row> = read(name, columns)?.into_iter().map(row).collect();
    rows.dedup_by(|next, last| next.0 <= last.0);
    Some(rows)
}

#[test]
fn drive_cycles_raise_no_fault() {
    let panasonic = ["Time", "Voltage", "Current", "Battery_Temp_degC"];
    let files = [
        ("panasonic/25C_US06.csv.gz", panasonic),
        ("panasonic/25C_mixed1.csv.gz", panasonic),
        ("panasonic/0C_US06.csv.gz", panasonic),
        ("a123_lfp/dynamic_20C.csv.gz", ["Test_Time(s)", "Voltage(V)", "Current(A)", "none"]),
    ];
    for (name, columns) in files {
        let Some(rows) = readings(name, columns) else { return };
        assert!(rows.len() > 20_000);
        for every in [1, 10, 100] {
            assert_eq!(watch(rows.iter().copied().step_by(every)).faults().first(), None, "{name}, every {every}");
        }
    }
}

#[test]
fn an_ageing_test_gives_the_published_capacities_and_only_its_artefacts_as_faults() {
    let Some(rows) = readings("nasa/B0005.csv.gz", ["time_s", "voltage_v", "current_a", "temperature_c"]) else {
        return;
    };
    let published =
        read("nasa/B0005_ops.csv", ["capacity_ah"]).unwrap().into_iter().flatten().filter(|ah| !ah.is_nan());
    let watched = watch(rows);
    assert_eq!(watched.assessments.len(), 168);
    for (found, published) in watched.each("capacity_ah").into_iter().zip(published) {
        assert!((found / published - 1.0).abs() < 0.01, "{found} against {published}");
    }
    let faults = watched.faults();
    assert!(faults.iter().any(|fault| fault.summary.contains("8.39 V")));
    assert_eq!(faults.iter().find(|found| found.fault != Some(Fault::Range)), None);
}
