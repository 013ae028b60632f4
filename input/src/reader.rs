//! Finds what one file holds, and reads it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use driftline_client::check_name;
use driftline_operators::domain::Channel;
use driftline_operators::time::{MILLISECOND, Time};
use memchr::memmem;

use crate::documents::{Documents, Refusal};
use crate::formats::{self, Format, Nature, coops};
use crate::header::{Mismatch, are_declared};
use crate::lines::Lines;
use crate::order::OldestFirst;
use crate::table::{Row, Table};
use crate::weather::EVERY_STREAM;
use crate::{Item, NOT_CHANNELS, PATIENCE, TableOptions, Take, usage};

/// Snapshots round the age of a report, so its time wavers from one to the next.
const SAME_REPORT: Time = 200 * MILLISECOND;

pub struct Reader<'a> {
    pub channels: &'static [Channel],
    options: &'a TableOptions,
    pub is_only_file: bool,
    /// The weather being read is to be joined to other files' rows.
    pub is_beside_levels: bool,
    pub has_weather_alone: bool,
    pub assumptions: BTreeSet<String>,
    /// The time of each aircraft's last report in a snapshot.
    reported: HashMap<String, Time>,
}

enum Opening {
    Text,
    Message,
    /// A publisher's document, or else perhaps a broken message with good ones after it.
    Object,
    /// JSON that is not one object to a line.
    Layout,
}

impl Opening {
    fn of(lines: &mut Lines) -> Result<Self> {
        let start = lines.peek()?;
        let has = |key: &[u8]| memmem::find(&start, key).is_some();
        Ok(match &start[..] {
            [] => return Err(usage("it is empty", "check the path")),
            b"[" | b"{" | [b'[', b'{', ..] => Self::Layout,
            [b'{', ..] if has(b"\"stream\"") || has(b"\"readings\"") => Self::Message,
            [b'{', ..] => Self::Object,
            _ => Self::Text,
        })
    }
}

/// Passes a file's rows on, and knows whether any was good.
struct Rows<'a, 'b> {
    order: OldestFirst<'a, 'b>,
    any_read: bool,
    failures: usize,
    /// Why the file fails, if no row is good.
    failure: Option<anyhow::Error>,
}

impl Rows<'_, '_> {
    fn bad(&mut self, line: i64, text: &[u8], problem: String) -> Result<()> {
        self.failures += 1;
        self.failure
            .get_or_insert_with(|| usage("none of its first rows can be read", format!("line {line}: {problem}")));
        self.order.push(line, text, Item::BadRow(problem))
    }

    /// For what stands in place of readings, such as a publisher's error message.
    fn complain(&mut self, line: i64, text: &[u8], complaint: String) -> Result<()> {
        self.failure.get_or_insert_with(|| complained(&complaint));
        self.bad(line, text, complaint)
    }

    fn is_hopeless(&self, table: &Table) -> bool {
        !self.any_read && (self.failures >= PATIENCE || table.has_unknown_unit)
    }
}

impl<'a> Reader<'a> {
    pub fn new(channels: &'static [Channel], options: &'a TableOptions) -> Self {
        Self {
            channels,
            options,
            is_only_file: true,
            is_beside_levels: false,
            has_weather_alone: false,
            assumptions: BTreeSet::new(),
            reported: HashMap::new(),
        }
    }

    pub fn read(&mut self, path: &Path, lines: &mut Lines, take: &mut Take) -> Result<()> {
        let opening = Opening::of(lines)?;
        if let Opening::Message = opening {
            return read_messages(lines, take, not_messages());
        }
        let mut rows = Rows { order: OldestFirst::new(take), any_read: false, failures: 0, failure: None };
        let read = match opening {
            Opening::Text => self.read_table(path, lines, &mut rows),
            _ => match self.read_documents(path, lines, &mut rows) {
                Ok(Some(failure)) if matches!(opening, Opening::Object) => return read_messages(lines, take, failure),
                read => read.and_then(|failure| failure.map_or(Ok(()), Err)),
            },
        };
        if !rows.any_read {
            return read.and(rows.failure.map_or(Ok(()), Err));
        }
        // What came before a file was cut short is kept.
        let passed = rows.order.finish();
        self.assumptions.extend(rows.order.is_newest_first().then(|| "the newest row comes first".into()));
        read.and(passed)
    }

