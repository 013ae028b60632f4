//! Sets the claims that actors make about one stream against each other, and rules on those that clash.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reference::Claimed;
use super::said::Assertions;
use super::trust::Trust;
use super::{Actor, Governance};
use crate::merkle::Hex;
use crate::time::Time;

/// For each actor. Its oldest messages are forgotten first.
const CLAIMS_KEPT: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    /// Nobody who counts has spoken of the same thing.
    #[default]
    Unchecked,
    Upheld,
    /// Contradicted, and nothing shows who is right.
    Disputed,
    Refuted,
}

impl Ruling {
    pub fn blocks(self) -> bool {
        matches!(self, Self::Disputed | Self::Refuted)
    }
}

/// The first of a message's claims that another actor contradicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    pub cross_reference: String,
    pub claimed: Claimed,
    pub against: Claimed,
    /// The other actor's.
    pub message: Hex,
}

/// One message's claims, and what others say of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Statement {
    claims: Assertions,
    judgement: Judgement,
    /// An operator has ruled on it.
    is_closed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub actor: Actor,
    pub message: Hex,
    /// Of its first claim.
    pub time: Time,
    pub ruling: Ruling,
    pub agreed_by: BTreeSet<Actor>,
    pub denied_by: BTreeMap<Actor, Clash>,
}

/// A judgement that is new or has changed, with the ruling before it.
pub type Revised = (Ruling, Judgement);

impl Judgement {
    fn rule(&self, trust: &Trust) -> Ruling {
        let deniers = || self.denied_by.keys().filter(|actor| !trust.excludes(actor));
        let backers = self.agreed_by.iter().filter(|actor| !trust.excludes(actor)).count();
        match deniers().count().cmp(&(1 + backers)) {
            Ordering::Less if backers == 0 => Ruling::Unchecked,
            Ordering::Less => Ruling::Upheld,
            Ordering::Greater => Ruling::Refuted,
            // A tie says nothing by itself. Only third parties' past agreement can break it.
            Ordering::Equal => {
                let is_vouched_for = trust.is_vouched_for(&self.actor, |other| self.denied_by.contains_key(other));
                let has_vouched_denier = deniers().any(|denier| trust.is_vouched_for(denier, |it| it == &*self.actor));
                match (is_vouched_for && !trust.excludes(&self.actor), has_vouched_denier) {
                    (true, false) => Ruling::Upheld,
                    (false, true) => Ruling::Refuted,
                    _ => Ruling::Disputed,
                }
            }
        }
    }

    /// Says whether that is news. One clash outweighs any agreement with the same actor.
    fn hear(&mut self, other: &Actor, clash: Option<Clash>) -> bool {
        match clash {
            _ if self.denied_by.contains_key(other) => false,
            None => self.agreed_by.insert(other.clone()),
            Some(clash) => {
                self.agreed_by.remove(other);
                self.denied_by.insert(other.clone(), clash).is_none()
            }
        }
    }

    fn revise(&mut self, ruling: Ruling) -> Revised {
        (std::mem::replace(&mut self.ruling, ruling), self.clone())
    }
}

impl Statement {
    fn size(&self) -> usize {
        self.claims.values().map(Vec::len).sum()
    }

    fn blocks(&self) -> bool {
        !self.is_closed && self.judgement.ruling.blocks()
    }

