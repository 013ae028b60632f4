//! How far each of a pipeline's actors is trusted.
//!
//! An actor has two lists of results: what other actors made of its messages, and its own conduct. They are kept apart
//! so that it cannot bury a few lies under a great many sound windows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Actor, Governance};
use crate::merkle::Hex;
use crate::record::rounded;
use crate::time::{Time, rfc3339};

const RESULTS_KEPT: usize = 100;
const MOST_FAILURES: f64 = 0.15;
/// Fewer results than this exclude nobody, and fewer passes vouch for nobody.
pub const LEAST_SAMPLE: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Probation,
    Trusted,
    Excluded,
}

impl Standing {
    pub const ALL: [Self; 3] = [Self::Probation, Self::Trusted, Self::Excluded];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub message: Hex,
    pub passed: bool,
    pub agreed_by: BTreeSet<Actor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Merit {
    /// A later check of the same message replaces it.
    Checked(Box<Check>),
    SoundWindow,
    /// A fork, or old readings passed off as new.
    Misconduct,
}

/// One result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub time: Time,
    pub actor: Actor,
    pub merit: Merit,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Account {
    standing: Standing,
    checks: VecDeque<Check>,
    /// `true` is a pass.
    conduct: VecDeque<bool>,
    /// Of the result or command that last changed its standing or weight.
    changed: Time,
    changes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Results {
    pub results: usize,
    pub failures: usize,
}

impl Results {
    fn of(passes: impl ExactSizeIterator<Item = bool>) -> Self {
        Self { results: passes.len(), failures: passes.filter(|passed| !passed).count() }
    }

    fn failure_rate(self) -> f64 {
        self.failures as f64 / self.results.max(1) as f64
    }
}

impl Account {
    fn results(&self) -> [Results; 2] {
        [Results::of(self.checks.iter().map(|check| check.passed)), Results::of(self.conduct.iter().copied())]
    }

    fn weight(&self) -> f64 {
        let rate = self.results().map(Results::failure_rate).into_iter().fold(0.0, f64::max);
        if rate > MOST_FAILURES || self.standing == Standing::Excluded { 0.0 } else { rounded(1.0 - rate) }
    }

    fn take(&mut self, merit: Merit, rules: &Governance) {
        match merit {
            Merit::Checked(check) => match self.checks.iter_mut().find(|known| known.message == check.message) {
                Some(known) => *known = *check,
                None => crate::keep(&mut self.checks, *check, RESULTS_KEPT),
            },
            _ => crate::keep(&mut self.conduct, merit == Merit::SoundWindow, RESULTS_KEPT),
        }
        let [checks, conduct] = self.results();
        // Where others can vouch for it, its own word does not.
        let proof = if rules.cross_references.is_empty() { conduct } else { checks };
        if [checks, conduct].iter().any(|it| it.results >= LEAST_SAMPLE && it.failure_rate() > MOST_FAILURES) {
            self.standing = Standing::Excluded;
        } else if self.weight() == 0.0 {
            self.standing = Standing::Probation;
        } else if proof.results - proof.failures >= rules.probation as usize {
            self.standing = Standing::Trusted;
        }
    }
}

/// The fields of a `trust` record.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Summary<'a> {
    pub actor_id: &'a str,
    #[serde(with = "rfc3339")]
    #[schemars(with = "rfc3339::Text")]
    pub time: Time,
    pub standing: Standing,
    pub weight: f64,
    pub cross_checks: Results,
    pub conduct: Results,
    /// Rises with each change, so that a consumer can tell the latest.
    pub revision: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trust {
    accounts: BTreeMap<Actor, Account>,
    excluded: BTreeSet<Actor>,
    /// The streams have yet to act on an exclusion or its end.
    exclusions_changed: bool,
}

impl Trust {
    pub fn excludes(&self, actor: &str) -> bool {
        self.excluded.contains(actor)
    }

    pub fn standing(&self, actor: &str, rules: &Governance) -> Standing {
        let account = self.accounts.get(actor);
        match account.map_or(Standing::Probation, |account| account.standing) {
            Standing::Probation if rules.probation == 0 && account.is_none_or(|it| it.weight() > 0.0) => {
                Standing::Trusted
            }
            standing => standing,
        }
    }

    /// False once it would change nothing, which spares a sound fleet a message for every window.
    pub fn needs_sound_windows_of(&self, actor: &str) -> bool {
        self.accounts.get(actor).is_none_or(|it| it.conduct.len() < RESULTS_KEPT || it.conduct.contains(&false))
    }

    /// Whether enough of its messages have been borne out by actors other than those that it is now at odds with.
    pub fn is_vouched_for(&self, actor: &str, is_opponent: impl Fn(&str) -> bool) -> bool {
        let is_third_party = |other: &Actor| !is_opponent(other) && !self.excludes(other);
        let checks = self.accounts.get(actor).into_iter().flat_map(|account| &account.checks);
        checks.filter(|check| check.passed && check.agreed_by.iter().any(is_third_party)).count() >= LEAST_SAMPLE
    }

    /// Says whether that changed the actor's standing or weight. Only an operator ends an exclusion.
    pub fn mark(&mut self, Mark { time, actor, merit }: Mark, rules: &Governance) -> bool {
        !self.excludes(&actor) && self.change(&actor, time, |account| account.take(merit, rules))
    }

    /// An operator's word. Trusting an actor clears its failures, or the next result would exclude it again.
    pub fn decree(&mut self, actor: &Actor, standing: Standing, time: Time) -> bool {
        self.change(actor, time, |account| {
            account.standing = standing;
            if standing == Standing::Trusted {
                account.checks.retain(|check| check.passed);
                account.conduct.retain(|passed| *passed);
            }
        })
    }

    fn change(&mut self, actor: &Actor, time: Time, change: impl FnOnce(&mut Account)) -> bool {
        let account =
            self.accounts.entry(actor.clone()).or_insert_with(|| Account { changed: time, ..Account::default() });
        let before = (account.standing, account.weight());
        change(account);
        if before == (account.standing, account.weight()) {
            return false;
        }
        (account.changed, account.changes) = (time, account.changes + 1);
        self.exclusions_changed |= match account.standing {
            Standing::Excluded => self.excluded.insert(actor.clone()),
            _ => self.excluded.remove(actor),
        };
        true
    }

    pub fn take_change_of_exclusions(&mut self) -> bool {
        std::mem::take(&mut self.exclusions_changed)
    }

    /// Those that have a result.
    pub fn actors(&self) -> impl Iterator<Item = &Actor> {
        self.accounts.keys()
    }

    pub fn summary<'a>(&self, actor_id: &'a str, rules: &Governance) -> Summary<'a> {
        let blank = Account::default();
        let account = self.accounts.get(actor_id).unwrap_or(&blank);
        let ([cross_checks, conduct], standing) = (account.results(), self.standing(actor_id, rules));
        let (time, weight, revision) = (account.changed, account.weight(), account.changes);
        Summary { actor_id, time, standing, weight, cross_checks, conduct, revision }
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::{Excluded, Probation, Trusted};
    use super::*;

    fn after(merits: impl IntoIterator<Item = Merit>) -> (Trust, (Standing, f64)) {
        let (mut trust, rules) = (Trust::default(), Governance::default());
        merits.into_iter().for_each(|merit| _ = trust.mark(Mark { time: 0, actor: "a".into(), merit }, &rules));
        let Summary { standing, weight, .. } = trust.summary("a", &rules);
        (trust, (standing, weight))
    }

    fn checks(messages: std::ops::Range<u8>, passed: bool) -> Vec<Merit> {
        let check = |message| Check { message: Hex([message; 32]), passed, agreed_by: ["b".into()].into() };
        messages.map(|message| Merit::Checked(check(message).into())).collect()
    }

    #[test]
    fn standing_and_weight_follow_the_last_hundred_results() {
        let (sound, bad) = (|count| vec![Merit::SoundWindow; count], |count| vec![Merit::Misconduct; count]);
        let cases = [
            ("too few passes", vec![sound(19)], (Probation, 1.0)),
            ("enough", vec![sound(20)], (Trusted, 1.0)),
            ("at the limit", vec![sound(85), bad(15)], (Trusted, 0.85)),
            ("past it", vec![sound(84), bad(16)], (Excluded, 0.0)),
            ("too small a sample", vec![bad(19)], (Probation, 0.0)),
            ("forgotten", vec![sound(50), bad(5), sound(100)], (Trusted, 1.0)),
            ("exclusion lasts", vec![bad(20), sound(200)], (Excluded, 0.0)),
            ("lies cannot be buried", vec![checks(0..10, false), sound(500), checks(10..20, false)], (Excluded, 0.0)),
            ("a message counts once", vec![sound(20), checks(0..10, false), checks(0..10, false)], (Probation, 0.0)),
            ("and may be cleared", vec![sound(20), checks(0..10, false), checks(0..10, true)], (Trusted, 1.0)),
        ];
        for (name, merits, expected) in cases {
            assert_eq!(after(merits.concat()).1, expected, "{name}");
        }
    }

    #[test]
    fn an_opponent_or_an_excluded_actor_vouches_for_nobody() {
        let (mut trust, _) = after(checks(0..20, true));
        assert!(trust.is_vouched_for("a", |other| other == "c") && !trust.is_vouched_for("a", |other| other == "b"));
        trust.decree(&"b".into(), Excluded, 0);
        assert!(!trust.is_vouched_for("a", |other| other == "c"));
    }

    #[test]
    fn a_reinstated_actor_is_not_excluded_for_its_past() {
        let ((mut trust, _), rules) = (after(checks(0..30, false)), Governance::default());
        assert!(trust.take_change_of_exclusions() && trust.decree(&"a".into(), Trusted, 0));
        trust.mark(Mark { time: 0, actor: "a".into(), merit: Merit::SoundWindow }, &rules);
        assert!(trust.take_change_of_exclusions() && trust.standing("a", &rules) == Trusted && !trust.excludes("a"));
    }
}
