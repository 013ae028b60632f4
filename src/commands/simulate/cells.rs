//! `simulate --pipeline battery`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use driftline_operators::time::{SECOND, Time, timestamp};
use driftline_pipelines::battery::simulate::{Bench, Duty, Event, Incident, Plan};

use super::{Simulate, split_event};
use crate::failure::{of_stdout, usage};

const INCIDENTS: [(&str, Incident); 12] = [
    ("rest", Incident::Rest),
    ("cold", Incident::Cold),
    ("heavier", Incident::Heavier),
    ("gentler", Incident::Gentler),
    ("offset", Incident::Offset),
    ("creep", Incident::Creep),
    ("gain", Incident::Gain),
    ("stuck", Incident::Stuck),
    ("spikes", Incident::Spikes),
    ("noise", Incident::Noise),
    ("replay", Incident::Replay),
    ("wrap", Incident::Wrap),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Battery")]
pub struct Cells {
    /// How many times each cell is discharged
    #[arg(long, value_name = "N", default_value_t = 60, conflicts_with_all = ["days", "minutes", "weather"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cycles: u32,
    /// About how many cycles a cell takes to lose a fifth of its capacity
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = clap::value_parser!(u32).range(10..))]
    life: u32,
    /// A steady load, a vehicle's, or a steady one of which only a stretch is reported
    #[arg(long, value_name = "KIND", default_value = "steady", value_parser = ["steady", "drive", "glimpsed"])]
    duty: String,
}

fn event(text: &str, last_cycle: u32) -> Result<Event, String> {
    let (what, cycle, cycles) = split_event(text, &INCIDENTS, "1")?;
    let count = |text: &str| {
        let count = text.parse().ok().filter(|count| (1..=last_cycle).contains(count));
        count.ok_or_else(|| format!("{text:?} is not from 1 to {last_cycle}, which is --cycles"))
    };
    Ok(Event { cycle: count(cycle)?, cycles: count(cycles)?, what })
}

pub fn run(options: &Simulate) -> Result<()> {
    let Cells { cycles, life, ref duty } = options.cells;
    let script = options.events.iter().map(|text| event(text, cycles)).collect::<Result<Vec<_>, _>>();
    let script = script.map_err(|problem| usage(format!("--event: {problem}"), "write it as rest@20, or gain@30+2"))?;
    let (duty, cadence): (_, Time) = match duty.as_str() {
        "drive" => (Duty::Drive, 2 * SECOND),
        "glimpsed" => (Duty::Glimpsed, 30 * SECOND),
        _ => (Duty::Steady, 30 * SECOND),
    };
    let print = || {
        let mut out = BufWriter::new(std::io::stdout().lock());
        writeln!(out, "stream,timestamp,voltage,current,temperature")?;
        for number in 0..options.streams {
            let (start, script) = (options.start.as_microsecond(), script.clone());
            let plan = Plan { start, cadence, duty, life: life.into(), script, ..Plan::new(options.seed_of(number)) };
            for reading in Bench::new(plan).take_while(|reading| reading.cycle <= cycles) {
                let [voltage, current, temperature] = reading.values;
                writeln!(out, "cell-{number},{},{voltage},{current},{temperature}", timestamp(reading.time))?;
            }
        }
        out.flush()
    };
    print().map_err(of_stdout)
}
