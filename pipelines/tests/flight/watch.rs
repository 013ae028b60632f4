//! Runs one aircraft through the front end, episodes and verifier, at the starting threshold and without an encoder.

use driftline_operators::domain::{AlertKind, Case, Domain, Finding, Steps, Verdict};
use driftline_operators::episode::NoveltyEpisodes;
use driftline_operators::time::Time;
use driftline_pipelines::flight::simulate::{Aircraft, Plan};
use driftline_pipelines::flight::{Flight, PROFILE, Values};

pub type Row = (Time, Values);

#[derive(Default)]
pub struct Watched {
    /// Each with the time of its job.
    pub findings: Vec<(Time, Finding)>,
    pub steps: Steps,
}

impl Watched {
    pub fn faults(&self) -> Vec<&(Time, Finding)> {
        self.findings.iter().filter(|(_, finding)| finding.verdict == Verdict::SensorFault).collect()
    }
}

pub fn rows(plan: Plan) -> Vec<Row> {
    Aircraft::new(plan).map(|reading| (reading.time, reading.values)).collect()
}

pub fn watch(rows: impl IntoIterator<Item = Row>) -> Watched {
    let (mut front_end, verifier) = (Flight.front_end(), Flight.verifier().unwrap());
    let (mut episodes, mut watched) = (NoveltyEpisodes::new(PROFILE.step), Watched::default());
    for (time, values) in rows {
        let Some(seen) = front_end.push(time, &values, &mut watched.steps) else { continue };
        assert!([seen.surprise, seen.expected, seen.observed].iter().all(|value| value.is_finite()), "{seen:?}");
        if let Some((_, episode)) = episodes.observe(time, seen.surprise / PROFILE.starting_surprise, seen.suspect) {
            let (onset, evidence) = (episode.onset, front_end.evidence(episode.onset));
            let case = Case { kind: AlertKind::Novelty, onset, time, seed: 7, evidence, neighbours: Vec::new() };
            watched.findings.push((time, verifier.verify(&case).unwrap()));
        }
    }
    assert!(watched.steps.features.iter().all(|feature| feature.is_finite()));
    assert!(front_end.save().len() < 12 * 1024);
    watched
}
