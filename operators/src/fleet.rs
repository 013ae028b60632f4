//! Fleet-wide views over every stream's latest windows: occupancy of the frozen clusters, online clusters and motifs.
//!
//! The online clusters are mini-batch k-means with one epoch as the batch. They start at the frozen centroids and
//! learn beside them; drift is never measured against them. Sums are fixed-point, so the order of additions, and
//! with it the number of workers, cannot change them.

use std::collections::{BTreeMap, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::drift::Divergence;
use crate::governance::Actor;
use crate::governance::trust::Trust;
use crate::model::{Codebook, Manifest, Model, nearest};
use crate::monitor::Assigned;
use crate::motifs::{Counts, Item, Motif, Rule};
use crate::pipeline::Pipeline;
use crate::record::rounded;

/// How many of each stream's latest windows the views hold. Older ones are retracted.
pub const FLEET_WINDOWS: usize = 30;
/// Fixed-point units in one codebook radius.
const UNITS_PER_RADIUS: f32 = 1024.0;
/// An online centroid is the mean of its members and of this many copies of the frozen centroid.
const ANCHOR_WEIGHT: f64 = 8.0;

/// A cluster with this many times its baseline's share has taken in something new.
const UNFAMILIAR_GROWTH: f64 = 3.0;

/// A count of windows, followed by the fixed-point sum of their embeddings.
pub type Mass = Vec<i64>;

/// A row that enters (`diff` 1) or leaves (`diff` -1) a view. Retractions sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FleetChange {
    Occupancy { diff: isize, cluster: usize, windows: isize },
    Online { diff: isize, cluster: usize, mass: Mass },
    Item { diff: isize, item: Item, streams: isize },
}

/// The views' present contents, kept from their changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetView {
    /// Windows in each frozen cluster.
    pub occupancy: Vec<isize>,
    /// The online centroids.
    pub centroids: Vec<Vec<f32>>,
    pub items: Counts,
}

/// A `fleet` record.
#[derive(Serialize, JsonSchema)]
pub struct Overview<'a> {
    r#type: &'static str,
    pipeline: &'a str,
    model: &'a str,
    psi: f64,
    /// Windows in each frozen cluster.
    occupancy: &'a [isize],
    /// How far each online centroid has moved from its frozen one, in radii.
    online_shifts: Vec<f64>,
    motifs: Vec<Frequent<'a>>,
    rules: Vec<Rule<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Frequent<'a> {
    symbols: &'a Motif,
    support: f64,
}

impl FleetView {
    pub fn new(codebook: &Codebook) -> Self {
        Self {
            occupancy: vec![0; codebook.centroids.len()],
            centroids: codebook.centroids.clone(),
            items: Counts::default(),
        }
    }

    /// Takes one epoch's changes, sorted.
    pub fn apply<'a>(&mut self, codebook: &Codebook, changes: impl Iterator<Item = &'a FleetChange>) {
        for change in changes {
            match change {
                FleetChange::Occupancy { diff, cluster, windows } => self.occupancy[*cluster] += diff * windows,
                FleetChange::Item { diff, item, streams } => self.items.add(item, diff * streams),
                FleetChange::Online { diff: ..0, cluster, .. } => {
                    self.centroids[*cluster].clone_from(&codebook.centroids[*cluster])
                }
                FleetChange::Online { cluster, mass, .. } => {
                    let unit = f64::from(codebook.radius / UNITS_PER_RADIUS);
                    let mean = |(anchor, sum): (&f32, &i64)| {
                        ((f64::from(*anchor) * ANCHOR_WEIGHT + *sum as f64 * unit) / (ANCHOR_WEIGHT + mass[0] as f64))
                            as f32
                    };
                    self.centroids[*cluster] = codebook.centroids[*cluster].iter().zip(&mass[1..]).map(mean).collect();
                }
            }
        }
    }

    /// The population stability index of the fleet against the model's baseline, less what chance alone would give.
    ///
    /// That is about the clusters divided by the windows that do not overlap, which is large for a small fleet.
    pub fn excess_psi(&self, manifest: &Manifest) -> f64 {
        let counts = self.occupancy.iter().map(|windows| *windows as f64);
        let separate = counts.clone().sum::<f64>() * manifest.stride as f64 / manifest.window as f64;
        let psi = Divergence::between(&manifest.baseline.occupancy, counts).psi;
        (psi - self.occupancy.len() as f64 / separate).max(0.0)
    }

    /// For an operator to read.
    pub fn describe(&self, pipeline: &Pipeline) -> serde_json::Value {
        json!(Overview {
            r#type: "fleet",
            pipeline: &pipeline.name,
            model: &pipeline.model.hash,
            psi: rounded(self.excess_psi(&pipeline.model.manifest)),
            occupancy: &self.occupancy,
            online_shifts: self.shifts(&pipeline.model.codebook).map(rounded).collect(),
            motifs: self.items.frequent().map(|(symbols, support)| Frequent { symbols, support }).collect(),
            rules: self.items.rules(),
        })
    }

    /// How far each online centroid has moved from its frozen one, in radii.
    pub fn shifts<'a>(&'a self, codebook: &'a Codebook) -> impl Iterator<Item = f64> + 'a {
        let distance =
            |(online, frozen): (&Vec<f32>, &Vec<f32>)| nearest(std::slice::from_ref(frozen), online).1.sqrt();
        self.centroids.iter().zip(&codebook.centroids).map(move |pair| f64::from(distance(pair) / codebook.radius))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    frozen: usize,
    online: usize,
    #[serde(with = "crate::stored::rows")]
    embedding: Vec<i16>,
    /// Who signed the reading that closed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    actor: Option<Actor>,
    /// Out of the views, since its actor is excluded or later windows have taken its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_aside: bool,
}

