use driftline_operators::domain::{Domain, FrontEnd, Steps};
use driftline_pipelines::battery::Battery;
use driftline_pipelines::battery::simulate::{Duty, Event, Incident, Plan};

use crate::watch::rows;

#[test]
fn a_restored_cell_goes_on_to_the_bit() {
    let incidents = [Incident::Noise, Incident::Gain, Incident::Stuck, Incident::Replay, Incident::Rest];
    let script: Vec<_> =
        (4..).step_by(3).zip(incidents).map(|(cycle, what)| Event { cycle, cycles: 1, what }).collect();
    for duty in [Duty::Steady, Duty::Drive, Duty::Glimpsed] {
        let (mut unbroken, mut restored) = (Battery.front_end(), Battery.front_end());
        for (index, (time, values)) in
            rows(Plan { duty, script: script.clone(), ..Plan::new(2) }, 20).iter().enumerate()
        {
            if index % 37 == 0 {
                restored = Battery.restore(&restored.save()).unwrap();
                assert_eq!(restored.evidence(0), unbroken.evidence(0));
            }
            let output = |front_end: &mut dyn FrontEnd| {
                let mut steps = Steps::default();
                let seen = front_end.push(*time, values, &mut steps);
                (seen, steps, std::iter::from_fn(|| front_end.take_report()).collect::<Vec<_>>())
            };
            assert_eq!(output(&mut *restored), output(&mut *unbroken), "{duty:?}, reading {index}");
        }
        assert_eq!(restored.save(), unbroken.save());
    }
}

#[test]
fn state_of_a_later_version_is_refused() {
    let mut saved = Battery.front_end().save();
    saved[0] += 1;
    assert!(Battery.restore(&saved).is_err_and(|error| error.to_string().contains("version 2")));
}
