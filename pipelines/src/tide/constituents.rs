//! The tidal constituents and their astronomy, in the conventions of NOAA's published constants.

use driftline_operators::time::{SECOND, Time};
use nalgebra::Complex;

use self::Line::*;
use super::hours;

pub const COUNT: usize = 64;

/// A spectral line of the tide: an astronomical one, or a sum of them that shallow water makes.
#[derive(Debug)]
pub struct Constituent {
    pub name: &'static str,
    /// Its usual amplitude in metres at a port whose M2 is one metre. This is the fit's prior.
    pub typical: f64,
    parts: &'static [(i32, Line)],
}

const fn sum(name: &'static str, typical: f64, parts: &'static [(i32, Line)]) -> Constituent {
    Constituent { name, typical, parts }
}

/// Where each species (one, two, three, four, six, eight and ten cycles a day) lies in [`CONSTITUENTS`].
pub const SPECIES: [std::ops::Range<usize>; 7] = [0..10, 10..31, 31..35, 35..44, 44..55, 55..62, 62..64];

pub const CONSTITUENTS: [Constituent; COUNT] = [
    sum("K1", 0.4, &[(1, K1)]),
    sum("O1", 0.3, &[(1, O1)]),
    sum("P1", 0.1, &[(1, P1)]),
    sum("Q1", 0.06, &[(1, Q1)]),
    sum("J1", 0.02, &[(1, J1)]),
    sum("M1", 0.02, &[(1, M1)]),
    sum("OO1", 0.015, &[(1, Oo1)]),
    sum("S1", 0.02, &[(1, S1)]),
    sum("RHO1", 0.015, &[(1, Rho1)]),
    sum("2Q1", 0.012, &[(2, Q1), (-1, O1)]),
    sum("M2", 1.0, &[(1, M2)]),
    sum("S2", 0.3, &[(1, S2)]),
    sum("N2", 0.2, &[(1, N2)]),
    sum("K2", 0.08, &[(1, K2)]),
    sum("NU2", 0.04, &[(1, Nu2)]),
    sum("MU2", 0.05, &[(1, Mu2)]),
    sum("L2", 0.05, &[(1, L2)]),
    sum("2N2", 0.025, &[(1, TwoN2)]),
    sum("LAM2", 0.025, &[(1, Lambda2)]),
    sum("T2", 0.018, &[(1, T2)]),
    sum("2SM2", 0.02, &[(2, S2), (-1, M2)]),
    sum("3MS2", 0.015, &[(3, M2), (-2, S2)]),
    sum("MSN2", 0.015, &[(1, M2), (1, S2), (-1, N2)]),
    sum("MNS2", 0.015, &[(1, M2), (1, N2), (-1, S2)]),
    sum("MPS2", 0.012, &[(1, M2), (1, P1), (-1, S1)]),
    sum("MSP2", 0.012, &[(1, M2), (1, S1), (-1, P1)]),
    sum("SKM2", 0.01, &[(1, S2), (1, K2), (-1, M2)]),
    sum("MSK2", 0.01, &[(1, M2), (1, S2), (-1, K2)]),
    sum("MKS2", 0.01, &[(1, M2), (1, K2), (-1, S2)]),
    sum("3MKS2", 0.01, &[(3, M2), (-1, K2), (-1, S2)]),
    sum("MNUS2", 0.01, &[(1, M2), (1, Nu2), (-1, S2)]),
    sum("2MK3", 0.02, &[(2, M2), (-1, K1)]),
    sum("MK3", 0.02, &[(1, M2), (1, K1)]),
    sum("M3", 0.01, &[(1, M3)]),
    sum("SO3", 0.008, &[(1, S2), (1, O1)]),
    sum("M4", 0.1, &[(2, M2)]),
    sum("MS4", 0.05, &[(1, M2), (1, S2)]),
    sum("MN4", 0.035, &[(1, M2), (1, N2)]),
    sum("MK4", 0.015, &[(1, M2), (1, K2)]),
    sum("3MS4", 0.01, &[(3, M2), (-1, S2)]),
    sum("3MN4", 0.01, &[(3, M2), (-1, N2)]),
    sum("MNU4", 0.01, &[(1, M2), (1, Nu2)]),
    sum("2MSN4", 0.007, &[(2, M2), (1, S2), (-1, N2)]),
    sum("S4", 0.007, &[(2, S2)]),
    sum("M6", 0.04, &[(3, M2)]),
    sum("2MS6", 0.035, &[(2, M2), (1, S2)]),
    sum("2MN6", 0.02, &[(2, M2), (1, N2)]),
    sum("2MK6", 0.01, &[(2, M2), (1, K2)]),
    sum("3MSN6", 0.008, &[(3, M2), (1, S2), (-1, N2)]),
    sum("MSN6", 0.008, &[(1, M2), (1, S2), (1, N2)]),
    sum("2SM6", 0.008, &[(2, S2), (1, M2)]),
    sum("2MNU6", 0.006, &[(2, M2), (1, Nu2)]),
    sum("4MS6", 0.006, &[(4, M2), (-1, S2)]),
    sum("2NM6", 0.006, &[(2, N2), (1, M2)]),
    sum("MSK6", 0.005, &[(1, M2), (1, S2), (1, K2)]),
    sum("M8", 0.012, &[(4, M2)]),
    sum("3MS8", 0.015, &[(3, M2), (1, S2)]),
    sum("3MN8", 0.01, &[(3, M2), (1, N2)]),
    sum("2MSN8", 0.007, &[(2, M2), (1, S2), (1, N2)]),
    sum("2(MS)8", 0.007, &[(2, M2), (2, S2)]),
    sum("3MK8", 0.005, &[(3, M2), (1, K2)]),
    sum("2MSK8", 0.005, &[(2, M2), (1, S2), (1, K2)]),
    sum("4MS10", 0.006, &[(4, M2), (1, S2)]),
    sum("3MSN10", 0.005, &[(3, M2), (1, S2), (1, N2)]),
];

