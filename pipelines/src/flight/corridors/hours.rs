//! Whether a corridor is busier at some time of day than chance would make it.

use driftline_operators::record::rounded;
use driftline_operators::time::Time;
use schemars::JsonSchema;
use serde::Serialize;

/// The lengths of peak that are tried, in hours.
const LENGTHS: [usize; 5] = [1, 2, 3, 5, 8];
/// At most this share of corridors that are flown evenly get a peak.
const FALSE_PEAKS: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Peak {
    pub from_hour: usize,
    pub to_hour: usize,
    /// Of the corridor's flights.
    pub share: f64,
    /// How many times its share of the hours that the readings cover.
    pub lift: f64,
}

/// From hours since 1970.
pub fn by_hour(hours: impl Iterator<Item = Time>) -> [u32; 24] {
    let mut counts = [0; 24];
    hours.for_each(|hour| counts[hour.rem_euclid(24) as usize] += 1);
    counts
}

/// `watched` counts the hours that have readings, so a recording of one afternoon does not make that a peak.
pub fn peak(flights: &[u32; 24], watched: &[u32; 24]) -> Option<Peak> {
    let total = |counts: &[u32; 24]| f64::from(counts.iter().sum::<u32>());
    let weigh = |(from_hour, length): (usize, usize)| {
        let part = |counts: &[u32; 24]| f64::from((0..length).map(|hour| counts[(from_hour + hour) % 24]).sum::<u32>());
        let (share, even) = (part(flights) / total(flights), part(watched) / total(watched));
        let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
        // By Chernoff's bound, chance gives such a share with a probability under e to the minus this.
        let nats = total(flights) * (term(share, even) + term(1.0 - share, 1.0 - even));
        let peak =
            Peak { from_hour, to_hour: (from_hour + length) % 24, share: rounded(share), lift: rounded(share / even) };
        (share > even).then_some((nats, peak))
    };
    let spans = LENGTHS.into_iter().flat_map(|length| (0..24).map(move |from_hour| (from_hour, length)));
    let (nats, peak) = spans.filter_map(weigh).reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (nats > ((24 * LENGTHS.len()) as f64 / FALSE_PEAKS).ln()).then_some(peak)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn even_traffic_has_no_peak_even_if_only_an_afternoon_was_watched() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for watched in [0..240, 12..15] {
            let mut flights = || by_hour((0..40).map(|_| rng.random_range(watched.clone())));
            assert!((0..500).filter_map(|_| peak(&flights(), &by_hour(watched.clone()))).count() <= 5);
        }
    }

    #[test]
    fn a_peak_may_span_midnight() {
        let found = peak(&by_hour([23, 0, 23, 0, 23, 0, 23, 0, 11].into_iter()), &[3; 24]).unwrap();
        assert_eq!((found.from_hour, found.to_hour), (23, 1));
    }
}
