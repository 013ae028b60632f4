//! What operators can ask of a running engine.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use driftline_operators::governance::trust::Standing;
use driftline_operators::mining::proposal::Account;
use driftline_operators::order::{Action, Motion, Order};
use driftline_operators::record::{Kind, Record, derive_id};
use driftline_operators::registry::Actor;
use driftline_operators::time::{Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::InForce;
use crate::bundle::Bundle;
use crate::storage::Store;
use crate::storage::part::Opened;

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args, JsonSchema)]
pub struct Target {
    /// Its name in the config
    #[arg(long, value_name = "NAME")]
    pub pipeline: String,
    /// The name that its messages give
    #[arg(long, value_name = "NAME")]
    pub stream: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args, JsonSchema)]
pub struct Scope {
    /// Its name in the config
    #[arg(long, value_name = "NAME")]
    pub pipeline: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args, JsonSchema)]
pub struct Choice {
    /// Its name in the config
    #[arg(long, value_name = "NAME")]
    pub pipeline: String,
    /// The proposal's `model`, as `ctl proposal` shows it
    #[arg(value_name = "HASH")]
    pub model: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, clap::Args, JsonSchema)]
pub struct Party {
    /// Its name in the config
    #[arg(long, value_name = "NAME")]
    pub pipeline: String,
    /// Its name in the key registry
    #[arg(long = "actor", value_name = "NAME")]
    pub actor_id: String,
}

/// An actor's part in one stream.
#[derive(Clone, Debug, Serialize, Deserialize, clap::Args, JsonSchema)]
pub struct Stake {
    #[command(flatten)]
    #[serde(flatten)]
    pub party: Party,
    /// The name that its messages give
    #[arg(long, value_name = "NAME")]
    pub stream: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    Inspect(Target),
    Mute {
        #[serde(flatten)]
        target: Target,
        #[serde(with = "rfc3339")]
        #[schemars(with = "rfc3339::Text")]
        until: Time,
    },
    Unmute(Target),
    Rebaseline(Target),
    Retire(Target),
    /// One part of what `replay --save-state` wrote, which is stored under its hash.
    Import {
        sha256: String,
    },
    Reload,
    Snapshot,
    /// These two never enter an epoch.
    #[schemars(skip)]
    Remine(Scope),
    #[schemars(skip)]
    Proposal(Scope),
    /// What a mining ends in. Only the engine gives it.
    #[schemars(skip)]
    Propose(Choice),
    Promote(Choice),
    Demote(Scope),
    Actors(Scope),
    Fleet(Scope),
    Reinstate(Party),
    Exclude(Party),
    Release(Stake),
    Discard(Stake),
    Assign {
        #[serde(flatten)]
        stake: Stake,
        #[serde(with = "rfc3339")]
        #[schemars(with = "rfc3339::Text")]
        from: Time,
    },
}

impl Party {
    fn actor<'a>(&self, bundle: &'a Bundle) -> Result<&'a Actor> {
        let Self { pipeline, actor_id } = self;
        bundle.find(pipeline)?;
        let actor = bundle.setup.registry.actor(actor_id).filter(|actor| actor.grant.pipelines.contains(pipeline));
        actor.with_context(|| format!("{pipeline:?} has no actor {actor_id:?}\n  help: `ctl actors` lists them"))
    }
}

impl Command {
    /// What it asks of the dataflow.
    pub fn orders(&self, bundle: &Bundle, store: &Store) -> Result<Vec<Order>> {
        let order = |target: &Target, action| {
            Ok(vec![Order { pipeline: bundle.find(&target.pipeline)?, stream: target.stream.clone(), action }])
        };
        let council = |pipeline: &String, motion| {
            order(&Target { pipeline: pipeline.clone(), stream: String::new() }, Action::Council(motion))
        };
        let decree = |party: &Party, standing| {
            council(&party.pipeline, Motion::Decree(party.actor(bundle)?.name.clone(), standing))
        };
        let gate = |Stake { party, stream }: &Stake, action| {
            order(&Target { pipeline: party.pipeline.clone(), stream: stream.clone() }, action)
        };
        let overrule = |stake: &Stake, releases| {
            gate(stake, Action::Overrule { actor: stake.party.actor_id.as_str().into(), releases })
        };
        match self {
            Self::Actors(Scope { pipeline }) => {
                let own = bundle.setup.registry.actors().filter(|(_, actor)| actor.grant.pipelines.contains(pipeline));
                let names: BTreeSet<_> = own.map(|(_, actor)| actor.name.clone()).collect();
                council(pipeline, Motion::ShowActors(names.into_iter().collect()))
            }
            Self::Fleet(Scope { pipeline }) => council(pipeline, Motion::ShowFleet),
            Self::Reinstate(party) => decree(party, Standing::Trusted),
            Self::Exclude(party) => decree(party, Standing::Excluded),
            Self::Release(stake) => overrule(stake, true),
            Self::Discard(stake) => overrule(stake, false),
            Self::Assign { stake: stake @ Stake { party, stream }, from } => {
                let actor = party.actor(bundle)?;
                ensure!(
                    actor.may_hold(&party.pipeline, stream),
                    "{:?} is a witness or may not speak for this stream\n  help: see the key registry",
                    actor.name
                );
                gate(stake, Action::Assign { actor: actor.name.clone(), from: *from })
            }
            Self::Inspect(target) => order(target, Action::Inspect),
            Self::Mute { target, until } => order(target, Action::Mute { until: *until }),
            Self::Unmute(target) => order(target, Action::Unmute),
            Self::Rebaseline(target) => order(target, Action::Rebaseline),
            Self::Retire(target) => order(target, Action::Retire),
            Self::Import { sha256 } => import_orders(&store.get_file(sha256)?, bundle),
            Self::Reload | Self::Snapshot | Self::Remine(_) | Self::Proposal(_) => Ok(Vec::new()),
            // The epoch's setup carries these.
            Self::Propose(_) | Self::Promote(_) | Self::Demote(_) => Ok(Vec::new()),
        }
    }

