//! A cell on a test bench, with scripted changes and faults. The same plan always gives the same readings.

mod cell;
mod faults;

use std::collections::VecDeque;

use driftline_operators::time::{DAY, HOUR, MINUTE, SECOND, Time};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use self::cell::Cell;
pub use self::cell::Chemistry;
use super::discharge::EMPTY_VOLTS;
use super::seconds;

/// The standard deviations of the meters, and the digits that they keep.
const METERS: [(f64, f64); 3] = [(0.0002, 1e4), (0.001, 1e4), (0.03, 1e2)];
const CHARGE_RATE: f64 = 0.7;
const LAST_CHARGE_RATE: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Charged full, then emptied at a steady current.
    Steady,
    /// Charged full, then emptied by a vehicle that speeds up, brakes and stops.
    Drive,
    /// As `Steady`, but after the first five cycles only a stretch of each discharge is reported.
    Glimpsed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    /// Five days' pause before the cycle.
    Rest,
    /// 20 °C colder.
    Cold,
    /// The load really is 10% heavier.
    Heavier,
    /// The charger really holds 50 mV less.
    Gentler,
    /// The voltage reads 40 mV high from the middle of the first discharge.
    Offset,
    /// The same error, fading in over the first cycle.
    Creep,
    /// The current reads 8% high.
    Gain,
    Stuck,
    Spikes,
    Noise,
    /// The second cycle is reported in place of this one.
    Replay,
    /// The first reading of the cycle is 654 A, as a small negative current is in an unsigned field.
    Wrap,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Counted from 1.
    pub cycle: u32,
    pub cycles: u32,
    pub what: Incident,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub start: Time,
    pub cadence: Time,
    pub chemistry: Chemistry,
    pub duty: Duty,
    /// The load, in multiples of the rated capacity.
    pub rate: f64,
    pub ambient: f64,
    /// About how many cycles the cell lasts.
    pub life: f64,
    pub script: Vec<Event>,
}

impl Plan {
    /// A steady test in a laboratory, of a chemistry that the seed picks.
    pub fn new(seed: u64) -> Self {
        let (chemistry, cadence) = (Chemistry::ALL[(seed % 4) as usize], 30 * SECOND);
        let script = Vec::new();
        Self { seed, start: 0, cadence, chemistry, duty: Duty::Steady, rate: 0.8, ambient: 24.0, life: 400.0, script }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub time: Time,
    /// The profile's first three channels: it states no rated capacity.
    pub values: [f64; 3],
    pub cycle: u32,
    /// The truth: the share of its rated capacity that the cell holds.
    pub health: f64,
}

/// An endless iterator of readings.
pub struct Bench {
    plan: Plan,
    cell: Cell,
    rng: ChaCha8Rng,
    time: Time,
    cycle: u32,
    ambient: f64,
    recorded: Vec<Reading>,
    second_cycle: Vec<Reading>,
    ready: VecDeque<Reading>,
}

impl Bench {
    pub fn new(plan: Plan) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(plan.seed);
        let (cell, time, ambient) =
            (Cell::new(plan.chemistry, plan.life, plan.ambient, &mut rng), plan.start, plan.ambient);
        let (recorded, second_cycle, ready) = Default::default();
        Self { plan, cell, rng, time, cycle: 0, ambient, recorded, second_cycle, ready }
    }

