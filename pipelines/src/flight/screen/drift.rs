//! Finds fixes that part slowly from the path that the reported velocity gives: a drag-off, or a false velocity.
//!
//! Sound feeds part from it too. Their timing jitters, their velocity trails their position by up to a few seconds,
//! which shows in every turn, and some round it down. The lag and the bias are learnt for each aircraft.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use driftline_operators::stored::rows;
use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::hop::Hop;
use super::jumps::Found;
use crate::flight::evidence::Sign;

/// Fixes are averaged over so many seconds, which makes feeds of any rate alike.
const KNOT_SECONDS: f64 = 9.5;
const KNOTS: usize = 19;
/// In knots.
const SPANS: [usize; 6] = [4, 6, 8, 11, 14, 18];
/// In seconds: the doubt about an aircraft's lag before its first turn, and after many.
const LAG_DOUBT: (f64, f64) = (3.5, 0.7);
/// A change of velocity of this size, in m/s, halves the first.
const TELLING_LEVER: f64 = 15.0;
/// The bias is a mean over up to so many seconds, and a drift must be so many times as fast.
const BIAS_SECONDS: f64 = 900.0;
const BIASES: f64 = 2.0;
/// An erratic clock may slip again every so many seconds.
const SLIP_SECONDS: f64 = 60.0;

/// What one axis may be off by.
pub struct Tolerance {
    /// At any time: metres, and the distance covered in so many seconds.
    pub jitter: (f64, f64),
    /// For each second: metres, and a share of the distance covered.
    pub rate: (f64, f64),
}

/// Sums since the path began.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Knot {
    seconds: f64,
    error: f64,
    lever: f64,
    variance: f32,
    /// As they were known then, before any drift that followed could teach them wrongly.
    lag: f32,
    lag_doubt: f32,
    bias: f32,
    speed: f32,
    slip: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// Seconds, error and lever: up to the latest fix, and summed over the fixes of the knot under way.
    totals: [f64; 3],
    sums: [f64; 3],
    count: f64,
    closed_at: f64,
    variance: f64,
    #[serde(with = "rows")]
    knots: VecDeque<Knot>,
    /// The weighted sum of the lags that turns have shown, and the sum of the weights.
    lag_fit: [f64; 2],
    bias: f64,
    watched: f64,
    /// Its start and its rate.
    found: Option<(Time, f64)>,
}

impl Drift {
    /// For when the path is lost. The lag and the bias belong to the aircraft.
    pub fn restart(&mut self) {
        *self = Self { lag_fit: self.lag_fit, bias: self.bias, watched: self.watched, ..Self::default() };
    }

    pub fn push(&mut self, hop: Hop, tolerance: &Tolerance) -> Option<Found> {
        for ((total, sum), part) in self.totals.iter_mut().zip(&mut self.sums).zip([hop.seconds, hop.error, hop.lever])
        {
            *total += part;
            *sum += *total;
        }
        self.count += 1.0;
        self.variance += hop.doubt * hop.doubt;
        if self.totals[0] - self.closed_at >= KNOT_SECONDS {
            self.close_knot(hop);
            self.judge(hop, tolerance);
        }
        self.found.map(|(since, rate)| (Sign::Drift, since, rate))
    }

    fn close_knot(&mut self, hop: Hop) {
        let [seconds, error, lever] = std::mem::take(&mut self.sums).map(|sum| sum / self.count);
        (self.count, self.closed_at) = (0.0, self.totals[0]);
        let weight = self.lag_fit[1] + TELLING_LEVER * TELLING_LEVER;
        let lag = self.lag_fit[0] / weight;
        if let Some(last) = self.knots.back().filter(|_| self.found.is_none()) {
            let (seconds, error, lever) = (seconds - last.seconds, error - last.error, lever - last.lever);
            // No one knot may outweigh the rest: it may hold a velocity that came late.
            if (error / lever).abs() < 2.0 * LAG_DOUBT.0 {
                let weight = lever.abs().min(2.0 * TELLING_LEVER).powi(2);
                let seen = (error / lever).clamp(-LAG_DOUBT.0, LAG_DOUBT.0);
                self.lag_fit = [self.lag_fit[0] + seen * weight, self.lag_fit[1] + weight];
            }
            self.watched = (self.watched + seconds).min(BIAS_SECONDS);
            self.bias += (error - lag * lever - self.bias * seconds) / self.watched;
        }
        if self.knots.len() == KNOTS {
            self.knots.pop_front();
        }
        let lag_doubt = LAG_DOUBT.1 + 0.3 * lag.abs() + LAG_DOUBT.0 * TELLING_LEVER * TELLING_LEVER / weight;
        // Until an aircraft has been watched for a while, its bias may be large.
        let bias = BIASES * self.bias.abs() + 20.0 / (1.0 + (self.watched / 20.0).powi(2));
        let [variance, lag, lag_doubt, bias, speed, slip] =
            [self.variance, lag, lag_doubt, bias, hop.speed, hop.slip].map(|value| value as f32);
        self.knots.reserve_exact(KNOTS - self.knots.len());
        self.knots.push_back(Knot { seconds, error, lever, variance, lag, lag_doubt, bias, speed, slip });
    }

    fn judge(&mut self, hop: Hop, tolerance: &Tolerance) {
        let last = self.knots.len() - 1;
        let (knots, newest) = (&self.knots, self.knots[last]);
        let parted = |from: Knot, lag: f32| newest.error - from.error - f64::from(lag) * (newest.lever - from.lever);
        if let Some((since, rate)) = self.found {
            let from = knots[last.saturating_sub(4)];
            let lately = parted(from, from.lag) / (newest.seconds - from.seconds);
            self.found = Some((since, rate + 0.2 * (lately - rate)));
            if lately / rate < 0.4 || lately.abs() < tolerance.rate.0 + tolerance.rate.1 * f64::from(newest.speed) {
                self.restart();
            }
            return;
        }
        self.found = SPANS
            .iter()
            .filter(|span| **span <= last && **span as f64 * KNOT_SECONDS > 2.5 * hop.stale)
            .find_map(|span| {
                let from = knots[last - span];
                let (size, seconds) = (parted(from, from.lag), newest.seconds - from.seconds);
                let speed = f64::from(from.speed.max(newest.speed));
                let allowed = tolerance.jitter.0
                    + tolerance.jitter.1 * speed
                    + (tolerance.rate.0 + tolerance.rate.1 * speed + f64::from(from.bias)) * seconds
                    + f64::from(from.lag_doubt) * (newest.lever - from.lever).abs()
                    + f64::from(newest.variance - from.variance).sqrt()
                    + f64::from(from.slip) * (1.0 + seconds / SLIP_SECONDS);
                if size.abs() <= allowed {
                    return None;
                }
                // A slip of the receiver's clock comes all at once, and so does a stale fix at either end.
                let left = |at: usize| parted(knots[at], from.lag) / size;
                if (last - span..last - 1)
                    .any(|at| left(at) - left(at + 2) > 0.75 || (left(at) - left(at + 1)).abs() > 0.45)
                    || left(last - 1) > 0.45
                {
                    return None;
                }
                // It began where the way since is longest for the time since.
                let merit = |at: &usize| left(*at) - 0.6 * (newest.seconds - knots[*at].seconds) / seconds;
                let start = knots[(last - span..last).max_by(|a, b| merit(a).total_cmp(&merit(b)))?];
                let since = hop.time - ((self.totals[0] - start.seconds) * SECOND as f64) as Time;
                Some((since, parted(start, from.lag) / (newest.seconds - start.seconds)))
            });
    }
}
