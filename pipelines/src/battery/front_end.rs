//! One cell's readings: screened, cut into discharges, and turned into assessments and encoder steps.

use std::collections::VecDeque;

use driftline_operators::domain::{Fault, FrontEnd, Observation, Report, Steps};
use driftline_operators::keep;
use driftline_operators::look::Plot;
use driftline_operators::time::{MILLISECOND, Time};
use serde::{Deserialize, Serialize};

use super::assessment::{Basis, assess};
use super::curve::Curve;
use super::discharge::{Discharge, NEARLY_EMPTY_VOLTS};
use super::evidence::{Evidence, Symptom};
use super::features::Features;
use super::gauge::{Gauge, is_from_full, is_whole};
use super::habits::Habits;
use super::life::Life;
use super::review::Review;
use super::sample::{GAP, Sample, Scales};
use super::screen::{Screen, range};
use super::segments::Segments;
use super::statistics::Usual;
use super::symbol::Symbols;
use super::verify::is_doubtful_gain;
use super::{CURRENT, RATED_CAPACITY, TEMPERATURE, VOLTAGE, saved};

const RECENT_SAMPLES: usize = 64;
/// A cycler can log one measurement twice, this close together. The copy would look like a voltage that stood still.
const ECHO_WITHIN: Time = MILLISECOND;
const RECENT_CAPACITIES: usize = 5;
/// A discharge of less than this share of the capacity is not a cycle.
const LEAST_DEPTH: f64 = 0.15;
/// A calibration that has been off for this many discharges is taken as the sensor's new one.
const MOST_MISCALIBRATED: u32 = 8;
/// Surprise levels off here, so that one vast change does not teach the threshold to ignore the next.
const MOST_SURPRISE: f64 = 12.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BatteryFrontEnd {
    recent: VecDeque<Sample>,
    scales: Scales,
    screen: Screen,
    segments: Segments,
    features: Features,
    gauge: Option<Gauge>,
    life: Life,
    habits: Habits,
    #[serde(default)]
    symbols: Symbols,
    usual_departure: Usual,
    miscalibrated: u32,
    /// The most that each of the latest measured cycles may have delivered.
    #[serde(default)]
    capacities: VecDeque<f64>,
    /// The last discharge that was reviewed had gained capacity, and was not believed.
    #[serde(default)]
    is_doubting: bool,
    symptom: Option<Symptom>,
    /// The reading before this one failed a test.
    was_suspect: bool,
    review: Option<Review>,
    /// They are taken before the next reading, so they are never saved.
    #[serde(skip)]
    reports: VecDeque<Report>,
}

impl FrontEnd for BatteryFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        self.reports.clear();
        if let Some(rating) = values.get(RATED_CAPACITY).filter(|rating| **rating > 0.0) {
            self.life.rate(*rating);
        }
        let is_echo = self.recent.back().is_some_and(|last| {
            time - last.time <= ECHO_WITHIN && (last.voltage, last.current) == (values[VOLTAGE], values[CURRENT])
        });
        if is_echo || values[VOLTAGE].is_nan() || values[CURRENT].is_nan() {
            return None;
        }
        let limits = range::limits(self.life.first_capacity());
        let is_wild = |channel: &usize| !values[*channel].is_nan() && !limits[*channel].contains(&values[*channel]);
        let wild = [VOLTAGE, CURRENT, TEMPERATURE].into_iter().find(is_wild);
        let wild = wild.map(|channel| Symptom::at(time, Fault::Range, channel, values[channel]));

        let (mut symptom, mut news) = (None, None);
        // A broken thermometer leaves the rest of a reading usable.
        if wild.is_none_or(|wild| wild.channel == TEMPERATURE) {
            let temperature = Some(values[TEMPERATURE]).filter(|degrees| limits[TEMPERATURE].contains(degrees));
            let sample = Sample { time, voltage: values[VOLTAGE], current: values[CURRENT], temperature };
            (symptom, news) = self.take_sample(sample, steps);
        }
        let symptom = symptom.or(wild);
        self.note(symptom);
        let voltage = values[VOLTAGE];
        let calm = Observation { channel: VOLTAGE, expected: voltage, observed: voltage, surprise: 0.0, suspect: None };
        Some(symptom.map(|symptom| self.observation_of(symptom, values)).or(news).unwrap_or(calm))
    }

    fn take_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    fn evidence(&self, onset: Time) -> serde_json::Value {
        let symptom = self.symptom.filter(|symptom| symptom.found >= onset);
        let evidence = Evidence { symptom, review: self.review.clone(), recent: self.recent.clone().into() };
        serde_json::to_value(evidence).expect("evidence has string keys")
    }

    fn plots(&self) -> Vec<Plot> {
        super::plots::of(self.review.as_ref(), &self.recent)
    }

    fn save(&self) -> Vec<u8> {
        saved::save(self)
    }
}

