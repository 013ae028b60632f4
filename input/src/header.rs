//! Finds which column of a table holds what.

use driftline_operators::domain::Channel;

use super::TableOptions;
use super::cells::{narrow, scale};
use super::formats::Nature;

const TIME_NAMES: [&str; 5] = ["timestamp", "time_stamp", "date_time", "datetime", "time"];
const STREAM_NAMES: [&str; 5] = ["stream", "stream_id", "station", "station_id", "icao24"];

/// A heading such as `Water Level (ft)`: the name `water_level`, and the remark `ft`.
pub struct Heading {
    pub name: String,
    pub remark: Option<String>,
}

/// `Water Level (ft)` is `Water Level` and `ft`. Without brackets, the second is empty.
pub fn split_heading(text: &str) -> (&str, &str) {
    let (name, rest) = text.split_once(['(', '[', '（']).unwrap_or((text, ""));
    (name.trim(), rest.split([')', ']', '）']).next().unwrap_or_default().trim())
}

/// Whether a user who gives this name means this heading.
pub fn is_named(heading: &str, name: &str) -> bool {
    heading == name || split_heading(name).1.is_empty() && Heading::parse(heading).name == Heading::parse(name).name
}

/// A user's own channels, unlike a domain's, are all optional. They may have any names, so a part of one is no match.
pub fn are_declared(channels: &[Channel]) -> bool {
    channels.iter().all(|channel| !channel.required)
}

impl Heading {
    pub fn parse(text: &str) -> Self {
        let text = narrow(text);
        let (name, remark) = split_heading(&text);
        let mut spaced = String::new();
        for letter in name.chars() {
            if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.push(letter);
        }
        let words: Vec<_> =
            spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Self { name: words.join("_").to_lowercase(), remark: (!remark.is_empty()).then(|| remark.to_owned()) }
    }

    /// The unit in a name such as `level_ft`.
    fn unit_suffix(&self, channel: &Channel) -> Option<&str> {
        let (name, unit) = self.name.rsplit_once('_')?;
        // A chamber's temperature is not the cell's.
        let fits = if channel.unit == "°C" { name == channel.name } else { name.ends_with(channel.name) };
        (fits && scale(unit, channel.unit).is_some()).then_some(unit)
    }
}

#[derive(Debug, PartialEq)]
pub struct Layout {
    pub width: usize,
    pub stream: Option<usize>,
    /// For tables that keep the date apart from the time of day.
    pub date: Option<usize>,
    pub time: usize,
    pub states_utc: bool,
    /// For each channel, its column and what to multiply by.
    pub channels: Vec<Option<(usize, f64)>>,
    pub assumptions: Vec<String>,
}