    /// `None` for messages.
    pub fn first_table(&self, path: &Path, lines: &mut Lines) -> Result<Option<Table>> {
        match Opening::of(lines)? {
            Opening::Text => self.find_header(path, lines, &mut |_, _, _| Ok(())).map(Some),
            Opening::Message => Ok(None),
            Opening::Object | Opening::Layout => lines.look_ahead(|lines| {
                let mut documents = Documents::default();
                documents.advance(lines)?;
                match documents.open() {
                    Ok(listing) => self.table_of(listing.format, b"").map(Some),
                    Err(Refusal::Complaint(complaint)) => Err(complained(&complaint)),
                    Err(_) => Ok(None),
                }
            }),
        }
    }

    fn read_table(&mut self, path: &Path, lines: &mut Lines, rows: &mut Rows) -> Result<()> {
        let mut table = self.find_header(path, lines, &mut |line, text, error| rows.complain(line, text, error))?;
        self.name_stream(&mut table, path)?;
        let mut is_at_row = table.format.as_ref().is_some_and(|format| !format.has_header);
        while !rows.is_hopeless(&table) && (std::mem::take(&mut is_at_row) || lines.advance()?) {
            while table.format.is_some()
                && let Some((text, error)) = coops::take_error(lines)
            {
                rows.complain(lines.number(), &text, error)?;
            }
            let nature = table.nature();
            match table.row(lines.line()) {
                Ok(None) => continue,
                Ok(Some(row)) => self.pass(lines.number(), lines.line(), row, nature, rows)?,
                Err(problem) => rows.bad(lines.number(), lines.line(), problem)?,
            }
            if rows.order.is_undecided() && lines.may_wait() {
                rows.order.hurry()?;
            }
        }
        self.assumptions.extend(table.assumptions());
        Ok(())
    }

    /// If the first is no publisher's document, it reads nothing, and gives the reason.
    fn read_documents(&mut self, path: &Path, lines: &mut Lines, rows: &mut Rows) -> Result<Option<anyhow::Error>> {
        let (mut start, mut documents) = (Some(lines.mark()), Documents::default());
        while documents.advance(lines)? {
            let listing = documents.open();
            if let Some(start) = start.take() {
                let failure = match &listing {
                    Err(Refusal::Unknown) => Some(not_messages()),
                    Err(Refusal::Broken(problem)) => Some(usage(problem, "fetch it again, or mend it there")),
                    _ => None,
                };
                if failure.is_some() {
                    lines.go_back(start);
                    return Ok(failure);
                }
                lines.release(start);
            }
            match listing {
                Ok(listing) => {
                    let mut table = self.table_of(listing.format, b"")?;
                    self.name_stream(&mut table, path)?;
                    for (index, (line, entry)) in documents.placed(&listing.entries).enumerate() {
                        let nature = table.nature();
                        match table.row(entry) {
                            Ok(None) => {}
                            Ok(Some(row)) => self.pass(line, entry, row, nature, rows)?,
                            Err(problem) => rows.bad(line, entry, format!("{}[{index}]: {problem}", listing.key))?,
                        }
                    }
                    self.assumptions.extend(table.assumptions());
                }
                Err(refusal) => rows.complain(documents.line(), documents.start(), refusal.to_string())?,
            }
            if rows.order.is_undecided() && lines.may_wait() {
                rows.order.hurry()?;
            }
        }
        Ok(None)
    }

    fn pass(&mut self, line: i64, text: &[u8], row: Row, nature: Nature, rows: &mut Rows) -> Result<()> {
        let is_first = !std::mem::replace(&mut rows.any_read, true);
        if nature == Nature::Snapshots {
            match self.reported.get_mut(row.stream) {
                Some(last) if (row.time - *last).abs() <= SAME_REPORT => return Ok(()),
                Some(last) => *last = row.time,
                None => drop(self.reported.insert(row.stream.into(), row.time)),
            }
        } else if nature.is_weather() && !self.is_beside_levels {
            let has_no_level = self.channels[0].required && row.values[0].is_nan();
            self.has_weather_alone = has_no_level && (is_first || self.has_weather_alone);
        }
        rows.order.push(line, text, Item::Row(row))
    }

