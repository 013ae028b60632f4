//! Publishers' formats. Each gives its columns the headings of a plain table, and overrides only what is peculiar to it,
//! so that units, options and bad rows work alike in all.

mod aircraft;
mod arbin;
mod bdf;
mod bodc;
pub mod coops;
mod coops_json;
mod cycler;
mod maccor;
mod ndbc;
mod opensky;
mod readsb;
mod uhslc;

use anyhow::Result;
use driftline_operators::time::Time;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::TableOptions;
use crate::cells::Times;
use crate::documents::{Document, Listing, Refusal};
use crate::header::Heading;
use crate::lines::Lines;
use crate::split::{Cells, SEPARATORS, SPACES};

#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    Plain,
    /// One file is one cell's test.
    OneCell,
    /// Aircraft as they were last heard, so that a report may come again.
    Snapshots,
    /// From a gauge's own station.
    Weather,
    NearbyWeather,
}

impl Nature {
    pub fn is_weather(self) -> bool {
        matches!(self, Self::Weather | Self::NearbyWeather)
    }
}

/// For each row, these are called in this order.
pub trait Dialect {
    /// It leaves no cells for a line that holds no reading.
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        cells.split(line);
        Ok(())
    }

    /// `cell` is that under `timestamp`.
    fn time(&mut self, cell: &str, _cells: &Cells, times: &mut Times) -> Result<Time, String> {
        times.parse(cell)
    }

    /// In the unit of its heading.
    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        cells.number(column)
    }
}

struct Plain;

impl Dialect for Plain {}

pub struct Format {
    /// The publisher's.
    pub name: &'static str,
    pub nature: Nature,
    pub separator: u8,
    pub has_header: bool,
    /// Such as `level (mm)`. A column that is not read has an empty one.
    pub headings: Vec<String>,
    /// The stream, where the whole file is of one that it names.
    pub station: Option<String>,
    pub assumptions: Vec<String>,
    pub dialect: Box<dyn Dialect>,
}

impl Format {
    /// One with no header, so that its columns are fixed.
    fn new(name: &'static str, nature: Nature, headings: &[&str], dialect: impl Dialect + 'static) -> Self {
        Self {
            name,
            nature,
            separator: b',',
            has_header: false,
            headings: headings.iter().map(|heading| heading.to_string()).collect(),
            station: None,
            assumptions: Vec::new(),
            dialect: Box::new(dialect),
        }
    }
}

/// A line that may be a publisher's header, and the plain headings given to its columns so far.
struct Header<'a> {
    cells: &'a Cells,
    parsed: &'a [Heading],
    headings: Vec<String>,
    above: &'a [String],
    /// The file's name, without its extensions.
    stem: &'a str,
    options: &'a TableOptions,
}

impl Header<'_> {
    /// The first column with the first of these names that any has. A name is written as in `water_level`.
    fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.parsed.iter().position(|heading| heading.name == *name))
    }

    fn remark(&self, column: usize) -> Option<&str> {
        self.parsed[column].remark.as_deref()
    }

    /// An empty unit is one that the file does not state.
    fn name(&mut self, column: usize, channel: &str, unit: &str) {
        self.headings[column] = format!("{channel} ({unit})");
    }

    /// Finds a column and names it. The unit is for a heading that states none.
    fn take(&mut self, channel: &str, names: &[&str], unit: &str) -> Option<usize> {
        let column = self.find(names)?;
        let unit = self.remark(column).unwrap_or(unit).to_owned();
        self.name(column, channel, &unit);
        Some(column)
    }

    fn into_format(mut self, name: &'static str, nature: Nature, dialect: impl Dialect + 'static) -> Format {
        // A column that the user names goes by the heading that the user sees.
        for (heading, cell) in self.headings.iter_mut().zip(self.cells.iter()).filter(|_| !nature.is_weather()) {
            if self.options.columns.iter().any(|(_, named)| named.eq_ignore_ascii_case(cell)) {
                cell.clone_into(heading);
            }
        }
        let format = Format::new(name, nature, &[], dialect);
        Format { separator: self.cells.separator(), has_header: true, headings: self.headings, ..format }
    }
}

/// The format whose header, or first row, is the current line. `above` holds the lines before it.
pub fn of_header(lines: &mut Lines, above: &[String], stem: &str, options: &TableOptions) -> Result<Option<Format>> {
    for separator in SEPARATORS.into_iter().chain([SPACES]) {
        if !lines.line().contains(&separator) {
            continue;
        }
        let mut cells = Cells::new(separator);
        cells.split(lines.line());
        let parsed = Vec::from_iter(cells.iter().map(Heading::parse));
        let header = || Header {
            cells: &cells,
            parsed: &parsed,
            headings: vec![String::new(); parsed.len()],
            above,
            stem,
            options,
        };
        // Someone has made it a plain table.
        if header().find(&["stream", "timestamp"]).is_some() {
            continue;
        }
        let format = if separator == SPACES {
            ndbc::of_header(header()).or_else(|| bodc::of_header(header()))
        } else {
            let readers = [coops::of_header, uhslc::of_header, bdf::of_header, opensky::of_header];
            let of_cycler = || maccor::of_header(header(), lines).or_else(|| arbin::of_header(header(), lines));
            readers.iter().find_map(|read| read(header())).map(Ok).or_else(of_cycler).transpose()?
        };
        if format.is_some() {
            return Ok(format);
        }
    }
    Ok(None)
}

pub fn of_document<'a>(document: &Document<'a>) -> Result<Listing<'a>, Refusal> {
    let listing = coops_json::of_document(document)
        .or_else(|| readsb::of_document(document).or_else(|| opensky::of_document(document)).map(Ok));
    listing.unwrap_or_else(|| {
        if ["aircraft", "trace", "states"].iter().any(|key| document.get::<Vec<IgnoredAny>>(key).is_some()) {
            return Err(Refusal::Broken("it lists aircraft, but its time is missing or is no number".into()));
        }
        let error = document.get::<Value>("error").unwrap_or_default();
        let message = error["message"].as_str().or(error.as_str());
        Err(message.map_or(Refusal::Unknown, |message| Refusal::Complaint(error_message(message))))
    })
}

fn error_message(message: &str) -> String {
    format!("the publisher answered with an error: {:.500}", message.trim().replace(char::is_control, " "))
}
