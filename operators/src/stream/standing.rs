//! A stream's part in what is fleet-wide: its windows and motifs, its actors' conduct, and how far its assessments can be
//! relied on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Stream, Surroundings};
use crate::domain::{Notice, name_of};
use crate::fleet::{Contribution, FleetView};
use crate::governance::Actor;
use crate::governance::records::{Backing, Doubt, Review, Shown, Withheld};
use crate::governance::trust::{Merit, Standing, Trust};
use crate::monitor::{Assigned, Tiding};
use crate::motifs::{Item, Motif, Rule, Symbols, items_of, motifs_of};
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record, Subject, fields_of, rounded};
use crate::time::Time;

const MOTIFS_SHOWN: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Outcome {
    /// `None` in a pipeline without signatures.
    by: Option<Actor>,
    time: Time,
    name: String,
    /// The symbols before it, once the stream has moved on.
    before: Option<Symbols>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Assessed {
    /// As the front end gave it.
    record: Record,
    actor: Option<Actor>,
    is_withheld: bool,
}

/// Empty, and free of cost, for a stream that has neither assessments nor outcomes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dossier {
    last: Option<Assessed>,
    /// The id and time of the last assessment that gave a disposition, until an actor behind it comes into doubt.
    recommendation: Option<(String, Time)>,
    symbols: Symbols,
    is_unfamiliar: bool,
    /// Each actor's latest.
    outcomes: Vec<Outcome>,
    /// What the fleet views count for this stream.
    basket: BTreeSet<Item>,
}

impl Stream {
    /// All that it has in the fleet views, once more or once less.
    pub fn add_to_views(&self, contribution: &mut Contribution, sign: i64) {
        contribution.add_all(&self.members, sign);
        contribution.add_items(self.dossier.basket.iter(), sign as isize);
    }

    /// For a new model.
    pub fn forget_windows(&mut self) {
        (self.members, self.dossier.is_unfamiliar) = Default::default();
    }

    /// What became of it is still evidence when it is retired or starts over.
    pub fn forget_all_but_outcomes(&mut self) {
        let Dossier { mut outcomes, mut basket, symbols, .. } = std::mem::take(&mut self.dossier);
        outcomes.iter_mut().for_each(|outcome| _ = outcome.before.get_or_insert_with(|| symbols.clone()));
        basket.retain(|item| item.outcome.is_some());
        (self.dossier.outcomes, self.dossier.basket) = (outcomes, basket);
        self.members = Arc::default();
    }

    pub fn has_outcome(&self) -> bool {
        !self.dossier.outcomes.is_empty()
    }

    pub(super) fn report_outcome(&mut self, around: &mut Surroundings, by: Option<Actor>, time: Time, name: String) {
        let outcomes = &mut self.dossier.outcomes;
        if outcomes.iter().all(|known| known.by != by || known.time <= time) {
            outcomes.retain(|known| known.by != by);
            outcomes.push(Outcome { by, time, name, before: None });
            self.refill_basket(around);
        }
    }

    pub fn add_window(&mut self, around: &mut Surroundings, window: Assigned) {
        let (time, is_new) = (window.time, window.is_new);
        let (author, trust) = (self.authors.at(time), &around.council.trust);
        let views = (&around.pipeline.model.codebook, around.fleet);
        Arc::make_mut(&mut self.members).push(views, window, author.clone(), trust, around.contribution);
        if let Some(author) = author.filter(|author| is_new && trust.needs_sound_windows_of(author)) {
            self.mark(around, author, time, Merit::SoundWindow);
        }
    }

    /// Passes on what the monitor has found since there were `since` records.
    pub fn follow_up(&mut self, around: &mut Surroundings, since: usize) {
        // Asking who signed a time forgets who signed earlier ones.
        let mut authors = None;
        for (time, tiding) in self.monitor_mut().map(|monitor| monitor.take_tidings()).unwrap_or_default() {
            match (tiding, authors.get_or_insert_with(|| self.authors.clone()).at(time)) {
                (_, Some(author)) if around.council.trust.excludes(&author) => {}
                (Tiding::Notice(body), _) => {
                    around.council.news.notices.push(Notice { time, stream: self.name.clone(), body })
                }
                (Tiding::Fabrication, Some(author)) => self.mark(around, author, time, Merit::Misconduct),
                (Tiding::Fabrication, None) => {}
            }
        }
        for number in since..around.output.records.len() {
            if around.output.records[number].kind == Kind::Assessment && around.pipeline.governance.is_some() {
                let record = around.output.records[number].clone();
                let actor = self.authors.at(record.time);
                self.take_symbol(around, &record, actor.clone());
                around.output.records[number] = self.complete_assessment(around, record, actor);
            }
        }
    }

