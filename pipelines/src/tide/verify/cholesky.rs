//! The factorisation that takes most of a verdict's time.
//!
//! It does nalgebra's arithmetic in nalgebra's order, so it gives the same bits on every CPU. It is several times as
//! fast, as it keeps a tile of rows in registers while all earlier columns go by.

use multiversion::multiversion;
use nalgebra::{Cholesky, DMatrix, Dyn};

const TILE: usize = 16;

/// `None` unless the matrix is positive definite. Only its lower triangle counts.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn factorise(mut matrix: DMatrix<f64>) -> Option<Cholesky<f64, Dyn>> {
    let size = matrix.nrows();
    for pivot in 0..size {
        let (done, rest) = matrix.as_mut_slice().split_at_mut(pivot * size);
        let idle = done.chunks_exact(size).take_while(|earlier| earlier[pivot] == 0.0).count();
        let (done, column) = (done[idle * size..].chunks_exact(size), &mut rest[..size]);
        // The top tile may reach above the diagonal, where nothing is read.
        let mut end = size;
        while end > pivot
            && let Some(tile) = column[..end].last_chunk_mut::<TILE>()
        {
            let mut sums = *tile;
            for earlier in done.clone() {
                let (factor, others) = (earlier[pivot], &earlier[end - TILE..end]);
                sums.iter_mut().zip(others).for_each(|(sum, other)| *sum -= factor * other);
            }
            (*tile, end) = (sums, end - TILE);
        }
        for row in pivot..end {
            done.clone().for_each(|earlier| column[row] -= earlier[pivot] * earlier[row]);
        }
        let root = Some(column[pivot]).filter(|square| *square > 0.0)?.sqrt();
        column[pivot] = root;
        column[pivot + 1..].iter_mut().for_each(|entry| *entry /= root);
    }
    Some(Cholesky::pack_dirty(matrix))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn gives_what_nalgebra_gives() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for (size, band) in (1..70).flat_map(|size| [(size, 3), (size, size)]) {
            let entry =
                |row: usize, column| if row.abs_diff(column) < band { rng.random_range(-1.0..1.0) } else { 0.0 };
            let root = DMatrix::from_fn(size, size, entry);
            let matrix = &root * root.transpose() + DMatrix::identity(size, size);
            assert_eq!(factorise(matrix.clone()).unwrap().l(), matrix.clone().cholesky().unwrap().l());
            assert!(factorise(-matrix).is_none());
        }
    }
}
