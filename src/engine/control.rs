//! The engine's side of a command: checks it, waits for its epoch, and words the answer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use driftline_operators::mining::proposal::account;
use driftline_operators::mining::schedule::Cause;
use driftline_operators::model::Manifest;
use driftline_operators::output::Output;
use driftline_operators::record::Record;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::command::{Change, Choice, Command, Request, Scope, Target, import_orders};
use super::{Engine, InForce};
use crate::bundle::Bundle;
use crate::config::Config;
use crate::kafka::Catalogue;
use crate::lineage::Lineage;

const WAIT_FOR_READINESS: Duration = Duration::from_secs(5);
const REJECTIONS_KEPT: usize = 2000;
const REJECTIONS_SHOWN: usize = 10;

impl Engine {
    /// Blocks until the command has taken effect. `attachment` is what an import imports.
    pub fn obey(&self, command: Command, attachment: &Bytes, by: String) -> Result<Value> {
        let asked = Instant::now();
        while self.readiness().is_err() && asked.elapsed() < WAIT_FOR_READINESS {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.readiness().map_err(|why| anyhow!("the engine is {why}; try again once /readyz passes"))?;
        match &command.clone() {
            Command::Import { sha256 } => {
                let _turn = self.commanding.lock();
                import_orders(attachment, &self.in_force().bundle).context("cannot import this file")?;
                ensure!(self.store.put_file(attachment)? == *sha256, "what was sent does not have its stated hash");
                self.submit(command, &by, None)
            }
            Command::Reload => self.change_setup(command, &by, |now| {
                self.read_again(now).context("nothing was reloaded").inspect_err(|_| self.metrics.refused_reloads.inc())
            }),
            Command::Promote(Choice { pipeline, model }) => self.change_setup(command, &by, |now| {
                let promote = |lineage: &mut Lineage| lineage.promote(model, || self.was_proposed(model));
                self.stored(now.with(now.bundle.changing(pipeline, &[], promote)?))
            }),
            Command::Demote(Scope { pipeline }) => self.change_setup(command, &by, |now| {
                self.stored(now.with(now.bundle.changing(pipeline, &[], Lineage::demote)?))
            }),
            Command::Proposal(Scope { pipeline }) => {
                let _turn = self.commanding.lock();
                self.in_force().bundle.describe_models(pipeline)
            }
            Command::Remine(Scope { pipeline }) => self.remine(pipeline, Cause::Operator, &by),
            Command::Propose(_) => bail!("only the engine proposes models; use `ctl remine`"),
            _ => self.submit(command, &by, None),
        }
    }

    /// Puts in force what `make` gives, whose files must be in storage by then.
    pub(super) fn change_setup(
        &self,
        command: Command,
        by: &str,
        make: impl FnOnce(&InForce) -> Result<InForce>,
    ) -> Result<Value> {
        // So that two changes cannot both be made from the same setup.
        let _turn = self.commanding.lock();
        let now = self.in_force();
        self.submit(command, by, Some(Change { from: now.bundle.hash().into(), to: make(&now)? }))
    }

    pub(super) fn stored(&self, in_force: InForce) -> Result<InForce> {
        self.store.put_setup(&in_force.bundle).map(|()| in_force)
    }

    fn was_proposed(&self, model: &str) -> bool {
        let file = const_hex::check(model).ok().and_then(|()| self.store.get_file(model).ok());
        file.and_then(|file| Manifest::parse(&file).ok()).is_some_and(|it| account(&it)["replaces"].is_string())
    }

    fn submit(&self, command: Command, by: &str, change: Option<Change>) -> Result<Value> {
        let (reply, answer) = oneshot::channel();
        self.ask
            .send(Request { command, by: by.into(), change, reply })
            .map_err(|_| anyhow!("the engine has stopped"))?;
        let answer = answer
            .blocking_recv()
            .context("the engine started over meanwhile; the audit topic shows whether the command took effect")?;
        answer.map_err(|problem| anyhow!(problem))
    }

    fn read_again(&self, now: &InForce) -> Result<InForce> {
        let config = Config::load(self.options.config_path.as_ref().context("there is no config file")?)?;
        if let Some(key) = now.config.needs_restart_for(&config) {
            bail!("`{key}` has changed, and that takes a restart");
        }
        let bundle = Bundle::from_config(&config)?.following(Some(&now.bundle))?;
        bundle.check_follows(&now.bundle, &config.forget_pipelines)?;
        Catalogue::new(&config.kafka)?.ensure(&bundle.topics)?;
        self.stored(InForce { config: config.into(), bundle })
    }

    pub(super) fn remember_rejections(&self, rejections: impl Iterator<Item = Record>) {
        let mut kept = self.rejections.lock();
        kept.extend(rejections);
        let excess = kept.len().saturating_sub(REJECTIONS_KEPT);
        kept.drain(..excess);
    }

    /// Newest first.
    fn recent_rejections(&self, target: &Target) -> Vec<Value> {
        let kept = self.rejections.lock();
        let own = kept
            .iter()
            .rev()
            .filter(|record| record.stream == target.stream)
            .flat_map(|record| serde_json::from_str(&record.json));
        own.filter(|record: &Value| record["pipeline"] == target.pipeline).take(REJECTIONS_SHOWN).collect()
    }

    pub(super) fn answer(&self, command: &Command, bundle: &Bundle, outputs: Vec<Output>) -> Result<Value, String> {
        let mut states = outputs.into_iter().flat_map(|output| output.replies).map(|reply| {
            reply.state.map(|state| serde_json::from_str::<Value>(&state).expect("a stream describes itself in JSON"))
        });
        match command {
            Command::Reload | Command::Snapshot => Ok(json!({"setup": bundle.hash()})),
            Command::Remine(Scope { pipeline })
            | Command::Proposal(Scope { pipeline })
            | Command::Demote(Scope { pipeline })
            | Command::Propose(Choice { pipeline, .. })
            | Command::Promote(Choice { pipeline, .. }) => {
                bundle.describe_models(pipeline).map_err(|error| error.to_string())
            }
            Command::Import { .. } => Ok(json!({"imported": states.collect::<Result<Vec<_>, _>>()?.len()})),
            Command::Inspect(target) => {
                let rejections = self.recent_rejections(target);
                let mut state = match states.next().expect("each order gets a reply") {
                    Err(unknown) if rejections.is_empty() => return Err(unknown),
                    Err(_) => {
                        json!({"pipeline": target.pipeline, "stream": target.stream, "status": "nothing accepted"})
                    }
                    Ok(state) => state,
                };
                state["recent_rejections"] = rejections.into();
                Ok(state)
            }
            _ => states.next().expect("each order gets a reply"),
        }
    }
}
