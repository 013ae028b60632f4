//! A residual that follows the tide: a wrong gain, a wrong clock or a clogged well.
//!
//! Hourly innovations are regressed on what each fault would add to them, for every onset in the last week at once.
//! Each hour is weighted down by its own roughness, so a storm counts for no more than a calm day.

use driftline_operators::domain::Fault;
use driftline_operators::time::{HOUR, Time};
use nalgebra::SVector;
use serde::{Deserialize, Serialize};

use super::{SETTLED_HOURS, Suspicion};
use crate::tide::YEAR_HOURS;
use crate::tide::average::Average;
use crate::tide::evidence::{Hour, Span};
use crate::tide::predictor::{LAGS, Lags, Learner, Predictor, push_newest};

/// The onsets that are tried, in hours ago.
const OLDEST: usize = 176;
const YOUNGEST: usize = 18;
const LOOK_EVERY_HOURS: u32 = 4;

/// What a gain, a clock and a clog must reach, in standard deviations.
const GAIN_SIGMAS: f32 = 3.6;
const CLOCK_SIGMAS: f32 = 5.8;
const CLOG_SIGMAS: f32 = 4.6;
/// A gale damps the tide for a day or two, and a wrong gain stays. So each e-fold by which a gain is younger than a
/// week costs it this many standard deviations.
const GAIN_AGE_SIGMAS: f32 = 1.5;
/// A clock jumps, where weather delays the tide by degrees. So it earns a share of the lead that its onset has over one
/// a few hours earlier, and over one half as old.
const EARLIER_HOURS: usize = 6;
const EARLIER_SHARE: f32 = 0.4;
const LATER_SHARE: f32 = 0.35;
/// Small and brief delays are the commonest in real tides. A clock earns this much for each e-fold of its size over a
/// typical one in hours, and loses this much for each e-fold by which it is younger than a settled one.
const CLOCK_SIZE_SIGMAS: f32 = 0.3;
const TYPICAL_LAG: f32 = 0.33;
const CLOCK_AGE_SIGMAS: f32 = 1.5;
const SETTLED_CLOCK_HOURS: f32 = 72.0;
/// How far a gauge's own scatter is trusted, as an exponent.
const OWN_SCATTER: f32 = 0.5;
/// What the sum of a clog's two statistics is worth.
const CLOG_SHARE: f32 = 0.7;
/// Real tides wander by less than this share of their size, and this many hours.
const LEAST_GAIN: f32 = 0.07;
const LEAST_LAG: f32 = 0.16;

/// The evidence that ends a fault.
const MENDED_NATS: f32 = 3.0;

/// The memory of what a sound gauge shows.
const BIAS_HOURS: f64 = 1200.0;
/// An hour is weighted by the roughness of about this many, and by this share of the usual roughness.
const RECENT_HOURS: f32 = 6.0;
const USUAL_SHARE: f32 = 0.2;
/// A larger innovation is a jump, and is clipped.
const BELIEVED_SIGMAS: f32 = 5.0;

// What a fault adds to the residual: the tide, the tide's fall, and for a clog the last innovation too.
const GAIN: usize = 0;
const LAG: usize = 1;
const SMOOTHING: usize = 2;

/// A regression on one shape, for each onset.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Regressions {
    products: SVector<f32, OLDEST>,
    squares: SVector<f32, OLDEST>,
    /// The mean square of the t statistic at a sound gauge.
    scatter: Average,
}

/// A slow regression of the innovations on one shape.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bias {
    product: Average,
    square: Average,
}

impl Bias {
    const NONE: Self = Self { product: Average::guess(0.0, 2000.0), square: Average::EMPTY };

    fn coefficient(&self) -> f32 {
        (self.product.mean / (self.square.mean + 1e-9)) as f32
    }

    fn learn(&mut self, shape: f32, miss: f32, weight: f32, memory_hours: f64) {
        self.product.add(f64::from(weight * miss * shape), 1.0, memory_hours);
        self.square.add(f64::from(weight * shape * shape), 1.0, memory_hours);
    }
}

