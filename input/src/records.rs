//! driftline's own records as JSON Lines, as `replay` prints them or a topic holds them, and the trust that they state.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use driftline_operators::governance::trust::Standing;
use indicatif::ProgressBar;
use serde::Deserialize;

use crate::lines::Lines;
use crate::usage;

/// Gives `take` the `type` and the text of each record. A line that it or this cannot read fails the whole.
pub fn read(paths: &[PathBuf], mut take: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        r#type: &'a str,
    }
    for path in paths {
        let unreadable = |error| usage(format!("{}: {error}", path.display()), "check the path and the file");
        let mut lines = Lines::open(path, &ProgressBar::hidden()).map_err(unreadable)?;
        while lines.advance().map_err(unreadable)? {
            let typed = serde_json::from_slice::<Typed>(lines.line()).map_err(anyhow::Error::from);
            typed.and_then(|typed| take(typed.r#type, lines.line())).map_err(|error| {
                let problem = error.to_string().replace(" at line 1 column ", " at column ");
                usage(
                    format!("{}: line {}: {problem:.300}", path.display(), lines.number()),
                    "give records, one to a line, as `driftline replay` prints them or a topic holds them",
                )
            })?;
        }
    }
    Ok(())
}

/// The weight in each actor's last `trust` record, by pipeline.
#[derive(Debug, Default)]
pub struct Trust(BTreeMap<String, BTreeMap<String, f64>>);

impl Trust {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut trust = Self::default();
        read(paths, |r#type, record| trust.take(r#type, record))?;
        Ok(trust)
    }

    /// Passes over records of other types.
    pub fn take(&mut self, r#type: &str, record: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Record {
            pipeline: String,
            actor_id: String,
            standing: Standing,
            weight: f64,
        }
        if r#type == "trust" {
            let Record { pipeline, actor_id, standing, weight } = serde_json::from_slice(record)?;
            anyhow::ensure!((0.0..=1.0).contains(&weight), "`weight` is {weight}, and must be from 0 to 1");
            let weight = if standing == Standing::Excluded { 0.0 } else { weight };
            self.0.entry(pipeline).or_default().insert(actor_id, weight);
        }
        Ok(())
    }

    /// 0 for an actor that is excluded, and 1 for one with no record.
    pub fn weight(&self, pipeline: &str, actor: &str) -> f64 {
        self.0.get(pipeline).and_then(|actors| actors.get(actor)).copied().unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_record_of_an_actor_in_a_pipeline_stands() {
        let mut trust = Trust::default();
        let mut take = |actor: &str, standing: &str, weight: f64| {
            let record =
                serde_json::json!({"pipeline": "p", "actor_id": actor, "standing": standing, "weight": weight});
            trust.take("trust", record.to_string().as_bytes()).is_ok()
        };
        assert!(take("back", "excluded", 0.0) && take("back", "probation", 0.9));
        assert!(take("gone", "trusted", 1.0) && take("gone", "excluded", 0.8));
        assert!(!take("back", "trusted", 1.5) && !take("back", "trusted", -0.1) && !take("back", "dubious", 0.5));
        let weights = [("p", "back"), ("p", "gone"), ("p", "new"), ("q", "gone")];
        assert_eq!(weights.map(|(pipeline, actor)| trust.weight(pipeline, actor)), [0.9, 0.0, 1.0, 1.0]);
    }
}