impl Member {
    fn is_excluded(&self, trust: &Trust) -> bool {
        self.actor.as_ref().is_some_and(|actor| trust.excludes(actor))
    }
}

/// One worker's net effect on the views in one epoch.
#[derive(Clone, Debug, Default)]
pub struct Contribution {
    /// These two are by cluster.
    pub occupancy: BTreeMap<usize, isize>,
    pub online: BTreeMap<usize, Mass>,
    pub items: BTreeMap<Item, isize>,
}

impl Contribution {
    pub fn add_all(&mut self, members: &Members, sign: i64) {
        members.counted().for_each(|member| self.add(member, sign));
    }

    pub fn add_items<'a>(&mut self, items: impl Iterator<Item = &'a Item>, sign: isize) {
        items.for_each(|item| *self.items.entry(item.clone()).or_default() += sign);
    }

    fn add(&mut self, member: &Member, sign: i64) {
        *self.occupancy.entry(member.frozen).or_default() += sign as isize;
        let mass = self.online.entry(member.online).or_insert_with(|| vec![0; 1 + member.embedding.len()]);
        mass[0] += sign;
        mass[1..].iter_mut().zip(&member.embedding).for_each(|(sum, value)| *sum += sign * i64::from(*value));
    }
}

/// One stream's latest windows from each of its actors. Excluding one brings back those that its own had pushed out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Members(VecDeque<Member>);

impl Members {
    /// Assigns a new window to the online centroids of `view`, and retracts the one that it pushes out.
    pub fn push(
        &mut self,
        (codebook, view): (&Codebook, &FleetView),
        window: Assigned,
        actor: Option<Actor>,
        trust: &Trust,
        contribution: &mut Contribution,
    ) {
        let is_own = |member: &Member| member.actor.is_none() || member.actor == actor;
        if self.0.iter().filter(|member| is_own(member)).count() >= FLEET_WINDOWS
            && let Some(expired) = self.0.iter().position(is_own).and_then(|oldest| self.0.remove(oldest))
            && !expired.is_aside
        {
            contribution.add(&expired, -1);
        }
        let (online, scale) = (nearest(&view.centroids, &window.embedding).0, UNITS_PER_RADIUS / codebook.radius);
        let embedding = window.embedding.iter().map(|value| (value * scale) as i16).collect();
        self.0.push_back(Member { frozen: window.cluster, online, embedding, actor, is_aside: true });
        self.recount(trust, contribution);
    }

    fn recount(&mut self, trust: &Trust, contribution: &mut Contribution) {
        let mut room = FLEET_WINDOWS;
        for member in self.0.iter_mut().rev() {
            let counts = room > 0 && !member.is_excluded(trust);
            room -= usize::from(counts);
            if std::mem::replace(&mut member.is_aside, !counts) == counts {
                contribution.add(member, if counts { 1 } else { -1 });
            }
        }
    }

    /// An excluded actor's windows have steered others' into their online clusters, so those start over.
    pub fn restart(&mut self, trust: &Trust, contribution: &mut Contribution) {
        contribution.add_all(self, -1);
        self.0.iter_mut().for_each(|member| (member.online, member.is_aside) = (member.frozen, true));
        self.recount(trust, contribution);
    }

    fn counted(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().filter(|member| !member.is_aside)
    }

    pub fn has_excluded(&self, trust: &Trust) -> bool {
        self.0.iter().any(|member| member.is_excluded(trust))
    }

    /// Whether most of them lie far from every centroid, or in clusters that have become far more common.
    pub fn are_unfamiliar(&self, model: &Model, view: &FleetView) -> bool {
        let (codebook, windows) = (&model.codebook, view.occupancy.iter().sum::<isize>() as f64);
        let is_unfamiliar = |member: &&Member| {
            let unit = codebook.radius / UNITS_PER_RADIUS;
            let embedding = Vec::from_iter(member.embedding.iter().map(|value| f32::from(*value) * unit));
            let share = view.occupancy[member.frozen] as f64 / windows;
            share > UNFAMILIAR_GROWTH * model.manifest.baseline.occupancy[member.frozen]
                || codebook.assign(&embedding).1 > model.manifest.baseline.novelty
        };
        2 * self.counted().filter(is_unfamiliar).count() > self.counted().count()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_small_fleet_does_not_move_the_stability_index_by_chance() {
        let (manifest, mut rng) =
            (Manifest::for_tests(7, &[1.0 / 24.0; 24]), rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let mut excess = |streams: usize, clusters_seen: usize| {
            let mut view = FleetView { occupancy: vec![0; 24], centroids: Vec::new(), items: Counts::default() };
            // Overlapping windows stay in one cluster for a few strides.
            (0..streams * FLEET_WINDOWS / 3).for_each(|_| view.occupancy[rng.random_range(0..clusters_seen)] += 3);
            view.excess_psi(&manifest)
        };
        for streams in [0, 1, 3, 10, 1000] {
            assert!(excess(streams, 24) < 0.25, "{streams} streams");
        }
        assert!(excess(10, 12) > 0.25 && excess(1000, 20) > 0.25);
    }
}
