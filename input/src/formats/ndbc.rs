//! NDBC's standard meteorological files, yearly or real-time, in each layout that they have had. Times are UTC.

use driftline_operators::time::Time;

use super::{Dialect, Format, Header, Nature};
use crate::cells::{Times, utc};
use crate::split::Cells;

/// A column's headings, its channel and unit, and what marks it as missing: 99 is a real direction, and 999 a pressure.
const COLUMNS: [(&[&str], &str, &str, f64); 9] = [
    (&["tide"], "level", "ft", 99.0),
    (&["wspd"], "wind_speed", "m/s", 99.0),
    (&["wdir", "wd"], "wind_direction", "degrees", 999.0),
    (&["pres", "bar", "baro"], "pressure", "hPa", 9999.0),
    (&["wvht"], "wave_height", "m", 99.0),
    (&["dpd"], "wave_period", "s", 99.0),
    (&["gst"], "gust", "m/s", 99.0),
    (&["atmp"], "air_temp", "°C", 999.0),
    (&["wtmp"], "water_temp", "°C", 999.0),
];
/// The letters in a station's id, with which a file's name begins.
const ID_LENGTH: usize = 5;

pub(super) fn of_header(mut header: Header) -> Option<Format> {
    let (cells, width) = (header.cells, header.parsed.len());
    if !matches!(cells.get(0).trim_start_matches('#'), "YY" | "YYYY")
        || !cells.iter().skip(1).take(3).eq(["MM", "DD", "hh"])
    {
        return None;
    }
    header.name(0, "timestamp", "UTC");
    let mut missing = vec![f64::NAN; width];
    for (names, channel, unit, marker) in COLUMNS {
        if let Some(column) = header.take(channel, names, unit) {
            missing[column] = marker;
        }
    }
    // TIDE was added in the middle of a year.
    let may_lack_last = cells.get(0) == "YYYY" && cells.get(width - 1) == "TIDE";
    let time_parts = if cells.get(4) == "mm" { 5 } else { 4 };
    let dialect = Ndbc { missing, time_parts, fewest_cells: width - usize::from(may_lack_last) };
    // Such as 42035h2022.txt.gz.
    let station = header
        .stem
        .split_at_checked(ID_LENGTH)
        .filter(|(_, rest)| rest.strip_prefix('h').is_some_and(|year| year.parse::<u16>().is_ok()) || rest.is_empty());
    let station = station.map(|(id, _)| id.to_owned());
    Some(Format { station, ..header.into_format("NDBC", Nature::NearbyWeather, dialect) })
}

struct Ndbc {
    /// For each column.
    missing: Vec<f64>,
    time_parts: usize,
    fewest_cells: usize,
}

impl Dialect for Ndbc {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        cells.split(line);
        if cells.get(0) == "#yr" {
            cells.clear();
        } else if (1..self.fewest_cells).contains(&cells.filled()) && !line.starts_with(b"#") {
            return Err(format!("it has {} cells, and the header {}", cells.filled(), self.missing.len()));
        }
        Ok(())
    }

    fn time(&mut self, year: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        // Years have had four digits since 1999.
        let long_year = (year.len() == 2).then(|| format!("19{year}"));
        let rest = (1..self.time_parts).map(|column| cells.get(column));
        utc([long_year.as_deref().unwrap_or(year)].into_iter().chain(rest))
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        let value = if cells.get(column) == "MM" { f64::NAN } else { cells.number(column)? };
        Ok(if value == self.missing[column] { f64::NAN } else { value })
    }
}
