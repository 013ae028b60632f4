//! `simulate --pipeline flight`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::Result;
use driftline_operators::time::{DAY, MINUTE, SECOND, Time, timestamp};
use driftline_pipelines::flight::PROFILE;
use driftline_pipelines::flight::simulate::{Aircraft, CENTRE, Craft, Event, Incident, Jammer, Plan};

use super::{Simulate, span_of, split_event};
use crate::failure::{of_stdout, usage};

/// `None` is the jammer.
const INCIDENTS: [(&str, Option<Incident>); 8] = [
    ("jump", Some(Incident::Jump(2000.0))),
    ("freeze", Some(Incident::Freeze)),
    ("drag", Some(Incident::Drag(10.0))),
    ("altitude", Some(Incident::Altitude(300.0))),
    ("speed", Some(Incident::Speed(0.1))),
    ("track", Some(Incident::Track(6.0))),
    ("spoof", Some(Incident::Spoof)),
    ("jam", None),
];
/// In the order of [`Craft::ALL`].
const CRAFTS: [&str; 6] = ["airliner", "hold", "go-around", "glider", "parabolas", "drone"];
const JAMMED_METRES: f64 = 80_000.0;
/// No flight lasts longer.
const LONGEST_FLIGHT: Time = 120 * MINUTE;

#[derive(clap::Args)]
#[command(next_help_heading = "Flight")]
pub struct Flights {
    /// What flies. Several kinds take turns [default: airliner]
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = CRAFTS, conflicts_with_all = OTHERS)]
    craft: Vec<String>,
    /// Seconds between reports
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with_all = OTHERS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    /// Spread the flights over so many days, each route's around its busy hour [default: all within 10 minutes]
    #[arg(long, value_name = "DAYS", conflicts_with_all = OTHERS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=3650))]
    timetable: Option<u32>,
}

const OTHERS: [&str; 6] = ["days", "minutes", "weather", "cycles", "life", "duty"];

/// Its kind, and its start and length.
fn event(text: &str) -> Result<(Option<Incident>, Time, Time), String> {
    let (what, minute, minutes) = split_event(text, &INCIDENTS, "3")?;
    let (at, duration) = (span_of(minute, MINUTE)?, span_of(minutes, MINUTE)?);
    if what.is_some() && at >= LONGEST_FLIGHT {
        return Err(format!("no flight lasts {minute} minutes"));
    }
    Ok((what, at, duration))
}

pub fn run(options: &Simulate) -> Result<()> {
    let Flights { ref craft, seconds, timetable } = options.flights;
    let events = options.events.iter().map(|text| event(text)).collect::<Result<Vec<_>, _>>();
    let events = events.map_err(|problem| usage(format!("--event: {problem}"), "write it as drag@15, or jam@20+10"))?;
    let crafts: Vec<_> = craft.iter().filter_map(|name| CRAFTS.iter().position(|known| known == name)).collect();
    let began = options.start.as_microsecond();

    let plan = |number: u32| {
        let craft = Craft::ALL[crafts.get(number as usize % crafts.len().max(1)).copied().unwrap_or(0)];
        let mut plan = Plan { cadence: Time::from(seconds) * SECOND, ..Plan::new(options.seed_of(number), craft) };
        let evenly = |over: Time| Time::from(number) * over / Time::from(options.streams);
        let wait =
            timetable.map_or(evenly(600) * SECOND, |days| evenly(days.into()) * DAY + plan.route.departure(plan.seed));
        plan.start = began + wait / SECOND * SECOND;
        for &(what, at, duration) in &events {
            match what {
                Some(what) => plan.script.push(Event { at: plan.start + at, duration, what }),
                None => plan.jammers.push(Jammer { centre: CENTRE, radius: JAMMED_METRES, at: began + at, duration }),
            }
        }
        plan
    };
    let print = || {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let names: Vec<_> = PROFILE.channels.iter().map(|channel| channel.name).collect();
        writeln!(out, "stream,timestamp,{}", names.join(","))?;
        // By the time of each one's next report. An aircraft is made when it first reports.
        let mut due: BTreeMap<_, Option<Box<Aircraft>>> =
            (0..options.streams).map(|number| ((plan(number).start, number), None)).collect();
        while let Some(((time, number), aircraft)) = due.pop_first() {
            let mut aircraft = aircraft.unwrap_or_else(|| Box::new(Aircraft::new(plan(number))));
            let Some(reading) = aircraft.next() else { continue };
            write!(out, "flight-{number},{}", timestamp(reading.time))?;
            for value in reading.values {
                if value.is_nan() { write!(out, ",") } else { write!(out, ",{value}") }?;
            }
            writeln!(out)?;
            due.insert((time + Time::from(seconds) * SECOND, number), Some(aircraft));
        }
        out.flush()
    };
    print().map_err(of_stdout)
}
