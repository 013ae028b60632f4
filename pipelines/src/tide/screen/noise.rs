//! White noise on top of the water.
//!
//! Storms make readings rough too, but in bursts, and with the water's own spectrum. Noise is steady and has no memory.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

use super::Suspicion;
use super::habit::Habit;
use super::motion::{Motion, Recent};
use super::volatility::water_cost;
use crate::tide::evidence::{Sample, Span};
use crate::tide::hours;
use crate::tide::predictor::LAGS;

/// Readings this many times rougher than usual get a closer look.
const ROUGH: f64 = 1.3;
/// The numbers of newest readings that are tried, and the readings before them that say how rough the water was.
const WINDOWS: [usize; 10] = [16, 20, 23, 32, 48, 64, 90, 128, 170, 230];
const CONTEXT: usize = 24;
const FULL_READINGS: f32 = 24.0;
const SHORTEST: Time = 12 * HOUR;

/// The median change over the root mean square, which is 0.67 for Gaussian noise.
const LEAST_EVENNESS: f32 = 0.45;
/// Noise itself makes no spike this many times its size.
const ECHO_RATIO: f64 = 3.5;
const RINGING_LAGS: usize = 4;
const NOISE_NATS: f32 = 14.0;
/// The evidence that is worth one unit of strength.
const UNIT_NATS: f32 = 10.0;
/// The evidence in each e-fold of the innovations' variance, and the weight of the evidence that the water is ringing.
const ROUGHNESS_NATS: f32 = 1.0;
const RINGING_WEIGHT: f32 = 0.3;
/// A tsunami read every six minutes is as white as any noise, so scatter this large is never blamed on the gauge.
const WAVE_METRES: f64 = 0.25;
const TYPICAL_NOISE_METRES: f32 = 0.03;
const NOISE_SIZE_NATS: f32 = 1.0;
const LEAST_NOISE_METRES: f32 = 0.012;
/// Against the usual error in filling one reading in from its neighbours.
const LEAST_NOISE_RATIO: f32 = 1.1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Noise {
    /// Until the next look.
    wait: Time,
    /// While the gauge is noisy, the agitation below which it no longer is.
    noisy_above: Option<f64>,
    /// Set for the rest of a rough spell that may be a tsunami, as it takes days to die down.
    has_waves: bool,
    habit: Habit,
    pub latest: Option<Suspicion>,
}

impl Noise {
    pub fn is_noisy(&self) -> bool {
        self.noisy_above.is_some()
    }

    /// Call as each sample is added. Samples up to `after` are not examined.
    pub fn push(
        &mut self,
        samples: &VecDeque<Sample>,
        motion: &Motion,
        cadence: Time,
        after: Time,
        spikes: Option<Suspicion>,
    ) {
        let agitation = motion.agitation();
        self.noisy_above.take_if(|least| agitation < *least || self.latest.is_some_and(|it| it.span.to < after));
        self.wait = (self.wait - cadence).max(0);
        self.has_waves &= agitation > ROUGH;
        if self.wait == 0 && agitation > ROUGH && !self.has_waves {
            self.wait = 2 * HOUR;
            let fits = |count: &usize| *count + CONTEXT <= samples.len() && hours(cadence) * *count as f64 <= 25.0;
            let long_enough = |count: &usize| *count as Time * cadence >= SHORTEST || *count == WINDOWS[9];
            let windows = WINDOWS
                .into_iter()
                .filter(fits)
                .filter(long_enough)
                .filter(|count| samples[samples.len() - count].time > after);
            let cases = windows.filter_map(|count| examine(samples, count, motion));
            // Spikes far larger than the noise leave an echo in the innovations that passes for it.
            let is_echo = |noise: &Suspicion, spikes: Suspicion| {
                let reaches = spikes.span.to.saturating_add(LAGS as Time * cadence) >= noise.span.from;
                reaches && spikes.strength >= 1.0 && spikes.metres.abs() > (ECHO_RATIO * noise.metres).min(1.0)
            };
            let cases = cases.filter(|noise| !spikes.is_some_and(|spikes| is_echo(noise, spikes)));
            if let Some(mut found) = cases.max_by(|one, other| one.strength.total_cmp(&other.strength)) {
                self.has_waves = found.metres > WAVE_METRES;
                if self.has_waves {
                    return;
                }
                found.strength = self.habit.discount(found.span.to, found.strength);
                found.record(&mut self.latest);
                if found.strength >= 1.0 {
                    self.noisy_above = Some((0.65 * agitation).max(ROUGH));
                }
            }
        }
    }
}