    fn name_stream(&mut self, table: &mut Table, path: &Path) -> Result<()> {
        if table.names_streams() {
            return Ok(());
        }
        let (nature, station) = (table.nature(), table.format.as_mut().and_then(|format| format.station.take()));
        let unnamed = match nature {
            Nature::NearbyWeather if self.is_beside_levels => Some(EVERY_STREAM),
            _ if station.is_some() => station.as_deref(),
            Nature::Weather if self.is_beside_levels => Some(EVERY_STREAM),
            _ => Some(stem(path)).filter(|_| self.is_only_file || nature == Nature::OneCell),
        };
        if nature == Nature::OneCell && !self.is_only_file && self.options.stream.is_none() {
            self.assumptions.insert("each file is a cell of its own (--stream)".into());
        }
        let name = self.options.stream.as_deref().or(unnamed).filter(|name| check_name("stream", name).is_ok());
        table.set_stream(name.ok_or_else(|| usage("it has no `stream` column", "name its stream with --stream"))?);
        Ok(())
    }

    fn table_of(&self, format: Format, header: &[u8]) -> Result<Table> {
        let name = format.name;
        Table::published(format, header, self.channels, self.options).map_err(|mismatch| match mismatch {
            Mismatch::Unclear(remedy) => usage(format!("it is from {name}, but unclear"), remedy),
            Mismatch::NoChannel(channel) => {
                usage(format!("it is from {name}, and holds no `{channel}`"), "check --pipeline, and any --column")
            }
            Mismatch::NoTime => usage(format!("it is from {name}, and has no such column"), "leave out --column"),
        })
    }

    /// `complain` is given the error messages of CO-OPS that stand above it.
    fn find_header(
        &self,
        path: &Path,
        lines: &mut Lines,
        complain: &mut impl FnMut(i64, &[u8], String) -> Result<()>,
    ) -> Result<Table> {
        let mut failure = usage(
            "no line near its top is a header with a `timestamp` column",
            "add a header, or name the column with --column timestamp=HEADING",
        );
        // Such a user wants the columns as they stand.
        let is_literal = are_declared(self.channels)
            || self.options.time_format.is_some()
            || NOT_CHANNELS.iter().any(|name| TableOptions::lookup(&self.options.columns, name).is_some());
        let mut above = Vec::new();
        while above.len() < PATIENCE && lines.advance()? {
            while let Some((text, error)) = coops::take_error(lines) {
                failure = complained(&error);
                complain(lines.number(), &text, error)?;
            }
            let (line, plain) = (lines.number(), Table::begin(lines.line(), self.channels, self.options));
            if !(is_literal && plain.is_ok())
                && let Some(format) = formats::of_header(lines, &above, stem(path), self.options)?
            {
                let header = if format.has_header { lines.line() } else { &[] };
                return self.table_of(format, header);
            }
            let text = format!("{:.300}", String::from_utf8_lossy(lines.line()));
            match plain {
                Ok(table) => return Ok(table),
                Err(Mismatch::NoTime) if text.starts_with('{') => {
                    let problem = format!("line {line} seems to be JSON, but other text stands above it");
                    failure = usage(problem, "remove that text");
                }
                Err(Mismatch::NoTime) if text.to_ascii_lowercase().contains("<html") => {
                    failure = complained("it is a web page, such as a server sends for an error")
                }
                Err(Mismatch::NoTime) => {}
                Err(Mismatch::NoChannel(name)) => {
                    failure = usage(
                        format!("the header on line {line} has no column for `{name}`: {}", text.escape_debug()),
                        format!("name it with --column {name}=HEADING"),
                    );
                }
                Err(Mismatch::Unclear(remedy)) => {
                    failure = usage(format!("the header on line {line} is unclear"), remedy)
                }
            }
            above.push(text);
        }
        Err(failure)
    }
}

/// The file's name up to its first point.
fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or_default()
}

fn complained(complaint: &str) -> anyhow::Error {
    usage(complaint, "it holds no readings; check the request that fetched it")
}

pub fn not_messages() -> anyhow::Error {
    usage(
        "it is JSON, but not messages with `stream` and `readings`, one to a line, nor from CO-OPS, readsb or OpenSky",
        "give a table instead, such as a CSV download",
    )
}

/// Nothing is taken until a line looks like a message, since the rejections of a key file would quote it.
fn read_messages(lines: &mut Lines, take: &mut Take, failure: anyhow::Error) -> Result<()> {
    let has_message = lines.look_ahead(|lines| {
        for _ in 0..PATIENCE {
            if lines.advance()? && memmem::find(lines.line(), b"\"stream\"").is_some() {
                return anyhow::Ok(true);
            }
        }
        Ok(false)
    });
    if !has_message? {
        return Err(failure);
    }
    while lines.advance()? {
        take(lines.number(), lines.line(), Item::Message)?;
    }
    Ok(())
}
