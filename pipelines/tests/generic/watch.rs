//! Runs one stream through the front end, episodes and verifier, at the starting threshold and without an encoder.

use driftline_operators::domain::{AlertKind, Case, Domain, Finding, Steps, Verdict};
use driftline_operators::episode::{NoveltyEpisodes, Transition};
use driftline_operators::time::Time;
use driftline_pipelines::generic::{Declared, Generic};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub type Rows = Vec<Vec<f64>>;

/// A row's time is its number.
pub struct Alert {
    pub row: Time,
    pub aspect: &'static str,
    /// The last for its episode.
    pub finding: Finding,
}

/// They are `c000`, `c001` and so on.
pub fn channels(count: usize) -> Vec<Declared> {
    (0..count).map(|channel| Declared::named(&format!("c{channel:03}"))).collect()
}

pub fn noise(seed: u64, rows: usize, channels: usize) -> Rows {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..rows).map(|_| (0..channels).map(|_| rng.sample(rand_distr::StandardNormal)).collect()).collect()
}

pub fn watch(rows: &Rows) -> Vec<Alert> {
    watch_as(&channels(rows[0].len()), rows)
}

pub fn watch_as(channels: &[Declared], rows: &Rows) -> Vec<Alert> {
    let domain = Generic::new(channels).unwrap();
    let (mut front_end, verifier) = (domain.front_end(), domain.verifier().unwrap());
    let (mut episodes, mut steps, mut alerts) = (NoveltyEpisodes::new(1), Steps::default(), Vec::<Alert>::new());
    for (time, values) in (0..).zip(rows) {
        let Some(seen) = front_end.push(time, values, &mut steps) else { continue };
        assert!([seen.surprise, seen.expected, seen.observed].iter().all(|value| value.is_finite()), "{seen:?}");
        let surprise = seen.surprise / domain.profile().starting_surprise;
        let Some((transition, episode)) = episodes.observe(time, surprise, seen.suspect) else { continue };
        let (onset, evidence) = (episode.onset, front_end.evidence(episode.onset));
        let case = Case { kind: AlertKind::Novelty, onset, time, seed: 0, evidence, neighbours: Vec::new() };
        let finding = verifier.verify(&case).unwrap();
        assert_ne!(finding.verdict, Verdict::Physical);
        match alerts.last_mut().filter(|_| transition != Transition::Fired) {
            Some(alert) => alert.finding = finding,
            None => alerts.push(Alert { row: time, aspect: front_end.aspect().unwrap(), finding }),
        }
    }
    assert!(steps.len() == rows.len() && steps.features.iter().all(|feature| feature.is_finite()));
    alerts
}
