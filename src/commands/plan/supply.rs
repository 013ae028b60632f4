//! `plan supply`: reads assessments, and prints the forecast for people or for programs.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use driftline_input::records::{self, Trust};
use driftline_operators::record::{Kind, rounded};
use driftline_operators::time::{DAY, SECOND, Time, rfc3339, timestamp};
use driftline_pipelines::battery::supply::{Answer, Assessment, Census, Demand, Estimate, Forecast, HORIZON, forecast};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::failure::{of_stdout, usage};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  driftline simulate --pipeline battery --streams 20 | \
    driftline replay --pipeline battery - | driftline plan supply --demand 10 -")]
pub struct Supply {
    /// A number of cells, such as 40, or their capacity, such as 120Ah
    #[arg(long, value_name = "N", value_parser = demand)]
    demand: Demand,
    /// Forecast from this time, and pass over later assessments [default: the newest assessment's]
    #[arg(long, value_name = "TIME")]
    as_of: Option<jiff::Timestamp>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// JSON Lines with `assessment` records, and any `trust` records; gzipped or not. - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

fn demand(text: &str) -> Result<Demand, &'static str> {
    let text = text.to_lowercase();
    let demand = match text.trim().strip_suffix("ah") {
        Some(amount) => amount.trim().parse().ok().map(Demand::AmpereHours),
        None => text.trim().trim_end_matches("cells").trim().parse().ok().map(Demand::Cells),
    };
    let is_sound = |demand: &Demand| demand.amount() > 0.0 && demand.amount().is_finite();
    demand.filter(is_sound).ok_or("give a whole number of cells above 0, such as 40, or a capacity, such as 120Ah")
}

/// Assessments that take no part.
#[derive(Default, Serialize)]
struct LeftOut {
    withheld: usize,
    of_excluded_actors: usize,
    after_as_of: usize,
}

impl Supply {
    pub fn run(self) -> Result<()> {
        let (cells, left_out) = self.read()?;
        let newest = cells.iter().flatten().map(|assessment| assessment.time).max();
        let Some(now) = newest.map(|newest| self.as_of.map_or(newest, |time| time.as_microsecond())) else {
            return Err(usage(
                format!("the files hold no assessment to go on. {}", left_out.sentence()),
                if left_out.withheld > 0 {
                    "their `withheld` field says why; `ctl reinstate` ends a probation"
                } else {
                    "give what `driftline replay --pipeline battery` prints, or the assessments topic"
                },
            ));
        };
        let report = Report { forecast: forecast(cells, self.demand, now), demand: self.demand, now, left_out };
        let mut out = io::stdout().lock();
        if self.json { writeln!(out, "{}", report.json()) } else { report.print(&mut out) }.map_err(of_stdout)
    }

    /// Each cell's assessments.
    fn read(&self) -> Result<(Vec<Vec<Assessment>>, LeftOut)> {
        #[derive(Deserialize)]
        struct Head {
            pipeline: String,
            stream: String,
            #[serde(with = "rfc3339")]
            time: Time,
            actor_id: Option<String>,
            capacity_ah: Option<IgnoredAny>,
            disposition: Option<IgnoredAny>,
        }
        let (mut trust, mut left_out) = (Trust::default(), LeftOut::default());
        // By actor too, as the record that excludes one may be the last line.
        let mut stretches = BTreeMap::<_, Vec<Assessment>>::new();
        // When each cell's last word was, and whether that was withheld.
        let mut last = BTreeMap::<_, (Time, bool)>::new();
        records::read(&self.files, |r#type, record| {
            if r#type != Kind::Assessment.name() {
                return trust.take(r#type, record);
            }
            let Head { pipeline, stream, time, actor_id, capacity_ah, disposition } = serde_json::from_slice(record)?;
            let word = last.entry((pipeline.clone(), stream.clone())).or_insert((Time::MIN, false));
            if time >= word.0 && self.as_of.is_none_or(|as_of| time <= as_of.as_microsecond()) {
                *word = (time, disposition.is_none());
            }
            if disposition.is_none() {
                // Without a capacity it is not of a cell.
                left_out.withheld += usize::from(capacity_ah.is_some());
                return Ok(());
            }
            let assessment: Assessment = serde_json::from_slice(record)?;
            ensure!(assessment.is_sound(), "its capacity, health or remaining life is one that no cell has");
            if self.as_of.is_some_and(|time| assessment.time > time.as_microsecond()) {
                left_out.after_as_of += 1;
            } else {
                stretches.entry((pipeline, stream, actor_id)).or_default().push(assessment);
            }
            Ok(())
        })?;

