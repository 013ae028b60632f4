//! Finds the channels of files that no config describes: each column that holds numbers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::cells::number;
use super::header::{is_named, split_heading};
use super::lines::Lines;
use super::reader::{Reader, not_messages};
use super::table::Table;
use super::{PATIENCE, TableOptions, usage};

#[derive(Debug, Default, PartialEq)]
pub struct Discovery {
    /// Each one's unit, which may be empty, by its name.
    pub channels: BTreeMap<String, String>,
    /// The columns that hold text, or nothing.
    pub left_out: Vec<String>,
}

#[derive(Default)]
struct Column {
    heading: String,
    numbers: usize,
    texts: usize,
}

impl Discovery {
    /// Looks at the first rows of each file. What it takes from a pipe is kept for [`crate::Files::read`].
    pub fn of(paths: &[PathBuf], options: &TableOptions) -> Result<Self> {
        let mut found = Self::default();
        for path in paths {
            let columns = columns_of(path, options).with_context(|| path.display().to_string())?;
            found.add(&columns, options);
        }
        found.left_out.retain(|name| !found.channels.contains_key(name));
        let mut wanted = options.channels.iter();
        if let Some(name) = wanted.find(|name| !found.channels.contains_key(*name)) {
            return Err(usage(format!("no column of numbers is named {name:?}"), "give --channel a column's heading"));
        }
        if found.channels.is_empty() {
            return Err(usage("no column holds numbers", "give a table with a time and at least one numeric column"));
        }
        Ok(found)
    }

    fn add(&mut self, columns: &[Column], options: &TableOptions) {
        let mut uses = BTreeMap::<&str, usize>::new();
        columns.iter().for_each(|column| *uses.entry(split_heading(&column.heading).0).or_default() += 1);
        for Column { heading, numbers, texts } in columns {
            // In `x[0]` and `x[1]` the brackets hold no unit.
            let (name, unit) =
                Some(split_heading(heading)).filter(|(name, _)| uses[name] == 1).unwrap_or((heading, ""));
            let renamed = options.columns.iter().find(|(_, given)| given.eq_ignore_ascii_case(heading));
            let chosen = options.channels.iter().find(|chosen| is_named(heading, chosen));
            let name = renamed.map(|(name, _)| name).or(chosen).map_or(name, String::as_str);
            let is_wanted = options.channels.is_empty() || options.channels.iter().any(|chosen| chosen == name);
            if name.is_empty() || !is_wanted || options.ignored.iter().any(|ignored| is_named(heading, ignored)) {
                continue;
            }
            if numbers > texts {
                let unit = TableOptions::lookup(&options.units, name).unwrap_or(unit);
                self.channels.entry(name.into()).or_insert_with(|| unit.into());
            } else if !self.left_out.iter().any(|known| known == name) {
                self.left_out.push(name.into());
            }
        }
    }

    /// One line for the user.
    pub fn describe(&self) -> String {
        let names = Vec::from_iter(self.channels.keys().map(String::as_str)).join(", ");
        let left_out = match self.left_out.join(", ") {
            none if none.is_empty() => none,
            some => format!("; left out, for want of numbers: {some}"),
        };
        format!("Channels: {names}{left_out}")
    }
}

fn columns_of(path: &Path, options: &TableOptions) -> Result<Vec<Column>> {
    Lines::inspect(path, |lines| match Reader::new(&[], options).first_table(path, lines)? {
        Some(table) => columns_of_table(table, lines),
        None => columns_of_messages(lines),
    })
}

fn columns_of_table(mut table: Table, lines: &mut Lines) -> Result<Vec<Column>> {
    let (is_pipe, is_published) = (lines.is_pipe, table.format.is_some());
    let column = |(place, heading)| (place, Column { heading, numbers: is_published.into(), texts: 0 });
    let mut columns: Vec<_> = table.spare_headings().into_iter().map(column).collect();
    if is_published {
        return Ok(columns.into_iter().map(|(_, column)| column).collect());
    }
    let is_empty = |column: &Column| column.numbers + column.texts == 0 && !column.heading.is_empty();
    let mut rows = 0;
    // A sensor may start late, so a file is read on while any column is empty. A pipe cannot be, and is trusted.
    while (rows < PATIENCE || !is_pipe && columns.iter().any(|(_, column)| is_empty(column))) && lines.advance()? {
        let cells = table.cells(lines.line());
        rows += 1;
        for (place, column) in &mut columns {
            // A comma that could mean two things is still part of a number, and reading it says what to do.
            match number(cells.get(*place), true) {
                Ok(value) if !value.is_nan() => column.numbers += 1,
                Err(_) => column.texts += 1,
                _ => {}
            }
        }
    }
    if is_pipe && rows == PATIENCE {
        columns.iter_mut().filter(|(_, column)| is_empty(column)).for_each(|(_, column)| column.numbers = 1);
    }
    Ok(columns.into_iter().map(|(_, column)| column).collect())
}

fn columns_of_messages(lines: &mut Lines) -> Result<Vec<Column>> {
    let mut columns = BTreeMap::<String, Column>::new();
    for _ in 0..PATIENCE {
        if !lines.advance()? {
            break;
        }
        let message: Value = serde_json::from_slice(lines.line()).unwrap_or_default();
        let readings = message["readings"].as_array().into_iter().flatten().filter_map(Value::as_object);
        for (key, value) in readings.flatten().filter(|(key, _)| *key != "timestamp") {
            let column = columns.entry(key.clone()).or_default();
            *if value.is_number() || value.is_null() { &mut column.numbers } else { &mut column.texts } += 1;
        }
    }
    if columns.is_empty() {
        return Err(not_messages());
    }
    Ok(columns.into_iter().map(|(heading, column)| Column { heading, ..column }).collect())
}
