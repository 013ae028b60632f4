//! A pipeline's models: the one in force, those that promotions replaced, and the standing proposal.
//!
//! It is part of the setup, which every epoch records. So it outlives crashes and takeovers as the setup does.

use anyhow::{Context, Result, ensure};
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

/// How many models there are to go back to. The configured one is always among them.
const MOST_REPLACED: usize = 8;

/// The hashes of the manifest, which names the model, and of the codebook and the ONNX file.
pub type ModelFiles = [String; 3];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub model: ModelFiles,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<ModelFiles>,
    /// It was mined under `model`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposal: Option<ModelFiles>,
    /// When the last proposal was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mined: Option<Time>,
}

impl Lineage {
    pub fn new(configured: ModelFiles) -> Self {
        Self { model: configured, replaced: Vec::new(), proposal: None, mined: None }
    }

    pub fn configured(&self) -> &ModelFiles {
        self.replaced.first().unwrap_or(&self.model)
    }

    pub fn hashes(&self) -> impl Iterator<Item = &String> {
        self.replaced.iter().chain(&self.proposal).chain([&self.model]).flatten()
    }

    /// Goes on from `earlier`, unless the config has come to name another model.
    pub fn follow(&mut self, earlier: Option<&Self>) {
        let earlier = earlier.filter(|earlier| earlier.configured() == self.configured());
        *self = earlier.cloned().unwrap_or_else(|| Self::new(self.configured().clone()));
    }

    pub fn propose(&mut self, proposal: ModelFiles, mined_under: &str, time: Time) -> Result<()> {
        ensure!(self.model[0] == mined_under, "the model changed during the mining\n  help: run `ctl remine` again");
        (self.proposal, self.mined) = (Some(proposal), Some(time));
        Ok(())
    }

    /// `was_proposed` says whether that model has ever been a proposal.
    pub fn promote(&mut self, model: &str, was_proposed: impl FnOnce() -> bool) -> Result<()> {
        ensure!(self.model[0] != model, "the model {model} is in force already");
        let proposal = self.proposal.take_if(|proposal| proposal[0] == model).with_context(|| {
            let cause = match was_proposed() {
                true => format!("the proposal {model} is stale: a newer one, or another model in force, ended it"),
                false => format!("no proposal has the hash {model:?}"),
            };
            match &self.proposal {
                Some([standing, ..]) => format!("{cause}\n  help: {standing} stands; `ctl proposal` shows it"),
                None => format!("{cause}\n  help: none stands; `ctl remine` makes one"),
            }
        })?;
        self.replaced.push(std::mem::replace(&mut self.model, proposal));
        if self.replaced.len() > MOST_REPLACED {
            self.replaced.remove(1);
        }
        Ok(())
    }

    pub fn demote(&mut self) -> Result<()> {
        let none = "the configured model is in force, so there is no promotion to undo\n  \
            help: to use another, set the pipeline's `model` and reload";
        (self.model, self.proposal) = (self.replaced.pop().context(none)?, None);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(name: &str) -> ModelFiles {
        [name, "codebook", "encoder"].map(String::from)
    }

    fn promoted(names: &[&str]) -> Lineage {
        let mut lineage = Lineage::new(files("configured"));
        for name in names {
            lineage.propose(files(name), &lineage.model[0].clone(), 1).unwrap();
            lineage.promote(name, || true).unwrap();
        }
        lineage
    }

    #[test]
    fn only_the_standing_proposal_can_be_promoted() {
        let mut lineage = promoted(&["a"]);
        assert!(lineage.propose(files("late"), "configured", 2).is_err());
        ["old", "new"].into_iter().for_each(|name| lineage.propose(files(name), "a", 2).unwrap());
        let before = lineage.clone();
        for (model, known, cause) in [("a", true, "already"), ("old", true, "stale"), ("x", false, "no proposal")] {
            assert!(lineage.promote(model, || known).unwrap_err().to_string().contains(cause), "{model}");
        }
        assert_eq!(lineage, before);
        lineage.demote().unwrap();
        assert!(lineage.promote("new", || true).unwrap_err().to_string().contains("none stands"));
    }

    #[test]
    fn going_back_always_ends_at_the_configured_model() {
        let mut lineage = promoted(&["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]);
        let visited: Vec<_> = std::iter::from_fn(|| lineage.demote().ok().map(|()| lineage.model[0].clone())).collect();
        assert_eq!(visited, ["i", "h", "g", "f", "e", "d", "c", "configured"]);
    }

    #[test]
    fn what_was_committed_goes_on_unless_the_config_names_another_model() {
        let (committed, other) = (promoted(&["a"]), Lineage::new(files("other")));
        let cases = [
            ("a restart", promoted(&[]), Some(&committed), committed.clone()),
            ("a promotion that never committed", promoted(&["a", "b"]), Some(&committed), committed.clone()),
            ("another model", other.clone(), Some(&committed), other),
            ("a new pipeline", promoted(&["a"]), None, promoted(&[])),
        ];
        for (name, mut lineage, earlier, expected) in cases {
            lineage.follow(earlier);
            assert_eq!(lineage, expected, "{name}");
        }
    }

    #[test]
    fn a_model_that_was_never_mined_is_stored_as_its_files_alone() {
        assert_eq!(serde_json::to_string(&promoted(&[])).unwrap(), r#"{"model":["configured","codebook","encoder"]}"#);
    }
}
