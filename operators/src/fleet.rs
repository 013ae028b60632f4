//! Fleet-wide views over every stream's latest windows: occupancy of the frozen clusters, and online clusters.
//!
//! The online clusters are mini-batch k-means with one epoch as the batch. They start at the frozen centroids and
//! learn beside them; drift is never measured against them. Sums are fixed-point, so the order of additions, and
//! with it the number of workers, cannot change them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::drift::Divergence;
use crate::model::{Codebook, Manifest, nearest};
use crate::monitor::Assigned;

/// How many of each stream's latest windows the views hold. Older ones are retracted.
pub const FLEET_WINDOWS: usize = 30;
/// Fixed-point units in one codebook radius.
const UNITS_PER_RADIUS: f32 = 1024.0;
/// An online centroid is the mean of its members and of this many copies of the frozen centroid.
const ANCHOR_WEIGHT: f64 = 8.0;

/// A count of windows, followed by the fixed-point sum of their embeddings.
pub type Mass = Vec<i64>;

/// A row that enters (`diff` 1) or leaves (`diff` -1) a view. Retractions sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FleetChange {
    Occupancy { diff: isize, cluster: usize, windows: isize },
    Online { diff: isize, cluster: usize, mass: Mass },
}

/// The views' present contents, kept from their changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetView {
    /// Windows in each frozen cluster.
    pub occupancy: Vec<isize>,
    /// The online centroids.
    pub centroids: Vec<Vec<f32>>,
}

impl FleetView {
    pub fn new(codebook: &Codebook) -> Self {
        Self { occupancy: vec![0; codebook.centroids.len()], centroids: codebook.centroids.clone() }
    }

    /// Takes one epoch's changes, sorted.
    pub fn apply<'a>(&mut self, codebook: &Codebook, changes: impl Iterator<Item = &'a FleetChange>) {
        for change in changes {
            match change {
                FleetChange::Occupancy { diff, cluster, windows } => self.occupancy[*cluster] += diff * windows,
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
}

/// One worker's net effect on the views in one epoch, by cluster.
#[derive(Clone, Debug, Default)]
pub struct Contribution {
    pub occupancy: BTreeMap<usize, isize>,
    pub online: BTreeMap<usize, Mass>,
}

impl Contribution {
    pub fn add_all(&mut self, members: &Members, sign: i64) {
        members.0.iter().for_each(|member| self.add(member, sign));
    }

    fn add(&mut self, member: &Member, sign: i64) {
        *self.occupancy.entry(member.frozen).or_default() += sign as isize;
        let mass = self.online.entry(member.online).or_insert_with(|| vec![0; 1 + member.embedding.len()]);
        mass[0] += sign;
        mass[1..].iter_mut().zip(&member.embedding).for_each(|(sum, value)| *sum += sign * i64::from(*value));
    }
}

/// The windows that one stream has in the views.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Members(VecDeque<Member>);

impl Members {
    /// Assigns a new window to the online centroids of `view`, and retracts the one that it pushes out.
    pub fn push(&mut self, codebook: &Codebook, view: &FleetView, window: Assigned, contribution: &mut Contribution) {
        if self.0.len() == FLEET_WINDOWS
            && let Some(expired) = self.0.pop_front()
        {
            contribution.add(&expired, -1);
        }
        let (online, scale) = (nearest(&view.centroids, &window.embedding).0, UNITS_PER_RADIUS / codebook.radius);
        let embedding = window.embedding.iter().map(|value| (value * scale) as i16).collect();
        let member = Member { frozen: window.cluster, online, embedding };
        contribution.add(&member, 1);
        self.0.push_back(member);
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
            let mut view = FleetView { occupancy: vec![0; 24], centroids: Vec::new() };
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
