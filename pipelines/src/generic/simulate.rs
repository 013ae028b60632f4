//! Sound machines of no particular kind: channels that mix noise, wander, cycles and switching, partly in common.

use std::f64::consts::TAU;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// Causes that several channels may follow.
const SHARED_SOURCES: usize = 3;

/// A series of about unit size.
#[derive(Clone, Debug)]
enum Source {
    /// Noise through two equal lags, or through one.
    Wander {
        keep: f64,
        is_smooth: bool,
        state: [f64; 2],
    },
    Cycle {
        period: f64,
        overtone: f64,
        jitter: f64,
        phase: f64,
    },
    /// On and off, for random times around their means.
    Switch {
        means: [f64; 2],
        is_on: bool,
        left: f64,
    },
}

fn between(rng: &mut impl Rng, low: f64, high: f64) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}

impl Source {
    fn new(rng: &mut impl Rng) -> Self {
        match rng.random_range(0..10) {
            0..6 => {
                let keep = (-1.0 / between(rng, 1.0, 1000.0)).exp();
                Self::Wander { keep, is_smooth: rng.random(), state: [rng.sample(StandardNormal); 2] }
            }
            6..9 => Self::Cycle {
                period: between(rng, 4.0, 400.0),
                overtone: rng.random_range(0.0..0.7),
                jitter: between(rng, 0.001, 0.3),
                phase: rng.random(),
            },
            _ => Self::Switch { means: [(); 2].map(|()| between(rng, 3.0, 60.0)), is_on: false, left: 0.0 },
        }
    }

    fn next(&mut self, rng: &mut impl Rng) -> f64 {
        let noise: f64 = rng.sample(StandardNormal);
        match self {
            Self::Wander { keep, is_smooth, state: [rough, smooth] } => {
                *rough = *keep * *rough + (1.0 - *keep * *keep).sqrt() * noise;
                *smooth = *keep * *smooth + (1.0 - *keep) * *rough;
                if *is_smooth { 1.4 * *smooth } else { *rough }
            }
            Self::Cycle { period, overtone, jitter, phase } => {
                *phase = (*phase + (1.0 + *jitter * noise) / *period).fract();
                1.3 * ((TAU * *phase).sin() + *overtone * (2.0 * TAU * *phase).cos())
            }
            Self::Switch { means, is_on, left } => {
                *left -= 1.0;
                if *left <= 0.0 {
                    *is_on = !*is_on;
                    *left = means[usize::from(*is_on)] * (0.3 * noise).exp();
                }
                if *is_on { 1.0 } else { -1.0 }
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Sensor {
    own: Source,
    /// Of its own source, the shared one that it follows, and white noise.
    weights: [f64; 3],
    follows: usize,
    /// Skews the values, as for a quantity that cannot be negative.
    skew: f64,
    resolution: f64,
    missing_share: f64,
    offset: f64,
    gain: f64,
}

/// Gives one reading after another, for ever. NaN is a missing value.
#[derive(Clone, Debug)]
pub struct Machine {
    rng: ChaCha8Rng,
    shared: [Source; SHARED_SOURCES],
    sensors: Vec<Sensor>,
}

impl Machine {
    pub fn new(seed: u64, channels: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let shared = std::array::from_fn(|_| Source::new(&mut rng));
        let sensor = |_| Sensor {
            own: Source::new(&mut rng),
            weights: [
                between(&mut rng, 0.05, 1.0),
                rng.random_range(-1.0..1.0_f64).powi(3),
                between(&mut rng, 0.02, 1.0),
            ],
            follows: rng.random_range(0..SHARED_SOURCES),
            skew: if rng.random_bool(0.2) { 0.3 } else { 0.001 },
            resolution: if rng.random_bool(0.2) { between(&mut rng, 0.05, 0.5) } else { 1e-4 },
            missing_share: if rng.random_bool(0.1) { 0.1 } else { 0.0 },
            offset: rng.random_range(-50.0..50.0),
            gain: between(&mut rng, 1e-3, 1e3),
        };
        let sensors = (0..channels).map(sensor).collect();
        Self { rng, shared, sensors }
    }
}

impl Iterator for Machine {
    type Item = Vec<f64>;

    fn next(&mut self) -> Option<Vec<f64>> {
        let Self { rng, shared, sensors } = self;
        let shared = shared.each_mut().map(|source| source.next(rng));
        let read = |sensor: &mut Sensor| {
            let parts = [sensor.own.next(rng), shared[sensor.follows], rng.sample(StandardNormal)];
            let mixed: f64 = parts.iter().zip(sensor.weights).map(|(part, weight)| part * weight).sum();
            let steps = ((sensor.skew * mixed).exp_m1() / sensor.skew / sensor.resolution).round();
            let is_missing = rng.random_bool(sensor.missing_share);
            if is_missing { f64::NAN } else { sensor.gain * (sensor.offset + steps * sensor.resolution) }
        };
        Some(sensors.iter_mut().map(read).collect())
    }
}
