//! Joins files of weather to the levels in the other files. Publishers serve the two apart, and a stream takes only one
//! reading for each time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use driftline_operators::domain::Channel;
use driftline_operators::time::{HOUR, Time};

use crate::Row;
use crate::lines::Lines;
use crate::reader::Reader;

/// The stream of weather that names no gauge.
pub const EVERY_STREAM: &str = "*";
/// Some stations report only this often.
const LASTS: Time = HOUR;

/// Paths, with their numbers.
type Sources<'a> = Vec<(i32, &'a Path)>;

/// The files of weather, and the others. Weather that has no others to join is among the second.
pub fn set_apart<'a>(paths: &'a [PathBuf], reader: &Reader) -> (Sources<'a>, Sources<'a>) {
    let can_join = paths.len() > 1 && reader.channels.iter().any(|channel| channel.required && channel.name == "level");
    // Whatever is wrong with a file is said when it is read.
    let is_weather = |path| {
        let table = Lines::inspect(path, |lines| reader.first_table(path, lines));
        table.ok().flatten().is_some_and(|table| table.nature().is_weather())
    };
    let (weather, others): (Sources, Sources) =
        (0..).zip(paths.iter().map(PathBuf::as_path)).partition(|(_, path)| can_join && is_weather(*path));
    if others.is_empty() { (others, weather) } else { (weather, others) }
}

#[derive(Default)]
struct Station {
    /// For each channel.
    series: Vec<Vec<(Time, f64)>>,
    is_used: bool,
}

#[derive(Default)]
pub struct Weather {
    stations: BTreeMap<String, Station>,
    joined: Vec<f64>,
}

impl Weather {
    pub fn is_empty(&self) -> bool {
        self.stations.is_empty()
    }

    pub fn add(&mut self, row: &Row, channels: &[Channel]) {
        let station = self.stations.entry(row.stream.into()).or_default();
        station.series.resize(channels.len(), Vec::new());
        for ((series, channel), value) in station.series.iter_mut().zip(channels).zip(row.values) {
            series.extend((!channel.required && !value.is_nan()).then_some((row.time, *value)));
        }
    }

    /// Between the last `add` and the first `join`.
    pub fn sort(&mut self) {
        let all = self.stations.values_mut().flat_map(|station| &mut station.series);
        all.for_each(|series| series.sort_by_key(|(time, _)| *time));
    }

    /// Fills what the row lacks with the latest values: those of its own station first.
    pub fn join<'a>(&'a mut self, row: Row<'a>) -> Row<'a> {
        row.values.clone_into(&mut self.joined);
        for name in [row.stream, EVERY_STREAM] {
            let Some(station) = self.stations.get_mut(name) else { continue };
            for (series, value) in station.series.iter().zip(&mut self.joined).filter(|(_, value)| value.is_nan()) {
                let past = &series[..series.partition_point(|(time, _)| *time <= row.time)];
                if let Some((_, latest)) = past.last().filter(|(time, _)| row.time - time < LASTS) {
                    (*value, station.is_used) = (*latest, true);
                }
            }
        }
        Row { values: &self.joined, ..row }
    }

    pub fn assumptions(self) -> impl Iterator<Item = String> {
        self.stations.into_iter().map(|(name, station)| match (name.as_str(), station.is_used) {
            (EVERY_STREAM, true) => "the weather is that of every stream, and each value holds for an hour".into(),
            (_, true) => "each value of the weather holds for an hour".into(),
            (EVERY_STREAM, false) => "the weather is not needed: no level is from its time".into(),
            (_, false) => format!("the weather of {name:?} is not needed: no level has its stream and time (--stream)"),
        })
    }
}
