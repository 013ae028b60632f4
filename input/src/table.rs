//! Reads a table of readings, one line at a time, so that a stray quote spoils one row and no more.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use driftline_client::MAX_MESSAGE_BYTES;
use driftline_operators::domain::Channel;
use driftline_operators::time::Time;
use jiff::tz::TimeZone;

use super::TableOptions;
use super::cells::{Times, is_status};
use super::formats::{Format, Nature};
use super::header::{Heading, Layout, Mismatch, are_declared};
use super::names::Names;
use super::split::{Cells, SEPARATORS};

/// The labels of rows that sum up the others.
const TOTALS: [&str; 9] = ["total", "totals", "grand_total", "subtotal", "sum", "average", "mean", "min", "max"];

pub struct Row<'a> {
    pub stream: &'a str,
    pub time: Time,
    pub values: &'a [f64],
}

pub struct Table {
    cells: Cells,
    header: Vec<u8>,
    layout: Layout,
    channels: &'static [Channel],
    times: Times,
    /// A publisher's, where it is one.
    pub format: Option<Format>,
    /// What was assumed of single cells and rows.
    notes: BTreeSet<String>,
    options: TableOptions,
    is_first_row: bool,
    /// Then no row can be trusted.
    pub has_unknown_unit: bool,
    names: Names,
    /// That of the last row.
    stream: String,
    values: Vec<f64>,
}

