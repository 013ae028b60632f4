//! NOAA CO-OPS as CSV: replies of the API, and downloads from a station's page.
//!
//! A reply repeats neither the station, nor the `units` and `time_zone` of its request. Flags are not read, since NOAA
//! sets some for weeks on sound values.

use super::{Dialect, Format, Header, Nature, Plain, error_message};
use crate::TableOptions;
use crate::lines::Lines;
use crate::split::Cells;

pub const NAME: &str = "CO-OPS";
/// The headings of the API that hold no channel.
const OTHERS: [&str; 12] = ["sigma", "o", "o_or_i", "i", "f", "r", "l", "t", "quality", "x", "n", "gust"];

pub(super) fn of_header(header: Header) -> Option<Format> {
    if header.find(&["date_time"]).is_some() { of_reply(header) } else { of_page(header) }
}

fn of_reply(mut header: Header) -> Option<Format> {
    header.take("timestamp", &["date_time"], "")?;
    let level = header.take("level", &["water_level"], "");
    // Currents have a speed and a direction too.
    let wind = header.find(&["gust"]).and_then(|_| header.take("wind_speed", &["speed"], ""));
    // The second of that name is the point of the compass.
    header.take("wind_direction", &["direction"], "degrees");
    let pressure = header.find(&["x"]).and_then(|_| header.take("pressure", &["pressure"], "mb"));
    let is_known = |(heading, given): (&super::Heading, &String)| {
        let name = heading.name.as_str();
        !given.is_empty() || name.is_empty() || name == "direction" || OTHERS.contains(&name)
    };
    level.or(wind).or(pressure).filter(|_| header.parsed.iter().zip(&header.headings).all(is_known))?;
    Some(header.into_format(NAME, if level.is_some() { Nature::Plain } else { Nature::Weather }, Plain))
}

fn of_page(mut header: Header) -> Option<Format> {
    header.take("date", &["date"], "")?;
    header.take("time", &["time"], "")?;
    // Such as CO-OPS_8725520_wl.csv.
    let station = header.stem.strip_prefix("CO-OPS_").and_then(|rest| rest.split('_').find(|part| !part.is_empty()));
    let station = station.map(String::from);
    if let Some(preliminary) = header.find(&["preliminary"]) {
        let verified = header.take("level", &["verified"], "")?;
        let is_chosen = TableOptions::lookup(&header.options.columns, "level").is_some();
        let format = header.into_format(NAME, Nature::Plain, Page { verified, preliminary });
        return (!is_chosen).then_some(Format { station, ..format });
    }
    header.take("pressure", &["baro"], "mb")?;
    header.take("wind_speed", &["wind_speed"], "")?;
    header.take("wind_direction", &["wind_dir"], "degrees")?;
    header.find(&["wind_gust"]).filter(|_| header.parsed.iter().all(|heading| !heading.name.contains("level")))?;
    Some(Format { station, ..header.into_format(NAME, Nature::Weather, Plain) })
}

struct Page {
    verified: usize,
    preliminary: usize,
}

impl Dialect for Page {
    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        match cells.number(column)? {
            level if level.is_nan() && column == self.verified => cells.number(self.preliminary),
            value => Ok(value),
        }
    }
}

/// Takes an error off the start of the line, and gives its text and what to say. It comes with no line ending, so in
/// joined downloads the next header or row may follow it at once.
pub fn take_error(lines: &mut Lines) -> Option<(Vec<u8>, String)> {
    const PREFIX: &[u8] = b"Error:";
    let line = lines.line();
    if !line.starts_with(PREFIX) {
        return None;
    }
    let is_next = |rest: &[u8]| {
        matches!(rest, [b'1' | b'2', _, _, _, b'-', ..]) || rest.starts_with(b"Date Time") || rest.starts_with(PREFIX)
    };
    let end = (PREFIX.len()..line.len()).find(|at| line[at - 1] == b'.' && is_next(&line[*at..])).unwrap_or(line.len());
    let text = lines.take_start(end);
    let message = error_message(&String::from_utf8_lossy(&text[PREFIX.len()..]));
    Some((text, message))
}
