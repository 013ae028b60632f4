//! Runs one cell through the front end, episodes and verifier, at the starting threshold and without an encoder.

use driftline_operators::domain::{AlertKind, Case, Domain, Finding, Report, Steps, Verdict};
use driftline_operators::episode::NoveltyEpisodes;
use driftline_operators::time::Time;
use driftline_pipelines::battery::simulate::{Bench, Plan};
use driftline_pipelines::battery::{Battery, PROFILE};
use serde_json::Value;

pub type Row = (Time, [f64; 3]);

#[derive(Default)]
pub struct Watched {
    pub findings: Vec<Finding>,
    pub assessments: Vec<Value>,
    /// The number of assessments before each knee.
    pub knees: Vec<usize>,
}

impl Watched {
    pub fn faults(&self) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.verdict == Verdict::SensorFault).collect()
    }

    pub fn each(&self, field: &str) -> Vec<f64> {
        self.assessments.iter().map(|assessment| assessment[field].as_f64().unwrap_or(f64::NAN)).collect()
    }
}

pub fn rows(plan: Plan, cycles: u32) -> Vec<Row> {
    Bench::new(plan)
        .take_while(|reading| reading.cycle <= cycles)
        .map(|reading| (reading.time, reading.values))
        .collect()
}

pub fn watch<const CHANNELS: usize>(rows: impl IntoIterator<Item = (Time, [f64; CHANNELS])>) -> Watched {
    let (mut front_end, verifier) = (Battery.front_end(), Battery.verifier().unwrap());
    let (mut episodes, mut steps, mut watched) =
        (NoveltyEpisodes::new(PROFILE.step), Steps::default(), Watched::default());
    for (time, values) in rows {
        let Some(seen) = front_end.push(time, &values, &mut steps) else { continue };
        assert!([seen.surprise, seen.expected, seen.observed].iter().all(|value| value.is_finite()), "{seen:?}");
        if let Some((_, episode)) = episodes.observe(time, seen.surprise / PROFILE.starting_surprise, seen.suspect) {
            let (onset, evidence) = (episode.onset, front_end.evidence(episode.onset));
            assert!(evidence.to_string().len() < 256 * 1024);
            let case = Case { kind: AlertKind::Novelty, onset, time, seed: 7, evidence, neighbours: Vec::new() };
            watched.findings.push(verifier.verify(&case).unwrap());
        }
        while let Some(report) = front_end.take_report() {
            match report {
                Report::Notice(_) => {}
                Report::Assessment(assessment) => watched.assessments.push(assessment),
                Report::Shift { .. } => watched.knees.push(watched.assessments.len()),
                Report::Settled => {}
            }
        }
    }
    assert!(steps.features.iter().all(|feature| feature.is_finite()));
    assert!(front_end.save().len() < 160 * 1024);
    watched
}
