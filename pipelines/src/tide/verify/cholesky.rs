//! The factorisation that takes most of a verdict's time.
//!
//! It does nalgebra's arithmetic in nalgebra's order, so it gives the same bits on every CPU. It is several times as
//! fast, as it takes four earlier columns in one pass and leaves out those that add nothing.

use nalgebra::{Cholesky, DMatrix, Dyn};

/// `None` unless the matrix is positive definite. Only its lower triangle is read.
pub fn factorise(mut matrix: DMatrix<f64>) -> Option<Cholesky<f64, Dyn>> {
    let size = matrix.nrows();
    for pivot in 0..size {
        let (done, rest) = matrix.as_mut_slice().split_at_mut(pivot * size);
        let column = &mut rest[pivot..size];
        let earlier = |number: usize| &done[number * size + pivot..][..size - pivot];
        let mut next = (0..pivot).find(|number| earlier(*number)[0] != 0.0).unwrap_or(pivot);
        while next + 4 <= pivot {
            let [a, b, c, d] = [earlier(next), earlier(next + 1), earlier(next + 2), earlier(next + 3)];
            let factors = [a[0], b[0], c[0], d[0]];
            for row in 0..column.len() {
                column[row] =
                    column[row] - factors[0] * a[row] - factors[1] * b[row] - factors[2] * c[row] - factors[3] * d[row];
            }
            next += 4;
        }
        for single in (next..pivot).map(earlier) {
            column.iter_mut().zip(single).for_each(|(entry, other)| *entry -= single[0] * other);
        }
        let root = Some(column[0]).filter(|square| *square > 0.0)?.sqrt();
        column[0] = root;
        column[1..].iter_mut().for_each(|entry| *entry /= root);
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
        for (size, band) in (1..40).flat_map(|size| [(size, 3), (size, size)]) {
            let entry =
                |row: usize, column| if row.abs_diff(column) < band { rng.random_range(-1.0..1.0) } else { 0.0 };
            let root = DMatrix::from_fn(size, size, entry);
            let matrix = &root * root.transpose() + DMatrix::identity(size, size);
            assert_eq!(factorise(matrix.clone()).unwrap().l(), matrix.clone().cholesky().unwrap().l());
            assert!(factorise(-matrix).is_none());
        }
    }
}