impl Regressions {
    /// `young` is the shape for the onsets that the predictor still remembers, and `steady` for the rest.
    fn push(&mut self, young: &Lags, steady: f32, miss: f32, weight: f32) {
        let (products, squares) = (self.products.as_mut_slice(), self.squares.as_mut_slice());
        for sums in [&mut *products, &mut *squares] {
            sums.copy_within(..OLDEST - 1, 1);
            sums[0] = 0.0;
        }
        for (age, shape) in young.iter().enumerate() {
            products[age] += weight * miss * shape;
            squares[age] += weight * shape * shape;
        }
        products[LAGS + 1..].iter_mut().for_each(|sum| *sum += weight * miss * steady);
        squares[LAGS + 1..].iter_mut().for_each(|sum| *sum += weight * steady * steady);
    }

    fn spread(&self) -> f32 {
        (self.scatter.root() as f32).max(0.7).powf(OWN_SCATTER)
    }

    fn sigmas(&self) -> SVector<f32, OLDEST> {
        let variance = self.spread().powi(2);
        self.products.zip_map(&self.squares, |product, square| product / (square * variance + 1e-9).sqrt())
    }

    fn coefficient(&self, age: usize) -> f32 {
        self.products[age] / (self.squares[age] + 1e-9)
    }
}

/// One hour, with what was foreseeable taken out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Whitened {
    /// The innovation in metres.
    pub miss: f32,
    /// Its mean over many hours is the share by which the tide is larger than predicted.
    pub gain_evidence: f32,
    /// The tide's energy against its usual, which tells springs from neaps.
    pub tide_share: f32,
}

/// A fault under way.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Ongoing {
    shape: usize,
    coefficient: f32,
    mended_nats: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TideMatch {
    learner: Learner,
    /// The last hour's residual, tide and fall, and their changes.
    last: Option<[f32; 3]>,
    changes: [Lags; 3],
    /// The tide and its fall themselves, which a fault adds all at once at its onset.
    shapes: [Lags; 2],
    usual: Average,
    /// The tide's mean square over a year and over a day.
    tide_energy: Average,
    recent_energy: Average,
    /// What a sound gauge shows of the tide, of its fall, and of a tide that grows at springs. Seasons and friction
    /// change the tide in ways that the constituents catch only in part.
    biases: [Bias; 3],
    recent_square: f32,
    last_miss: f32,
    regressions: [Regressions; 3],
    hours_seen: u32,
    /// After a repair, the predictor remembers the fault for this many more hours.
    blind_hours: usize,
    ongoing: Option<Ongoing>,
    pub latest: Option<Suspicion>,
}

impl TideMatch {
    pub fn new() -> Self {
        let empty =
            Regressions { products: SVector::zeros(), squares: SVector::zeros(), scatter: Average::guess(1.0, 2000.0) };
        Self {
            learner: Learner::new(),
            last: None,
            changes: [Lags::zeros(); _],
            shapes: [Lags::zeros(); _],
            usual: Average::guess(0.01, 3.0),
            tide_energy: Average::EMPTY,
            recent_energy: Average::EMPTY,
            biases: [Bias::NONE; _],
            recent_square: 0.01,
            last_miss: 0.0,
            regressions: [empty.clone(), empty.clone(), empty],
            hours_seen: 0,
            blind_hours: 0,
            ongoing: None,

            latest: None,
        }
    }

    pub fn predictor(&self) -> &Predictor {
        &self.learner.predictor
    }

    /// The usual size of an hourly innovation, in metres.
    pub fn usual(&self) -> f64 {
        self.usual.root().max(1e-3)
    }

    pub fn is_settled(&self) -> bool {
        f64::from(self.hours_seen) >= SETTLED_HOURS
    }

    pub fn fault(&self) -> Option<Fault> {
        self.ongoing.and(self.latest).map(|latest| latest.fault)
    }