pub enum Mismatch {
    /// Perhaps a title.
    NoTime,
    NoChannel(&'static str),
    Unclear(String),
}

impl Layout {
    /// `published` is set where the headings are those that a format gave.
    pub fn find(
        cells: &[&str],
        channels: &[Channel],
        options: &TableOptions,
        published: Option<Nature>,
    ) -> Result<Self, Mismatch> {
        let headings: Vec<_> = cells.iter().map(|cell| Heading::parse(cell)).collect();
        let only = |what: &str, fits: &dyn Fn(usize, &Heading) -> bool| {
            let found: Vec<_> = (0..cells.len()).filter(|column| fits(*column, &headings[*column])).collect();
            match found[..] {
                [first, second, ..] => Err(Mismatch::Unclear(format!(
                    "both {:?} and {:?} could be `{what}`; choose with --column {what}=HEADING",
                    cells[first], cells[second]
                ))),
                _ => Ok(found.first().copied()),
            }
        };
        // What the user names comes first, then the usual names in turn.
        let column = |what: &str, names: &[&str]| match TableOptions::lookup(&options.columns, what) {
            Some(heading) => only(what, &|column, _| cells[column].eq_ignore_ascii_case(heading)),
            None => {
                names.iter().find_map(|name| only(what, &|_, heading| heading.name == *name).transpose()).transpose()
            }
        };

        let date = column("date", &["date"])?;
        let are_declared = are_declared(channels);
        // A data frame is saved with no heading over its index.
        let is_frame = are_declared && cells.iter().enumerate().all(|(column, cell)| cell.is_empty() == (column == 0));
        let time = column("timestamp", &TIME_NAMES)?.or(date).or(is_frame.then_some(0)).ok_or(Mismatch::NoTime)?;
        let zone = headings[time].remark.as_deref().map(str::to_lowercase);
        let states_utc = zone.as_deref().is_some_and(|zone| ["utc", "gmt"].contains(&zone));
        if options.time_zone.is_none() && !states_utc && zone.as_deref().is_some_and(seems_local) {
            return Err(Mismatch::Unclear(format!(
                "{:?} seems to be local time; give its zone with --time-zone",
                cells[time]
            )));
        }
        let date = date.filter(|date| *date != time && headings[time].name == "time");
        let mut layout = Self {
            width: cells.len(),
            stream: column("stream", &STREAM_NAMES)?,
            date,
            time,
            states_utc,
            channels: Vec::new(),
            assumptions: Vec::new(),
        };

        let (mut unstated, mut is_foreign) = (Vec::new(), published.is_some());
        for channel in channels {
            let (name, named) = (channel.name, TableOptions::lookup(&options.columns, channel.name).is_some());
            let mut found = if are_declared && !named { None } else { column(name, &[name])? };
            let standard = are_declared || found.is_some_and(|column| headings[column].name == name);
            if are_declared && !named {
                let plain = Heading::parse(name);
                let spellings: [&dyn Fn(usize) -> bool; 3] =
                    [&|column| cells[column] == name, &|column| split_heading(cells[column]).0 == name, &|column| {
                        plain.remark.is_none() && headings[column].name == plain.name
                    }];
                let spelt = |fits: &&dyn Fn(usize) -> bool| {
                    only(name, &|column, _| layout.is_spare(column) && fits(column)).transpose()
                };
                found = spellings.iter().find_map(spelt).transpose()?;
                layout
                    .assumptions
                    .extend(found.is_none().then(|| format!("`{name}` is missing: it has no column (--column)")));
            } else if found.is_none() && !named {
                found = only(name, &|_, heading| {
                    heading.name.ends_with(&format!("_{name}")) || heading.unit_suffix(channel).is_some()
                })?;
                found = found.or(only(name, &|_, heading| heading.name == name.replace('_', ""))?);
            }
            let Some(column) = found else {
                if channel.required && !published.is_some_and(Nature::is_weather) || named {
                    return Err(Mismatch::NoChannel(name));
                }
                layout.channels.push(None);
                continue;
            };
            let heading = &headings[column];
            let unit = TableOptions::lookup(&options.units, name)
                .or(heading.remark.as_deref())
                .or(heading.unit_suffix(channel).filter(|_| !are_declared));
            if let Some((given, stated)) = unit.zip(heading.remark.as_deref())
                && scale(stated, given).is_some_and(|factor| factor != 1.0)
            {
                layout.assumptions.push(format!("{:?} is in {given}, against its heading (--unit)", cells[column]));
            }
            // A table with headings of its own may well have units of its own.
            if unit.is_none() && standard && !are_declared {
                unstated.push(format!("`{name}` is in {}", channel.unit));
            }
            is_foreign |= !standard;
            if unit.is_none() && !standard {
                layout
                    .assumptions
                    .push(format!("{:?} is `{name}`, in {} (--column, --unit)", cells[column], channel.unit));
            }
            layout
                .channels
                .push(Some((column, factor_for(unit.unwrap_or(channel.unit), channel).map_err(Mismatch::Unclear)?)));
        }
        if is_foreign && !unstated.is_empty() {
            layout.assumptions.push(format!("{} (--unit)", unstated.join(", ")));
        }
        let is_read = |column| !layout.is_spare(column) || layout.channels.iter().flatten().any(|it| it.0 == column);
        let unread = (0..cells.len()).filter(|column| !is_read(*column) && !cells[*column].is_empty());
        let unread = Vec::from_iter(unread.map(|column| format!("{:?}", cells[column]))).join(", ");
        if !are_declared && published.is_none() && !unread.is_empty() && layout.channels.contains(&None) {
            layout.assumptions.push(format!("no channel is in {unread} (--column)"));
        }
        match channels.first() {
            Some(first) if layout.channels.iter().all(Option::is_none) => Err(Mismatch::NoChannel(first.name)),
            _ => Ok(layout),
        }
    }

    /// Whether it holds neither the time nor the stream.
    pub fn is_spare(&self, column: usize) -> bool {
        ![Some(self.time), self.date, self.stream].contains(&Some(column))
    }

    /// Takes units from a row of their own, except those that the user gave.
    pub fn read_units<'a>(
        &mut self,
        cell: impl Fn(usize) -> &'a str,
        channels: &[Channel],
        options: &TableOptions,
    ) -> Result<(), String> {
        for (place, channel) in self.channels.iter_mut().zip(channels) {
            let Some((column, factor)) = place else { continue };
            let unit = cell(*column).trim_matches(['(', ')', '[', ']', '-']);
            if !unit.is_empty() && TableOptions::lookup(&options.units, channel.name).is_none() {
                *factor = factor_for(unit, channel)?;
            }
        }
        Ok(())
    }
}

/// Such as `local`, `LST/LDT`, `AEST` or `UTC+1`, in lower case.
fn seems_local(zone: &str) -> bool {
    let has_offset = ["utc", "gmt"]
        .iter()
        .filter_map(|name| zone.strip_prefix(name))
        .any(|offset| offset.contains(|digit: char| ('1'..='9').contains(&digit)));
    let is_initials = (3..=4).contains(&zone.len()) && (zone.ends_with("st") || zone.ends_with("dt"));
    has_offset || is_initials || zone.starts_with(['l', 'e', 'c', 'p']) && !zone.starts_with("epoch")
}

fn factor_for(unit: &str, channel: &Channel) -> Result<f64, String> {
    scale(unit, channel.unit)
        .ok_or_else(|| format!("cannot turn {unit:?} into {}; give --unit {}=UNIT", channel.unit, channel.name))
}