    /// `None` if the two never speak of the same thing at the same time, and otherwise their first clash, if any.
    fn compare(&self, other: &Self, rules: &Governance) -> Option<Option<Clash>> {
        let mut overlaps = false;
        for (name, own) in &self.claims {
            let Some((theirs, reference)) = other.claims.get(name).zip(rules.cross_references.get(name)) else {
                continue;
            };
            for (time, against) in theirs {
                let near = &own[own.partition_point(|(at, _)| *at < time - reference.within())..];
                for (_, claimed) in near.iter().take_while(|(at, _)| *at <= time + reference.within()) {
                    overlaps = true;
                    if !reference.agrees(claimed, against) {
                        let (claimed, against, message) = (claimed.clone(), against.clone(), other.judgement.message);
                        return Some(Some(Clash { cross_reference: name.clone(), claimed, against, message }));
                    }
                }
            }
        }
        overlaps.then_some(None)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Party {
    statements: VecDeque<Statement>,
    size: usize,
    /// Otherwise an actor could end its own quarantine by talking on.
    has_forgotten_dispute: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Claims(BTreeMap<Actor, Party>);

impl Claims {
    /// Whether a claim of this actor's stands contradicted.
    pub fn block(&self, actor: &str) -> bool {
        self.0
            .get(actor)
            .is_some_and(|party| party.has_forgotten_dispute || party.statements.iter().any(Statement::blocks))
    }

    pub fn add(
        &mut self,
        actor: &Actor,
        message: Hex,
        claims: Assertions,
        rules: &Governance,
        trust: &Trust,
    ) -> Vec<Revised> {
        let Some(time) = claims.values().map(|claims| claims[0].0).min() else { return Vec::new() };
        let (ruling, agreed_by, denied_by) = Default::default();
        let judgement = Judgement { actor: actor.clone(), message, time, ruling, agreed_by, denied_by };
        let (mut new, mut revised) = (Statement { claims, judgement, is_closed: false }, Vec::new());
        let others =
            self.0.iter_mut().filter(|(other, _)| *other != actor).flat_map(|(_, party)| &mut party.statements);
        for old in others.filter(|old| !(old.is_closed && old.judgement.ruling == Ruling::Refuted)) {
            let Some(clash) = new.compare(old, rules) else { continue };
            let mirrored = clash.clone().map(|it| Clash { claimed: it.against, against: it.claimed, message, ..it });
            new.judgement.hear(&old.judgement.actor, clash);
            if !old.is_closed && old.judgement.hear(actor, mirrored) {
                revised.push(old.judgement.revise(old.judgement.rule(trust)));
            }
        }
        let ruling = new.judgement.rule(trust);
        revised.extend((ruling != Ruling::Unchecked).then(|| new.judgement.revise(ruling)));

        let party = self.0.entry(actor.clone()).or_default();
        party.size += new.size();
        party.statements.push_back(new);
        while party.size > CLAIMS_KEPT
            && let Some(oldest) = party.statements.pop_front()
        {
            party.size -= oldest.size();
            party.has_forgotten_dispute |= oldest.blocks();
        }
        revised
    }

    fn is_outdated(statement: &Statement, trust: &Trust) -> bool {
        let judgement = &statement.judgement;
        !statement.is_closed && !judgement.denied_by.is_empty() && judgement.rule(trust) != judgement.ruling
    }

    pub fn need_review(&self, trust: &Trust) -> bool {
        self.0.values().flat_map(|party| &party.statements).any(|statement| Self::is_outdated(statement, trust))
    }

    /// Rules again on what is contradicted, as trust now stands.
    pub fn review(&mut self, trust: &Trust) -> Vec<Revised> {
        let statements = self.0.values_mut().flat_map(|party| &mut party.statements);
        let outdated = statements.filter(|statement| Self::is_outdated(statement, trust));
        outdated.map(|Statement { judgement, .. }| judgement.revise(judgement.rule(trust))).collect()
    }

    /// An operator's ruling on all of an actor's contradicted claims. Once refuted, they contradict nobody.
    pub fn close(&mut self, actor: &str, ruling: Ruling, trust: &Trust) -> Vec<Revised> {
        let mut revised = Vec::new();
        for (name, party) in &mut self.0 {
            party.has_forgotten_dispute &= **name != *actor;
            for statement in party.statements.iter_mut().filter(|statement| statement.blocks()) {
                if **name == *actor {
                    statement.is_closed = true;
                    revised.push(statement.judgement.revise(ruling));
                } else if ruling == Ruling::Refuted && statement.judgement.denied_by.remove(actor).is_some() {
                    revised.push(statement.judgement.revise(statement.judgement.rule(trust)));
                }
            }
        }
        revised
    }

    /// The claims that stand contradicted, oldest first.
    pub fn contradicted(&self) -> impl Iterator<Item = &Judgement> {
        self.0.values().flat_map(|party| &party.statements).filter(|it| it.blocks()).map(|it| &it.judgement)
    }
}
