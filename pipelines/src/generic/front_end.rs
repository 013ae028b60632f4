//! Judges each channel of a reading by itself, and speaks for the one that is most amiss.

use driftline_operators::domain::{Fault, FrontEnd, Observation, Quality, Steps};
use driftline_operators::look::Plot;
use driftline_operators::stored::{self, StoredError};
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::channels::Table;
use super::contrast::Departure;
use super::recent::Recent;
use super::tracker::{Aspect, Judgement, Tracker};
use super::verify::{Change, Evidence, Symptom};
use super::{CHANGED, lanes};

/// Raise this for a change that `#[serde(default)]` cannot bridge, and convert the earlier versions on restoring.
const VERSION: u8 = 1;
/// Surprise is discounted above this many channels, so that a wide table raises no more false alerts than this one.
const USUAL_CHANNELS: f64 = 8.0;
/// Until then the lanes' scales are rough and the encoder remembers the start, so windows would look novel.
const SETTLING_READINGS: u32 = 200;

#[derive(Clone, Debug)]
pub struct GenericFrontEnd {
    table: &'static Table,
    state: State,
    /// Of the last observation.
    aspect: Aspect,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct State {
    channels: Vec<Watched>,
    /// The time of the reading before.
    last_time: Time,
    /// Counts up to [`SETTLING_READINGS`].
    settled: u32,
    #[serde(default)]
    recent: Recent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Watched {
    name: String,
    tracker: Tracker,
    /// When it took its present value.
    moved: Time,
    /// The latest of each.
    change: Option<Change>,
    symptom: Option<Symptom>,
}

impl GenericFrontEnd {
    pub fn new(table: &'static Table) -> Self {
        let watch = |name: &str| Watched {
            name: name.into(),
            tracker: Tracker::Gathering(Vec::new()),
            moved: 0,
            change: None,
            symptom: None,
        };
        let channels = table.channels.iter().map(|channel| watch(channel.name)).collect();
        Self {
            table,
            state: State { channels, last_time: 0, settled: 0, recent: Recent::default() },
            aspect: Aspect::Level,
        }
    }

    pub fn restore(table: &'static Table, saved: &[u8]) -> Result<Self, StoredError> {
        let state: State = stored::decode_versioned(super::NAME, VERSION, saved)?;
        let names: Vec<_> = state.channels.iter().map(|watched| watched.name.as_str()).collect();
        if !names.iter().eq(table.channels.iter().map(|channel| &channel.name)) {
            return Err(StoredError(format!("it is for other channels: {}", names.join(", "))));
        }
        Ok(Self { table, state, aspect: Aspect::Level })
    }
}

impl FrontEnd for GenericFrontEnd {
    fn push(&mut self, time: Time, values: &[f64], steps: &mut Steps) -> Option<Observation> {
        let last_time = std::mem::replace(&mut self.state.last_time, time);
        let expected = self.state.channels.iter().map(|watched| watched.tracker.expected());
        self.state.recent.push(time, values.iter().copied().zip(expected));
        // The highest of n Gaussian values grows as the root of 2 ln n.
        let changed = (CHANGED * CHANGED + 2.0 * (values.len() as f64 / USUAL_CHANNELS).ln().max(0.0)).sqrt();
        let (mut distances, mut faults) = (vec![f64::NAN; values.len()], Vec::new());
        let mut most: Option<(usize, Aspect, Departure)> = None;
        for (channel, (watched, &value)) in self.state.channels.iter_mut().zip(values).enumerate() {
            if !value.is_nan() && watched.tracker.last() != Some(value) {
                watched.moved = time;
            }
            let judgement = match value {
                _ if value.is_nan() => None,
                _ if self.table.declared[channel].allows(value) => watched.tracker.push(value, changed),
                _ => Some(Judgement::Faulty { fault: Fault::Range, value }),
            };
            match judgement {
                None => {}
                Some(Judgement::Faulty { fault, value }) => faults.push((channel, fault, value)),
                Some(Judgement::Sound { aspect, mut departure, distance }) => {
                    distances[channel] = distance;
                    departure.surprise *= CHANGED / changed;
                    if departure.surprise > CHANGED {
                        watched.change = Some(Change { time, aspect, departure });
                    }
                    if most.is_none_or(|(.., most)| departure.surprise > most.surprise) {
                        most = Some((channel, aspect, departure));
                    }
                }
            }
        }

        // What jolts several sensors at once may well be real.
        if faults.iter().filter(|(_, fault, _)| *fault == Fault::Spike).count() > 1 {
            faults.retain(|(_, fault, _)| *fault != Fault::Spike);
        }
        for &(channel, fault, value) in &faults {
            let Watched { symptom, moved, .. } = &mut self.state.channels[channel];
            let goes_on = symptom.filter(|earlier| earlier.fault == fault && earlier.to == last_time);
            let from = match fault {
                Fault::Spike => last_time,
                Fault::Flatline => *moved,
                _ => goes_on.map_or(time, |earlier| earlier.from),
            };
            *symptom = Some(Symptom { fault, from, to: time, value });
        }

        self.state.settled = (self.state.settled + u32::from(most.is_some())).min(SETTLING_READINGS);
        let quality = match most {
            _ if !faults.is_empty() => Quality::Suspect,
            Some(_) if self.state.settled == SETTLING_READINGS => Quality::Observed,
            _ => Quality::Missing,
        };
        steps.push(&lanes::step(&distances), quality);

        let surprise = most.map_or(0.0, |(.., departure)| departure.surprise);
        if let Some(&(channel, fault, observed)) = faults.first() {
            self.aspect = Aspect::Level;
            let declared = &self.table.declared[channel];
            let nearest = observed.clamp(declared.min.unwrap_or(f64::MIN), declared.max.unwrap_or(f64::MAX));
            let expected = self.state.channels[channel].tracker.expected().unwrap_or(nearest);
            return Some(Observation { channel, expected, observed, surprise, suspect: Some(fault) });
        }
        let (channel, aspect, Departure { expected, observed, .. }) = most?;
        self.aspect = aspect;
        Some(Observation { channel, expected, observed, surprise, suspect: None })
    }

    fn aspect(&self) -> Option<&'static str> {
        Some(self.aspect.name())
    }

    fn evidence(&self, onset: Time) -> serde_json::Value {
        let channels = self.table.channels.iter().zip(&self.state.channels);
        let found = channels.map(|(channel, watched)| (*channel, watched.change, watched.symptom));
        serde_json::json!(Evidence::since(onset, found))
    }

    fn plots(&self) -> Vec<Plot> {
        self.state.recent.plots(&self.table.channels)
    }

    fn save(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, &self.state)
    }
}
