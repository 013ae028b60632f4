//! Simulated gauges: a seeded station, its tide and weather, and scripted incidents.

mod sea;

use std::f64::consts::PI;

use driftline_operators::time::{HOUR, MINUTE, Time};
use nalgebra::Complex;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use self::sea::Sea;
use super::constituents::{CONSTITUENTS, SPECIES};
use super::harmonics::{Phasors, Spectrum, spectrum};
use super::{LEVEL, PRESSURE, PROFILE, WIND_DIRECTION, WIND_SPEED};

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub time: Time,
    /// In the order of [`PROFILE`]'s channels; NaN where absent.
    pub values: [f64; PROFILE.channels.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub at: Time,
    pub duration: Time,
    pub what: Incident,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    /// A storm that peaks halfway through, with a surge of a metre or more. Real ones last 12 hours or longer.
    Surge,
    /// The gauge repeats its last level.
    Stuck,
    /// The first reading, and one in six after it, is off by 1 to 2 m.
    Spikes,
    /// The gauge reads 0.8 m high.
    Offset,
    /// White noise of 0.15 m.
    Noise,
    /// The gauge exaggerates by 40%.
    Gain,
    /// The gauge reports the tide of an hour before.
    Clock,
}

/// An endless series of readings. The same arguments always give the same series.
#[derive(Clone, Debug)]
pub struct Gauge {
    time: Time,
    cadence: Time,
    script: Vec<Event>,
    with_weather: bool,
    rng: ChaCha8Rng,
    datum: f64,
    noise: f64,
    constants: Spectrum,
    phasors: Phasors,
    sea: Sea,
    last_level: f64,
}

impl Gauge {
    /// The `seed` picks the station and its weather. The first reading is at `start`.
    pub fn new(seed: u64, start: Time, cadence: Time, script: Vec<Event>) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let datum = rng.random_range(0.0..5.0);
        Self {
            time: start,
            cadence,
            script,
            with_weather: false,
            datum,
            noise: log_uniform(&mut rng, 0.002, 0.015),
            constants: random_tide(&mut rng),
            phasors: Phasors::new(),
            sea: Sea::new(rng.random(), start),
            last_level: datum,
            rng,
        }
    }

    /// Adds wind and pressure to each reading.
    pub fn with_weather(self) -> Self {
        Self { with_weather: true, ..self }
    }

    fn level(&mut self, time: Time) -> f64 {
        let script = &self.script;
        let surge = self.sea.level_at(time, |time| storminess(script, time));
        let under_way = || script.iter().filter(|event| (event.at..event.at + event.duration).contains(&time));
        let late = if under_way().any(|event| event.what == Incident::Clock) { 60 * MINUTE } else { 0 };
        let tide = self.constants.dot(self.phasors.at(time - late));
        let mut level = self.datum + tide + surge + self.noise * normal(&mut self.rng);
        for event in under_way() {
            match event.what {
                Incident::Stuck => level = self.last_level,
                Incident::Spikes if time - event.at < self.cadence || self.rng.random_ratio(1, 6) => {
                    level += self.rng.random_range(1.0..2.0) * if self.rng.random() { 1.0 } else { -1.0 };
                }
                Incident::Offset => level += 0.8,
                Incident::Noise => level += 0.15 * normal(&mut self.rng),
                Incident::Gain => level += 0.4 * (level - self.datum),
                Incident::Surge | Incident::Spikes | Incident::Clock => {}
            }
        }
        self.last_level = rounded(level, 1000.0);
        self.last_level
    }
}

impl Iterator for Gauge {
    type Item = Reading;

    fn next(&mut self) -> Option<Reading> {
        let mut reading = Reading { time: self.time, values: [f64::NAN; _] };
        reading.values[LEVEL] = self.level(self.time);
        if self.with_weather {
            let air = self.sea.air();
            reading.values[WIND_SPEED] = rounded(air.wind_speed, 10.0);
            reading.values[WIND_DIRECTION] = rounded(air.wind_direction, 1.0);
            reading.values[PRESSURE] = rounded(air.pressure, 10.0);
        }
        self.time += self.cadence;
        Some(reading)
    }
}

/// From 0 outside every scripted storm to 1 at the peak of one.
fn storminess(script: &[Event], time: Time) -> f64 {
    let storms = script.iter().filter(|event| event.what == Incident::Surge);
    let progress = storms.map(|storm| (time - storm.at) as f64 / storm.duration.max(HOUR) as f64);
    progress.filter(|part| (0.0..1.0).contains(part)).map(|part| (PI * part).sin().powi(2)).fold(0.0, f64::max)
}

/// Anything from a small diurnal tide to a large semidiurnal one with overtides.
fn random_tide(rng: &mut ChaCha8Rng) -> Spectrum {
    let (diurnal, semidiurnal) = (log_uniform(rng, 0.15, 0.9), log_uniform(rng, 0.08, 2.4));
    let overtides = semidiurnal * semidiurnal.min(1.0) * rng.random_range(0.1..1.0);
    let mut constants = [Complex::ZERO; _];
    for (order, species) in SPECIES.into_iter().enumerate() {
        let (size, lag) = (*[diurnal, semidiurnal].get(order).unwrap_or(&overtides), rng.random_range(-PI..PI));
        for index in species {
            let amplitude = size * CONSTITUENTS[index].typical * rng.random_range(0.7..1.2);
            constants[index] = Complex::from_polar(amplitude, lag + 0.6 * normal(rng));
        }
    }
    spectrum(constants)
}

fn rounded(value: f64, parts: f64) -> f64 {
    (value * parts).round() / parts
}

fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

fn log_uniform(rng: &mut ChaCha8Rng, low: f64, high: f64) -> f64 {
    rng.random_range(low.ln()..high.ln()).exp()
}