impl BatteryFrontEnd {
    fn take_sample(&mut self, sample: Sample, steps: &mut Steps) -> (Option<Symptom>, Option<Observation>) {
        let before = self.recent.back().copied();
        keep(&mut self.recent, sample, RECENT_SAMPLES);
        self.scales.learn(before, sample);
        self.features.push(sample, self.life.first_capacity().unwrap_or(self.scales.largest_current()), steps);
        let symptom = self.screen.push(&self.recent, &self.scales);
        if symptom.is_some() {
            self.segments.suspect_discharge();
        }
        let Some(discharge) = self.segments.push(before, sample, &self.scales) else { return (symptom, None) };
        let (miscalibration, news) = self.conclude(discharge, sample.time);
        (symptom.or(miscalibration), news)
    }

    /// Learns what it may from a discharge that is over, and assesses the cell.
    fn conclude(&mut self, discharge: Discharge, time: Time) -> (Option<Symptom>, Option<Observation>) {
        let ohms = self.scales.resistance();
        let is_whole = is_whole(&discharge, self.gauge.as_ref().map(|gauge| &gauge.curve));
        let Some(gauge) = &mut self.gauge else {
            if is_whole && !discharge.is_suspect {
                self.gauge = Some(Gauge::new(Curve::new(&discharge, ohms)));
                self.assess(time, Basis::Whole, None);
            }
            return (None, None);
        };
        if !is_whole && discharge.end.drawn < LEAST_DEPTH * gauge.capacity() {
            return (None, None);
        }
        gauge.advance();

        let is_deep = is_from_full(&discharge, Some(&gauge.curve)) && discharge.end.voltage <= NEARLY_EMPTY_VOLTS;
        let review = (is_deep && !discharge.is_suspect).then(|| Review {
            time,
            discharge: discharge.clone(),
            before: gauge.curve.clone(),
            expected_capacity: gauge.capacity(),
            first_capacity: self.life.first_capacity().unwrap_or(gauge.capacity()),
            recent_capacity: self.capacities.iter().copied().fold(0.0, f64::max),
            resistance: ohms,
            usual: self.habits.usual(),
        });
        let miscalibration = review.as_ref().and_then(Review::miscalibration);
        let miscalibration = miscalibration.filter(|_| self.miscalibrated < MOST_MISCALIBRATED);
        self.miscalibrated = if miscalibration.is_some() { self.miscalibrated + 1 } else { 0 };

        // A first discharge is often low, so the first few are taken as they come.
        let is_doubted =
            miscalibration.is_none() && self.life.is_settled() && review.as_ref().is_some_and(is_doubtful_gain);
        let is_new_doubt = is_doubted && !self.is_doubting;
        self.is_doubting = if review.is_some() { is_doubted } else { self.is_doubting };

        let basis = if discharge.is_suspect || miscalibration.is_some() || is_doubted {
            Basis::Carried
        } else if is_whole {
            gauge.take_whole(Curve::new(&discharge, ohms));
            Basis::Whole
        } else if gauge.take_partial(&discharge, ohms) {
            Basis::Partial
        } else {
            Basis::Carried
        };
        if basis != Basis::Carried {
            self.habits.learn(&discharge);
        }
        self.assess(time, basis, is_doubted.then_some(discharge.end.drawn));
        let news = review.as_ref().filter(|_| basis == Basis::Whole || is_new_doubt).map(|review| self.news_of(review));
        self.review = review.or(self.review.take());
        (miscalibration, news)
    }

