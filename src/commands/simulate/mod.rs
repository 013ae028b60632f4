mod cells;
mod flights;

use std::io::{BufWriter, Write};

use anyhow::Result;
use driftline_operators::time::{DAY, HOUR, MINUTE, Time, timestamp};
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};

use crate::failure::{of_stdout, usage};

const INCIDENTS: [(&str, Incident); 7] = [
    ("surge", Incident::Surge),
    ("stuck", Incident::Stuck),
    ("spikes", Incident::Spikes),
    ("offset", Incident::Offset),
    ("noise", Incident::Noise),
    ("gain", Incident::Gain),
    ("clock", Incident::Clock),
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  driftline simulate --event surge@40 | driftline replay --pipeline tide -")]
pub struct Simulate {
    /// The kind of sensor
    #[arg(long, value_name = "NAME", default_value = "tide", value_parser = ["tide", "battery", "flight"])]
    pipeline: String,
    /// How many, named gauge-0, cell-0 or flight-0 and so on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    streams: u32,
    /// How long gauges run
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    days: u32,
    /// Minutes between readings
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=1440))]
    minutes: u32,
    /// The time of the first reading
    #[arg(long, value_name = "TIME", default_value = "2020-01-01T00:00:00Z")]
    start: jiff::Timestamp,
    /// Picks the stations and their weather, the cells, or the flights
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Add wind and pressure
    #[arg(long)]
    weather: bool,
    /// Befalls every gauge on that day, for 24 hours unless given: surge, stuck, spikes, offset, noise, gain or clock.
    /// Or every cell in that cycle, for so many cycles: rest, cold, heavier, gentler, offset, creep, gain, stuck,
    /// spikes, noise, replay or wrap. Or every flight in that minute of it, for 3 minutes unless given: jump, freeze,
    /// drag, altitude, speed, track or spoof; jam befalls one area, and counts from --start
    #[arg(long = "event", value_name = "KIND@WHEN[+LENGTH]")]
    events: Vec<String>,
    #[command(flatten)]
    cells: cells::Cells,
    #[command(flatten)]
    flights: flights::Flights,
}

/// An event's kind, start and length.
fn split_event<'a, Kind: Copy>(
    text: &'a str,
    kinds: &[(&str, Kind)],
    usual_length: &'a str,
) -> Result<(Kind, &'a str, &'a str), String> {
    let (kind, when) = text.split_once('@').ok_or_else(|| format!("{text:?} has no @"))?;
    let known = kinds.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind));
    let names = || kinds.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let (start, length) = when.split_once('+').unwrap_or((when, usual_length));
    Ok((known.ok_or_else(|| format!("the kinds are {}", names()))?.1, start, length))
}

fn span_of(text: &str, unit: Time) -> Result<Time, String> {
    let count = text.parse::<f64>().ok().filter(|count| (0.0..1e6).contains(count));
    count.map(|count| (count * unit as f64) as Time).ok_or_else(|| format!("{text:?} is not from 0 to 1000000"))
}

/// With its time counted from the start.
fn event(text: &str) -> Result<Event, String> {
    let (what, day, hours) = split_event(text, &INCIDENTS, "24")?;
    Ok(Event { at: span_of(day, DAY)?, duration: span_of(hours, HOUR)?, what })
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        match self.pipeline.as_str() {
            "battery" => return cells::run(&self),
            "flight" => return flights::run(&self),
            _ => {}
        }
        let events = self.events.iter().map(|text| event(text)).collect::<Result<Vec<_>, _>>();
        let events =
            events.map_err(|problem| usage(format!("--event: {problem}"), "write it as surge@40, or stuck@45+12"))?;
        let (start, cadence) = (self.start.as_microsecond(), Time::from(self.minutes) * MINUTE);
        let span = Time::from(self.days) * DAY;
        if events.iter().any(|event| event.at >= span) {
            return Err(usage(format!("an event lies past day {}", self.days), "raise --days"));
        }
        let script: Vec<_> = events.iter().map(|event| Event { at: start + event.at, ..*event }).collect();
        let gauge = |number| {
            let gauge = Gauge::new(self.seed_of(number), start, cadence, script.clone());
            if self.weather { gauge.with_weather() } else { gauge }
        };
        self.print(&mut (0..self.streams).map(gauge).collect::<Vec<_>>(), span / cadence).map_err(of_stdout)
    }

    fn seed_of(&self, stream: u32) -> u64 {
        u64::from(self.seed) << 32 | u64::from(stream)
    }

    fn print(&self, gauges: &mut [Gauge], count: i64) -> std::io::Result<()> {
        let channels = &driftline_pipelines::tide::PROFILE.channels[..if self.weather { 4 } else { 1 }];
        let mut out = BufWriter::new(std::io::stdout().lock());
        let names: Vec<_> = channels.iter().map(|channel| channel.name).collect();
        writeln!(out, "stream,timestamp,{}", names.join(","))?;
        for _ in 0..count {
            for (number, reading) in gauges.iter_mut().filter_map(Gauge::next).enumerate() {
                write!(out, "gauge-{number},{}", timestamp(reading.time))?;
                reading.values[..channels.len()].iter().try_for_each(|value| write!(out, ",{value}"))?;
                writeln!(out)?;
            }
        }
        out.flush()
    }
}
