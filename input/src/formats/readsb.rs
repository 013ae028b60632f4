//! readsb's `aircraft.json` and its traces, in feet and knots.

use driftline_operators::time::{MILLISECOND, SECOND, Time};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Dialect, Format, Nature, aircraft};
use crate::cells::{Times, span};
use crate::documents::{Document, Listing, parse_entry};
use crate::split::Cells;

const NAME: &str = "readsb";
/// A trace has all but the last.
const HEADINGS: [&str; 11] = [
    "stream",
    "timestamp",
    "latitude (degrees)",
    "longitude (degrees)",
    "altitude (ft)",
    "ground_speed (kt)",
    "track (degrees)",
    "vertical_rate (ft/min)",
    "geo_altitude (ft)",
    "on_ground (1)",
    "position_age (s)",
];
const SECONDS: usize = 1;
const ALTITUDE: usize = 4;
const ON_GROUND: usize = 9;
const POSITION_AGE: usize = 10;
/// Among a trace's flags.
const GEOMETRIC_ALTITUDE: u32 = 8;

pub fn of_document<'a>(document: &Document<'a>) -> Option<Listing<'a>> {
    if let Some(entries) = document.get("trace") {
        let trace = Trace { icao: document.get("icao")?, start: span(document.get("timestamp")?, SECOND).ok()? };
        let format = Format::new(NAME, Nature::Plain, &HEADINGS[..POSITION_AGE], trace);
        return Some(Listing { format, key: "trace", entries });
    }
    // Its API for aggregators has the second name, and milliseconds.
    let key = ["aircraft", "ac"].into_iter().find(|key| document.has(key))?;
    let now = document.get("now")?;
    let now = span(now, SECOND).or_else(|_| span(now, MILLISECOND)).ok()?;
    let format = Format::new(NAME, Nature::Snapshots, &HEADINGS, Snapshot { now, position_age: 0.0 });
    Some(Listing { format, key, entries: document.get(key)? })
}

/// `ground` in place of an altitude is a state, not a height.
fn value(cells: &Cells, column: usize) -> Result<f64, String> {
    match (column, cells.get(column).eq_ignore_ascii_case("ground")) {
        (ALTITUDE, true) => Ok(f64::NAN),
        (ON_GROUND, is_down) if !cells.get(column).is_empty() => Ok(is_down.into()),
        _ => cells.number(column),
    }
}

/// The second names are those of dump1090, from which readsb comes.
#[derive(Deserialize)]
struct Aircraft<'a> {
    #[serde(borrow)]
    hex: &'a RawValue,
    seen: Option<&'a RawValue>,
    seen_pos: Option<&'a RawValue>,
    lat: Option<&'a RawValue>,
    lon: Option<&'a RawValue>,
    #[serde(alias = "altitude")]
    alt_baro: Option<&'a RawValue>,
    alt_geom: Option<&'a RawValue>,
    #[serde(alias = "speed")]
    gs: Option<&'a RawValue>,
    track: Option<&'a RawValue>,
    #[serde(alias = "vert_rate")]
    baro_rate: Option<&'a RawValue>,
    geom_rate: Option<&'a RawValue>,
}

struct Snapshot {
    now: Time,
    /// That of the last row.
    position_age: f64,
}

impl Dialect for Snapshot {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        let Aircraft { hex, seen, seen_pos, lat, lon, alt_baro, alt_geom, gs, track, baro_rate, geom_rate } =
            parse_entry(line)?;
        let values = [lat, lon, alt_baro, gs, track, baro_rate.or(geom_rate), alt_geom];
        cells.clear();
        // Of some, nothing has been heard but the address.
        if values.iter().any(Option::is_some) {
            let all = [Some(hex), seen.or(seen_pos)].into_iter().chain(values).chain([alt_baro, seen_pos]);
            all.for_each(|value| cells.push_json(value));
        }
        Ok(())
    }

    fn time(&mut self, _: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        let before_now = |column| span(cells.number(column)?, SECOND).map(|age| self.now - age);
        let placed = (!cells.get(POSITION_AGE).is_empty()).then(|| before_now(POSITION_AGE)).transpose()?;
        let heard = if cells.get(SECONDS).is_empty() { self.now } else { before_now(SECONDS)? };
        let time;
        (time, self.position_age) = aircraft::date(heard, placed);
        Ok(time)
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        if column == POSITION_AGE { Ok(self.position_age) } else { value(cells, column) }
    }
}

struct Trace {
    icao: String,
    start: Time,
}

impl Dialect for Trace {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        let point: Vec<Option<&RawValue>> = parse_entry(line)?;
        let [seconds, lat, lon, altitude, speed, track, Some(flags), ref rest @ ..] = point[..] else {
            return Err("a point of a trace has at least 7 values, the last of them its flags".into());
        };
        let [rate, _details, _source, geometric] = [0, 1, 2, 3].map(|place| rest.get(place).copied().flatten());
        let is_geometric = parse_entry::<u32>(flags.get().as_bytes())? & GEOMETRIC_ALTITUDE != 0
            && altitude.is_some_and(|altitude| altitude.get() != "\"ground\"");
        let (barometric, geometric) = if is_geometric { (None, altitude) } else { (altitude, geometric) };
        cells.clear();
        cells.push(&self.icao);
        let all = [seconds, lat, lon, barometric, speed, track, rate, geometric, altitude];
        all.into_iter().for_each(|value| cells.push_json(value));
        Ok(())
    }

    fn time(&mut self, _: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        Ok(self.start + span(cells.number(SECONDS)?, SECOND)?)
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        value(cells, column)
    }
}
