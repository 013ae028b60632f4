//! Names a distorted tide, by putting the predicted tide through each kind of broken gauge.

use std::fmt;

use driftline_operators::domain::Fault;

use crate::tide::evidence::{Evidence, Hour, Span};
use crate::tide::hours;
use crate::tide::screen::water_cost;

/// The correlation that a clog leaves between successive hourly innovations.
const CLOG_MEMORY: f32 = 0.45;
/// The weight of that beside the fit of the tide, and the evidence that a clog needs to beat a plain delay.
const MEMORY_WEIGHT: f32 = 0.5;
const CLOG_NATS: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distortion {
    /// The factor on the tide.
    Gain(f32),
    /// Hours late.
    Clock(f32),
    /// A well's time constant in hours.
    Clog(f32),
}

impl Distortion {
    /// The one that leaves the likeliest water, if it held over `span`, and what it added to each hour.
    pub fn best(evidence: &Evidence, span: Span) -> (Self, Vec<f32>) {
        let ago = |time| (hours(evidence.hours_end) - hours(time)).max(0.0) as usize;
        let all = Vec::from(evidence.hours.clone());
        let record = &all[..all.len().saturating_sub(ago(span.to))];
        let onset = all.len().saturating_sub(ago(span.from)).min(record.len());

        let steps = |count: i16, step: f32| (-count..=count).filter(|n| *n != 0).map(move |n| f32::from(n) * step);
        let gains = steps(18, 0.05).map(|change| Self::Gain(1.0 + change));
        let clocks = steps(18, 1.0 / 6.0).map(Self::Clock);
        let clogs = (0..16).map(|n| Self::Clog(0.25 * 1.25f32.powi(n)));
        let costs = gains.chain(clocks).chain(clogs).map(|tried| (tried, tried.cost(evidence, record, onset)));
        let (best, _) = costs.min_by(|one, other| one.1.total_cmp(&other.1)).expect("some are tried");
        (best, best.errors(&all, onset))
    }

    pub fn fault(self) -> Fault {
        match self {
            Self::Gain(_) => Fault::Gain,
            Self::Clock(_) => Fault::Clock,
            Self::Clog(_) => Fault::Clog,
        }
    }

    /// What it adds to each hour's level, from `onset` on.
    fn errors(self, record: &[Hour], onset: usize) -> Vec<f32> {
        let mut well = f32::NAN;
        let error = |(index, hour): (usize, &Hour)| {
            let shown = match self {
                _ if index < onset => hour.tide,
                Self::Gain(factor) => factor * hour.tide,
                Self::Clock(late) => tide_at(record, index as f32 - late),
                Self::Clog(lag) => follow(record, index, lag, &mut well),
            };
            Some(shown - hour.tide).filter(|error| !error.is_nan()).unwrap_or(0.0)
        };
        record.iter().enumerate().map(error).collect()
    }

    fn cost(self, evidence: &Evidence, record: &[Hour], onset: usize) -> f32 {
        let mend = |(hour, error): (&Hour, f32)| if hour.broken == 0.0 { hour.residual - error } else { f32::NAN };
        let mended: Vec<f32> = record.iter().zip(self.errors(record, onset)).map(mend).collect();
        let changes: Vec<f32> = mended
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .map(|step| if step.is_nan() { 0.0 } else { step })
            .collect();
        let usual = evidence.usual.hourly_innovation as f32;
        let mut innovations = evidence.usual.hourly_predictor.innovations(&changes, 0);
        innovations.iter_mut().for_each(|miss| *miss /= usual);
        let first = onset.saturating_sub(1).min(innovations.len());

        let Self::Clog(_) = self else { return water_cost(&innovations, first) };
        let during = &innovations[first..];
        let agreement: f32 = during.windows(2).map(|pair| (pair[0] * pair[1]).signum()).sum();
        // The mean product of signs is about two thirds of the correlation.
        let smoothing = CLOG_MEMORY * (1.5 * agreement - CLOG_MEMORY / 2.0 * during.len() as f32);
        water_cost(&innovations, first) - MEMORY_WEIGHT * smoothing + CLOG_NATS
    }
}

/// The tide between hours, by cubic Hermite interpolation. Beyond either end it is a turning wave.
fn tide_at(record: &[Hour], position: f32) -> f32 {
    let index = (position.max(0.0) as usize).min(record.len() - 1);
    let (from, part) = (record[index], position - index as f32);
    let Some(to) = record.get(index + 1).filter(|_| part >= 0.0) else {
        const SPEED: f32 = 0.5;
        return from.tide * (SPEED * part).cos() + from.rise / SPEED * (SPEED * part).sin();
    };
    let bend = (1.0 - part) * (from.rise - (to.tide - from.tide)) - part * (to.rise - (to.tide - from.tide));
    from.tide + part * (to.tide - from.tide) + part * (1.0 - part) * bend
}

/// Moves `well` through the hour that ends at `index`, as it follows the tide with a first-order lag.
fn follow(record: &[Hour], index: usize, lag: f32, well: &mut f32) -> f32 {
    const STEPS: u8 = 4;
    let closed = 1.0 - (-1.0 / (lag * f32::from(STEPS))).exp();
    for step in 0..STEPS {
        let sea = tide_at(record, index as f32 - 1.0 + (f32::from(step) + 0.5) / f32::from(STEPS));
        *well = if well.is_nan() { sea } else { *well + closed * (sea - *well) };
    }
    *well
}

impl fmt::Display for Distortion {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Gain(factor) => write!(out, "showed the tide at {:.0}% of its size", 100.0 * factor),
            Self::Clock(late) if late < 0.0 => write!(out, "showed the tide {:.0} min early", -60.0 * late),
            Self::Clock(late) => write!(out, "showed the tide {:.0} min late", 60.0 * late),
            Self::Clog(lag) => write!(out, "followed the sea sluggishly, with a lag of {:.0} min,", 60.0 * lag),
        }
    }
}