/// A heading that stands twice is `flow` and then `flow.1`, as in a data frame.
fn numbered(mut headings: Vec<Cow<'_, str>>) -> Vec<Cow<'_, str>> {
    let mut counts = BTreeMap::new();
    for heading in headings.iter_mut().filter(|heading| !heading.is_empty()) {
        let earlier = *counts.entry(heading.clone()).and_modify(|count| *count += 1).or_insert(0);
        if earlier > 0 {
            *heading = format!("{heading}.{earlier}").into();
        }
    }
    headings
}

impl Table {
    /// The table that `line` is the header of.
    pub fn begin(line: &[u8], channels: &'static [Channel], options: &TableOptions) -> Result<Self, Mismatch> {
        let mut mismatch = Mismatch::NoTime;
        for separator in SEPARATORS.into_iter().filter(|separator| line.contains(separator)) {
            let mut splitter = Cells::new(separator);
            splitter.split(line);
            let cells = Vec::from_iter(splitter.iter().map(Cow::from));
            let cells = if are_declared(channels) { numbered(cells) } else { cells };
            match Layout::find(&cells.iter().map(AsRef::as_ref).collect::<Vec<_>>(), channels, options, None) {
                // With no channel to miss, a header that was not split at all could pass for one time column.
                Ok(_) if cells.len() == 1 => {}
                Ok(layout) => return Ok(Self::new(splitter, line, layout, channels, options.clone())),
                Err(other) if cells.len() > 1 && matches!(mismatch, Mismatch::NoTime) => mismatch = other,
                Err(_) => {}
            }
        }
        Err(mismatch)
    }

    /// A table in a publisher's format. `header` is empty where it has none.
    pub fn published(
        format: Format,
        header: &[u8],
        channels: &'static [Channel],
        options: &TableOptions,
    ) -> Result<Self, Mismatch> {
        let mut options = options.clone();
        // Those are then meant for another of the files.
        if header.is_empty() || format.nature.is_weather() {
            options.columns.clear();
        }
        let headings = Vec::from_iter(format.headings.iter().map(String::as_str));
        let layout = Layout::find(&headings, channels, &options, Some(format.nature))?;
        let table = Self::new(Cells::new(format.separator), header, layout, channels, options);
        Ok(Self { is_first_row: !header.is_empty(), format: Some(format), names: Names::unremembered(), ..table })
    }

    fn new(
        mut cells: Cells,
        header: &[u8],
        layout: Layout,
        channels: &'static [Channel],
        options: TableOptions,
    ) -> Self {
        cells.decimal_comma |= options.decimal_comma;
        let zone = layout.states_utc.then_some(TimeZone::UTC).or(options.time_zone.clone());
        Self {
            cells,
            header: header.to_vec(),
            layout,
            channels,
            times: Times::new(zone, options.time_format.clone()),
            format: None,
            notes: BTreeSet::new(),
            options,
            is_first_row: true,
            has_unknown_unit: false,
            names: Names::default(),
            stream: "".into(),
            values: Vec::new(),
        }
    }

    pub fn nature(&self) -> Nature {
        self.format.as_ref().map_or(Nature::Plain, |format| format.nature)
    }

    pub fn cells(&mut self, line: &[u8]) -> &Cells {
        self.cells.split(line);
        &self.cells
    }

    /// The columns that hold neither the time nor the stream.
    pub fn spare_headings(&mut self) -> Vec<(usize, String)> {
        self.cells.split(&self.header);
        let headings = match &self.format {
            Some(format) => format.headings.iter().map(Cow::from).collect(),
            None => numbered(self.cells.iter().map(Cow::from).collect()),
        };
        let headings = headings.into_iter().map(Cow::into_owned).enumerate();
        headings.filter(|(column, _)| self.layout.is_spare(*column)).collect()
    }

    pub fn names_streams(&self) -> bool {
        self.layout.stream.is_some()
    }

    /// For rows that name none.
    pub fn set_stream(&mut self, stream: &str) {
        self.options.stream = Some(stream.into());
    }

    /// `None` for a line with nothing to read: a comment, empty cells, units, a total, or the header again.
    pub fn row(&mut self, line: &[u8]) -> Result<Option<Row<'_>>, String> {
        if line.len() > MAX_MESSAGE_BYTES {
            return Err(format!("the line is longer than {MAX_MESSAGE_BYTES} bytes"));
        }
        let mut dialect = self.format.as_mut().map(|format| &mut format.dialect);
        if let Some(dialect) = &mut dialect {
            dialect.split(line, &mut self.cells)?;
        } else {
            self.cells.split(line);
        }
        self.cells.learn_decimals();
        let (cells, filled) = (&self.cells, self.cells.filled());
        if filled == 0 || line == self.header || line.starts_with(b"#") && filled < self.layout.width {
            return Ok(None);
        }
        if filled > self.layout.width {
            return Err(format!(
                "it has {filled} cells, and the header {}; quote any cell that holds the separator",
                self.layout.width
            ));
        }
        let cell = |column: usize| cells.get(column);
        if std::mem::take(&mut self.is_first_row) && !cells.iter().any(|cell| cell.starts_with(char::is_numeric)) {
            let read = self.layout.read_units(cell, self.channels, &self.options);
            self.has_unknown_unit = read.is_err();
            return read.map(|()| None);
        }
        let time = match self.layout.date {
            Some(date) => Cow::from(format!("{} {}", cell(date), cell(self.layout.time))),
            None => Cow::from(cell(self.layout.time)),
        };
        let time = match &mut dialect {
            Some(dialect) => dialect.time(&time, cells, &mut self.times),
            None => self.times.parse(&time),
        };
        let time = match time {
            Ok(time) => time,
            Err(problem) => {
                let label = Heading::parse(cells.iter().find(|cell| !cell.is_empty()).unwrap_or_default()).name;
                let total = TOTALS.iter().find(|total| **total == label).ok_or(problem)?;
                self.notes.insert(format!("a row labelled `{total}` holds no reading"));
                return Ok(None);
            }
        };
        let named = self.layout.stream.map(cell).filter(|stream| !stream.is_empty());
        let stream =
            named.or(self.options.stream.as_deref()).ok_or("it names no stream; fill that in, or give --stream")?;
        if *stream != *self.stream {
            self.names.check(stream)?;
            stream.clone_into(&mut self.stream);
        }
        self.values.clear();
        for (place, channel) in self.layout.channels.iter().zip(self.channels) {
            let value = place.map_or(Ok(f64::NAN), |(column, scale)| {
                let value = match &dialect {
                    Some(dialect) => dialect.value(cells, column)?,
                    None => cells.number(column)?,
                };
                if value.is_nan() && is_status(cells.get(column)) {
                    self.notes.insert(format!("{:?} is a missing value", cells.get(column)));
                }
                Ok::<_, String>(value * scale)
            });
            let value = value.and_then(|value| if value.is_infinite() { Err("too large".into()) } else { Ok(value) });
            self.values.push(value.map_err(|problem| format!("`{}`: {problem}", channel.name))?);
        }
        Ok(Some(Row { stream: &self.stream, time, values: &self.values }))
    }

    /// What the file did not say.
    pub fn assumptions(self) -> impl Iterator<Item = String> {
        let zone = self.times.assumed_utc.then(|| "times are UTC (--time-zone)".into());
        let doubts = self.cells.assumption().into_iter().chain(self.names.assumption);
        let of_format = self.format.into_iter().flat_map(|format| format.assumptions);
        self.layout.assumptions.into_iter().chain(zone).chain(self.notes).chain(of_format).chain(doubts)
    }
}

