//! Symbolic motifs, and the rules that tie them to outcomes.
//!
//! An assessment may have a `symbol`, and a motif is five symbols in a row. Each stream has a basket of items.
//! Differential counts the items of all baskets, so supports and rules follow every change and every retraction.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::governance::Actor;
use crate::governance::trust::Trust;
use crate::record::rounded;

const MOTIF_LENGTH: usize = 5;
/// How many of a stream's latest symbols count.
const SYMBOLS_COUNTED: usize = 30;
const LEAST_SUPPORT: f64 = 0.05;
/// A rule must beat chance by this many standard errors, since hundreds of motifs are tried.
const LEAST_SIGMAS: f64 = 3.0;
const LEAST_CASES: isize = 5;

pub type Symbol = Arc<str>;
pub type Motif = [Symbol; MOTIF_LENGTH];

/// A stream's latest symbols from each of its actors. Excluding one brings back those that its own had pushed out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Symbols(VecDeque<(Symbol, Option<Actor>)>);

impl Symbols {
    pub fn push(&mut self, symbol: &str, actor: Option<Actor>) {
        let mut own = (0..self.0.len()).rev().filter(|at| self.0[*at].1 == actor);
        own.nth(SYMBOLS_COUNTED - 1).and_then(|oldest| self.0.remove(oldest));
        self.0.push_back((symbol.into(), actor));
    }

    /// Oldest first.
    pub fn counted(&self, trust: &Trust) -> Vec<Symbol> {
        let kept = self.0.iter().filter(|(_, actor)| !actor.as_ref().is_some_and(|actor| trust.excludes(actor)));
        let mut symbols = Vec::from_iter(kept.map(|(symbol, _)| symbol.clone()));
        symbols.split_off(symbols.len().saturating_sub(SYMBOLS_COUNTED))
    }
}

/// `None` for a motif stands for any. With an outcome, the motif is one that came before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Item {
    pub motif: Option<Motif>,
    pub outcome: Option<String>,
}

pub fn motifs_of(symbols: &[Symbol]) -> impl Iterator<Item = Motif> {
    symbols.array_windows().cloned()
}

/// Those of these symbols. Too few symbols give none at all.
pub fn items_of(symbols: &[Symbol], outcome: Option<&str>) -> BTreeSet<Item> {
    let motifs = motifs_of(symbols).flat_map(|motif| [Some(motif), None]);
    motifs.map(|motif| Item { motif, outcome: outcome.map(String::from) }).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Rule<'a> {
    pub symbols: &'a Motif,
    pub outcome: &'a str,
    /// Streams that had both.
    pub cases: isize,
    pub support: f64,
    pub confidence: f64,
    pub lift: f64,
}

/// How many baskets hold each item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(BTreeMap<Item, isize>);

impl Counts {
    pub fn add(&mut self, item: &Item, streams: isize) {
        let count = self.0.entry(item.clone()).or_default();
        *count += streams;
        if *count == 0 {
            self.0.remove(item);
        }
    }

    fn of(&self, motif: Option<&Motif>, outcome: Option<&str>) -> f64 {
        self.0
            .get(&Item { motif: motif.cloned(), outcome: outcome.map(String::from) })
            .map_or(0.0, |count| *count as f64)
    }

    fn outcomes<'a>(&'a self, motif: Option<&'a Motif>) -> impl Iterator<Item = (&'a str, isize)> {
        let from = self.0.range(Item { motif: motif.cloned(), outcome: None }..);
        let of_motif = from.take_while(move |(item, _)| item.motif.as_ref() == motif);
        of_motif.filter_map(|(item, cases)| Some((item.outcome.as_deref()?, *cases)))
    }

    /// Each motif that enough streams show now, with their share.
    pub fn frequent(&self) -> impl Iterator<Item = (&Motif, f64)> {
        let (all, shown) = (self.of(None, None), self.0.iter().filter(|(item, _)| item.outcome.is_none()));
        let supports =
            shown.filter_map(move |(item, streams)| Some((item.motif.as_ref()?, rounded(*streams as f64 / all))));
        supports.filter(|(_, support)| *support >= LEAST_SUPPORT)
    }

    /// For the outcome that most often followed this motif.
    pub fn rule<'a>(&'a self, symbols: &'a Motif) -> Option<Rule<'a>> {
        let total = |motif| self.outcomes(motif).map(|(_, cases)| cases).sum::<isize>() as f64;
        let (outcome, cases) = self.outcomes(Some(symbols)).max_by_key(|(_, cases)| *cases)?;
        let (all, with_motif) = (total(None), total(Some(symbols)));
        let usual = self.of(None, Some(outcome)) / all;
        let (support, confidence) = (cases as f64 / all, cases as f64 / with_motif);
        // Of the share among that many streams, drawn from all without replacement.
        let error = (usual * (1.0 - usual) / with_motif * (all - with_motif) / (all - 1.0)).sqrt();
        let holds = cases >= LEAST_CASES && support >= LEAST_SUPPORT && confidence - usual > LEAST_SIGMAS * error;
        let [support, confidence, lift] = [support, confidence, confidence / usual].map(rounded);
        holds.then_some(Rule { symbols, outcome, cases, support, confidence, lift })
    }

    pub fn rules(&self) -> Vec<Rule<'_>> {
        let motifs: BTreeSet<_> =
            self.0.keys().filter(|item| item.outcome.is_some()).flat_map(|it| &it.motif).collect();
        motifs.into_iter().filter_map(|motif| self.rule(motif)).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn planted() -> Motif {
        ["z"; 5].map(Symbol::from)
    }

    /// 200 streams that dwell on symbols. Those that swell show the motif z z z z z if `is_planted`.
    fn fleet(seed: u64, is_planted: bool) -> Counts {
        let (mut rng, mut counts) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), Counts::default());
        for _ in 0..200 {
            let swelled = rng.random_bool(0.2);
            let mut symbols: Vec<Symbol> =
                (0..5).flat_map(|_| vec![rng.random_range(0..8).to_string().into(); 6]).collect();
            symbols.extend(planted().into_iter().filter(|_| swelled && is_planted));
            let items = items_of(&symbols, Some(if swelled { "swelled" } else { "sound" }));
            items.union(&items_of(&symbols, None)).for_each(|item| counts.add(item, 1));
        }
        counts
    }

    #[test]
    fn a_planted_rule_is_found_and_chance_gives_next_to_none() {
        for seed in 0..20 {
            let (counts, planted) = (fleet(seed, true), planted());
            let rule = counts.rule(&planted).unwrap();
            assert_eq!((rule.outcome, rule.confidence), ("swelled", 1.0));
            assert!(counts.frequent().any(|(motif, support)| *motif == planted && support == rule.support));
        }
        let by_chance: usize = (0..20).map(|seed| fleet(seed, false).rules().len()).sum();
        assert!(by_chance <= 4, "{by_chance} rules in 20 fleets");
    }
}
