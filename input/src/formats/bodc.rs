//! The UK's tide gauges, as BODC serves them: `1) 2004/01/01 00:15:00  1.816M  -0.417M`, in metres and GMT.

use driftline_operators::time::Time;

use super::{Dialect, Format, Header, Nature};
use crate::cells::{Times, number, utc};
use crate::split::Cells;

const DATE: usize = 1;
const LEVEL: usize = 3;
const NULL: f64 = -99.0;
/// The first words of the lines above the rows, which come again where files are joined.
const TITLES: [&str; 11] = [
    "Port:",
    "Site:",
    "Latitude:",
    "Longitude:",
    "Start",
    "End",
    "Contributor:",
    "Datum",
    "Parameter",
    "Cycle",
    "Number",
];

pub(super) fn of_header(mut header: Header) -> Option<Format> {
    if !header.cells.iter().take(LEVEL).eq(["Cycle", "Date", "Time"]) || !header.cells.get(LEVEL).starts_with("ASLV") {
        return None;
    }
    header.name(LEVEL - 1, "timestamp", "UTC");
    header.name(LEVEL, "level", "m");
    let station = header.above.iter().find_map(|line| site(line));
    let dialect = Bodc { width: header.parsed.len(), site: station.clone(), is_elsewhere: false };
    let assumptions = vec!["levels flagged M or T are readings, and those flagged N are missing".into()];
    Some(Format { station, assumptions, ..header.into_format("BODC", Nature::Plain, dialect) })
}

fn site(line: &str) -> Option<String> {
    line.strip_prefix("Site:").map(|site| site.trim().to_owned())
}

struct Bodc {
    width: usize,
    site: Option<String>,
    is_elsewhere: bool,
}

impl Dialect for Bodc {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        cells.split(line);
        if TITLES.contains(&cells.get(0)) {
            if let Some(site) = site(&String::from_utf8_lossy(line)) {
                self.is_elsewhere = Some(site) != self.site;
            }
            cells.clear();
        } else if self.is_elsewhere {
            return Err("it is from another site than the first; give each site a file of its own".into());
        } else if (1..self.width).contains(&cells.filled()) {
            return Err(format!("it has {} cells, and the header {}", cells.filled(), self.width));
        }
        Ok(())
    }

    fn time(&mut self, clock: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        utc(cells.get(DATE).split('/').chain(clock.split([':', '.'])))
    }

    /// M, for improbable, is on whole years of sound levels and on the peaks of real surges.
    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        let cell = cells.get(column);
        let value = number(cell.strip_suffix(['M', 'N', 'T']).unwrap_or(cell), false)?;
        Ok(if cell.ends_with('N') || value == NULL { f64::NAN } else { value })
    }
}
