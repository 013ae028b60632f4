//! OpenSky's state vectors, in metres and metres a second: replies of `/states/all`, and its history as CSV.

use driftline_operators::time::{SECOND, Time};
use serde_json::value::RawValue;

use super::{Dialect, Format, Header, Nature, aircraft};
use crate::cells::{Times, span};
use crate::documents::{Document, Listing, parse_entry};
use crate::split::Cells;

const NAME: &str = "OpenSky";
/// A state in a reply. Longitude comes before latitude.
const STATE: [&str; 14] = [
    "stream",
    "",
    "",
    "position_age (s)",
    "timestamp",
    "longitude (degrees)",
    "latitude (degrees)",
    "altitude (m)",
    "on_ground (1)",
    "ground_speed (m/s)",
    "track (degrees)",
    "vertical_rate (m/s)",
    "",
    "geo_altitude (m)",
];
const TIME_POSITION: usize = 3;
const LAST_CONTACT: usize = 4;

pub fn of_document<'a>(document: &Document<'a>) -> Option<Listing<'a>> {
    document.get::<f64>("time")?;
    // It is null where there are no aircraft.
    let entries = document.get::<Option<_>>("states")?.unwrap_or_default();
    let dialect = States { is_json: true, heard: LAST_CONTACT, placed: Some(TIME_POSITION), position_age: 0.0 };
    Some(Listing { format: Format::new(NAME, Nature::Snapshots, &STATE, dialect), key: "states", entries })
}

/// The first names are those of the history, and the second those of the API.
pub(super) fn of_header(mut header: Header) -> Option<Format> {
    header.take("stream", &["icao24"], "")?;
    header.take("latitude", &["lat", "latitude"], "degrees")?;
    header.take("longitude", &["lon", "longitude"], "degrees")?;
    header.take("altitude", &["baroaltitude", "baro_altitude"], "m")?;
    header.take("ground_speed", &["velocity"], "m/s")?;
    header.take("track", &["heading", "true_track"], "degrees")?;
    header.take("vertical_rate", &["vertrate", "vertical_rate"], "m/s")?;
    header.take("geo_altitude", &["geoaltitude", "geo_altitude"], "m");
    header.take("on_ground", &["onground", "on_ground"], "1");
    let heard = header.take("timestamp", &["lastcontact", "last_contact", "time"], "UTC")?;
    let placed = header.take("position_age", &["lastposupdate", "time_position"], "s");
    Some(header.into_format(NAME, Nature::Snapshots, States { is_json: false, heard, placed, position_age: 0.0 }))
}

struct States {
    is_json: bool,
    /// The columns with the times of the last message, and of the last position.
    heard: usize,
    placed: Option<usize>,
    /// That of the last row.
    position_age: f64,
}

impl Dialect for States {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        if !self.is_json {
            cells.split(line);
            return Ok(());
        }
        let state: Vec<&RawValue> = parse_entry(line)?;
        let wanted =
            state.get(..STATE.len()).ok_or_else(|| format!("a state has 17 values, and this {}", state.len()))?;
        cells.clear();
        wanted.iter().for_each(|value| cells.push_json(Some(value)));
        Ok(())
    }

    fn time(&mut self, _: &str, cells: &Cells, times: &mut Times) -> Result<Time, String> {
        // Its Python client turns times into dates.
        let mut read = |column| match cells.number(column) {
            Ok(seconds) if seconds.is_nan() => Ok(None),
            Ok(seconds) => span(seconds, SECOND).map(Some),
            Err(_) => times.parse(cells.get(column)).map(Some),
        };
        let placed = self.placed.map_or(Ok(None), &mut read)?;
        let time;
        (time, self.position_age) = aircraft::date(read(self.heard)?.or(placed).ok_or("it has no time")?, placed);
        Ok(time)
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        if Some(column) == self.placed { Ok(self.position_age) } else { cells.number(column) }
    }
}