    /// Takes each hour and its end. Returns `None` if the hour, or the one before it, was missing or broken.
    pub fn push(&mut self, hour: &Hour, end: Time, learning: bool) -> Option<Whitened> {
        let (filter, usual) = (self.predictor().filter, self.usual() as f32);
        // False for NaN too.
        let now = (hour.broken == 0.0).then_some([hour.residual, hour.tide, -hour.rise]);
        let pair = std::mem::replace(&mut self.last, now).zip(now);
        let [miss, steady @ ..]: [f32; 3] = std::array::from_fn(|series| {
            let changes = &mut self.changes[series];
            push_newest(changes, pair.map_or(0.0, |(last, now)| now[series] - last[series]));
            let innovation = filter.dot(changes);
            // An unknown change is taken to be as foretold.
            changes[0] -= if pair.is_none() { innovation } else { 0.0 };
            if pair.is_none() { 0.0 } else { innovation }
        });
        // A step or a spike must not echo through the next day's innovations.
        let limit = BELIEVED_SIGMAS * self.recent_square.sqrt().max(usual);
        self.changes[0][0] -= miss - miss.clamp(-limit, limit);
        let miss = miss.clamp(-limit, limit);

        self.recent_square += if pair.is_some() { (miss * miss - self.recent_square) / RECENT_HOURS } else { 0.0 };
        let weight = if pair.is_some() { 1.0 / (self.recent_square + USUAL_SHARE * usual * usual) } else { 0.0 };
        self.blind_hours = self.blind_hours.saturating_sub(1);
        let springs = (self.recent_energy.mean / (self.tide_energy.mean + 1e-9)).sqrt().min(3.0) as f32 - 1.0;
        let biased = [steady[GAIN], steady[LAG], steady[GAIN] * springs];
        let unbiased =
            miss - self.biases.iter().zip(biased).map(|(bias, shape)| bias.coefficient() * shape).sum::<f32>();
        let seen = if self.blind_hours > 0 { 0.0 } else { weight };
        for shape in [GAIN, LAG] {
            push_newest(&mut self.shapes[shape], now.map_or(0.0, |now| now[shape + 1]));
            let mut since_onset = 0.0;
            let young = filter.zip_zip_map(&self.shapes[shape], &self.changes[shape + 1], |weight, level, change| {
                let innovation = since_onset + weight * level;
                since_onset += weight * change;
                innovation
            });
            self.regressions[shape].push(&young, steady[shape], unbiased, seen);
        }
        let last_miss = std::mem::replace(&mut self.last_miss, miss);
        self.regressions[SMOOTHING].push(&Lags::repeat(last_miss), last_miss, miss, seen);

        self.follow(steady, unbiased, weight, end);
        self.hours_seen = self.hours_seen.wrapping_add(1);
        if self.hours_seen.is_multiple_of(LOOK_EVERY_HOURS) {
            self.look(end, learning);
        }
        pair?;
        let energy = f64::from(hour.tide).powi(2);
        self.recent_energy.add(energy, 1.0, 24.0);
        if learning {
            self.learner.learn(self.changes[0][0]);
            self.usual.add_square(miss.into(), 1.0, YEAR_HOURS);
            self.tide_energy.add(energy, 1.0, YEAR_HOURS);
            for ((bias, shape), memory) in self.biases.iter_mut().zip(biased).zip([BIAS_HOURS, BIAS_HOURS, YEAR_HOURS])
            {
                // A young fit's errors say nothing about those to come.
                let left = if f64::from(self.hours_seen) < 3.0 * SETTLED_HOURS {
                    0.0
                } else {
                    unbiased + bias.coefficient() * shape
                };
                bias.learn(shape, left, weight, memory);
            }
        }
        let gain_evidence = weight * miss * steady[GAIN] / (self.biases[GAIN].square.mean as f32 + 1e-9);
        Some(Whitened { miss, gain_evidence, tide_share: (energy / (self.tide_energy.mean + 1e-9)) as f32 })
    }

    /// Extends a fault while the hours bear it out, and ends it once they are against it.
    fn follow(&mut self, steady: [f32; 2], miss: f32, weight: f32, end: Time) {
        let (Some(ongoing), Some(latest)) = (&mut self.ongoing, &mut self.latest) else { return };

        let expected = ongoing.coefficient * steady[ongoing.shape];
        ongoing.mended_nats = (ongoing.mended_nats + weight * expected * (expected / 2.0 - miss)).max(0.0);
        if ongoing.mended_nats == 0.0 {
            latest.span.to = end;
        } else if ongoing.mended_nats > MENDED_NATS * self.regressions[ongoing.shape].spread().powi(2) {
            (self.ongoing, self.blind_hours) = (None, LAGS);
            for regressions in &mut self.regressions {
                regressions.products.fill(0.0);
                regressions.squares.fill(0.0);
            }
        }
    }