    fn run_cycle(&mut self) {
        self.cycle += 1;
        let is_on = |event: &&Event| (event.cycle..event.cycle.saturating_add(event.cycles)).contains(&self.cycle);
        let events: Vec<Event> = self.plan.script.iter().filter(is_on).copied().collect();
        let has = |what| events.iter().any(|event| event.what == what);
        self.ambient = self.plan.ambient - if has(Incident::Cold) { 20.0 } else { 0.0 };
        if has(Incident::Rest) {
            self.time += 5 * DAY;
            self.cell.recover((5 * DAY / HOUR) as f64);
            self.cell.state = self.cell.after(0.0, seconds(5 * DAY), self.ambient);
        }

        self.rest(5 * MINUTE);
        self.charge(self.plan.chemistry.full_volts() - if has(Incident::Gentler) { 0.05 } else { 0.0 });
        self.rest(10 * MINUTE);
        let first_loaded = self.recorded.len();
        self.discharge(self.plan.rate * self.cell.rated * if has(Incident::Heavier) { 1.1 } else { 1.0 });
        let loaded = first_loaded..self.recorded.len();
        self.rest(10 * MINUTE);
        self.cell.age_one_cycle();

        let mut readings = std::mem::take(&mut self.recorded);
        if self.cycle == 2 {
            self.second_cycle = readings.clone();
        }
        for event in &events {
            faults::corrupt(&mut readings, loaded.clone(), event.what, event.cycle == self.cycle, &mut self.rng);
        }
        if has(Incident::Replay) && self.cycle > 2 {
            let (now, delay) = (readings[0], readings[0].time - self.second_cycle[0].time);
            let again = |old: &Reading| Reading { time: old.time + delay, values: old.values, ..now };
            readings = self.second_cycle.iter().map(again).collect();
            self.time = self.time.max(readings[readings.len() - 1].time);
        } else if self.plan.duty == Duty::Glimpsed && self.cycle > 5 {
            let length = (loaded.len() as f64 * self.rng.random_range(0.3..0.7)) as usize;
            readings = readings[self.rng.random_range(loaded.start..=loaded.end - length)..][..length].to_vec();
        }
        for reading in &mut readings {
            reading.values.iter_mut().zip(METERS).for_each(|(value, (_, per))| *value = (*value * per).round() / per);
        }
        self.ready = readings.into();
    }

    fn rest(&mut self, span: Time) {
        (0..(span / self.plan.cadence).max(1)).for_each(|_| self.step(0.0, self.plan.cadence));
    }

    fn charge(&mut self, hold_volts: f64) {
        let (cadence, most) = (self.plan.cadence, CHARGE_RATE * self.cell.rated);
        loop {
            let is_within = |current| self.cell.after(current, seconds(cadence), self.ambient).voltage <= hold_volts;
            let current = if is_within(most) { most } else { largest_where(is_within, most) };
            if current < LAST_CHARGE_RATE * self.cell.rated {
                return;
            }
            self.step(current, cadence);
        }
    }

    fn discharge(&mut self, usual: f64) {
        let (cadence, cut_off) = (self.plan.cadence, EMPTY_VOLTS - 0.01);
        let (mut load, mut until) = (usual, self.time);
        loop {
            if self.plan.duty == Duty::Drive && self.time >= until {
                let may_brake = self.cell.state.charge < 0.9;
                load = usual * self.rng.random_range(if may_brake { -0.8 } else { 0.0 }..2.8);
                until = self.time + self.rng.random_range(3..60) * SECOND;
            }
            let lasts = |seconds| self.cell.after(-load, seconds, self.ambient).voltage > cut_off;
            if !lasts(seconds(cadence)) {
                // As a cycler does, it takes a last reading at the cut-off.
                let left = largest_where(lasts, seconds(cadence));
                return self.step(-load, ((left * SECOND as f64) as Time).max(SECOND / 10));
            }
            self.step(-load, cadence);
        }
    }

    fn step(&mut self, current: f64, span: Time) {
        self.cell.state = self.cell.after(current, seconds(span), self.ambient);
        self.time += span;
        let mut values = [self.cell.state.voltage, current, self.cell.state.temperature];
        for (value, (noise, _)) in values.iter_mut().zip(METERS) {
            *value += noise * self.rng.sample::<f64, _>(StandardNormal);
        }
        self.recorded.push(Reading { time: self.time, values, cycle: self.cycle, health: self.cell.health() });
    }
}

/// By bisection, from zero to `most`.
fn largest_where(holds: impl Fn(f64) -> bool, most: f64) -> f64 {
    let halves = (1..=14).map(|halvings| most / f64::from(1 << halvings));
    halves.fold(0.0, |found, more| if holds(found + more) { found + more } else { found })
}

impl Iterator for Bench {
    type Item = Reading;

    fn next(&mut self) -> Option<Reading> {
        while self.ready.is_empty() {
            self.run_cycle();
        }
        self.ready.pop_front()
    }
}
