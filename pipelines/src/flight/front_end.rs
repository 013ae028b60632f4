//! One aircraft's reports: screened, watched for manoeuvres, and turned into encoder steps.

use std::collections::VecDeque;

use driftline_operators::domain::{FrontEnd, Observation, Report, Steps};
use driftline_operators::look::Plot;
use driftline_operators::stored::{self, rows};
use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Sample, Sign, Symptom};
use super::features::Sampler;
use super::ground::{Ground, could_be_down};
use super::manoeuvre::Manoeuvres;
use super::screen::{LONGEST_HOP, Screen};
use super::state::{LIMITS, State};
use super::trouble::{Trouble, Word};
use super::{ANOTHER_FLIGHT, TRACK, VERSION, seconds};

/// The verifier gets so many samples, at least so far apart.
const SAMPLES: usize = 48;
const SAMPLE_SPACING: Time = 9 * SECOND / 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FlightFrontEnd {
    newest: Option<Time>,
    ground: Ground,
    screen: Screen,
    manoeuvres: Manoeuvres,
    sampler: Sampler,
    #[serde(with = "rows")]
    recent: VecDeque<Sample>,
    symptoms: Vec<Symptom>,
    #[serde(default)]
    trouble: Trouble,
    /// It is taken before the next reading, so it is never saved.
    #[serde(skip)]
    word: Option<Word>,
}

impl FrontEnd for FlightFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        if self.newest.is_some_and(|newest| time - newest > ANOTHER_FLIGHT) {
            *self = Self { symptoms: std::mem::take(&mut self.symptoms), ..Self::default() };
        }
        self.newest = Some(time);
        let (state, wild) = State::read(time, values);
        if self.ground.push(&state, self.screen.fastest()) {
            // Transponders send other messages on the ground, and feeds keep the last airborne values beside them.
            self.sampler = Sampler::default();
            self.screen.restart();
            self.manoeuvres.calm();
            return Some(self.manoeuvres.observation());
        }

        let screened = self.screen.push(&state);
        let mut symptoms = screened.symptoms.into_iter().chain([wild]).flatten();
        let symptom = symptoms.clone().next();
        symptoms.by_ref().for_each(|symptom| self.note(symptom));
        // Where a feed does not say which aircraft are on the ground, a row of parked ones must not pass for jamming.
        let flies = state.on_ground.is_some() || !could_be_down(&state);
        let place = state.place.filter(|_| screened.has_new_position);
        self.word = self.trouble.push(time, place, if flies { &screened.symptoms[..] } else { &[] });
        if let Some(motion) = state.motion().filter(|_| screened.is_news) {
            self.sampler.push(time, motion, symptom.is_some(), steps);
        }
        if screened.has_new_position {
            self.sample(&state);
        } else if self.recent.back().is_some_and(|last| time - last.time > LONGEST_HOP) {
            self.manoeuvres.calm();
        }
        Some(symptom.map_or_else(|| self.manoeuvres.observation(), |symptom| self.observation_of(symptom, values)))
    }

    fn take_report(&mut self) -> Option<Report> {
        self.word.take().map(|word| Report::Notice(stored::encode(&word)))
    }

    fn has_ended(&self) -> bool {
        self.ground.has_landed()
    }

    fn evidence(&self, onset: Time) -> serde_json::Value {
        let symptoms = self.symptoms.iter().filter(|symptom| symptom.to >= onset).copied().collect();
        serde_json::to_value(Evidence { symptoms, recent: self.recent.clone().into() }).expect("it has string keys")
    }

    fn plots(&self) -> Vec<Plot> {
        super::plots::of(&self.recent)
    }

    fn save(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, self)
    }
}

impl FlightFrontEnd {
    fn sample(&mut self, state: &State) {
        let time = state.time - state.age.unwrap_or(0);
        let last = self.recent.back().copied();
        if last.is_some_and(|last| time - last.time < SAMPLE_SPACING) {
            return;
        }
        let (Some(place), Some(altitude), Some(velocity), Some(climb)) =
            (state.place, state.altitude, state.velocity, state.climb)
        else {
            return self.manoeuvres.calm();
        };
        let velocity = [velocity.x, velocity.y, climb].map(|value| value as f32);
        let sample = Sample { time, place: [place.latitude, place.longitude], altitude: altitude as f32, velocity };
        if let Some(last) = last {
            self.manoeuvres.push(&last, &sample);
        }
        if self.recent.len() == SAMPLES {
            self.recent.pop_front();
        }
        self.recent.reserve_exact(SAMPLES - self.recent.len());
        self.recent.push_back(sample);
    }

    /// A test that goes on failing has one symptom, which grows. Those that sound reports part from it are dropped.
    fn note(&mut self, mut symptom: Symptom) {
        if self.symptoms.iter().all(|earlier| symptom.from - earlier.to > LONGEST_HOP / 2) {
            self.symptoms.clear();
        }
        let is_alike = |earlier: &Symptom| {
            earlier.channel == symptom.channel || earlier.is_of_position() && symptom.is_of_position()
        };
        // What began as a stray has turned out to stay, or what repeated has turned out to live.
        let gives_way = |earlier: &Symptom| {
            earlier.sign == symptom.sign
                || earlier.from == symptom.from && matches!(earlier.sign, Sign::Stray | Sign::Repeated)
        };
        if let Some(at) = self.symptoms.iter().position(|earlier| is_alike(earlier) && gives_way(earlier)) {
            symptom.from = symptom.from.min(self.symptoms.remove(at).from);
        }
        self.symptoms.push(symptom);
    }

    fn observation_of(&self, symptom: Symptom, values: &[f64]) -> Observation {
        let Symptom { sign, channel, size, .. } = symptom;
        let observed = values[channel];
        let expected = match sign {
            Sign::Impossible => size.clamp(*LIMITS[channel].start(), *LIMITS[channel].end()),
            // Where it would be, had it flown straight on from before the fault.
            _ if symptom.is_of_position() => {
                let before = self.recent.iter().rfind(|sample| sample.time < symptom.from);
                let flown = |sample: &Sample| sample.level_velocity() * seconds(symptom.to - sample.time);
                before.map_or(observed, |sample| sample.place().moved(flown(sample)).latitude)
            }
            Sign::Stray | Sign::Jump if channel != TRACK => observed - size,
            _ => observed,
        };
        Observation { channel, expected, observed, surprise: 0.0, suspect: Some(sign.fault()) }
    }
}
