//! The `[forward]` table of the config, and the targets that options add to it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use driftline_operators::model::sha256_hex;
use serde::Deserialize;

use super::endpoint::parse_url;
use crate::failure::usage;
use crate::kafka::is_topic_name;
use crate::secret::Secret;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub resend_seconds: u32,
    pub alertmanagers: BTreeMap<String, Target>,
    pub webhooks: BTreeMap<String, Target>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { resend_seconds: 30, alertmanagers: BTreeMap::new(), webhooks: BTreeMap::new() }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    pub url: Option<Secret>,
    pub bearer_token: Option<Secret>,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub timeout_seconds: Option<u32>,
    // The rest are for webhooks.
    pub signing_secret: Option<Secret>,
    pub topics: Option<Vec<String>>,
    pub history_minutes: Option<u32>,
}

impl Settings {
    pub fn resolve_paths(&mut self, folder: &Path) {
        for target in self.alertmanagers.values_mut().chain(self.webhooks.values_mut()) {
            let Target { url, bearer_token, username, password, signing_secret, .. } = target;
            let secrets = [url, bearer_token, username, password, signing_secret];
            secrets.into_iter().flatten().for_each(|secret| secret.resolve_path(folder));
        }
    }

    /// Names each by a hash of its URL, so that it keeps its place however the options are ordered.
    pub fn add(&mut self, alertmanagers: &[String], webhooks: &[String]) -> Result<()> {
        let kinds =
            [("alertmanager", alertmanagers, &mut self.alertmanagers), ("webhook", webhooks, &mut self.webhooks)];
        for (kind, urls, targets) in kinds {
            for (number, text) in (1..).zip(urls) {
                let option = format!("--{kind} number {number}");
                let mut url = parse_url(text).map_err(|error| error.context(option.clone()))?;
                // Names are shown, and a password could be guessed from its hash.
                _ = url.set_password(None);
                let name = format!("{kind}-{}", &sha256_hex(url.as_str().as_bytes())[..8]);
                tracing::info!("{option} is named {name}");
                targets.insert(name, Target { url: Some(text.as_str().into()), ..Target::default() });
            }
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        let require =
            |holds: bool, problem: &str, remedy: &str| if holds { Ok(()) } else { Err(usage(problem, remedy)) };
        require(
            self.alertmanagers.len() + self.webhooks.len() > 0,
            "there is nowhere to forward to",
            "give --alertmanager URL or --webhook URL, or add a target to the config",
        )?;
        let in_range = (1..=3600).contains(&self.resend_seconds);
        require(in_range, "`forward.resend_seconds` is out of range", "set it from 1 to 3600")?;
        for (name, target) in &self.alertmanagers {
            require(!self.webhooks.contains_key(name), &format!("two targets are named {name:?}"), "rename one")?;
            require(
                target.signing_secret.is_none() && target.topics.is_none() && target.history_minutes.is_none(),
                &format!("the Alertmanager {name:?} has a key that only webhooks take"),
                "remove `signing_secret`, `topics` and `history_minutes`",
            )?;
        }
        for (name, target) in self.alertmanagers.iter().chain(&self.webhooks) {
            let spelling = "use up to 200 letters, digits, dots, dashes and underscores";
            require(is_topic_name(name), &format!("a target cannot be named {name:?}"), spelling)?;
            let in_range = target.timeout_seconds.is_none_or(|seconds| (1..=3600).contains(&seconds));
            require(in_range, &format!("`timeout_seconds` of {name:?} is out of range"), "set it from 1 to 3600")?;
        }
        Ok(())
    }
}
