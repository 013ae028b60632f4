//! Many aircraft whose positions fail in one area make one alert, since that is jamming and not many faults.

use std::collections::BTreeMap;

use driftline_operators::domain::{FleetAlert, Notice, Overseer};
use driftline_operators::record::{AlertState, fields_of, rounded};
use driftline_operators::stored::{self, StoredError};
use driftline_operators::time::{HOUR, MINUTE, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::geo::{Place, Vector};
use super::trouble::Word;

/// An alert takes so many aircraft, within so many metres and so much time of one of them.
const LEAST_AIRCRAFT: usize = 5;
const REACH: f64 = 150_000.0;
const TOGETHER: Time = 5 * MINUTE;
/// It lasts until fewer than so many have been in trouble there for so long.
const SUSTAINING_AIRCRAFT: usize = 3;
const QUIET: Time = 15 * MINUTE;
/// Bounds on the state, and on a record.
const MOST_LONE: usize = 50_000;
const MOST_ANCHORS: usize = 64;
const MOST_RESOLVED: usize = 256;
const MOST_NAMED: usize = 100;
const MOST_COUNTED: usize = 10_000;
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Failure {
    place: Place,
    is_false: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Area {
    /// The first aircraft to fail. Consumers look up the `stream` of every alert, so it must be a real one.
    name: String,
    onset: Time,
    fired: Time,
    /// It reaches out from each of these, so it grows with the jamming.
    anchors: Vec<Place>,
    /// Each one's first failure here.
    aircraft: BTreeMap<String, Failure>,
    /// The last few to fail, the latest first.
    latest: Vec<(Time, String)>,
    /// By the wall clock, when it was last seen to go on. `None` until the clock is next given.
    stirred: Option<Time>,
    is_firing: bool,
}

impl Area {
    fn ends(&self) -> Time {
        self.latest.last().map_or(self.fired, |(time, _)| *time) + QUIET
    }

    fn holds(&self, time: Time, place: Place) -> bool {
        (self.onset - QUIET..=self.ends()).contains(&time) && self.has_anchor_within(REACH, place)
    }

    fn has_anchor_within(&self, metres: f64, place: Place) -> bool {
        self.anchors.iter().any(|anchor| anchor.distance_to(place) <= metres)
    }

    fn add(&mut self, time: Time, stream: String, failure: Failure) {
        if self.anchors.len() < MOST_ANCHORS && !self.has_anchor_within(REACH / 3.0, failure.place) {
            self.anchors.push(failure.place);
        }
        let (ended, known) = (self.ends(), self.latest.extract_if(.., |(_, known)| *known == stream).last());
        self.latest.push((known.map_or(time, |(then, _)| then.max(time)), stream.clone()));
        self.latest.sort_by(|a, b| b.cmp(a));
        self.latest.truncate(SUSTAINING_AIRCRAFT);
        self.stirred = self.stirred.filter(|_| self.ends() == ended);
        if self.aircraft.len() < MOST_COUNTED {
            self.aircraft.entry(stream).or_insert(failure);
        }
    }

    fn centre(&self) -> Place {
        let offsets = self.aircraft.values().map(|failure| self.anchors[0].offset_to(failure.place));
        self.anchors[0].moved(offsets.sum::<Vector>() / self.aircraft.len() as f64)
    }

    fn alert(&self, state: AlertState, time: Time) -> FleetAlert {
        let (centre, count) = (self.centre(), self.aircraft.len());
        let radius = self.aircraft.values().map(|failure| centre.distance_to(failure.place)).fold(0.0, f64::max);
        let (kilometres, spoofed) = ((radius / 1000.0).ceil(), self.aircraft.values().filter(|it| it.is_false).count());
        let summary = match state {
            AlertState::Firing => format!(
                "The positions of {count} aircraft have failed within {kilometres} km of {centre}, {spoofed} of them \
                 false and the rest frozen. Satellite navigation may be jammed or spoofed there."
            ),
            AlertState::Resolved => format!("Positions near {centre} are no longer failing; {count} aircraft's did."),
        };
        let details = fields_of(FleetCause::Jamming {
            latitude: rounded(centre.latitude),
            longitude: rounded(centre.longitude),
            radius_km: kilometres,
            aircraft: count,
            false_positions: spoofed,
            streams: self.aircraft.keys().take(MOST_NAMED).cloned().collect(),
            summary,
        });
        FleetAlert { name: self.name.clone(), state, onset: self.onset, fired: self.fired, time, details }
    }
}

/// What opened or closed a fleet alert.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "statistic", rename_all = "snake_case")]
pub enum FleetCause {
    Jamming {
        latitude: f64,
        longitude: f64,
        radius_km: f64,
        aircraft: usize,
        false_positions: usize,
        /// The first few of the aircraft.
        streams: Vec<String>,
        summary: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jamming {
    /// Failures that are part of no area.
    lone: BTreeMap<(Time, String), Failure>,
    /// Resolved ones stay for a while, so that late news of them raises no second alert.
    areas: Vec<Area>,
    /// The latest notice, and the latest of another aircraft. One wrong clock must not end an alert.
    clock: Vec<(Time, String)>,
    is_live: bool,
    /// Files can hold one aircraft after another. From the first sign of that, failures wait here for the end.
    waiting: Option<Vec<(Time, String, Failure)>>,
}

impl Overseer for Jamming {
    fn oversee(&mut self, notices: &[Notice], wall_time: Option<Time>, is_last: bool) -> Vec<FleetAlert> {
        let mut alerts = Vec::new();
        self.is_live |= wall_time.is_some();
        if !self.is_live && notices.first().zip(self.now()).is_some_and(|(first, now)| first.time < now - QUIET) {
            self.waiting.get_or_insert_default();
        }
        for Notice { time, stream, body } in notices {
            self.tick(*time, stream);
            let failure = match stored::decode(body) {
                Ok(Word::Trouble { place, is_false }) => Some((*time, stream.clone(), Failure { place, is_false })),
                Ok(Word::Sound) | Err(_) => None,
            };
            if let Some(waiting) = &mut self.waiting {
                waiting.extend(failure);
                continue;
            }
            // A notice that comes late says nothing of the time after its own.
            let now = self.now().map(|now| now.min(*time));
            self.resolve(|area| now > Some(area.ends()), &mut alerts);
            alerts.extend(failure.and_then(|failure| self.take(failure)));
        }
        if (is_last || self.is_live)
            && let Some(mut waiting) = self.waiting.take()
        {
            waiting.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
            alerts.extend(waiting.into_iter().filter_map(|failure| self.take(failure)));
            let now = self.now();
            self.resolve(|area| now > Some(area.ends()), &mut alerts);
        }
        if let Some(wall_time) = wall_time {
            self.resolve(|area| wall_time - *area.stirred.get_or_insert(wall_time) > 2 * QUIET, &mut alerts);
        }
        alerts
    }

    fn save(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, self)
    }

    fn restore(&mut self, saved: &[u8]) -> Result<(), StoredError> {
        stored::decode_versioned("jamming", VERSION, saved).map(|restored| *self = restored)
    }
}

impl Jamming {
    fn now(&self) -> Option<Time> {
        self.clock.get(1).map(|(time, _)| *time)
    }

    fn tick(&mut self, time: Time, stream: &str) {
        match self.clock.iter_mut().find(|(_, known)| known == stream) {
            Some((known, _)) => *known = time.max(*known),
            None => self.clock.push((time, stream.to_owned())),
        }
        self.clock.sort_by(|a, b| b.cmp(a));
        self.clock.truncate(2);
    }

    fn resolve(&mut self, mut is_over: impl FnMut(&mut Area) -> bool, alerts: &mut Vec<FleetAlert>) {
        for area in self.areas.iter_mut().filter(|area| area.is_firing) {
            if is_over(area) {
                alerts.push(area.alert(AlertState::Resolved, area.ends().max(area.fired)));
                (area.is_firing, area.aircraft) = (false, BTreeMap::new());
            }
        }
    }

    fn take(&mut self, (time, stream, failure): (Time, String, Failure)) -> Option<FleetAlert> {
        if let Some(area) = self.areas.iter_mut().find(|area| area.holds(time, failure.place)) {
            if area.is_firing {
                area.add(time, stream, failure);
            }
            return None;
        }
        self.lone.insert((time, stream), failure);
        let is_old = |(then, _): &(Time, String)| self.is_live && *then < time - HOUR;
        while self.lone.len() > MOST_LONE || self.lone.keys().next().is_some_and(is_old) {
            self.lone.pop_first();
        }

        let around = (time - TOGETHER, String::new())..(time + TOGETHER, String::new());
        let is_near = |_: &(Time, String), other: &Failure| other.place.distance_to(failure.place) <= REACH;
        let near = self.lone.range(around.clone()).filter(|(key, other)| is_near(key, other));
        let mut streams: Vec<_> = near.map(|((_, stream), _)| stream).collect();
        streams.sort_unstable();
        streams.dedup();
        if streams.len() < LEAST_AIRCRAFT {
            return None;
        }

        let members: Vec<_> = self.lone.extract_if(around, |key, other| is_near(key, other)).collect();
        let (onset, fired) = (members[0].0.0, members[members.len() - 1].0.0);
        let name = members[0].0.1.clone();
        let (anchors, aircraft, latest) = Default::default();
        let mut area = Area { name, onset, fired, anchors, aircraft, latest, stirred: None, is_firing: true };
        members.into_iter().for_each(|((time, stream), failure)| area.add(time, stream, failure));
        if self.areas.iter().filter(|area| !area.is_firing).count() > MOST_RESOLVED {
            self.areas.extract_if(.., |area| !area.is_firing).next();
        }
        self.areas.push(area);
        self.areas.last().map(|area| area.alert(AlertState::Firing, fired))
    }
}