/// Indexes [`LINES`].
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
enum Line { K1, O1, P1, Q1, J1, M1, Oo1, S1, Rho1, M2, S2, N2, K2, Nu2, Mu2, L2, TwoN2, Lambda2, T2, M3 }

/// Amplitude factor `a + b cos N + c cos 2N` and phase shift `d sin N + e sin 2N` in degrees, over the 18.6-year
/// turn of the moon's node `N`.
type Nodal = [f64; 5];
const SOLAR: Nodal = [1.0, 0.0, 0.0, 0.0, 0.0];
const LIKE_M2: Nodal = [1.0, -0.037, 0.0, -2.1, 0.0];
const LIKE_O1: Nodal = [1.009, 0.187, -0.015, 10.8, -1.3];
const LIKE_J1: Nodal = [1.013, 0.168, -0.017, -12.9, 1.3];

/// Multiples of [`ANGLES`], a phase in degrees, and the nodal correction.
const LINES: [([f64; 4], f64, Nodal); 20] = [
    ([1.0, 0.0, 1.0, 0.0], -90.0, [1.006, 0.115, -0.009, -8.9, 0.7]), // K1
    ([1.0, -2.0, 1.0, 0.0], 90.0, LIKE_O1),                           // O1
    ([1.0, 0.0, -1.0, 0.0], 90.0, SOLAR),                             // P1
    ([1.0, -3.0, 1.0, 1.0], 90.0, LIKE_O1),                           // Q1
    ([1.0, 1.0, 1.0, -1.0], -90.0, LIKE_J1),                          // J1
    ([1.0, -1.0, 1.0, 1.0], -90.0, LIKE_J1),                          // M1
    ([1.0, 2.0, 1.0, 0.0], -90.0, [1.103, 0.650, 0.032, -36.7, 4.0]), // OO1
    ([1.0, 0.0, 0.0, 0.0], 0.0, SOLAR),                               // S1
    ([1.0, -3.0, 3.0, -1.0], 90.0, LIKE_O1),                          // RHO1
    ([2.0, -2.0, 2.0, 0.0], 0.0, LIKE_M2),                            // M2
    ([2.0, 0.0, 0.0, 0.0], 0.0, SOLAR),                               // S2
    ([2.0, -3.0, 2.0, 1.0], 0.0, LIKE_M2),                            // N2
    ([2.0, 0.0, 2.0, 0.0], 0.0, [1.024, 0.286, 0.008, -17.7, 0.7]),   // K2
    ([2.0, -3.0, 4.0, -1.0], 0.0, LIKE_M2),                           // NU2
    ([2.0, -4.0, 4.0, 0.0], 0.0, LIKE_M2),                            // MU2
    ([2.0, -1.0, 2.0, -1.0], 180.0, LIKE_M2),                         // L2
    ([2.0, -4.0, 2.0, 2.0], 0.0, LIKE_M2),                            // 2N2
    ([2.0, -1.0, 0.0, 1.0], 180.0, LIKE_M2),                          // LAM2
    ([2.0, 0.0, -1.0, 0.0], 283.0, SOLAR),                            // T2
    ([3.0, -3.0, 3.0, 0.0], 0.0, [1.0, -0.056, 0.0, -3.2, 0.0]),      // M3
];

