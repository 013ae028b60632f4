//! Standard output: JSON for programs, and tables for a person at a terminal.

mod answer;
mod row;

use std::io::{BufWriter, IsTerminal, StdoutLock, Write};

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use serde_json::Value;

use crate::failure::of_stdout;

/// A narrower terminal has no room for four columns, and wraps whole lines instead.
const LEAST_WIDTH: u16 = 80;
/// Takes a progress bar off the line. It draws itself again below.
const CLEAR_LINE: &str = "\r\x1b[2K";

#[derive(Clone, Copy, clap::Args)]
pub struct Form {
    /// Print JSON on a terminal too. A pipe or a file always gets JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Form {
    pub fn printer(self) -> Printer {
        let stdout = std::io::stdout();
        let width = (!self.json && stdout.is_terminal()).then(|| console::Term::stdout().size().1.max(LEAST_WIDTH));
        Printer { out: BufWriter::new(stdout.lock()), width, has_header: false }
    }
}

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    /// `None` prints JSON.
    width: Option<u16>,
    has_header: bool,
}

impl Printer {
    /// One of many, which may come slowly: a line of JSON, or a row.
    pub fn record(&mut self, json: &str) -> Result<()> {
        let Some(width) = self.width else { return self.line(json) };
        if !std::mem::replace(&mut self.has_header, true) {
            self.line(format_args!("{CLEAR_LINE}{}", row::header(width)))?;
        }
        self.line(format_args!("{CLEAR_LINE}{}", row::row(&serde_json::from_str(json)?, width)))
    }

    /// A whole answer: `json` as it stands, or its fields.
    pub fn answer(&mut self, json: &str) -> Result<()> {
        match self.width {
            None => self.line(json),
            Some(width) => self.line(answer::tables(&serde_json::from_str(json)?, width)),
        }?;
        self.flush()
    }

    /// A whole list: a line of JSON for each item, or a table with these of their fields.
    pub fn list(&mut self, items: &[impl serde::Serialize], fields: &[&str]) -> Result<()> {
        match self.width {
            None => items.iter().try_for_each(|item| self.line(serde_json::to_string(item)?)),
            Some(_) if items.is_empty() => Ok(()),
            Some(width) => {
                let items = items.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?;
                self.line(answer::list(&items, fields, width))
            }
        }?;
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.out.flush().map_err(of_stdout)
    }

    fn line(&mut self, text: impl std::fmt::Display) -> Result<()> {
        writeln!(self.out, "{text}").map_err(of_stdout)
    }
}

fn bare_table(width: u16) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    table
}

fn draw(mut table: Table) -> String {
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => inert(text),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(", "),
        Value::Object(fields) => {
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{}: {}", inert(name), text(value)))).join("; ")
        }
        other => other.to_string(),
    }
}

/// A stranger's message is quoted in its rejection, and must not drive the terminal.
fn inert(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
