//! A channel that repeats one value while the other shows that it should move.

use std::collections::VecDeque;

use driftline_operators::domain::Fault;
use driftline_operators::keep;
use driftline_operators::time::{MINUTE, Time};
use serde::{Deserialize, Serialize};

use crate::battery::discharge::NEARLY_EMPTY_VOLTS;
use crate::battery::evidence::Symptom;
use crate::battery::sample::{GAP, Phase, Sample, Scales};
use crate::battery::{CURRENT, VOLTAGE, seconds};

const LEAST_REPEATS: u32 = 5;
/// Over less time than this, a voltage that is relaxing may pause.
const SHORTEST: Time = MINUTE;
/// The voltage's course is taken from this many of its changes.
const CHANGES_KEPT: usize = 5;
/// It should have moved by this many volts, and by this many of the meter's last digits.
const LEAST_MISSED_VOLTS: f64 = 0.008;
const LEAST_MISSED_DIGITS: f64 = 12.0;
const STEADY_SHARE: f64 = 0.02;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StuckVoltage {
    /// The samples at which the voltage last changed.
    changes: VecDeque<Sample>,
    repeats: u32,
    newest: Time,
    is_stuck: bool,
}

impl StuckVoltage {
    pub fn push(&mut self, sample: Sample, scales: &Scales) -> Option<Symptom> {
        if sample.time - std::mem::replace(&mut self.newest, sample.time) > GAP && !self.is_stuck {
            self.changes.clear();
        }
        let Some(&last) = self.changes.back().filter(|last| last.voltage == sample.voltage) else {
            keep(&mut self.changes, sample, CHANGES_KEPT);
            (self.repeats, self.is_stuck) = (0, false);
            return None;
        };
        self.repeats = self.repeats.saturating_add(1);
        let least = LEAST_MISSED_VOLTS.max(LEAST_MISSED_DIGITS * scales.resolution());
        let has_lasted = self.repeats >= LEAST_REPEATS && sample.time - last.time >= SHORTEST;
        self.is_stuck |= has_lasted && self.missed_volts(last, sample, scales) > least;
        let symptom = Symptom::at(sample.time, Fault::Flatline, VOLTAGE, sample.voltage);
        self.is_stuck.then_some(Symptom { from: last.time, ..symptom })
    }

    /// A cycler may hold a full or an empty cell's voltage still, but only while the current falls.
    fn missed_volts(&self, last: Sample, sample: Sample, scales: &Scales) -> f64 {
        let (first, phase) = (self.changes[0], scales.phase(sample.current));
        let is_like = |other: &Sample| (other.current - sample.current).abs() < STEADY_SHARE * sample.current.abs();
        if phase != Phase::Rest && self.changes.len() == CHANGES_KEPT && self.changes.iter().all(is_like) {
            (last.voltage - first.voltage).abs() * seconds(sample.time - last.time) / seconds(last.time - first.time)
        } else if phase == Phase::Discharge && sample.voltage > NEARLY_EMPTY_VOLTS {
            // A quarter, since resistance varies with charge and temperature.
            scales.measured_resistance().unwrap_or(0.0) * (sample.current - last.current).abs() / 4.0
        } else {
            0.0
        }
    }
}

/// A steady current is ordinary. It is stuck if it has never repeated for so long, and the voltage jumps without it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StuckCurrent {
    first: Sample,
    repeats: u32,
    longest: u32,
    is_stuck: bool,
}

impl StuckCurrent {
    pub fn push(&mut self, sample: Sample, voltage_jumped: bool, scales: &Scales) -> Option<Symptom> {
        if sample.current != self.first.current || scales.phase(sample.current) == Phase::Rest {
            let longest = if self.is_stuck { self.longest } else { self.longest.max(self.repeats) };
            *self = Self { first: sample, repeats: 0, longest, is_stuck: false };
            return None;
        }
        self.repeats = self.repeats.saturating_add(1);
        self.is_stuck |= voltage_jumped && self.repeats > self.longest.saturating_add(LEAST_REPEATS);
        let symptom = Symptom::at(sample.time, Fault::Flatline, CURRENT, sample.current);
        self.is_stuck.then_some(Symptom { from: self.first.time, ..symptom })
    }
}
