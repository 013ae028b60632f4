//! The files that `replay`, `publish` and the trainer read: tables of readings, or JSON Lines of messages.

mod cells;
mod discover;
mod header;
mod lines;
pub mod records;
mod split;
mod table;
mod usage;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use driftline_client::check_name;
use driftline_operators::domain::Channel;
use driftline_operators::feed::Origin;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;

pub use self::discover::Discovery;
use self::header::Mismatch;
use self::lines::Lines;
pub use self::table::Row;
use self::table::Table;
pub use self::usage::{Usage, usage};

/// How many lines may stand above the header, and how many rows may fail before any has been read.
const PATIENCE: usize = 200;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct TableOptions {
    /// The stream of files that name none [default: a single file's name]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Which column holds a channel, `timestamp` or `stream`, such as level="Verified (m)"
    #[arg(long = "column", value_name = "NAME=HEADING", value_parser = pair)]
    columns: Vec<(String, String)>,
    /// A column's unit, such as level=ft
    #[arg(long = "unit", value_name = "NAME=UNIT", value_parser = pair)]
    units: Vec<(String, String)>,
    /// The zone of times that state none, such as America/Chicago or -06:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, allow_hyphen_values = true)]
    time_zone: Option<TimeZone>,
    /// How times are written: a strptime pattern, `unix` for seconds since 1970, or `unix-ms` for milliseconds
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// A comma in a number marks decimals, as it does anyway where semicolons separate cells
    #[arg(long)]
    decimal_comma: bool,
    /// For a generic pipeline that declares no channels: take only these columns [default: all that hold numbers]
    #[arg(long = "channel", value_name = "HEADING")]
    channels: Vec<String>,
    /// For such a pipeline: leave out this column, such as a label or a counter
    #[arg(long = "ignore", value_name = "HEADING")]
    ignored: Vec<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .ok_or("it needs an equals sign")
}

fn zone(text: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text)
}

impl TableOptions {
    pub fn chooses_channels(&self) -> bool {
        !self.channels.is_empty() || !self.ignored.is_empty()
    }

    fn lookup<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
        pairs.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }
}

pub enum Item<'a> {
    Message,
    Row(Row<'a>),
    BadRow(String),
}

pub struct Files<'a> {
    pub paths: &'a [PathBuf],
    pub channels: &'static [Channel],
    pub options: &'a TableOptions,
}

