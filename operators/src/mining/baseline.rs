//! The starting baseline: what a new stream is compared with until it has a past of its own.

use super::Task;
use super::windows::Embedded;
use crate::drift::Occupancy;
use crate::model::{Baseline, Codebook};
use crate::time::{SECOND, YEAR};

/// A new stream is one that the codebook has not seen, so the thresholds come from held-out windows.
///
/// What those are too few to show is taken from `earlier`. `None` if there is no such baseline either.
pub fn measure(
    task: &Task,
    codebook: &Codebook,
    is_sound: impl Fn(&Embedded) -> bool,
    earlier: Option<&Baseline>,
) -> Option<Baseline> {
    let counts = task.count_by_cluster(codebook);
    let occupancy: Vec<f64> = counts.iter().map(|count| count / counts.iter().sum::<f64>()).collect();

    let (mut novelties, mut drifts) = (Vec::<Vec<f64>>::new(), Vec::new());
    for windows in task.held_out.by_series() {
        let assign = |window: &Embedded| codebook.assign(&window.embedding);
        novelties.push(windows.iter().filter(|window| is_sound(window)).map(|window| assign(window).1).collect());
        drifts.push(divergences(&occupancy, &windows.iter().map(|window| assign(window).0).collect::<Vec<_>>()));
    }
    let windows_a_year = (YEAR / SECOND) as f64 / (task.manifest.step_seconds * task.manifest.stride as f64);
    let yearly = |scores: &[Vec<f64>], earlier: Option<f64>| {
        // The highest score of a few months is passed more often than once a year.
        let is_short = (scores.iter().map(Vec::len).sum::<usize>() as f64) < windows_a_year;
        let measured = yearly_level(scores, windows_a_year).map(|level| level.max(f64::EPSILON));
        measured.into_iter().chain(earlier.filter(|_| is_short || measured.is_none())).reduce(f64::max)
    };
    Some(Baseline {
        novelty: yearly(&novelties, earlier.map(|baseline| baseline.novelty))?,
        jsd: yearly(&drifts, earlier.map(|baseline| baseline.jsd))?,
        occupancy,
    })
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
