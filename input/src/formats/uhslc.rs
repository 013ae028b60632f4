//! Hourly levels from the University of Hawaii Sea Level Center, in millimetres and UTC: a station's file, which has no
//! header, or a reply of its ERDDAP server.

use driftline_operators::time::{MINUTE, Time};

use super::{Dialect, Format, Header, Nature};
use crate::cells::{Times, utc};
use crate::split::Cells;

const NAME: &str = "UHSLC";
const NULL: f64 = -32767.0;
/// Year, month, day and hour.
const TIME_PARTS: usize = 4;

pub(super) fn of_header(mut header: Header) -> Option<Format> {
    let cells = header.cells;
    let is_row = cells.filled() == TIME_PARTS + 1 && cells.get(TIME_PARTS).parse::<i32>().is_ok();
    if header.above.is_empty() && is_row && time_of(cells).is_ok() {
        // Such as h551.csv.
        let station = header.stem.strip_prefix('h').filter(|id| id.starts_with(|digit: char| digit.is_ascii_digit()));
        return Some(Format {
            separator: cells.separator(),
            station: station.map(String::from),
            assumptions: vec!["it is from UHSLC: year, month, day and hour in UTC, and `level` in mm".into()],
            ..Format::new(NAME, Nature::Plain, &["timestamp", "", "", "", "level (mm)"], StationFile)
        });
    }
    header.take("stream", &["uhslc_id", "station_name"], "")?;
    header.find(&["uhslc_id", "gloss_id", "ssc_id", "record_id"])?;
    header.take("timestamp", &["time"], "UTC")?;
    header.take("level", &["sea_level"], "mm")?;
    Some(header.into_format(NAME, Nature::Plain, Erddap))
}

fn time_of(cells: &Cells) -> Result<Time, String> {
    utc((0..TIME_PARTS).map(|column| cells.get(column)))
}

fn level(cells: &Cells, column: usize) -> Result<f64, String> {
    cells.number(column).map(|level| if level == NULL { f64::NAN } else { level })
}

struct StationFile;

impl Dialect for StationFile {
    fn time(&mut self, _: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        time_of(cells)
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        level(cells, column)
    }
}

struct Erddap;

impl Dialect for Erddap {
    /// The server keeps fractions of a day, and so gives 02:00 as 01:59:59.
    fn time(&mut self, cell: &str, _: &Cells, times: &mut Times) -> Result<Time, String> {
        times.parse(cell).map(|time| (time + MINUTE / 2).div_euclid(MINUTE) * MINUTE)
    }

    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        level(cells, column)
    }
}
