//! A front end that is saved and restored goes on as if it had never stopped.

use driftline_operators::domain::{Domain, Steps};
use driftline_operators::time::{DAY, HOUR, MINUTE, Time};
use driftline_pipelines::tide::Tide;
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};

#[test]
fn restoring_at_any_moment_changes_no_bit() {
    let incidents = [Incident::Surge, Incident::Stuck, Incident::Spikes, Incident::Gain, Incident::Noise];
    let script = (0..).zip(incidents).map(|(n, what)| Event { at: (25 + 6 * n) * DAY, duration: 3 * DAY, what });
    for cadence in [6 * MINUTE, HOUR] {
        let (mut steady, mut restored) = (Tide.front_end(), Tide.front_end());
        let (mut steady_steps, mut restored_steps) = (Steps::default(), Steps::default());
        let gauge = Gauge::new(3, -DAY, cadence, script.clone().collect()).with_weather();
        for (index, mut reading) in gauge.take_while(|reading| reading.time < 70 * DAY).enumerate() {
            if index % 500 > 470 {
                reading.values.fill(f64::NAN);
            }
            if index < 30 || index % 37 == 0 {
                restored = Tide.restore(&restored.save()).unwrap();
                assert_eq!(restored.evidence(reading.time), steady.evidence(reading.time));
            }
            assert_eq!(
                restored.push(reading.time, &reading.values, &mut restored_steps),
                steady.push(reading.time, &reading.values, &mut steady_steps)
            );
        }
        assert_eq!(restored_steps, steady_steps);
        assert_eq!(restored.save(), steady.save());
    }
}

fn saved_after(span: Time, cadence: Time) -> Vec<u8> {
    let mut front_end = Tide.front_end();
    for reading in Gauge::new(1, 0, cadence, Vec::new()).with_weather().take_while(|reading| reading.time < span) {
        front_end.push(reading.time, &reading.values, &mut Steps::default());
    }
    front_end.save()
}

#[test]
fn the_saved_form_is_small_at_any_cadence() {
    for (span, cadence) in [(30 * DAY, MINUTE), (100 * DAY, 6 * MINUTE), (2000 * DAY, HOUR)] {
        let size = saved_after(span, cadence).len();
        assert!(size <= 90_000, "{size} bytes");
    }
}

#[test]
fn state_that_is_cut_short_or_from_a_later_release_is_refused() {
    let mut saved = saved_after(3 * DAY, HOUR);
    assert!([0, 1, saved.len() / 2, saved.len() - 1].iter().all(|&length| Tide.restore(&saved[..length]).is_err()));
    saved[0] = 200;
    assert!(Tide.restore(&saved).is_err_and(|error| error.to_string().contains("version 200")));
}