impl Files<'_> {
    /// Gives `take` each line that holds something, and returns what had to be assumed.
    pub fn read(&self, mut take: impl FnMut(Origin, &[u8], Item) -> Result<()>) -> Result<BTreeSet<String>> {
        let names: Vec<_> = self.channels.iter().map(|channel| channel.name).collect();
        let is_among = |names: &[&str], name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let columns = self.options.columns.iter().filter(|(name, _)| !is_among(&["timestamp", "date", "stream"], name));
        if let Some((name, _)) = columns.chain(&self.options.units).find(|(name, _)| !is_among(&names, name)) {
            return Err(usage(
                format!("this pipeline has no channel {name:?}"),
                format!("name one of: {}", names.join(", ")),
            ));
        }
        let size = |path: &PathBuf| {
            path.metadata()
                .map(|file| file.len())
                .map_err(|error| usage(format!("{}: {error}", path.display()), "check the path"))
        };
        let total = self.paths.iter().filter(|path| *path != "-").map(size).sum::<Result<u64>>()?;
        let progress = ProgressBar::new(total)
            .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}, {eta} left")?);
        let mut assumptions = BTreeSet::new();
        for (source, path) in (0..).zip(self.paths) {
            let lines = Lines::open(path, &progress).map_err(|error| usage(error, "check the path"));
            let read = lines.and_then(|mut lines| {
                let mut take = |position, line: &[u8], item: Item| take(Origin { source, position }, line, item);
                if !lines.advance()? {
                    return Err(usage("it is empty", "check the path"));
                }
                match lines.line().trim_ascii() {
                    b"[" | b"{" | [b'[', b'{', ..] => Err(not_messages()),
                    [b'{', ..] => read_messages(&mut lines, &mut take),
                    _ => {
                        let mut take = |lines: &Lines, item: Item| take(lines.number(), lines.line(), item);
                        self.read_table(path, &mut lines, &mut take)
                            .map(|table| assumptions.extend(table.assumptions()))
                    }
                }
            });
            read.with_context(|| path.display().to_string())?;
        }
        progress.finish_and_clear();
        Ok(assumptions)
    }

    fn read_table(
        &self,
        path: &Path,
        lines: &mut Lines,
        take: &mut impl FnMut(&Lines, Item) -> Result<()>,
    ) -> Result<Table> {
        let mut table = self.find_header(lines)?;
        if !table.names_streams() {
            let name =
                path.file_name().and_then(|name| name.to_str()?.split('.').next()).filter(|_| self.paths.len() == 1);
            let name = self.options.stream.as_deref().or(name).filter(|name| check_name("stream", name).is_ok());
            table.set_stream(name.ok_or_else(|| usage("it has no `stream` column", "name its stream with --stream"))?);
        }
        let (mut any_read, mut failures) = (false, Vec::new());
        while (any_read || failures.len() < PATIENCE && !table.has_unknown_unit) && lines.advance()? {
            match table.row(lines.line()) {
                Ok(None) => {}
                Ok(Some(row)) => {
                    any_read = true;
                    take(lines, Item::Row(row))?;
                }
                Err(problem) => {
                    failures.extend((!any_read).then(|| format!("line {}: {problem}", lines.number())));
                    take(lines, Item::BadRow(problem))?;
                }
            }
        }
        match failures.first() {
            Some(first) if !any_read => Err(usage("none of its first rows can be read", first)),
            _ => Ok(table),
        }
    }

    fn find_header(&self, lines: &mut Lines) -> Result<Table> {
        let mut failure = usage(
            "no line near its top is a header with a `timestamp` column",
            "add a header, or name the column with --column timestamp=HEADING",
        );
        for _ in 0..PATIENCE {
            let line = lines.number();
            match Table::begin(lines.line(), self.channels, self.options) {
                Ok(table) => return Ok(table),
                Err(Mismatch::NoTime) => {}
                Err(Mismatch::NoChannel(name)) => {
                    failure = usage(
                        format!(
                            "the header on line {line} has no column for `{name}`: {:.300}",
                            String::from_utf8_lossy(lines.line()).escape_debug().to_string()
                        ),
                        format!("name it with --column {name}=HEADING"),
                    );
                }
                Err(Mismatch::Unclear(remedy)) => {
                    failure = usage(format!("the header on line {line} is unclear"), remedy)
                }
            }
            if !lines.advance()? {
                break;
            }
        }
        Err(failure)
    }
}

fn not_messages() -> anyhow::Error {
    usage(
        "it is JSON, but not messages with `stream` and `readings`, one to a line",
        "give a table instead, such as a CSV download",
    )
}

/// Nothing is taken until a line looks like a message, since the rejections of a key file would quote it.
fn read_messages(lines: &mut Lines, take: &mut impl FnMut(i64, &[u8], Item) -> Result<()>) -> Result<()> {
    let mut leading = Vec::new();
    while memchr::memmem::find(lines.line(), b"\"stream\"").is_none() {
        leading.push((lines.number(), lines.line().to_vec()));
        if leading.len() == PATIENCE || !lines.advance()? {
            return Err(not_messages());
        }
    }
    leading.iter().try_for_each(|(number, line)| take(*number, line, Item::Message))?;
    take(lines.number(), lines.line(), Item::Message)?;
    while lines.advance()? {
        take(lines.number(), lines.line(), Item::Message)?;
    }
    Ok(())
}
