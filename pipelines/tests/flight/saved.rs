use driftline_operators::domain::{Domain, FrontEnd, Steps};
use driftline_operators::time::MINUTE;
use driftline_pipelines::flight::Flight;
use driftline_pipelines::flight::simulate::{Craft, Event, Incident, Plan};

use crate::watch::rows;

#[test]
fn a_restored_aircraft_goes_on_to_the_bit() {
    let incidents = [Incident::Drag(12.0), Incident::Freeze, Incident::Altitude(200.0), Incident::Spoof];
    let event = |(minute, what)| Event { at: minute * MINUTE, duration: 2 * MINUTE, what };
    let script: Vec<_> = (5..).step_by(4).zip(incidents).map(event).collect();
    for craft in [Craft::GoAround, Craft::Drone] {
        let (mut unbroken, mut restored) = (Flight.front_end(), Flight.front_end());
        for (index, (time, values)) in rows(Plan { script: script.clone(), ..Plan::new(2, craft) }).iter().enumerate() {
            if index % 7 == 0 {
                restored = Flight.restore(&restored.save()).unwrap();
                assert_eq!(restored.evidence(0), unbroken.evidence(0));
            }
            let output = |front_end: &mut dyn FrontEnd| {
                let mut steps = Steps::default();
                let seen = front_end.push(*time, values, &mut steps);
                (seen, steps, std::iter::from_fn(|| front_end.take_report()).collect::<Vec<_>>())
            };
            assert_eq!(output(&mut *restored), output(&mut *unbroken), "{craft:?}, reading {index}");
        }
        assert_eq!(restored.save(), unbroken.save());
    }
}

#[test]
fn state_of_a_later_version_is_refused() {
    let mut saved = Flight.front_end().save();
    saved[0] += 1;
    assert!(Flight.restore(&saved).is_err_and(|error| error.to_string().contains("version 2")));
}