fn examine(samples: &VecDeque<Sample>, count: usize, motion: &Motion) -> Option<Suspicion> {
    let (recent, predictor, usual) =
        (Recent::without_leaps(samples, count + CONTEXT), motion.predictor(), motion.usual() as f32);
    let (scaled, window) = (recent.scaled_innovations(predictor), &recent.samples[CONTEXT..]);
    let mean_square = |part: &[f32]| part.iter().map(|miss| miss * miss).sum::<f32>() / part.len() as f32;
    let whole = mean_square(&scaled[CONTEXT..]);
    // Every third must be rough, or a burst of spikes would pass.
    let steady = scaled[CONTEXT..].chunks(count.div_ceil(3)).all(|third| mean_square(third) > 0.15 * whole);
    if whole < 1.0 + LEAST_NOISE_RATIO * LEAST_NOISE_RATIO || !steady {
        return None;
    }

    // Noise touches every reading, and spikes only some.
    let mut changes: Vec<f32> =
        window.windows(2).map(|pair| (pair[1].detided() - pair[0].detided()).abs() as f32).collect();
    let least = LEAST_EVENNESS * mean_square(&changes).sqrt();
    if *changes.select_nth_unstable_by(count / 2, f32::total_cmp).1 < least {
        return None;
    }

    let variance = (whole - 1.0) / predictor.spike_trace().norm_squared();
    // Most of the movement would be left over: the leaps that were taken out are waves.
    if mean_square(&changes) > 6.0 * (1.0 + 2.0 * variance) * usual * usual {
        return None;
    }
    let (noisy, noisy_variance) = predictor.with_noise(variance);
    let spread = |sample: &Sample| ((noisy_variance - 1.0).max(0.0) * usual * usual + sample.roughness.powi(2)).sqrt();
    let misses = recent.innovations(&noisy, CONTEXT);
    let white: Vec<f32> = misses.iter().zip(window).map(|(miss, sample)| miss / spread(sample)).collect();
    let cost = |(miss, sample): (&f32, &Sample)| (spread(sample) / sample.roughness).ln() + miss * miss / 2.0;
    let as_noise: f32 = white.iter().zip(window).map(cost).sum();
    let ringing = ringing_nats(&white);

    // Close readings repeat what the predictor gets wrong, so each counts for less.
    let nats = (water_cost(&scaled, CONTEXT) - as_noise - RINGING_WEIGHT * ringing)
        * (FULL_READINGS / count as f32).sqrt().min(1.0);
    let metres = usual * variance.sqrt();
    let size_nats = NOISE_SIZE_NATS * (metres / TYPICAL_NOISE_METRES).min(3.0).ln() + ROUGHNESS_NATS * whole.ln();
    let strength = (1.0 + (nats + size_nats - NOISE_NATS) / UNIT_NATS).min((metres / LEAST_NOISE_METRES).powi(2));
    let span = Span { from: window[0].time, to: window[count - 1].time };
    Some(Suspicion { fault: Fault::Noise, span, metres: metres.into(), strength: strength.max(0.0).into() })
}

/// The evidence that each value follows from the few before it, as in a seiche or a tsunami.
fn ringing_nats(values: &[f32]) -> f32 {
    let product = |lag: usize| values.iter().zip(&values[lag..]).map(|(one, other)| one * other).sum::<f32>();
    let whole = product(0) + 1e-9;
    (1..=RINGING_LAGS).map(|lag| (product(lag) / whole).powi(2)).sum::<f32>() * values.len() as f32 / 2.0
}