    fn assess(&mut self, time: Time, basis: Basis, doubted: Option<f64>) {
        let Some(gauge) = &self.gauge else { return };
        let measured = (basis != Basis::Carried).then_some((gauge.capacity(), gauge.curve.conditions));
        if basis != Basis::Carried {
            let margin = if basis == Basis::Partial { 2.0 * gauge.error() } else { 0.0 };
            keep(&mut self.capacities, gauge.capacity() * margin.exp(), RECENT_CAPACITIES);
        }
        self.reports.extend(self.life.push(time, measured));
        let mut assessment = assess(gauge, &self.life, basis, doubted, self.scales.measured_resistance());
        assessment.symbol = measured.and_then(|(capacity, conditions)| self.symbols.push(capacity, conditions));
        self.reports.push_back(Report::Assessment(serde_json::json!(assessment)));
    }

    /// How a sound discharge differs from the last, against how much this cell's usually do.
    fn news_of(&mut self, review: &Review) -> Observation {
        let (departures, now, before) = (review.departures(), review.discharge.conditions(), &review.before.conditions);
        let (departure, scale) = (departures.into_iter().fold(0.0, f64::max), 1.5 * self.usual_departure.mean);
        self.usual_departure.learn(departure.min(2.0 * scale.max(1.0)), 30.0);
        let surprise = MOST_SURPRISE * (departure / scale.max(1.0) / MOST_SURPRISE).tanh();

        // A change of load or temperature is the cause of the change in capacity that comes with it.
        let is_cause = |channel: usize| departures[channel] > super::PROFILE.least_surprise;
        let (channel, expected, observed) = match before.temperature.zip(now.temperature) {
            _ if is_cause(CURRENT) => (CURRENT, -before.load, -now.load),
            Some((before, now)) if is_cause(TEMPERATURE) => (TEMPERATURE, before, now),
            _ => {
                let drawn = review.discharge.end.drawn.min(review.expected_capacity);
                let expected = review.before.at(drawn / review.expected_capacity).0;
                (VOLTAGE, expected, review.discharge.voltage_at(drawn, now.load, 0.0))
            }
        };
        Observation { channel, expected, observed, surprise, suspect: None }
    }

    /// A test that fails on one reading after another has one symptom, which grows.
    fn note(&mut self, symptom: Option<Symptom>) {
        let follows_suspect = std::mem::replace(&mut self.was_suspect, symptom.is_some());
        let Some(mut symptom) = symptom else { return };
        self.features.suspect();
        if let Some(last) = self.symptom.filter(|last| (last.fault, last.channel) == (symptom.fault, symptom.channel))
            && (follows_suspect || last.fault == Fault::Noise)
            && symptom.found - last.found <= GAP
        {
            symptom.from = symptom.from.min(last.from);
        }
        self.symptom = Some(symptom);
    }

    fn observation_of(&self, symptom: Symptom, values: &[f64]) -> Observation {
        let Symptom { fault, channel, size, .. } = symptom;
        let judged = self.recent.iter().rev().find(|sample| sample.time <= symptom.to);
        let judged = judged.map_or(values[channel], |sample| [sample.voltage, sample.current, size][channel]);
        let (expected, observed) = match fault {
            Fault::Range => {
                let limits = &range::limits(self.life.first_capacity())[channel];
                (size.clamp(*limits.start(), *limits.end()), size)
            }
            Fault::Gain => (judged / (1.0 + size).max(1e-3), judged),
            Fault::Flatline | Fault::Replay => (judged, judged),
            _ => (judged - size, judged),
        };
        Observation { channel, expected, observed, surprise: 0.0, suspect: Some(fault) }
    }
}
