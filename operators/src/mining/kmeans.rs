//! Lloyd's algorithm, and its k-means++ start.

use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

use super::neighbours::Neighbours;
use crate::model::nearest;

const MOST_ROUNDS: usize = 100;

/// Picks points with a chance that grows with their squared distance from those already picked.
///
/// `None` if there are fewer different points than clusters.
pub fn spread(points: &[&[f32]], clusters: usize, rng: &mut impl Rng) -> Option<Vec<Vec<f32>>> {
    let (mut centroids, mut weights) = (Vec::new(), vec![f64::from(f32::MAX); points.len()]);
    while centroids.len() < clusters {
        centroids.push(points[WeightedIndex::new(&weights).ok()?.sample(rng)].to_vec());
        for (weight, point) in weights.iter_mut().zip(points) {
            *weight = weight.min(nearest(&centroids[centroids.len() - 1..], point).1.into());
        }
    }
    Some(centroids)
}

/// Moves the centroids that are free to the means of their points, until none moves. One with no points stays.
pub fn settle(points: &[&[f32]], centroids: &mut [Vec<f32>], is_free: impl Fn(usize) -> bool) {
    let mut clusters = vec![0; points.len()];
    for _ in 0..MOST_ROUNDS {
        let mut totals = vec![(vec![0.0; centroids[0].len()], 0.0); centroids.len()];
        let neighbours = Neighbours::new(centroids);
        for (point, cluster) in points.iter().zip(&mut clusters) {
            *cluster = neighbours.nearest(point, *cluster);
            let (sums, count) = &mut totals[*cluster];
            sums.iter_mut().zip(*point).for_each(|(sum, value)| *sum += f64::from(*value));
            *count += 1.0;
        }
        let mut has_moved = false;
        for (cluster, (sums, count)) in totals.into_iter().enumerate() {
            if count > 0.0 && is_free(cluster) {
                let mean: Vec<f32> = sums.iter().map(|sum| (sum / count) as f32).collect();
                has_moved |= mean != centroids[cluster];
                centroids[cluster] = mean;
            }
        }
        if !has_moved {
            return;
        }
    }
}

/// The root-mean-square distance from points to their nearest centroid. Zero for no points.
pub fn distance<'a>(centroids: &[Vec<f32>], points: impl Iterator<Item = &'a [f32]>) -> f64 {
    let squares = points.map(|point| f64::from(nearest(centroids, point).1));
    let (count, sum) = squares.fold((0, 0.0), |(count, sum), square| (count + 1, sum + square));
    (sum / f64::from(count.max(1))).sqrt()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn finds_separate_groups_and_their_radius() {
        let centres = [[-100.0, 0.0], [0.0, 100.0], [100.0, 0.0]];
        let around = |[x, y]: [f32; 2]| [[x - 2.0, y], [x + 2.0, y], [x, y - 2.0], [x, y + 2.0]];
        let points: Vec<_> = centres.into_iter().flat_map(around).collect();
        let points: Vec<_> = points.iter().map(|point| &point[..]).collect();
        let mut centroids = spread(&points, 3, &mut ChaCha8Rng::seed_from_u64(0)).unwrap();
        let held = centroids[0].clone();
        settle(&points, &mut centroids, |cluster| cluster > 0);
        assert_eq!(centroids[0], held);

        settle(&points, &mut centroids, |_| true);
        centroids.sort_by(|left, right| left[0].total_cmp(&right[0]));
        assert_eq!(centroids, centres);
        assert_eq!(distance(&centroids, points.into_iter()), 2.0);
    }

    #[test]
    fn too_few_different_points_are_refused() {
        for points in [vec![], vec![&[1.0][..]; 10]] {
            assert!(spread(&points, 2, &mut ChaCha8Rng::seed_from_u64(0)).is_none());
        }
    }
}
