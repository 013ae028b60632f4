//! Fits the frozen codebook.

use anyhow::Context;
use driftline_operators::model::{Codebook, nearest};
use rand::Rng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;

const MOST_ROUNDS: usize = 100;

/// Lloyd's algorithm from a k-means++ start.
pub fn fit_codebook(points: &[Vec<f32>], clusters: usize, rng: &mut impl Rng) -> anyhow::Result<Codebook> {
    let mut centroids = spread_centroids(points, clusters, rng)?;
    for _ in 0..MOST_ROUNDS {
        let moved = cluster_means(points, &centroids);
        if moved == centroids {
            break;
        }
        centroids = moved;
    }
    let squared: f64 = points.iter().map(|point| f64::from(nearest(&centroids, point).1)).sum();
    Ok(Codebook { centroids, radius: (squared / points.len() as f64).sqrt() as f32 })
}

/// Picks points with a chance that grows with their squared distance from those already picked.
fn spread_centroids(points: &[Vec<f32>], clusters: usize, rng: &mut impl Rng) -> anyhow::Result<Vec<Vec<f32>>> {
    let mut centroids: Vec<Vec<f32>> = Vec::new();
    while centroids.len() < clusters {
        let weight =
            |point: &Vec<f32>| if centroids.is_empty() { 1.0 } else { f64::from(nearest(&centroids, point).1) };
        let chances = WeightedIndex::new(points.iter().map(weight))
            .with_context(|| format!("the data holds fewer than {clusters} different windows"))?;
        centroids.push(points[chances.sample(rng)].clone());
    }
    Ok(centroids)
}

/// The mean of the points nearest to each centroid. A centroid with none stays where it is.
fn cluster_means(points: &[Vec<f32>], centroids: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let mut totals = vec![(vec![0.0; centroids[0].len()], 0.0); centroids.len()];
    for point in points {
        let (sums, count) = &mut totals[nearest(centroids, point).0];
        sums.iter_mut().zip(point).for_each(|(sum, value)| *sum += f64::from(*value));
        *count += 1.0;
    }
    let mean = |((sums, count), centroid): (&(Vec<f64>, f64), &Vec<f32>)| {
        if *count > 0.0 { sums.iter().map(|sum| (sum / count) as f32).collect() } else { centroid.clone() }
    };
    totals.iter().zip(centroids).map(mean).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn finds_separate_groups_and_their_radius() {
        let centres = [[-100.0, 0.0], [0.0, 100.0], [100.0, 0.0]];
        let around = |[x, y]: [f32; 2]| [vec![x - 2.0, y], vec![x + 2.0, y], vec![x, y - 2.0], vec![x, y + 2.0]];
        let points: Vec<_> = centres.into_iter().flat_map(around).collect();
        let mut codebook = fit_codebook(&points, 3, &mut ChaCha8Rng::seed_from_u64(0)).unwrap();
        codebook.centroids.sort_by(|left, right| left[0].total_cmp(&right[0]));
        assert_eq!(codebook.centroids, centres);
        assert_eq!(codebook.radius, 2.0);
    }

    #[test]
    fn too_few_different_points_are_refused() {
        for points in [vec![], vec![vec![1.0]; 10]] {
            assert!(fit_codebook(&points, 2, &mut ChaCha8Rng::seed_from_u64(0)).is_err());
        }
    }
}