    /// For the audit topic.
    pub fn record(&self, by: &str, epoch: u64, wall_time: Time, bundle: &Bundle) -> Record {
        let models = |pipeline| bundle.describe_models(pipeline).expect("the command made this setup");
        let (kind, what) = match self {
            Self::Propose(Choice { pipeline, model }) => {
                (Kind::Proposal, json!(Proposed { pipeline, model, account: models(pipeline)["proposal"].take() }))
            }
            Self::Demote(Scope { pipeline }) => {
                (Kind::Command, json!(Obeyed { command: self, model: models(pipeline)["in_force"].as_str() }))
            }
            _ => (Kind::Command, json!(Obeyed { command: self, model: None })),
        };
        audit_record(kind, Ordered { what, by, setup: bundle.hash() }, epoch, wall_time)
    }
}

pub fn import_orders(part: &Bytes, bundle: &Bundle) -> Result<Vec<Order>> {
    let part = Opened::new(part)?;
    let pipeline = bundle.position(&part.pipeline).filter(|found| bundle.setup.pipelines[*found].kind == part.kind);
    let missing = || {
        format!(
            "it is for a {} pipeline named {:?}, and the engine has none; replay with the engine's --config",
            part.kind, part.pipeline
        )
    };
    let pipeline = pipeline.with_context(missing)?;
    Ok(part.into_orders(pipeline, Action::Import))
}

/// A record about the engine itself, which has no event time.
#[derive(Serialize, JsonSchema)]
pub struct Audited<Body> {
    r#type: &'static str,
    epoch: u64,
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    wall_time: Time,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, JsonSchema)]
pub struct Ordered<'a, What> {
    #[serde(flatten)]
    what: What,
    /// The operator's public key, `start`, `signal` or `miner`.
    by: &'a str,
    /// The hash of the keys, settings and models now in force.
    setup: &'a str,
}

#[derive(Serialize, JsonSchema)]
pub struct Obeyed<'a> {
    #[serde(flatten)]
    command: &'a Command,
    /// After `promote` or `demote`, the one in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Proposed<'a> {
    pipeline: &'a str,
    model: &'a str,
    /// As its manifest keeps it.
    #[serde(flatten)]
    #[schemars(with = "Account<'a>")]
    account: Value,
}

pub fn audit_record(kind: Kind, body: impl Serialize, epoch: u64, wall_time: Time) -> Record {
    let mut record = json!(Audited { r#type: kind.name(), epoch, wall_time, body });
    let id = derive_id(&[record.to_string().as_bytes()]);
    record["id"] = json!(id);
    Record { time: wall_time, stream: String::new(), kind, id, json: record.to_string() }
}

/// A new setup, checked and stored.
pub struct Change {
    /// The hash of the setup that it was made from.
    pub from: String,
    pub to: InForce,
}

/// An authorised command on its way into an epoch.
pub struct Request {
    pub command: Command,
    /// The operator's public key, `signal` or `miner`.
    pub by: String,
    pub change: Option<Change>,
    /// Answered once the epoch has committed, and dropped if the engine starts over before that.
    pub reply: oneshot::Sender<Result<Value, String>>,
}

impl Request {
    pub fn refuse(self, error: &anyhow::Error) -> Result<()> {
        _ = self.reply.send(Err(format!("{error:#}")));
        Ok(())
    }
}
