//! Irregular readings to evenly spaced means.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// Gaps longer than this many bins are shortened to it, which bounds the work that one reading can cause.
pub const LONGEST_GAP: i64 = 168;

/// The readings in `(end - step, end]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin<const WIDTH: usize> {
    pub end: Time,
    /// NaN where no reading had a value.
    pub mean: [f64; WIDTH],
}

/// Averages readings into bins aligned to multiples of `step`.
///
/// A bin closes on a reading at or after its end. With hourly bins, 1 at 00:30, 3 at 01:00 and 5 at 03:00 give
/// 2 for 01:00, NaN for 02:00 and 5 for 03:00.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(serialize = "[f64; WIDTH]: Serialize, [u32; WIDTH]: Serialize"))]
#[serde(bound(deserialize = "[f64; WIDTH]: Deserialize<'de>, [u32; WIDTH]: Deserialize<'de>"))]
pub struct Resampler<const WIDTH: usize> {
    step: Time,
    open_end: Option<Time>,
    sums: [f64; WIDTH],
    counts: [u32; WIDTH],
}

impl<const WIDTH: usize> Resampler<WIDTH> {
    pub fn new(step: Time) -> Self {
        Self { step, open_end: None, sums: [0.0; WIDTH], counts: [0; WIDTH] }
    }

    /// Adds a reading, later than the last, and passes each bin that it closes to `closed`. NaN is a missing value.
    pub fn push(&mut self, time: Time, values: [f64; WIDTH], mut closed: impl FnMut(Bin<WIDTH>)) {
        let mut end = self.open_end.unwrap_or(Time::MIN);
        if time > end {
            end = -(-time).div_euclid(self.step) * self.step;
            if let Some(open_end) = self.open_end {
                closed(self.take(open_end));
                let empty = ((end - open_end) / self.step - 1).min(LONGEST_GAP);
                (1..=empty).rev().for_each(|before| closed(self.take(end - before * self.step)));
            }
        }
        for ((sum, count), value) in self.sums.iter_mut().zip(&mut self.counts).zip(values) {
            if !value.is_nan() {
                *sum += value;
                *count += 1;
            }
        }
        if time == end {
            closed(self.take(end));
            end += self.step;
        }
        self.open_end = Some(end);
    }

    fn take(&mut self, end: Time) -> Bin<WIDTH> {
        let mean = std::array::from_fn(|channel| self.sums[channel] / f64::from(self.counts[channel]));
        (self.sums, self.counts) = ([0.0; WIDTH], [0; WIDTH]);
        Bin { end, mean }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn bins(step: Time, readings: &[(Time, f64)]) -> Vec<(Time, Option<f64>)> {
        let (mut resampler, mut bins) = (Resampler::<1>::new(step), Vec::new());
        for &(time, value) in readings {
            resampler.push(time, [value], |bin| bins.push((bin.end, Some(bin.mean[0]).filter(|mean| !mean.is_nan()))));
        }
        bins
    }

    #[test]
    fn matches_grouping_by_bin_on_either_side_of_1970() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut time = -4_995;
        let mut readings = vec![(time, 1.0)];
        while time < 5_000 {
            time += rng.random_range(1..25);
            readings.push((time, if rng.random_bool(0.2) { f64::NAN } else { rng.random() }));
        }
        let mean_of = |end: Time| {
            let inside = readings.iter().filter(|(time, value)| (end - 9..=end).contains(time) && !value.is_nan());
            let values: Vec<f64> = inside.map(|reading| reading.1).collect();
            (end, (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64))
        };
        assert_eq!(bins(10, &readings), (-4_990..=time).step_by(10).map(mean_of).collect::<Vec<_>>());
    }

    #[test]
    fn a_long_gap_is_shortened() {
        let bins = bins(10, &[(10, 1.0), (1_000_000_000, 2.0)]);
        assert_eq!(bins.len() as i64, LONGEST_GAP + 3);
        assert_eq!(bins.last(), Some(&(1_000_000_000, Some(2.0))));
    }
}
