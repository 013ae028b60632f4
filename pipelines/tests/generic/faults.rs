use driftline_operators::domain::Fault;
use driftline_pipelines::generic::Declared;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::watch::{Alert, channels, noise, watch, watch_as};

fn blamed(alerts: &[Alert]) -> Vec<(Fault, &str, i64, i64)> {
    let findings = alerts.iter().map(|alert| &alert.finding);
    findings.filter_map(|finding| Some((finding.fault?, &*finding.channel, finding.from, finding.to))).collect()
}

#[test]
fn each_fault_is_named_with_its_channel_and_span() {
    let (mut rows, mut declared) = (noise(1, 1500, 3), channels(3));
    declared[2] = Declared { min: Some(-100.0), ..declared[2].clone() };
    rows[300][0] = 40.0;
    (600..700).for_each(|row| rows[row][1] = rows[599][1]);
    (900..910).for_each(|row| rows[row][2] = -9999.0);
    let alerts = watch_as(&declared, &rows);
    let expected =
        [(Fault::Spike, "c000", 300, 300), (Fault::Flatline, "c001", 599, 699), (Fault::Range, "c002", 900, 909)];
    assert_eq!((blamed(&alerts), alerts.len()), (expected.into(), 3));
}

#[test]
fn a_jolt_to_several_sensors_and_a_switch_at_rest_are_not_blamed() {
    let mut rows = noise(2, 1500, 3);
    (rows[300][0], rows[300][1]) = (40.0, -40.0);
    (0..1500).for_each(|row| rows[row][2] = f64::from(row < 700 && row / 5 % 2 == 0));
    let alerts = watch(&rows);
    assert_eq!((alerts[0].row, blamed(&alerts)), (300, Vec::new()));
}

#[test]
fn a_machine_that_is_often_off_stops_being_called_stuck() {
    let mut rows = noise(3, 6000, 1);
    (0..6000).filter(|row| row % 500 >= 400).for_each(|row| rows[row][0] = 0.0);
    let starts: Vec<_> = blamed(&watch(&rows)).iter().map(|(_, _, from, _)| *from).collect();
    assert_eq!(starts, [400, 900, 1400]);
}

#[test]
fn a_wild_value_does_not_blind_its_channel() {
    for wild_row in [0, 5, 40, 300] {
        let mut rows = noise(4, 700, 2);
        rows[wild_row][0] = 3e38;
        (600..700).for_each(|row| rows[row][0] += 8.0);
        assert!(watch(&rows).iter().any(|alert| (600..603).contains(&alert.row)), "{wild_row}");
    }
}

/// `watch` checks that all output is finite.
#[test]
fn any_finite_number_and_any_gap_can_be_taken() {
    let extremes = [f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324, 1e-170, 0.0, -0.0, 1.0, f64::NAN];
    for seed in 0..60 {
        let (mut rng, mut rows) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), noise(seed, 500, 3));
        let (share, kinds) = (rng.random(), &extremes[rng.random_range(0..extremes.len())..]);
        for value in rows.iter_mut().flatten() {
            *value = if rng.random_bool(share) { *kinds.choose(&mut rng).unwrap() } else { *value };
        }
        watch(&rows);
    }
}
