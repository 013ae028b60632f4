use std::path::PathBuf;

use anyhow::Result;
use driftline_input::{Files, Item, TableOptions};
use driftline_pipelines::flight::PROFILE;
use driftline_pipelines::flight::corridors::{Corridor, Survey};
use serde::Serialize;

use crate::failure::usage;
use crate::terminal::Form;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  driftline simulate --pipeline flight --streams 120 --timetable 3 --seconds 10 \
    | driftline corridors -")]
pub struct Corridors {
    /// Tables of flight readings; gzipped or not; each aircraft's oldest first. - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// How far from a corridor's middle its flights may pass, in metres. Try 50 for drones
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(10..=100_000))]
    width: u32,
    /// The fewest flights that make a corridor
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    min_flights: u32,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    tables: TableOptions,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "corridor")]
struct Line<'a> {
    #[serde(flatten)]
    corridor: &'a Corridor,
}

impl Corridors {
    pub fn run(self) -> Result<()> {
        let (mut survey, mut bad_rows, mut first_problem) = (Survey::new(self.width.into()), 0, None);
        let files = Files { paths: &self.files, channels: PROFILE.channels, options: &self.tables };
        let assumptions = files.read(|origin, _, item| {
            match item {
                Item::Row(row) => survey.push(row.stream, row.time, row.values),
                Item::Message => return Err(usage("it holds messages", "give a table of readings")),
                Item::BadRow(problem) => {
                    bad_rows += 1;
                    first_problem.get_or_insert_with(|| format!("line {}: {problem}", origin.position));
                }
            }
            Ok(())
        })?;
        let corridors = survey.corridors(self.min_flights as usize);
        let lines = Vec::from_iter(corridors.iter().map(|corridor| Line { corridor }));
        self.form.printer().list(&lines, &["flights", "days", "length_km", "summary"])?;

        assumptions.iter().for_each(|assumption| eprintln!("Assumed: {assumption}"));
        if let Some(problem) = first_problem {
            eprintln!("Rows that could not be read: {bad_rows}; the first is {problem}");
        }
        if survey.out_of_order > 0 {
            eprintln!(
                "Rows left out as repeated or out of order: {}; sort the file by time, and name the aircraft's column with --column stream=HEADING",
                survey.out_of_order
            );
        }
        eprintln!("Flights: {}\nCorridors: {}", survey.flights(), corridors.len());
        Ok(())
    }
}
