use driftline_client::Readings;
use driftline_operators::domain::{Domain, FrontEnd, Steps};
use driftline_operators::model::Model;
use driftline_operators::pipeline::Pipeline;
use driftline_operators::reorder::Reorder;
use driftline_operators::stored::encode;
use driftline_operators::stream::Stream;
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

#[test]
fn readings_that_were_held_before_there_was_a_rating_go_on_without_one() {
    let kind = driftline_pipelines::kind("battery").unwrap();
    let [manifest, codebook, onnx] = *kind.model;
    let pipeline = Pipeline {
        name: kind.name.into(),
        audience: None,
        kind: kind.name.into(),
        domain: (kind.domain)(),
        model: Model::from_files(manifest, codebook, onnx.into()).unwrap(),
        settings: Battery.settings(),
        neighbours: Default::default(),
        governance: None,
        wire: None,
    };
    let (mut reorder, mut ready, empty) = (Reorder::default(), Readings::default(), encode(&Reorder::default()));
    reorder.deliver(driftline_client::Rows { times: &[0], values: &[3.7, -1.0, 25.0] }, 0, 1, &mut ready);
    let mut saved = Stream::new("cell", 0).save();
    let at = saved.windows(empty.len()).position(|part| part == empty).unwrap();
    saved.splice(at..at + empty.len(), encode(&reorder));
    Stream::restore(&pipeline, &saved).unwrap().flush(&mut ready);
    assert!(matches!(ready.values[..], [3.7, -1.0, 25.0, rating] if rating.is_nan()), "{ready:?}");
}
