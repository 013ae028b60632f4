//! Ways in which a broken gauge could have made the episode.

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};

use super::distortion::Distortion;
use super::median;
use crate::tide::evidence::{Evidence, Sample, Span};
use crate::tide::hours;
use crate::tide::screen::{CERTAIN, RANGE_METRES, SETTLED_HOURS, Suspicion};

#[derive(Clone, Debug)]
pub struct Rival {
    pub fault: Fault,
    pub span: Span,
    /// How far its test was passed: under 1 it failed.
    pub strength: f64,
    /// Completes "The gauge …".
    pub claim: String,
    error: Error,
}

/// What a fault adds to the level.
#[derive(Clone, Debug)]
enum Error {
    /// The readings say nothing about the water.
    Unknown,
    Steady(f64),
    /// For each hour of the evidence.
    Hourly(Vec<f32>),
}

impl Rival {
    /// In metres, for the hour that ends at `end`, this many before the newest. NaN if it is unknown.
    pub fn error(&self, hours_ago: usize, end: Time) -> f64 {
        let is_inside = end >= self.span.from && end.saturating_sub(HOUR) < self.span.to;
        match &self.error {
            // A drift was already there when it grew large enough to report.
            Error::Steady(metres) if is_inside || self.fault == Fault::Drift => *metres,
            Error::Unknown if is_inside => f64::NAN,
            Error::Hourly(errors) if is_inside => errors.iter().nth_back(hours_ago).map_or(0.0, |it| f64::from(*it)),
            _ => 0.0,
        }
    }
}

/// The best case for each kind of fault in the readings from `since` on. Earlier kinds can pass for later ones.
pub fn rivals(evidence: &Evidence, since: Time) -> Vec<Rival> {
    let first = evidence.samples.partition_point(|sample| sample.time < since);
    let current = evidence.suspicions.iter().filter(|suspicion| suspicion.span.to >= since);
    let mut rivals: Vec<Rival> = current.map(|suspicion| suspected(evidence, suspicion)).collect();
    if let Some(gross) = out_of_range(evidence, first).or_else(|| lurch(evidence, first)) {
        rivals.insert(rivals.partition_point(|rival| rival.fault == Fault::Flatline), gross);
    }
    rivals.extend(stranded(evidence));
    rivals
}

fn span_of(samples: &[Sample], first: usize, last: usize) -> Span {
    Span { from: samples[first].time, to: samples[last].time }
}

pub fn residual(evidence: &Evidence, sample: &Sample) -> f64 {
    sample.detided() - evidence.usual.mean_level
}

fn suspected(evidence: &Evidence, suspicion: &Suspicion) -> Rival {
    let Suspicion { mut fault, span, metres, strength } = *suspicion;
    let lasted = hours(span.to) - hours(span.from);
    let mut error = match fault {
        Fault::Offset | Fault::Drift => Error::Steady(metres),
        Fault::Noise => Error::Steady(0.0),
        _ => Error::Unknown,
    };
    let claim = match fault {
        Fault::Flatline => format!("stayed at {metres:.2} m for {lasted:.1} h while the water should have moved"),
        Fault::Range => format!("read {:.1} m below the tide for hours, more than any wind could drain", -metres),
        Fault::Spike => format!("jumped by {metres:+.2} m and came straight back"),
        Fault::Offset => format!("stepped by {metres:+.2} m between two readings and stayed there"),
        Fault::Noise => format!("scattered by {metres:.3} m at random from one reading to the next"),
        Fault::Drift => format!("crept {metres:+.2} m from the season's mean level at a steady rate over weeks"),
        Fault::Replay => "repeated its earlier readings".to_owned(),
        Fault::Gain | Fault::Clock | Fault::Clog => {
            let (distortion, errors) = Distortion::best(evidence, span);
            (fault, error) = (distortion.fault(), Error::Hourly(errors));
            format!("{distortion} for {lasted:.0} h")
        }
    };
    Rival { fault, span, strength, claim, error }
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
        error: Error::Unknown,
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
        error: Error::Unknown,
    })
}

/// A departure that is too large for too long.
fn stranded(evidence: &Evidence) -> Option<Rival> {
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
        error: Error::Unknown,
    })
}
