//! The files that `replay`, `publish` and the trainer read: tables of readings, what the publishers in `formats` serve,
//! or JSON Lines of messages.

mod cells;
mod discover;
mod documents;
mod fields;
mod formats;
mod header;
mod lines;
mod names;
mod order;
mod reader;
pub mod records;
mod split;
mod table;
mod usage;
mod weather;

use std::collections::BTreeSet;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use driftline_operators::domain::Channel;
use driftline_operators::feed::Origin;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;

pub use self::cells::scale;
pub use self::discover::Discovery;
pub use self::fields::Fields;
use self::lines::Lines;
use self::reader::Reader;
pub use self::table::Row;
pub use self::usage::{Usage, usage};
use self::weather::Weather;

/// How many lines may stand above the header, and how many rows may fail before any has been read.
const PATIENCE: usize = 200;
/// What else `--column` can name.
const NOT_CHANNELS: [&str; 3] = ["timestamp", "date", "stream"];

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
    /// When the test began, for a cycler's file that holds no dates, such as 2024-04-30T09:00Z [default: 1970]
    #[arg(long, value_name = "TIME")]
    test_start: Option<jiff::Timestamp>,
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

    /// As if `--stream` had been given.
    pub fn with_stream(&self, name: &str) -> TableOptions {
        Self { stream: Some(name.into()), ..self.clone() }
    }

    fn check_names(&self, channels: &[Channel]) -> Result<()> {
        let names: Vec<_> = channels.iter().map(|channel| channel.name).collect();
        let is_among = |names: &[&str], name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let columns = self.columns.iter().filter(|(name, _)| !is_among(&NOT_CHANNELS, name));
        match columns.chain(&self.units).find(|(name, _)| !is_among(&names, name)) {
            Some((name, _)) => Err(usage(
                format!("this pipeline has no channel {name:?}"),
                format!("name one of: {}", names.join(", ")),
            )),
            None => Ok(()),
        }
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

/// Takes an item, with its line number and its text.
type Take<'a, Place = i64> = dyn FnMut(Place, &[u8], Item) -> Result<()> + 'a;

pub struct Files<'a> {
    pub paths: &'a [PathBuf],
    pub channels: &'static [Channel],
    pub options: &'a TableOptions,
}

impl Files<'_> {
    /// Gives `take` each line, or entry of a JSON document, that holds something. Returns what had to be assumed.
    pub fn read(&self, mut take: impl FnMut(Origin, &[u8], Item) -> Result<()>) -> Result<BTreeSet<String>> {
        self.read_into(&mut take)
    }

    fn read_into(&self, take: &mut Take<Origin>) -> Result<BTreeSet<String>> {
        self.options.check_names(self.channels)?;
        let size = |path: &PathBuf| {
            path.metadata()
                .map(|file| file.len())
                .map_err(|error| usage(format!("{}: {error}", path.display()), "check the path"))
        };
        let total = self.paths.iter().filter(|path| *path != "-").map(size).sum::<Result<u64>>()?;
        let progress = ProgressBar::new(total)
            .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}, {eta} left")?);
        let read = |reader: &mut Reader, path: &Path, take: &mut Take| {
            let lines = Lines::open(path, &progress).map_err(|error| usage(error, "check the path"));
            lines.and_then(|mut lines| reader.read(path, &mut lines, take)).with_context(|| path.display().to_string())
        };

        let (mut reader, mut weather) = (Reader::new(self.channels, self.options), Weather::default());
        let (beside, main) = weather::set_apart(self.paths, &reader);
        reader.is_beside_levels = true;
        for (source, path) in beside {
            read(&mut reader, path, &mut |position, line, item| match item {
                Item::Row(row) => {
                    weather.add(&row, self.channels);
                    Ok(())
                }
                other => take(Origin { source, position }, line, other),
            })?;
        }
        weather.sort();
        (reader.is_beside_levels, reader.is_only_file) = (false, main.len() == 1);
        for (source, path) in main {
            read(&mut reader, path, &mut |position, line, item| {
                let item = match item {
                    Item::Row(row) if !weather.is_empty() => Item::Row(weather.join(row)),
                    other => other,
                };
                take(Origin { source, position }, line, item)
            })?;
        }
        progress.finish_and_clear();
        let alone =
            reader.has_weather_alone.then(|| "there is weather but no `level` (give a gauge's file too)".into());
        Ok(reader.assumptions.into_iter().chain(weather.assumptions()).chain(alone).collect())
    }
}

/// Reads one whole file from memory, as [`Files::read`] would read a file of that name. A publisher's error body gives
/// an error with its message.
pub fn read_document(
    name: &str,
    bytes: &[u8],
    channels: &'static [Channel],
    options: &TableOptions,
    mut take: impl FnMut(Origin, &[u8], Item) -> Result<()>,
) -> Result<BTreeSet<String>> {
    options.check_names(channels)?;
    let (mut reader, mut lines) = (Reader::new(channels, options), Lines::new(Cursor::new(bytes.to_vec()))?);
    reader
        .read(Path::new(name), &mut lines, &mut |position, line, item| take(Origin { source: 0, position }, line, item))
        .with_context(|| name.to_owned())?;
    Ok(reader.assumptions)
}
