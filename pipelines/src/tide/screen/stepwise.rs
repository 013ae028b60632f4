//! Least squares on a changing choice of columns, by the sweep operator.

use nalgebra::{SMatrix, SVector};

pub struct Stepwise<const SIZE: usize> {
    normal: SMatrix<f32, SIZE, SIZE>,
    /// A chosen column's coefficient, or another column's product with what is left unexplained.
    products: SVector<f32, SIZE>,
    is_chosen: [bool; SIZE],
}

impl<const SIZE: usize> Stepwise<SIZE> {
    pub fn new(columns: &SMatrix<f32, SIZE, SIZE>, target: &SVector<f32, SIZE>) -> Self {
        Self { normal: columns.tr_mul(columns), products: columns.tr_mul(target), is_chosen: [false; SIZE] }
    }

    pub fn chosen(&self) -> impl Iterator<Item = usize> {
        (0..SIZE).filter(|&column| self.is_chosen[column])
    }

    /// Each column's coefficient; zero unless it is chosen.
    pub fn sizes(&self) -> SVector<f32, SIZE> {
        self.products.map_with_location(|column, _, size| if self.is_chosen[column] { size } else { 0.0 })
    }

    /// Adds the candidate that explains most, if the root of that is over `least`.
    pub fn add_best(&mut self, candidates: impl Iterator<Item = usize>, least: f32) -> bool {
        let free = candidates.filter(|&column| !self.is_chosen[column] && self.worth(column) > least * least);
        let best = free.max_by(|one, other| self.worth(*one).total_cmp(&self.worth(*other)));
        best.map(|column| self.sweep(column)).is_some()
    }

    pub fn drop_weakest(&mut self) {
        if let Some(column) = self.chosen().min_by(|one, other| self.worth(*one).total_cmp(&self.worth(*other))) {
            self.sweep(column);
        }
    }

    /// The sum of squares that depends on whether the column is chosen.
    fn worth(&self, column: usize) -> f32 {
        self.products[column].powi(2) / self.normal[(column, column)]
    }

    /// Chooses a column, or undoes that.
    fn sweep(&mut self, pivot: usize) {
        let inverse = 1.0 / self.normal[(pivot, pivot)];
        let mut factors = self.normal.column(pivot) * inverse;
        factors[pivot] = 1.0 - inverse;
        for mut column in self.normal.column_iter_mut() {
            column -= factors * column[pivot];
        }
        self.products -= factors * self.products[pivot];
        factors[pivot] = -inverse;
        self.normal.set_column(pivot, &-factors);
        self.is_chosen[pivot] ^= true;
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn keeps_the_columns_that_made_the_target() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        let columns = SMatrix::<f32, 16, 16>::from_fn(|_, _| rng.random_range(-1.0..1.0));
        let sizes = SVector::ith(3, 2.0) + SVector::ith(9, -1.0);
        let noise = SVector::from_fn(|_, _| rng.random_range(-0.01..0.01));
        let mut fit = Stepwise::new(&columns, &(columns * sizes + noise));
        assert!((0..5).all(|_| fit.add_best(0..16, 0.0)));
        (0..3).for_each(|_| fit.drop_weakest());
        assert!((fit.sizes() - sizes).amax() < 0.01, "{}", fit.sizes());
    }
}
