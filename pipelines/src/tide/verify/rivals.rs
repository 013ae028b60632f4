//! Ways in which a broken gauge could have made the episode.

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};

use super::jumps::{self, Jump};
use super::{DECISIVE, median, rms};
use crate::tide::evidence::{Evidence, Sample, Span};
use crate::tide::hours;
use crate::tide::screen::{RANGE_METRES, SETTLED_HOURS, tide_fault};

/// The strength of a fault that no water could mimic.
const CERTAIN: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Rival {
    pub fault: Fault,
    pub span: Span,
    /// How far its test was passed: under 1 it failed.
    pub strength: f64,
    /// Completes "The gauge …".
    pub claim: String,
}

/// The best case for each kind of fault in the readings from `since` on. Earlier kinds can pass for later ones.
pub fn rivals(evidence: &Evidence, since: Time) -> Vec<Rival> {
    let first = evidence.samples.partition_point(|sample| sample.time < since);
    let jumps = jumps::find(evidence, first);
    let found = [
        flat_line(evidence),
        out_of_range(evidence, first).or_else(|| lurch(evidence, first)),
        distorted_tide(evidence),
        noise(evidence),
        spikes(evidence, &jumps),
        offset(evidence, &jumps),
        drift(evidence),
    ];
    found.into_iter().flatten().filter(|rival| rival.span.to >= since).collect()
}

fn span_of(samples: &[Sample], first: usize, last: usize) -> Span {
    Span { from: samples[first].time, to: samples[last].time }
}

fn residual(evidence: &Evidence, sample: &Sample) -> f64 {
    sample.detided() - evidence.usual.mean_level
}

/// How many times rougher than usual a sound gauge may be in these samples' weather.
fn storm_allowance(evidence: &Evidence, samples: &[Sample]) -> f64 {
    let surge = median(samples.iter().map(|sample| residual(evidence, sample).abs()));
    (surge / evidence.usual.residual / 1.5).clamp(1.0, 3.0)
}

fn flat_line(evidence: &Evidence) -> Option<Rival> {
    let span = evidence.stuck?;
    let level = evidence.samples.iter().rfind(|sample| sample.time <= span.to)?.level;
    let claim = format!("stayed at {level:.2} m for {:.1} h while the tide moved", hours(span.to) - hours(span.from));
    Some(Rival { fault: Fault::Flatline, span, strength: CERTAIN, claim })
}

fn out_of_range(evidence: &Evidence, first: usize) -> Option<Rival> {
    let samples = &evidence.samples[first..];
    let beyond = |sample: &Sample| residual(evidence, sample).abs() > RANGE_METRES;
    let last = samples.iter().rposition(beyond)?;
    let claim = format!("read {:.0} m from the tide, beyond any surge", residual(evidence, &samples[last]).abs());
    Some(Rival {
        fault: Fault::Range,
        span: span_of(samples, samples.iter().position(beyond)?, last),
        strength: CERTAIN,
        claim,
    })
}

/// Metres of change within an hour, out of ordinary water and to one side only. A storm builds up first, and a tsunami
/// swings both ways.
fn lurch(evidence: &Evidence, first: usize) -> Option<Rival> {
    const METRES: f64 = 3.5;
    let samples = &evidence.samples;
    let far = |sample: &Sample| residual(evidence, sample).abs() > METRES;
    let (start, last) = (first + samples[first..].iter().position(far)?, samples.iter().rposition(far)?);
    let (time, reached) = (samples[start].time, residual(evidence, &samples[start]));
    let mut hour_before = samples[..start].iter().rev().take_while(|sample| time.saturating_sub(sample.time) <= HOUR);
    let sudden = hour_before.any(|sample| residual(evidence, sample).abs() < 0.15 * METRES);
    let one_sided = samples[first..].iter().all(|sample| residual(evidence, sample) / reached > -0.25);
    let waited = samples.last()?.time.saturating_sub(time) >= HOUR;
    (sudden && one_sided && waited && evidence.usual.fitted_hours > 0.0).then(|| Rival {
        fault: Fault::Range,
        span: span_of(samples, start, last),
        strength: CERTAIN,
        claim: format!("moved {reached:+.1} m from the tide within an hour, with no storm before it and no swing back"),
    })
}

fn distorted_tide(evidence: &Evidence) -> Option<Rival> {
    let found = tide_fault(&evidence.hours, evidence.usual.tide_scatter)?;
    let claim = format!(
        "showed the tide at {:.0}% of its size and {:.0} min {} for {} h",
        100.0 * found.gain,
        found.late_minutes.abs(),
        if found.late_minutes < 0.0 { "early" } else { "late" },
        found.hours,
    );
    let span = Span { from: evidence.hours_end - found.hours as Time * HOUR, to: evidence.hours_end };
    // Days of agreement are already the test against weather.
    let strength = found.strength * DECISIVE;
    (evidence.usual.fitted_hours >= SETTLED_HOURS).then_some(Rival { fault: found.fault, span, strength, claim })
}

