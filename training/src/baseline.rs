//! The starting baseline: what a new stream is compared with until it has a past of its own.

use anyhow::Context;
use driftline_operators::drift::Occupancy;
use driftline_operators::model::{Baseline, Codebook};

/// Measures the baseline on sound streams, each a list of window embeddings in order.
pub fn measure(codebook: &Codebook, streams: &[Vec<Vec<f32>>], windows_a_year: f64) -> anyhow::Result<Baseline> {
    let assign = |stream: &Vec<Vec<f32>>| stream.iter().map(|embedding| codebook.assign(embedding)).unzip();
    let (clusters, novelties): (Vec<Vec<usize>>, Vec<Vec<f64>>) = streams.iter().map(assign).unzip();

    let all = clusters.concat();
    let share = |cluster| all.iter().filter(|seen| **seen == cluster).count() as f64 / all.len() as f64;
    let occupancy: Vec<_> = (0..codebook.centroids.len()).map(share).collect();
    let divergences: Vec<_> = clusters.iter().map(|clusters| divergences(&occupancy, clusters)).collect();

    let yearly = |scores| yearly_level(scores, windows_a_year).context("the held-out streams are too short");
    Ok(Baseline { occupancy, novelty: yearly(&novelties)?, jsd: yearly(&divergences)? })
}

/// A stream's Jensen-Shannon divergence at each window at which the engine would judge it.
fn divergences(starting: &[f64], clusters: &[usize]) -> Vec<f64> {
    let mut occupancy = Occupancy::new(starting);
    let judge = |cluster: &usize| {
        occupancy.push(*cluster);
        occupancy.has_own_baseline().then(|| occupancy.divergence().jsd)
    };
    clusters.iter().filter_map(judge).collect()
}

/// The level that the streams' scores rise above once a year, on average.
///
/// Windows overlap, so a run of them above the level counts once. The level comes down from the highest score, and
/// stops before it would let in one run too many.
fn yearly_level(streams: &[Vec<f64>], windows_a_year: f64) -> Option<f64> {
    let mut scores = Vec::new();
    for (stream, values) in streams.iter().enumerate() {
        scores.extend(values.iter().enumerate().map(|(window, score)| (*score, stream, window)));
    }
    scores.sort_by(|left, right| right.0.total_cmp(&left.0));
    let years = scores.len() as f64 / windows_a_year;

    // A spare slot at each end gives every window two neighbours.
    let mut above: Vec<_> = streams.iter().map(|values| vec![false; values.len() + 2]).collect();
    let mut runs = 0;
    scores.into_iter().find_map(|(score, stream, window)| {
        let above = &mut above[stream][window..window + 3];
        above[1] = true;
        runs += 1 - i32::from(above[0]) - i32::from(above[2]);
        (f64::from(runs) > years).then_some(score)
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_yearly_level_is_crossed_once_a_year() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let mut stream = || {
            let noise: Vec<f64> = (0..3006).map(|_| rng.random()).collect();
            noise.windows(7).map(|week| week.iter().sum()).collect::<Vec<f64>>()
        };
        let streams = [stream(), stream(), stream()];
        let level = yearly_level(&streams, 300.0).unwrap();

        let runs = |stream: &Vec<f64>| stream.split(|score| *score <= level).filter(|run| !run.is_empty()).count();
        assert_eq!(streams.iter().map(runs).sum::<usize>(), 30);
        assert!(streams.concat().iter().filter(|score| **score > level).count() > 30, "runs should span windows");
    }

    #[test]
    fn divergence_counts_only_once_a_stream_has_its_own_baseline() {
        let judged = |windows| divergences(&[0.5, 0.5], &vec![0; windows]).len();
        assert_eq!((judged(119), judged(130)), (0, 11));
    }
}
