use driftline_operators::domain::Verdict;
use driftline_pipelines::generic::simulate::Machine;

use crate::watch::{Rows, noise, watch};

fn changed(mut rows: Rows, change: impl Fn(usize, f64) -> f64) -> Rows {
    rows.iter_mut().enumerate().for_each(|(row, values)| values[1] = change(row, values[1]));
    rows
}

#[test]
fn one_change_is_one_alert_that_names_its_channel() {
    type Change = fn(usize, f64) -> f64;
    fn after(row: usize) -> f64 {
        f64::from(row >= 600)
    }
    let cases: [(&str, Change, &str, i64); 5] = [
        ("a large step", |row, noise| noise + 50.0 * after(row), "level", 0),
        ("a small step", |row, noise| noise + 2.0 * after(row), "level", 30),
        ("a step in a coarse sensor", |row, noise| (0.3 * noise + 2.0 * after(row)).round(), "level", 3),
        ("a constant moves", |row, _| after(row), "level", 0),
        ("a step in a cycle", |row, noise| noise + 20.0 * (row as f64 / 4.0).sin() + 90.0 * after(row), "scatter", 1),
    ];
    for (name, change, aspect, delay) in cases {
        let alerts = watch(&changed(noise(1, 900, 3), change));
        let rows: Vec<_> = alerts.iter().map(|alert| alert.row).collect();
        assert!(matches!(rows[..], [row] if (600..=600 + delay).contains(&row)), "{name}: {rows:?}");
        let finding = &alerts[0].finding;
        assert_eq!(
            (alerts[0].aspect, &*finding.channel, finding.verdict),
            (aspect, "c001", Verdict::Inconclusive),
            "{name}"
        );
    }
}

#[test]
fn a_flicker_that_keeps_happening_becomes_normal() {
    let rows = changed(noise(5, 2500, 2), |row, noise| 0.001 * noise + f64::from(row > 400 && row % 20 < 2));
    let rows: Vec<_> = watch(&rows).iter().map(|alert| alert.row).collect();
    let late = rows.iter().filter(|row| **row > 1500).count();
    assert!(rows.contains(&401) && late <= 1, "{rows:?}");
}

#[test]
fn units_and_offsets_change_nothing() {
    let rows = changed(noise(2, 3000, 3), |row, noise| noise + 3.0 * (row / 500 % 2) as f64);
    let alerts = |gain: f64, offset: f64| -> Vec<_> {
        watch(&changed(rows.clone(), |_, value| gain * (value + offset))).iter().map(|alert| alert.row).collect()
    };
    assert!(alerts(1.0, 0.0).len() >= 4);
    assert_eq!([alerts(1e-12, 0.0), alerts(-1e15, 1e6)], [alerts(1.0, 0.0), alerts(1.0, 0.0)]);
}

#[test]
fn noise_raises_few_alerts_however_wide_the_table() {
    for channels in [1, 8, 256] {
        let count = watch(&noise(3, 20_000, channels)).len();
        assert!(count <= 8, "{count} alerts on {channels} channels");
    }
}

#[test]
fn sound_machines_raise_few_alerts_and_are_seldom_blamed() {
    let alerts: Vec<_> = (0..20).flat_map(|seed| watch(&Machine::new(seed, 6).take(10_000).collect())).collect();
    let blamed = alerts.iter().filter(|alert| alert.finding.verdict == Verdict::SensorFault).count();
    assert!(alerts.len() <= 110 && blamed <= 2, "{} alerts, {blamed} blamed", alerts.len());
}