        let mut cells = BTreeMap::<_, Vec<_>>::new();
        for ((pipeline, stream, actor), assessments) in stretches {
            if last[&(pipeline.clone(), stream.clone())].1 {
                left_out.withheld += assessments.len();
            } else if actor.is_some_and(|actor| trust.weight(&pipeline, &actor) == 0.0) {
                left_out.of_excluded_actors += assessments.len();
            } else {
                cells.entry((pipeline, stream)).or_default().extend(assessments);
            }
        }
        Ok((cells.into_values().collect(), left_out))
    }
}

impl LeftOut {
    fn sentence(&self) -> String {
        let Self { withheld, of_excluded_actors, after_as_of } = self;
        let later = if *after_as_of > 0 { format!(", {after_as_of} after --as-of") } else { String::new() };
        format!("Assessments left out: {withheld} withheld, {of_excluded_actors} of excluded actors{later}.")
    }
}

struct Report {
    forecast: Forecast,
    demand: Demand,
    now: Time,
    left_out: LeftOut,
}

impl Report {
    /// The likely, earliest and latest times. One that lies past the horizon is `None`.
    fn dates(&self) -> [Option<Time>; 3] {
        let Answer::After(Estimate { likely, least, most }) = self.forecast.answer else { return [None; 3] };
        [likely, least, most].map(|wait| (wait <= HORIZON as f64).then(|| (self.now + wait as Time) / SECOND * SECOND))
    }

    fn unit(&self) -> (&'static str, usize) {
        if matches!(self.demand, Demand::Cells(_)) { ("cells", 0) } else { ("Ah", 1) }
    }

    /// The hour is given only where the table is finer than a day.
    fn date(&self, time: Time) -> String {
        let is_fine = self.forecast.stock_by_date.iter().any(|(time, _)| time % DAY != 0);
        timestamp(time).strftime(if is_fine { "%Y-%m-%d %H:%M UTC" } else { "%Y-%m-%d" }).to_string()
    }

    fn summary(&self) -> String {
        let (Forecast { answer, stock, most_stock, .. }, (unit, digits)) = (&self.forecast, self.unit());
        let demand = format!("The demand for {} {unit}", self.demand.amount());
        let [likely, earliest, latest] =
            self.dates().map(|time| time.map_or("more than 50 years from now".to_owned(), |time| self.date(time)));
        match answer {
            Answer::Met => format!("{demand} is met already, with {stock:.digits$} in stock."),
            Answer::After(_) => format!("{demand} is met about {likely} (90% interval: {earliest} to {latest})."),
            Answer::Unknown => format!("{demand} has no date: it needs cells that are idle, or too new to forecast."),
            Answer::Never => format!("{demand} is never met: this fleet can give {most_stock:.digits$} at most."),
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let (Forecast { census, stock, stock_by_date, .. }, (unit, digits)) = (&self.forecast, self.unit());
        let Census { in_stock, fading, too_new, idle, past_refurbishing } = census;
        writeln!(out, "{}\n", self.summary())?;
        writeln!(out, "{:22}{:>14}  90% interval", "date", format!("stock, {unit}"))?;
        writeln!(out, "{:22}{stock:14.digits$}", self.date(self.now))?;
        for (time, Estimate { likely, least, most }) in stock_by_date {
            writeln!(out, "{:22}{likely:14.digits$}  {least:.digits$} to {most:.digits$}", self.date(*time))?;
        }
        write!(out, "\nCells: {in_stock} in stock, {fading} fading towards it, {too_new} too new to forecast, ")?;
        writeln!(out, "{idle} idle, {past_refurbishing} past refurbishing.\n{}", self.left_out.sentence())
    }

    fn json(&self) -> serde_json::Value {
        let Forecast { answer, census, stock, most_stock, stock_by_date } = &self.forecast;
        let [likely, earliest, latest] = self.dates().map(|time| time.map(timestamp));
        let row = |(time, Estimate { likely, least, most }): &(Time, Estimate)| json!({"time": timestamp(*time), "stock": rounded(*likely), "interval": [rounded(*least), rounded(*most)]});
        json!({
            "as_of": timestamp(self.now),
            "demand": self.demand.amount(),
            "unit": self.unit().0,
            "answer": match answer {
                Answer::Met => "met",
                Answer::After(_) => "later",
                Answer::Unknown => "unknown",
                Answer::Never => "never",
            },
            "time": likely,
            "time_interval": matches!(answer, Answer::After(_)).then_some([earliest, latest]),
            "stock": rounded(*stock),
            "most_stock": rounded(*most_stock),
            "stock_by_date": stock_by_date.iter().map(row).collect::<Vec<_>>(),
            "cells": census,
            "left_out": self.left_out,
            "summary": self.summary(),
        })
    }
}