    fn take_symbol(&mut self, around: &mut Surroundings, Record { time, json, .. }: &Record, actor: Option<Actor>) {
        #[derive(Deserialize)]
        struct Named<'a> {
            symbol: &'a str,
        }
        let Ok(Named { symbol }) = serde_json::from_str(json) else { return };
        let Dossier { outcomes, symbols, .. } = &mut self.dossier;
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.time < *time) {
            outcome.before.get_or_insert_with(|| symbols.clone());
        }
        symbols.push(symbol, actor);
        self.refill_basket(around);
    }

    fn complete_assessment(&mut self, around: &Surroundings, record: Record, actor: Option<Actor>) -> Record {
        let doubt = self.doubt(around, record.time);
        let mut json: Map<String, Value> = serde_json::from_str(&record.json).expect("it was written here");
        let backing = Backing {
            actor_id: actor.as_deref(),
            under_review: self.dossier.is_unfamiliar,
            motifs: self.motifs(around.fleet, &around.council.trust),
            withheld: doubt.as_ref().map(|(because, actor_id)| Withheld { because: *because, actor_id }),
        };
        json.extend(fields_of(backing));
        if let Some((doubt, actor)) = &doubt {
            json.insert("disposition".into(), Value::Null);
            json.insert("summary".into(), format!("No disposition is given, since {}.", doubt.explain(actor)).into());
        } else {
            self.dossier.recommendation = Some((record.id.clone(), record.time));
        }
        let complete = Record { json: Value::from(json).to_string(), ..record.clone() };
        self.dossier.last = Some(Assessed { record, actor, is_withheld: doubt.is_some() });
        complete
    }

    /// The worst that can be said of any actor whose readings it had learnt from by `time`.
    fn doubt(&self, around: &Surroundings, time: Time) -> Option<(Doubt, Actor)> {
        let (rules, trust) = (around.pipeline.governance.as_ref()?, &around.council.trust);
        let doubt = |actor: &Actor| match trust.standing(actor, rules) {
            Standing::Excluded => Some(Doubt::Excluded),
            _ if self.gate.claims.block(actor) => Some(Doubt::Contradicted),
            Standing::Probation => Some(Doubt::Probation),
            Standing::Trusted => None,
        };
        self.authors.until(time).filter_map(|actor| Some((doubt(actor)?, actor.clone()))).min_by_key(|it| it.0 as u8)
    }

    /// Those with the surest rules, and then those that it shows most.
    fn motifs(&self, fleet: &FleetView, trust: &Trust) -> Value {
        let mut shown = BTreeMap::<Motif, usize>::new();
        motifs_of(&self.dossier.symbols.counted(trust)).for_each(|motif| *shown.entry(motif).or_default() += 1);
        let mut motifs = Vec::from_iter(shown.iter().map(|(motif, times)| (fleet.items.rule(motif), *times, motif)));
        let rank = |rule: &Option<Rule>| rule.as_ref().map_or(0.0, |rule| rule.confidence);
        motifs.sort_by(|one, other| rank(&other.0).total_cmp(&rank(&one.0)).then(other.1.cmp(&one.1)));
        let describe = |(rule, times, symbols)| json!(Shown { symbols, times, rule });
        motifs.into_iter().take(MOTIFS_SHOWN).map(describe).collect()
    }

    fn basket(&self, pipeline: &Pipeline, trust: &Trust) -> BTreeSet<Item> {
        let (Some(rules), Dossier { symbols, outcomes, .. }) = (&pipeline.governance, &self.dossier) else {
            return BTreeSet::new();
        };
        let mut basket = items_of(&symbols.counted(trust), None);
        let is_trusted = |by: &Actor| trust.standing(by, rules) == Standing::Trusted;
        let trusted = outcomes.iter().filter(|outcome| outcome.by.as_ref().is_none_or(is_trusted));
        if let Some(Outcome { name, before, .. }) = trusted.max_by_key(|outcome| outcome.time) {
            basket.extend(items_of(&before.as_ref().unwrap_or(symbols).counted(trust), Some(name)));
        }
        basket
    }

    fn refill_basket(&mut self, around: &mut Surroundings) {
        let basket = self.basket(around.pipeline, &around.council.trust);
        around.contribution.add_items(basket.difference(&self.dossier.basket), 1);
        around.contribution.add_items(self.dossier.basket.difference(&basket), -1);
        self.dossier.basket = basket;
    }

    /// Counts only the windows of actors who are not excluded, and forgets which online clusters they had joined.
    pub fn recount(&mut self, around: &mut Surroundings) {
        Arc::make_mut(&mut self.members).restart(&around.council.trust, around.contribution);
        self.refill_basket(around);
    }

    /// Why its last recommendation should be looked at again, if that has not been said yet.
    fn new_doubt(&self, around: &Surroundings, unstable_psi: Option<f64>) -> Option<(Doubt, Option<Actor>)> {
        let (_, time) = self.dossier.recommendation.as_ref()?;
        let doubt = self.doubt(around, *time).filter(|(doubt, _)| *doubt != Doubt::Probation);
        let is_newly_unfamiliar = || {
            unstable_psi.is_some()
                && !self.dossier.is_unfamiliar
                && self.members.are_unfamiliar(&around.pipeline.model, around.fleet)
        };
        let doubt = doubt.map(|(doubt, actor)| (doubt, Some(actor)));
        doubt.or_else(|| is_newly_unfamiliar().then_some((Doubt::Unfamiliar, None)))
    }

    /// Whether its last assessment would now be withheld and was not, or the other way round.
    fn is_outdated(&self, around: &Surroundings) -> bool {
        self.dossier
            .last
            .as_ref()
            .is_some_and(|last| last.is_withheld != self.doubt(around, last.record.time).is_some())
    }

    /// Looking first spares a copy of a stream that a snapshot shares.
    pub fn needs_reconsidering(&self, around: &Surroundings, unstable_psi: Option<f64>) -> bool {
        self.new_doubt(around, unstable_psi).is_some()
            || self.is_outdated(around)
            || self.has_outcome() && self.basket(around.pipeline, &around.council.trust) != self.dossier.basket
    }

    /// `unstable_psi` is the fleet's stability index, if that is past its limit.
    pub fn reconsider(&mut self, around: &mut Surroundings, unstable_psi: Option<f64>) {
        self.refill_basket(around);
        // A cell that has finished its tests gets no later assessment to put it right.
        if self.is_outdated(around)
            && let Some(Assessed { record, actor, .. }) = self.dossier.last.take()
        {
            let again = self.complete_assessment(around, record, actor);
            around.output.records.push(again);
        }
        let (doubt, recommendation) = (self.new_doubt(around, unstable_psi), self.dossier.recommendation.clone());
        let Some(((doubt, actor), (assessment_id, time))) = doubt.zip(recommendation) else { return };
        match doubt {
            Doubt::Unfamiliar => self.dossier.is_unfamiliar = true,
            _ => self.dossier.recommendation = None,
        }
        let (subject, why) =
            (Subject::new(around.pipeline, &self.name, time), doubt.explain(actor.as_deref().unwrap_or_default()));
        let body = json!(Review {
            assessment_id,
            because: doubt,
            actor_id: actor,
            psi: unstable_psi.filter(|_| doubt == Doubt::Unfamiliar).map(rounded),
            summary: format!("Its last disposition should be reviewed, since {why}."),
        });
        around.output.records.push(subject.record(Kind::Review, subject.id(&name_of(doubt)), body));
    }

    /// Whether an excluded actor signed any of its recent windows.
    pub fn is_tainted(&self, trust: &Trust) -> bool {
        self.members.has_excluded(trust)
    }
}

impl Doubt {
    fn explain(self, actor: &str) -> String {
        match self {
            Self::Excluded => format!("it rests on readings of {actor}, who is excluded"),
            Self::Contradicted => format!("it rests on readings of {actor}, whom another actor contradicts"),
            Self::Probation => format!("it would rest on readings of {actor}, who is on probation"),
            Self::Unfamiliar => {
                "the fleet has gained a kind of behaviour that the model does not know, and it has it".into()
            }
        }
    }
}