    fn look(&mut self, end: Time, learning: bool) {
        let sigmas = self.regressions.each_ref().map(Regressions::sigmas);
        if learning && self.regressions[GAIN].squares[OLDEST - 1] > self.regressions[GAIN].squares[OLDEST / 2] {
            for (regressions, sigmas) in self.regressions.iter_mut().zip(&sigmas) {
                // Clipped hard, because a fault feeds this for days before it is found.
                let plain = sigmas[OLDEST / 2].clamp(-2.5, 2.5) * regressions.spread();
                regressions.scatter.add(f64::from(plain * plain), LOOK_EVERY_HOURS.into(), 2.0 * YEAR_HOURS);
            }
        }
        if !self.is_settled() {
            return;
        }

        // A clog both delays and smooths, and neither alone is a clog.
        let clog = sigmas[LAG]
            .zip_map(&sigmas[SMOOTHING], |lag, smooth| (CLOG_SHARE * (lag + smooth)).min(2.0 * lag).max(0.0));
        let cases = [(Fault::Gain, GAIN, &sigmas[GAIN]), (Fault::Clock, LAG, &sigmas[LAG]), (Fault::Clog, LAG, &clog)];
        // A young fit is less sure of the tide.
        let youth = 1.0 + 100.0 / self.hours_seen as f32;

        let judged = cases.map(|(fault, shape, sigmas)| {
            let age = YOUNGEST + sigmas.rows(YOUNGEST, OLDEST - YOUNGEST).iamax();
            let coefficient = self.regressions[shape].coefficient(age);
            let size = coefficient.abs() / [LEAST_GAIN, LEAST_LAG][shape];
            let share = share_of_bar(fault, sigmas, age, coefficient) / youth;
            (fault, age, Ongoing { shape, coefficient, mended_nats: 0.0 }, share.max(0.0).min(size).powi(2))
        });
        let best = judged.into_iter().max_by(|one, other| one.3.total_cmp(&other.3));
        let (fault, age, found, strength) = best.expect("there are three cases");

        let span = Span { from: end - (age + 1) as Time * HOUR, to: end };
        let metres = found.coefficient.abs() * self.shapes[found.shape].norm() / (LAGS as f32).sqrt();
        let case = Suspicion { fault, span, metres: metres.into(), strength: strength.into() };
        if self.ongoing.is_none_or(|ongoing| ongoing.mended_nats == 0.0) && strength > 0.5 {
            case.record(&mut self.latest);
            self.ongoing = (strength >= 1.0).then_some(found).or(self.ongoing);
        }
        self.ongoing.take_if(|_| strength < 0.5);
    }
}

/// The evidence for a fault that began `age` hours ago, as a share of what it must reach. `sigmas` is by onset.
fn share_of_bar(fault: Fault, sigmas: &SVector<f32, OLDEST>, age: usize, coefficient: f32) -> f32 {
    let peak = sigmas[age].abs();
    let lead_over = |other: usize| peak - sigmas[other.min(OLDEST - 1)] * sigmas[age].signum();
    match fault {
        Fault::Gain => (peak + GAIN_AGE_SIGMAS * (age as f32 / OLDEST as f32).ln()) / GAIN_SIGMAS,
        Fault::Clock => {
            let suddenness = EARLIER_SHARE * lead_over(age + EARLIER_HOURS) + LATER_SHARE * lead_over(age / 2);
            let size = CLOCK_SIZE_SIGMAS * (coefficient.abs() / TYPICAL_LAG).clamp(0.1, 4.0).ln();
            let youth = CLOCK_AGE_SIGMAS * (SETTLED_CLOCK_HOURS / age as f32).max(1.0).ln();
            (peak + suddenness + size - youth) / CLOCK_SIGMAS
        }
        _ => peak / CLOG_SIGMAS,
    }
}
