//! The water that is not tide: random weather blowing over a shallow-water shelf.

use std::f64::consts::TAU;

use driftline_operators::time::{DAY, HOUR, Time, YEAR};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{log_uniform, normal};
use crate::tide::shallow_water::{Forcing, STEPS_PER_HOUR, Shelf, Water, wind_speed, wind_stress};

/// Smooth noise of unit variance, a value an hour: white noise through two first-order lags.
#[derive(Clone, Debug)]
struct Wander {
    kept: f64,
    gain: f64,
    rough: f64,
    smooth: f64,
}

impl Wander {
    fn new(lag_hours: f64, rng: &mut ChaCha8Rng) -> Self {
        let kept = (-1.0 / lag_hours).exp();
        let gain = ((1.0 - kept * kept).powi(3) / (1.0 + kept * kept)).sqrt();
        let smooth = normal(rng);
        Self { kept, gain, rough: smooth * (1.0 - kept), smooth }
    }

    fn next(&mut self, rng: &mut ChaCha8Rng) -> f64 {
        self.rough = self.kept * self.rough + self.gain * normal(rng);
        self.smooth = self.kept * self.smooth + self.rough;
        self.smooth
    }
}

/// What a weather station at the gauge would read.
pub struct Air {
    pub wind_speed: f64,
    pub wind_direction: f64,
    pub pressure: f64,
}

#[derive(Clone, Debug)]
pub struct Sea {
    rng: ChaCha8Rng,
    water: Water,
    /// The direction that an onshore wind comes from, in degrees.
    seaward: f64,
    /// Standard deviations of the wind in m/s, the pressure in hPa and the open ocean in m.
    windiness: f64,
    pressure_swing: f64,
    ocean_swing: f64,
    /// How much stormier the stormy season is, how far the seasons move the sea in m, and when in the year.
    seasonality: f64,
    seasonal_level: f64,
    season_phase: f64,
    /// The peak wind of a scripted storm.
    storm_wind: f64,
    onshore: Wander,
    alongshore: Wander,
    gusts: Wander,
    lows: Wander,
    ocean: Wander,
    /// The hour that has been simulated ends here, with this forcing and wind.
    hour_end: Time,
    forcing: Forcing,
    wind: (f64, f64),
    levels: [f64; STEPS_PER_HOUR + 1],
}

impl Sea {
    pub fn new(seed: u64, start: Time) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let shelf = Shelf {
            length: rng.random_range(70e3..200e3),
            width: 20e3,
            edge_depth: rng.random_range(25.0..50.0),
            head_depth: rng.random_range(4.0..15.0),
            friction: log_uniform(rng, 1e-3, 4e-3),
        };
        let weather_lag = rng.random_range(7.0..20.0);
        Self {
            water: Water::at_rest(&shelf),
            seaward: rng.random_range(0.0..360.0),
            windiness: wind_speed(log_uniform(rng, 0.025, 0.07) / shelf.set_up()),
            pressure_swing: rng.random_range(3.0..8.0),
            ocean_swing: rng.random_range(0.02..0.06),
            seasonality: rng.random_range(0.05..0.25),
            seasonal_level: rng.random_range(0.02..0.12),
            season_phase: rng.random_range(0.0..TAU),
            storm_wind: wind_speed(rng.random_range(1.3..2.0) / shelf.set_up()),
            onshore: Wander::new(weather_lag, rng),
            alongshore: Wander::new(weather_lag, rng),
            gusts: Wander::new(1.0, rng),
            lows: Wander::new(1.5 * weather_lag, rng),
            ocean: Wander::new(rng.random_range(30.0..150.0), rng),
            // The water starts at rest, and needs a while to settle to the weather.
            hour_end: start - 2 * DAY,
            forcing: Forcing::default(),
            wind: (0.0, 0.0),
            levels: [0.0; _],
            rng: rng.clone(),
        }
    }

    /// Times must not fall. `storminess` runs from 0 to 1.
    pub fn level_at(&mut self, time: Time, storminess: impl Fn(Time) -> f64) -> f64 {
        while self.hour_end < time {
            self.hour_end += HOUR;
            self.run_hour(storminess(self.hour_end));
        }
        let position = (time - self.hour_end + HOUR) as f64 / HOUR as f64 * STEPS_PER_HOUR as f64;
        let step = (position as usize).min(STEPS_PER_HOUR - 1);
        self.levels[step] + (self.levels[step + 1] - self.levels[step]) * (position - step as f64)
    }

    pub fn air(&self) -> Air {
        let (onshore, alongshore) = self.wind;
        Air {
            wind_speed: onshore.hypot(alongshore),
            wind_direction: (self.seaward + alongshore.atan2(onshore).to_degrees()).rem_euclid(360.0),
            pressure: 1013.0 + self.forcing.pressure,
        }
    }

    fn run_hour(&mut self, storminess: f64) {
        let rng = &mut self.rng;
        let season = (TAU * self.hour_end.rem_euclid(YEAR) as f64 / YEAR as f64 + self.season_phase).sin();
        let vigour = (1.0 + self.seasonality * season) * (1.0 - storminess);
        let (onshore, gust) = (self.onshore.next(rng), self.gusts.next(rng));
        let ordinary = self.windiness * vigour * (onshore + 0.2 * gust);
        let storm = self.storm_wind * storminess.sqrt() * (1.0 + 0.02 * gust);
        self.wind = (ordinary + storm, self.windiness * self.alongshore.next(rng));

        let from = self.forcing;
        let to = Forcing {
            stress: wind_stress(ordinary) + wind_stress(storm),
            // Onshore winds tend to come with low pressure.
            pressure: self.pressure_swing * vigour * (0.87 * self.lows.next(rng) - 0.5 * onshore) - 30.0 * storminess,
            discharge: 0.0,
            boundary: self.ocean_swing * self.ocean.next(rng) + self.seasonal_level * season,
        };
        self.levels[0] = self.levels[STEPS_PER_HOUR];
        for step in 1..=STEPS_PER_HOUR {
            self.levels[step] = self.water.step(from.towards(to, step as f64 * (1.0 / STEPS_PER_HOUR as f64)));
        }
        self.forcing = to;
    }
}
