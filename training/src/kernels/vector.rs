//! Arithmetic without calls or branches, which the compiler turns into vector instructions.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

const LANES: usize = 16;

/// For `x` up to 0, within 3e-7. It is 0 where products would otherwise become subnormal, and so slow.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = x * LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * LN_2;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    let power = f32::from_bits((shifted.to_bits() << 23).wrapping_add(1.0_f32.to_bits()));
    if x < -40.0 { 0.0 } else { series * power }
}

/// The standard normal's mass below `x`, and its density there. Abramowitz and Stegun's formula 7.1.26.
#[inline(always)]
pub fn normal(x: f32) -> (f32, f32) {
    let (t, bell) = (1.0 / (1.0 + 0.327_591_1 * FRAC_1_SQRT_2 * x.abs()), exp(-0.5 * x * x));
    let series = t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
    let tail = 0.5 * series * bell;
    (if x < 0.0 { tail } else { 1.0 - tail }, 0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI * bell)
}

/// The sum of `term` along rows of one length.
#[inline(always)]
pub fn sum<const ROWS: usize>(rows: [&[f32]; ROWS], term: impl Fn([f32; ROWS]) -> f32) -> f32 {
    reduce(rows, 0.0, term, |left, right| left + right)
}

#[inline(always)]
pub fn largest(row: &[f32]) -> f32 {
    reduce([row], f32::MIN, |[value]| value, |left, right| if left > right { left } else { right })
}

/// Keeps a result for each lane, since the compiler may not reorder floating-point arithmetic itself.
#[inline(always)]
// `array::map` and iterators are not always inlined, and would then stay narrow.
#[allow(clippy::needless_range_loop)]
fn reduce<const ROWS: usize>(
    rows: [&[f32]; ROWS],
    start: f32,
    term: impl Fn([f32; ROWS]) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (mut lanes, mut column, length) = ([start; LANES], [0.0; ROWS], rows[0].len());
    for chunk in 0..length / LANES {
        let mut chunks = [[0.0; LANES]; ROWS];
        for row in 0..ROWS {
            chunks[row] = rows[row].as_chunks().0[chunk];
        }
        for lane in 0..LANES {
            for row in 0..ROWS {
                column[row] = chunks[row][lane];
            }
            lanes[lane] = join(lanes[lane], term(column));
        }
    }
    let mut result = start;
    for at in length / LANES * LANES..length {
        for row in 0..ROWS {
            column[row] = rows[row][at];
        }
        result = join(result, term(column));
    }
    for lane in lanes {
        result = join(result, lane);
    }
    result
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_close_all_along_and_zero_far_out() {
        for x in (0..100_000).map(|step| step as f32 * -1e-3).chain([-1e6, f32::MIN]) {
            assert!((super::exp(x) - x.exp()).abs() < 3e-7, "{x}");
        }
        assert_eq!((super::exp(0.0), super::exp(-1e6)), (1.0, 0.0));
    }
}
