use serde::{Deserialize, Serialize};

use super::{CODEBOOK_FILE, Manifest, ModelError, invalid, require};

/// The frozen clusters that drift is measured against.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Codebook {
    pub centroids: Vec<Vec<f32>>,
    /// The root-mean-square distance of training windows from their centroid: the unit of novelty.
    pub radius: f32,
}

impl Codebook {
    pub(super) fn parse(bytes: &[u8], manifest: &Manifest) -> Result<Self, ModelError> {
        let codebook: Self = serde_json::from_slice(bytes).map_err(|error| invalid(CODEBOOK_FILE, error))?;
        let (count, width) = (manifest.baseline.occupancy.len(), manifest.width);
        let fits = codebook.centroids.len() == count && codebook.centroids.iter().all(|row| row.len() == width);
        require(fits, CODEBOOK_FILE, &format!("the manifest calls for {count} centroids of width {width}"))?;
        require(codebook.radius > 0.0, CODEBOOK_FILE, "`radius` must be positive")?;
        Ok(codebook)
    }

    /// The nearest cluster, and the embedding's novelty: its distance from that centroid, in radii.
    pub fn assign(&self, embedding: &[f32]) -> (usize, f64) {
        let (cluster, squared) = nearest(&self.centroids, embedding);
        (cluster, f64::from(squared.sqrt() / self.radius))
    }
}

/// The index of the nearest centroid, the first among equals, and the squared distance to it.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn nearest(centroids: &[Vec<f32>], point: &[f32]) -> (usize, f32) {
    let mut best = (0, f32::INFINITY);
    for (index, centroid) in centroids.iter().enumerate() {
        let distance = squared_distance(centroid, point);
        if distance < best.1 {
            best = (index, distance);
        }
    }
    best
}

#[inline(always)]
fn squared_distance(left: &[f32], right: &[f32]) -> f32 {
    // Separate lanes let the compiler vectorise while the order of additions stays the same on every CPU.
    const LANES: usize = 16;
    let ((left_blocks, left_rest), (right_blocks, right_rest)) =
        (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (left, right) in left_blocks.iter().zip(right_blocks) {
        for lane in 0..LANES {
            lanes[lane] += (left[lane] - right[lane]).powi(2);
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| (left - right).powi(2));
    rest.fold(lanes.iter().sum(), |sum, square| sum + square)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn nearest_matches_a_plain_search_at_any_width() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        for width in [1, 15, 16, 37, 128] {
            let mut points: Vec<Vec<f32>> = (0..25).map(|_| (0..width).map(|_| rng.random()).collect()).collect();
            let point = points.pop().unwrap();
            let plain = |centroid: &[f32]| centroid.iter().zip(&point).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
            let best = (0..24).min_by(|a, b| plain(&points[*a]).total_cmp(&plain(&points[*b]))).unwrap();
            let (found, squared) = nearest(&points, &point);
            assert_eq!(found, best);
            assert!((squared - plain(&points[best])).abs() < 1e-4);
        }
    }
}
