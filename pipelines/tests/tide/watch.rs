//! Runs one gauge through the front end, episodes and verifier, at the starting threshold and without an encoder.

use driftline_operators::domain::{AlertKind, Case, Domain, Finding, Steps};
use driftline_operators::episode::NoveltyEpisodes;
use driftline_operators::time::Time;
use driftline_pipelines::tide::simulate::Reading;
use driftline_pipelines::tide::{PROFILE, Tide};

/// Every finding, with the time at which it was asked for.
pub fn findings(readings: impl IntoIterator<Item = Reading>) -> Vec<(Time, Finding)> {
    let (mut front_end, verifier) = (Tide.front_end(), Tide.verifier().unwrap());
    let (mut episodes, mut steps, mut findings) = (NoveltyEpisodes::new(PROFILE.step), Steps::default(), Vec::new());
    for Reading { time, values } in readings {
        let Some(seen) = front_end.push(time, &values, &mut steps) else { continue };
        assert!(seen.surprise.is_finite() && seen.expected.is_finite(), "{seen:?}");
        if let Some((_, episode)) = episodes.observe(time, seen.surprise / PROFILE.starting_surprise, seen.suspect) {
            let (onset, evidence) = (episode.onset, front_end.evidence(episode.onset));
            assert!(evidence.to_string().len() < 256 * 1024);
            let case = Case { kind: AlertKind::Novelty, onset, time, seed: 7, evidence, neighbours: Vec::new() };
            findings.push((time, verifier.verify(&case).unwrap()));
        }
    }
    assert!(steps.features.iter().all(|feature| feature.is_finite()));
    findings
}

pub fn level_only(time: Time, level: f64) -> Reading {
    let mut values = [f64::NAN; _];
    values[0] = level;
    Reading { time, values }
}
