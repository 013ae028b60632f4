//! Finds the corridors that many flights follow, and the times of day at which they do.
//!
//! Each flight leaves evenly spaced marks. A corridor is traced through them by mean shift: a step along the mean
//! heading, then over to the middle of the marks there. No grid decides where it runs, so none can split it.

mod hours;
mod marks;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use driftline_operators::record::rounded;
use driftline_operators::time::{DAY, HOUR, Time};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::hours::Peak;
use self::marks::{Mark, Marker, place_of};
use self::trace::{Station, Tracer};

/// In stations, which are a width apart. Anything shorter is a crossing.
const LEAST_LENGTH: usize = 4;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Corridor {
    /// Those that flew half of it or more.
    pub flights: usize,
    /// On which any did, in UTC.
    pub days: usize,
    pub length_km: f64,
    /// The tenth, the median and the ninetieth percentile, in metres.
    pub altitude: Option<[f64; 3]>,
    /// The flights that entered it in each hour of the day, in UTC.
    pub by_hour: [u32; 24],
    pub peak: Option<Peak>,
    pub summary: String,
    /// Longitude and latitude, in the direction of flight.
    pub path: Vec<[f64; 2]>,
}

/// Takes readings, each stream's oldest first. Those that fail a fault test leave no mark.
pub struct Survey {
    width: f64,
    markers: HashMap<Arc<str>, Marker>,
    marks: Vec<Mark>,
    flights: u32,
    /// The hours since 1970 that have any reading.
    watched: BTreeSet<Time>,
    /// Readings that were no later than their stream's last.
    pub out_of_order: u64,
}

impl Survey {
    /// Flights share a corridor if they pass within `width` metres of its middle.
    pub fn new(width: f64) -> Self {
        let (markers, marks, watched) = Default::default();
        Self { width, markers, marks, flights: 0, watched, out_of_order: 0 }
    }

    pub fn push(&mut self, stream: &str, time: Time, values: &[f64]) {
        self.watched.insert(time.div_euclid(HOUR));
        let marker = self.markers.entry(stream.into()).or_default();
        let is_in_order = marker.push(time, values, self.width, &mut self.flights, &mut self.marks);
        self.out_of_order += u64::from(!is_in_order);
    }

    pub fn flights(&self) -> u32 {
        self.flights
    }

    /// The busiest first.
    pub fn corridors(&self, least_flights: usize) -> Vec<Corridor> {
        let traces = Tracer::new(&self.marks, self.width, least_flights).filter(|trace| trace.len() >= LEAST_LENGTH);
        let mut corridors: Vec<_> = traces.filter_map(|trace| self.describe(&trace, least_flights)).collect();
        corridors.sort_by_key(|corridor| std::cmp::Reverse(corridor.flights));
        corridors
    }

    fn describe(&self, trace: &[Station], least_flights: usize) -> Option<Corridor> {
        // For each flight, the stations that it passed and when it passed the first.
        let mut passages = BTreeMap::<u32, (usize, Time)>::new();
        let mut altitudes = Vec::new();
        for mark in trace.iter().flat_map(|station| &station.nearest).map(|mark| &self.marks[*mark]) {
            passages.entry(mark.flight).or_insert((0, mark.time)).0 += 1;
            altitudes.extend(Some(mark.altitude).filter(|altitude| !altitude.is_nan()));
        }
        let entries: Vec<_> =
            passages.into_values().filter(|(passed, _)| 2 * passed >= trace.len()).map(|(_, time)| time).collect();
        if entries.len() < least_flights {
            return None;
        }
        altitudes.sort_by(f32::total_cmp);
        let percentile = |percent: usize| f64::from(altitudes[altitudes.len() * percent / 100]).round();
        let days = entries.iter().map(|time| time.div_euclid(DAY)).collect::<BTreeSet<_>>().len();
        let by_hour = hours::by_hour(entries.iter().map(|time| time.div_euclid(HOUR)));
        let peak = hours::peak(&by_hour, &hours::by_hour(self.watched.iter().copied()));

        let places: Vec<_> = trace.iter().map(|station| place_of(station.centre)).collect();
        let length_km =
            (places.windows(2).map(|pair| pair[0].distance_to(pair[1])).sum::<f64>() / 100.0).round() / 10.0;
        let when = peak.map_or("with no busy hours".into(), |Peak { from_hour, to_hour, share, .. }| {
            format!("{:.0}% of them from {from_hour:02}:00 to {to_hour:02}:00 UTC", 100.0 * share)
        });
        let (flights, from, to) = (entries.len(), places[0], places[places.len() - 1]);
        Some(Corridor {
            flights,
            days,
            length_km,
            altitude: (!altitudes.is_empty()).then(|| [10, 50, 90].map(percentile)),
            by_hour,
            peak,
            summary: format!("{flights} flights followed the {length_km} km from {from} to {to}, {when}."),
            path: places.iter().map(|place| [place.longitude, place.latitude].map(rounded)).collect(),
        })
    }
}
