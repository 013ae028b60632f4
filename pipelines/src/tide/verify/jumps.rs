//! Spikes and steps, found by intervention analysis on the gauge's own autoregression.
//!
//! Each leaves a known trace in the innovations. The strongest trace is fitted and removed, then the next, and each is
//! finally measured against the roughness that remains around it.

use super::rms;
use crate::tide::evidence::Evidence;
use crate::tide::screen::{LAGS, change_between};

const MOST: usize = 24;
/// Traces weaker than this, in the local standard deviations, are left in.
const FAINTEST: f64 = 5.0;
/// Readings on each side that set the local roughness.
const AROUND: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Jump {
    /// Into the samples.
    pub index: usize,
    /// Whether the readings stayed where they jumped to.
    pub stays: bool,
    pub metres: f64,
    pub sigmas: f64,
}

impl Jump {
    fn is_undone_by(&self, other: &Self) -> bool {
        other.stays
            && other.index.abs_diff(self.index) <= 6
            && (other.metres + self.metres).abs() < 0.3 * self.metres.abs()
    }
}

/// The residual's change into each sample.
pub fn changes(evidence: &Evidence) -> Vec<f64> {
    let at = |index: usize| (evidence.samples[index].time, evidence.samples[index].detided());
    let change = |index: usize| change_between(at(index.saturating_sub(1)), at(index), evidence.usual.cadence);
    (0..evidence.samples.len()).map(change).collect()
}

/// What a unit step adds to the innovations from its sample on.
fn step_trace(evidence: &Evidence) -> Vec<f64> {
    std::iter::once(1.0).chain(evidence.usual.predictor.0.map(|weight| -f64::from(weight))).collect()
}

pub fn innovations(evidence: &Evidence) -> Vec<f64> {
    let (changes, trace) = (changes(evidence), step_trace(evidence));
    (0..changes.len()).map(|index| dot(changes[..=index].iter().rev(), &trace)).collect()
}

fn dot<'a>(series: impl IntoIterator<Item = &'a f64>, trace: &[f64]) -> f64 {
    series.into_iter().zip(trace).map(|(value, weight)| value * weight).sum()
}

/// The jumps from sample `first` on, in order of time.
pub fn find(evidence: &Evidence, first: usize) -> Vec<Jump> {
    let step = step_trace(evidence);
    let spike: Vec<f64> = (0..LAGS + 2)
        .map(|lag| step.get(lag).unwrap_or(&0.0) - lag.checked_sub(1).map_or(0.0, |lag| step[lag]))
        .collect();
    let trace_of = |stays: bool| if stays { &step } else { &spike };
    let mut left = innovations(evidence);
    let count = left.len();
    // The jump that best explains `left` at one sample, with `sigmas` still in metres.
    let fitted = |left: &[f64], index: usize, stays: bool| {
        let trace = trace_of(stays);
        let (product, power) = (dot(&left[index..], trace), dot(trace.iter().take(count - index), trace));
        Jump { index, stays, metres: product / power, sigmas: product.abs() / power.sqrt() }
    };
    let remove = |left: &mut [f64], jump: Jump| {
        left[jump.index..]
            .iter_mut()
            .zip(trace_of(jump.stays))
            .for_each(|(value, trace)| *value -= jump.metres * trace);
    };

    let mut jumps: Vec<Jump> = Vec::new();
    while jumps.len() < MOST {
        let candidates = (first..count).flat_map(|index| [false, true].map(|stays| fitted(&left, index, stays)));
        let fresh =
            candidates.filter(|jump| jumps.iter().all(|old| (old.index, old.stays) != (jump.index, jump.stays)));
        let strongest = fresh.max_by(|one, other| one.sigmas.total_cmp(&other.sigmas));
        let Some(jump) = strongest.filter(|jump| jump.sigmas > FAINTEST * evidence.usual.innovation) else { break };
        remove(&mut left, jump);
        jumps.push(jump);
        // Neighbouring traces overlap, so all the sizes are refitted together.
        for _ in 0..8 {
            for jump in &mut jumps {
                let correction = fitted(&left, jump.index, jump.stays);
                remove(&mut left, correction);
                jump.metres += correction.metres;
            }
        }
    }

    jumps.sort_by_key(|jump| jump.index);
    let changes = changes(evidence);
    let measured = |jump: &Jump| {
        let returns = !jump.stays || jumps.iter().any(|other| jump.is_undone_by(other));
        // Sensors step once. Several steps together are how a front or a storm's edge is fitted.
        let rough = |index: usize| {
            let steps = jumps.iter().filter(|other| other.index == index && other.stays && index != jump.index);
            let lasting = steps.filter(|step| !returns || !jumps.iter().any(|other| step.is_undone_by(other)));
            left[index] + lasting.map(|step| step.metres).sum::<f64>()
        };
        let before = rms((jump.index.saturating_sub(AROUND)..jump.index).map(rough));
        let after = rms((jump.index + 1..(jump.index + 1 + AROUND).min(count)).map(rough));
        let beside = [jump.index.wrapping_sub(1), jump.index + 1]
            .map(|index| changes.get(index).map_or(0.0, |change| change.abs()));
        let ramp = if returns { 0.0 } else { beside[0].max(beside[1]) / 3.0 };
        let scale = before.max(after).max(ramp).max(evidence.usual.innovation);
        Jump { stays: !returns, sigmas: jump.metres.abs() / scale, ..*jump }
    };
    jumps.iter().map(measured).collect()
}