#[cfg(test)]
mod tests {
    use driftline_pipelines::tide::PROFILE;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn read(header: &str, row: &[u8]) -> Result<Option<(String, Time, f64)>, String> {
        let mut table =
            Table::begin(header.as_bytes(), PROFILE.channels, &TableOptions::default()).map_err(|_| "no header")?;
        table.set_stream("a");
        Ok(table.row(row)?.map(|row| (row.stream.to_string(), row.time, row.values[0])))
    }

    #[test]
    fn tables_as_people_save_them_give_the_same_row() {
        let cases = [
            ("stream,timestamp,level", "a,1970-01-01T00:01:00Z,1.5"),
            ("Stream;TimeStamp;Level;", "a;1970-01-01 00:01;1,500;"),
            ("LEVEL\tStation ID\tTime", "1.5\t a \t1970/01/01 00:01"),
            ("\"Date\",\"Time (GMT)\",\"Water Level (cm)\",note", "\"1970-01-01\",\"00:01\",\"150\",\"calm, clear\""),
            ("Date Time, waterLevel, Sigma", "1970-01-01 00:01, 1.5"),
            ("time|level_mm", "1970-01-01T00:01Z|1500"),
            ("time,level（cm）", "1970-01-01T00:01Z,１５０"),
        ];
        for (header, row) in cases {
            assert_eq!(read(header, row.as_bytes()), Ok(Some(("a".into(), 60_000_000, 1.5))), "{header}");
        }
    }

    #[test]
    fn a_row_of_units_under_the_header_is_obeyed() {
        let level = |units: &str| {
            let mut table =
                Table::begin(b"stream,time,level", PROFILE.channels, &TableOptions::default()).ok().unwrap();
            assert!(table.row(units.as_bytes())?.is_none());
            table.row(b"a,1970-01-01T00:01Z,150").map(|row| row.unwrap().values[0])
        };
        assert_eq!([level(",UTC,cm"), level(",,(mm)"), level("-,-,-")], [Ok(1.5), Ok(0.15), Ok(150.0)]);
        assert!(level(",,fathoms").is_err_and(|problem: String| problem.contains("--unit")));
    }

    #[test]
    fn unclear_headers_and_rows_are_refused() {
        for header in [
            "time,sea_level,river_level",
            "time,level (fathoms)",
            "Time (LST),level",
            "Time (UTC+1),level",
            "time,height",
        ] {
            assert_eq!(read(header, b""), Err("no header".into()), "{header}");
        }
        for row in ["a,1970-01-01T00:01Z,1,5", "\u{7},1970-01-01T00:01Z,1", "a,,1", "a,1970-01-01T00:01Z,high"] {
            assert!(read("stream,timestamp,level", row.as_bytes()).is_err(), "{row}");
        }
    }

    #[test]
    fn mutated_tables_cause_no_panic_and_no_infinity() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let cases = std::env::var("DRIFTLINE_FUZZ_CASES").map_or(5_000, |cases| cases.parse().unwrap());
        let mut mutate = |text: &str| {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..rng.random_range(0..3) {
                let (at, alphabet) = (rng.random_range(0..bytes.len()), b"\",;.-+:e9 Z(\xff\xc3");
                bytes.splice(at..at + rng.random_range(0..2), [alphabet[rng.random_range(0..alphabet.len())]]);
            }
            bytes
        };
        let rows = (0..cases).map(|_| {
            read(&String::from_utf8_lossy(&mutate("stream,time,level (ft)")), &mutate("\"é\",2017-03-04 15:06Z,1e308"))
        });
        let levels: Vec<f64> = rows.flatten().flatten().map(|row| row.2).collect();
        assert!(levels.len() > cases / 20 && !levels.iter().any(|level| level.is_infinite()));
    }
}