/// Roughness in most of the newest readings, with no more memory than white noise. Seiches and tsunamis have more.
fn noise(evidence: &Evidence) -> Option<Rival> {
    let count = ((12 * HOUR / evidence.usual.cadence) as usize).clamp(16, 240);
    let first = evidence.samples.len().checked_sub(count).filter(|_| evidence.usual.fitted_hours >= SETTLED_HOURS)?;
    let (changes, innovations) = (&jumps::changes(evidence)[first..], &jumps::innovations(evidence)[first..]);
    let size = rms(changes.iter().copied()).max(1e-6);
    // White noise gives -0.5.
    let memory = changes.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / (count as f64 * size * size);
    // Both halves must be rough, or a burst of spikes would pass.
    let halves = innovations.chunks(count.div_ceil(2)).map(|half| 1.48 * median(half.iter().map(|miss| miss.abs())));
    let roughness = halves.fold(f64::MAX, f64::min);
    let allowed = (2.5 * evidence.usual.innovation).max(0.012) * storm_allowance(evidence, &evidence.samples[first..]);
    Some(Rival {
        fault: Fault::Noise,
        span: span_of(&evidence.samples, first, first + count - 1),
        strength: (roughness / allowed).min(if memory < -0.25 { CERTAIN } else { 0.0 }),
        claim: format!("scattered by {:.3} m at random from one reading to the next", size / 2f64.sqrt()),
    })
}

/// A jump's strength. It has none until later readings show what the water did next.
fn strength(evidence: &Evidence, jump: &Jump) -> f64 {
    let samples = &evidence.samples;
    if jump.index < 6 || jump.index + if jump.stays { 4 } else { 2 } >= samples.len() {
        return 0.0;
    }
    let allowance = storm_allowance(evidence, &samples[jump.index - 5..jump.index]);
    (jump.sigmas / (6.0 * allowance.sqrt())).min(jump.metres.abs() / 0.06)
}

fn strongest<'a>(evidence: &Evidence, jumps: impl Iterator<Item = &'a Jump>) -> Option<(&'a Jump, f64)> {
    jumps.map(|jump| (jump, strength(evidence, jump))).max_by(|one, other| one.1.total_cmp(&other.1))
}

fn spikes(evidence: &Evidence, jumps: &[Jump]) -> Option<Rival> {
    let spikes = || jumps.iter().filter(|jump| !jump.stays);
    let (largest, best) = strongest(evidence, spikes())?;
    let mut clear = spikes().filter(|jump| strength(evidence, jump) >= best.min(1.0)).map(|jump| jump.index);
    let first = clear.next()?;
    Some(Rival {
        fault: Fault::Spike,
        span: span_of(&evidence.samples, first, clear.next_back().unwrap_or(first)),
        strength: best,
        claim: format!("jumped by {:+.2} m and came straight back", largest.metres),
    })
}

fn offset(evidence: &Evidence, jumps: &[Jump]) -> Option<Rival> {
    let (step, strength) = strongest(evidence, jumps.iter().filter(|jump| jump.stays))?;
    Some(Rival {
        fault: Fault::Offset,
        span: span_of(&evidence.samples, step.index, evidence.samples.len() - 1),
        strength,
        claim: format!("stepped by {:+.2} m between two readings and stayed there", step.metres),
    })
}

/// A departure that is too large for too long.
fn drift(evidence: &Evidence) -> Option<Rival> {
    const HOURS: usize = 24;
    let newest = evidence.hours.iter().rev().take(HOURS).map(|hour| f64::from(hour.residual));
    let known: Vec<f64> = newest.filter(|residual| !residual.is_nan()).collect();
    let typical = median(known.iter().copied());
    // Hurricanes can hold water 1.5 m below the tide, or 3 m above it, for most of a day.
    let limit = if typical < 0.0 { 1.0 } else { 2.0 } * (8.0 * evidence.usual.residual).max(1.5);
    (known.len() > HOURS / 2 && evidence.usual.fitted_hours >= SETTLED_HOURS).then(|| Rival {
        fault: Fault::Drift,
        span: Span { from: evidence.hours_end - HOURS as Time * HOUR, to: evidence.hours_end },
        strength: typical.abs() / limit,
        claim: format!("stood {typical:+.2} m from the tide for a day"),
    })
}
