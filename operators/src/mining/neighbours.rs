//! Finds the nearest of many centroids quickly, given one that is probably close.

use crate::model::nearest;

/// Keeps rounding from ruling out a centroid that is equally near.
const SLACK: f32 = 1.001;

pub struct Neighbours {
    centroids: Vec<Vec<f32>>,
    /// For each centroid, the distance and index of every other, nearest first.
    others: Vec<Vec<(f32, usize)>>,
}

impl Neighbours {
    pub fn new(centroids: &[Vec<f32>]) -> Self {
        let around = |own: usize| {
            let gap = |other: usize| (nearest(&centroids[other..=other], &centroids[own]).1.sqrt(), other);
            let mut gaps = Vec::from_iter((0..centroids.len()).filter(|other| *other != own).map(gap));
            gaps.sort_by(|left, right| left.0.total_cmp(&right.0));
            gaps
        };
        Self { centroids: centroids.into(), others: (0..centroids.len()).map(around).collect() }
    }

    /// The index that [`nearest`] gives, whatever the guess.
    pub fn nearest(&self, point: &[f32], guess: usize) -> usize {
        let measure = |index: usize| (nearest(&self.centroids[index..=index], point).1, index);
        let mut best = measure(guess);
        let to_guess = best.0.sqrt();
        let mut reach = SLACK * 2.0 * to_guess;
        for (gap, other) in &self.others[guess] {
            // By the triangle inequality, this one and all the rest are farther than the best.
            if *gap > reach {
                break;
            }
            let rival = measure(*other);
            if rival < best {
                (best, reach) = (rival, SLACK * (to_guess + rival.0.sqrt()));
            }
        }
        best.1
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn any_guess_gives_what_a_full_search_gives() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for width in [1, 2, 5, 32] {
            // On a coarse grid, so that there are ties.
            let mut point = |_| Vec::from_iter((0..width).map(|_| rng.random_range(-5..5) as f32 / 10.0));
            let centroids = Vec::from_iter((0..40).map(&mut point));
            let neighbours = Neighbours::new(&centroids);
            for (index, point) in (0..1000).map(point).chain([vec![f32::NAN; width]]).enumerate() {
                assert_eq!(neighbours.nearest(&point, (index + 1) % 40), nearest(&centroids, &point).0);
            }
        }
    }
}