/// Degrees at [`J2000`] and degrees an hour: the sun's hour angle, and the longitudes of moon, sun and lunar perigee.
const ANGLES: [(f64, f64); 4] =
    [(0.0, 15.0), (218.3165, 0.549_016_520_3), (280.4665, 0.041_068_639_8), (83.3532, 0.004_641_813_5)];
const NODE: (f64, f64) = (125.0445, -0.002_206_406_9);
const J2000: Time = 946_728_000 * SECOND;

impl Constituent {
    /// Radians an hour.
    pub fn speed(&self) -> f64 {
        let of_line = |line: Line| LINES[line as usize].0.iter().zip(ANGLES).map(|(n, angle)| n * angle.1).sum::<f64>();
        self.parts.iter().map(|&(times, line)| f64::from(times) * of_line(line)).sum::<f64>().to_radians()
    }
}

/// Each constituent's equilibrium tide at Greenwich, `f·exp(i(V + u))`.
pub fn equilibrium(time: Time) -> [Complex<f64>; COUNT] {
    let elapsed = hours(time) - hours(J2000);
    let turned = |(start, speed): (f64, f64)| {
        let degrees = start + speed * elapsed;
        degrees - 360.0 * (degrees / 360.0).floor()
    };
    let angles = ANGLES.map(turned);
    let node = Complex::cis(turned(NODE).to_radians());
    let twice = node * node;
    let lines = LINES.map(|(multiples, phase, [a, b, c, d, e])| {
        let argument = multiples.iter().zip(angles).map(|(n, angle)| n * angle).sum::<f64>() + phase;
        Complex::from_polar(a + b * node.re + c * twice.re, (argument + d * node.im + e * twice.im).to_radians())
    });
    std::array::from_fn(|index| {
        let factor = |&(times, line): &(i32, Line)| {
            let line = lines[line as usize];
            if times < 0 { line.conj() } else { line }.powu(times.unsigned_abs())
        };
        CONSTITUENTS[index].parts.iter().map(factor).product()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn species_hold_distinct_lines_of_their_own_frequency() {
        for (species, cycles) in SPECIES.into_iter().zip([1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0]) {
            for index in species.clone() {
                let Constituent { name, .. } = CONSTITUENTS[index];
                let speed = CONSTITUENTS[index].speed().to_degrees();
                assert!((speed - 14.5 * cycles).abs() < 2.5, "{name} at {speed}");
                let apart = |other: usize| (CONSTITUENTS[other].speed().to_degrees() - speed).abs() > 0.04;
                assert!((species.start..index).all(apart), "a year cannot resolve {name}");
            }
        }
    }
}
