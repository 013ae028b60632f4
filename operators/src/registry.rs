//! Who may speak for what.

use std::collections::BTreeMap;

use driftline_client::PublicKey;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// An `[actors.NAME]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Several allow rotation.
    pub public_keys: Vec<PublicKey>,
    /// No longer good, even if `public_keys` has them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked_keys: Vec<PublicKey>,
    pub pipelines: Vec<String>,
    /// Patterns, in which `*` is any text and `?` any one character.
    pub streams: Vec<String>,
    /// Its messages only check those of others: its readings are never monitored, and it is never handed a stream.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub witness: bool,
}

/// The key registry as it is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    #[serde(default)]
    pub actors: BTreeMap<String, Grant>,
}

#[derive(Debug)]
pub struct Actor {
    pub name: crate::governance::Actor,
    pub grant: Grant,
    /// Its public keys, then its revoked ones, so that a rejection can say that one is still in use.
    pub keys: Vec<PublicKey>,
    streams: Vec<WildMatch>,
}

impl Actor {
    pub fn may_hold(&self, pipeline: &str, stream: &str) -> bool {
        !self.grant.witness && self.speaks_for(pipeline, stream)
    }

    pub fn speaks_for(&self, pipeline: &str, stream: &str) -> bool {
        self.grant.pipelines.iter().any(|name| name == pipeline)
            && self.streams.iter().any(|pattern| pattern.matches(stream))
    }
}

#[derive(Debug, Default)]
pub struct Registry {
    actors: HashMap<String, Actor>,
}

/// The parser's own report quotes the line, which may hold a secret.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
        format!("line {line}: {}", error.message())
    })
}

impl Registry {
    pub fn parse(text: &str) -> Result<Self, String> {
        let Grants { actors } = parse_toml(text)?;
        let mut registry = Self::default();
        for (name, mut grant) in actors {
            let lists = [
                ("public_keys", grant.public_keys.len() + grant.revoked_keys.len()),
                ("pipelines", grant.pipelines.len()),
                ("streams", grant.streams.len()),
            ];
            if let Some((list, _)) = lists.iter().find(|(_, length)| *length == 0) {
                return Err(format!("`actors.{name}.{list}` is empty; list at least one, or remove the actor"));
            }
            let streams = grant.streams.iter().map(|pattern| WildMatch::new(pattern)).collect();
            grant.public_keys.retain(|key| !grant.revoked_keys.contains(key));
            let keys = [&grant.public_keys[..], &grant.revoked_keys].concat();
            registry.actors.insert(name.clone(), Actor { name: name.into(), grant, keys, streams });
        }
        Ok(registry)
    }

    pub fn actor(&self, name: &str) -> Option<&Actor> {
        self.actors.get(name)
    }

    pub fn actors(&self) -> impl ExactSizeIterator<Item = (&str, &Actor)> {
        self.actors.iter().map(|(name, actor)| (name.as_str(), actor))
    }
}
