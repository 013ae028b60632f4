//! Cuts samples into charge, rest and discharge, and gives each discharge as soon as it is over.
//!
//! A discharge takes in brief rests and charges, so a drive with its stops and braking is one discharge.

use std::collections::VecDeque;

use driftline_operators::keep;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::discharge::{Discharge, EMPTY_VOLTS, NEARLY_EMPTY_VOLTS, Outset};
use super::sample::{GAP, Phase, Sample, Scales};
use super::seconds;
use crate::quantile::median;

/// The voltage of a hold is read each time that the current has fallen to this share of the last time's.
const TAPER_STEP: f64 = 0.92;
const TAPER_READINGS: usize = 5;
const LEAST_TAPER_READINGS: usize = 3;
/// A hold fills the cell once its current is under this share of the charge's largest.
const TAPERED: f64 = 0.2;

/// Finds the constant-voltage hold that ends a full charge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Charge {
    peak: f64,
    tapered_to: f64,
    voltages: VecDeque<f64>,
}

impl Charge {
    fn push(&mut self, sample: Sample) {
        if sample.current > self.peak {
            *self = Self { peak: sample.current, tapered_to: sample.current, voltages: VecDeque::new() };
        } else if sample.current < TAPER_STEP * self.tapered_to {
            self.tapered_to = sample.current;
            keep(&mut self.voltages, sample.voltage, TAPER_READINGS);
        }
    }

    fn held(&self) -> Option<f64> {
        let has_tapered = self.voltages.len() >= LEAST_TAPER_READINGS && self.tapered_to < TAPERED * self.peak;
        median(self.voltages.iter().copied()).filter(|_| has_tapered)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segments {
    charge: Charge,
    open: Option<Discharge>,
    /// The last discharge emptied the cell, and the load has not let up since.
    is_spent: bool,
    last_loaded: Time,
    last_began: Option<Time>,
}

impl Segments {
    /// Gives the discharge that this sample shows to be over.
    pub fn push(&mut self, before: Option<Sample>, sample: Sample, scales: &Scales) -> Option<Discharge> {
        let (phase, before) = (scales.phase(sample.current), before.filter(|before| sample.time - before.time <= GAP));
        let has_paused = sample.time - self.last_loaded > GAP;
        self.is_spent &= !has_paused;
        let over = self.open.take_if(|open| has_paused || open.drawn < 0.0 || has_run_out(open, sample, phase));
        let over = over.filter(|discharge| !discharge.is_pulse());
        if let Some(discharge) = &over {
            self.is_spent = !has_paused && discharge.end.voltage <= NEARLY_EMPTY_VOLTS;
            (self.charge, self.last_began) = (Charge::default(), Some(discharge.began));
        }

        if phase == Phase::Discharge && self.open.is_none() && !self.is_spent {
            let outset = Outset {
                rested: before.filter(|before| scales.phase(before.current) == Phase::Rest).map(|rest| rest.voltage),
                held: self.charge.held(),
                period: self.last_began.map(|began| sample.time - began),
            };
            self.open = Some(Discharge::new(sample.time, outset));
        }
        match (&mut self.open, before) {
            (Some(open), Some(before)) => {
                // The charge that came before a discharge is no part of it.
                let earlier = if open.began == sample.time { before.current.min(0.0) } else { before.current };
                open.drawn -= (earlier + sample.current) / 2.0 * seconds(sample.time - before.time) / 3600.0;
            }
            (None, _) if phase == Phase::Charge => self.charge.push(sample),
            _ => {}
        }
        if phase == Phase::Discharge {
            self.last_loaded = sample.time;
            self.open.iter_mut().for_each(|open| open.push(sample));
        }
        over
    }

    pub fn suspect_discharge(&mut self) {
        self.open.iter_mut().for_each(|open| open.is_suspect = true);
    }
}

/// Judged by the reading after the lowest, so that a spike does not end a discharge. Nor does a peak of load.
fn has_run_out(open: &Discharge, next: Sample, phase: Phase) -> bool {
    let is_low = match phase {
        Phase::Discharge => open.end.voltage.max(next.voltage) <= EMPTY_VOLTS,
        _ => open.end.voltage <= NEARLY_EMPTY_VOLTS,
    };
    is_low && open.conditions().is_steady
}
