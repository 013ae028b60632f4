//! NOAA CO-OPS stations: each one's 6-minute water levels, with its wind and pressure joined to them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use driftline_input::{Item, TableOptions, read_document};
use driftline_operators::time::{DAY, HOUR, MINUTE, Time, now, timestamp};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};

use super::Source;
use super::intake::Intake;
use super::web::{self, Throttled};
use crate::failure::Fatal;

pub const URL: &str = "https://api.tidesandcurrents.noaa.gov/api/prod/datagetter";
const CADENCE: Time = 6 * MINUTE;
/// NOAA gives at most 31 days in one answer.
const SPAN: Time = 30 * DAY;
/// Up to this age, a level waits for its weather, and for a hole before it to be filled.
const PATIENCE: Time = 15 * MINUTE;
/// A span this old that had no data is not asked for again.
const SETTLED: Time = 7 * DAY;
const WEATHER: [&str; 2] = ["wind", "air_pressure"];
const WEATHER_TRIES: usize = 3;
/// Between requests. NOAA throttles heavy use, and states no rate.
const PAUSE: Duration = Duration::from_millis(250);
const NO_DATA: &str = "No data was found";

/// One product's rows that hold a value, each with all the pipeline's channels.
type Rows = BTreeMap<Time, Vec<f64>>;

pub struct Coops {
    pub client: Client,
    pub url: Url,
    pub datum: String,
    pub interval: Duration,
    /// Where a station that has never been read begins.
    pub since: Time,
    /// Each station, and the time before which it is known to have nothing more.
    pub stations: BTreeMap<String, Time>,
}

impl Source for Coops {
    fn interval(&self) -> Duration {
        self.interval
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<()> {
        let mut problems = Vec::new();
        for station in Vec::from_iter(self.stations.keys().cloned()) {
            match self.catch_up(&station, intake) {
                Err(problem) if problem.is::<Throttled>() || problem.is::<Fatal>() => return Err(problem),
                Err(problem) => problems.push(format!("station {station}: {problem:#}")),
                Ok(()) => {}
            }
        }
        let count = problems.len();
        ensure!(count == 0, "{} (stations that failed: {count})", problems[..count.min(5)].join("; "));
        Ok(())
    }
}

impl Coops {
    fn catch_up(&mut self, station: &str, intake: &mut Intake) -> Result<()> {
        let mut from = intake.memory.latest(station).unwrap_or(self.since).max(self.stations[station]);
        while !intake.shared.is_stopping() && !intake.shared.is_full() {
            let (latest, now) = (intake.memory.latest(station), now());
            let to = (from + SPAN).min(now).max(from);
            let mut levels = self.ask(station, "water_level", from, to, intake)?;
            levels.retain(|time, _| Some(*time) > latest && *time <= to);
            if !levels.is_empty() {
                // The hour before shows whether the station has the sensor, and is only behind with it.
                let weather = WEATHER.iter().map(|product| self.ask_weather(station, product, from - HOUR, to, intake));
                let weather = weather.collect::<Result<Vec<_>>>()?;
                for (time, values) in join(levels, &weather, latest, now) {
                    intake.take_if_new(station, time, &values)?;
                }
                intake.commit()?;
            } else if latest.is_none() && to >= now {
                bail!("NOAA has no water levels since {}; check its id, and --since", timestamp(self.since));
            }
            if to >= now {
                break;
            }
            if to < now - SETTLED {
                self.stations.insert(station.into(), to);
            }
            from = to;
        }
        Ok(())
    }

    /// Levels do not wait long for weather that cannot be had.
    fn ask_weather(&self, station: &str, product: &str, from: Time, to: Time, intake: &mut Intake) -> Result<Rows> {
        for tries in 1..=WEATHER_TRIES {
            match self.ask(station, product, from, to, intake) {
                Err(problem) if !problem.is::<Throttled>() && !intake.shared.is_stopping() => {
                    if tries == WEATHER_TRIES {
                        intake.leave_out(format_args!("the {product} of station {station}: {problem:#}"));
                    }
                }
                outcome => return outcome,
            }
        }
        Ok(Rows::new())
    }

    fn ask(&self, station: &str, product: &str, from: Time, to: Time, intake: &mut Intake) -> Result<Rows> {
        std::thread::sleep(PAUSE.min(self.interval / 20));
        let [begin, end] = [from, to].map(|time| timestamp(time).strftime("%Y%m%d %H:%M").to_string());
        // An answer repeats none of the datum, units and zone.
        let query = [
            ("station", station),
            ("product", product),
            ("begin_date", begin.as_str()),
            ("end_date", end.as_str()),
            ("datum", self.datum.as_str()),
            ("units", "metric"),
            ("time_zone", "gmt"),
            ("format", "json"),
            ("application", "driftline"),
        ];
        let reply = web::fetch(self.client.get(self.url.clone()).query(&query))?;
        if reply.status == StatusCode::FORBIDDEN {
            return Err(Throttled(web::USUAL_WAIT)).context("the server answered 403 Forbidden");
        }
        let read = reply.success().and_then(|body| {
            let mut rows = Rows::new();
            let options = TableOptions::default().with_stream(station);
            read_document(product, &body, intake.channels, &options, |_, _, item| {
                match item {
                    Item::Row(row) if row.values.iter().all(|value| value.is_nan()) => {}
                    Item::Row(row) => drop(rows.insert(row.time, row.values.into())),
                    Item::BadRow(problem) => intake.leave_out(format_args!("a row of station {station}: {problem}")),
                    Item::Message => bail!("it is not an answer of the data API"),
                }
                Ok(())
            })?;
            Ok(rows)
        });
        // NOAA's errors come with status 200 or 400.
        read.or_else(|problem| match format!("{problem:#}") {
            words if words.contains(NO_DATA) => Ok(Rows::new()),
            words => Err(anyhow!(words)),
        })
    }
}

/// The levels that are ready to go, with their weather. `latest` is the time of the level before them.
fn join(levels: Rows, weather: &[Rows], mut latest: Option<Time>, now: Time) -> Vec<(Time, Vec<f64>)> {
    let mut ready = Vec::new();
    for (time, mut values) in levels {
        let follows_hole = latest.replace(time).is_some_and(|before| time - before > CADENCE);
        let is_ahead = weather.iter().any(|rows| rows.last_key_value().is_some_and(|(newest, _)| *newest < time));
        if (follows_hole || is_ahead) && now - time < PATIENCE {
            break;
        }
        for others in weather.iter().filter_map(|rows| rows.get(&time)) {
            values
                .iter_mut()
                .zip(others)
                .filter(|(value, _)| value.is_nan())
                .for_each(|(value, other)| *value = *other);
        }
        ready.push((time, values));
    }
    ready
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_level_waits_for_weather_and_holes_and_an_older_one_does_not() {
        let rows =
            |minutes: &[Time], values: [f64; 2]| Rows::from_iter(minutes.iter().map(|at| (at * MINUTE, values.into())));
        // The minutes of the levels, of the wind and of the clock, and then those that go out, with whether they have wind.
        let cases = [
            (vec![6, 12], vec![6, 12], 13, vec![(6, true), (12, true)]),
            (vec![6, 12], vec![], 13, vec![(6, false), (12, false)]),
            (vec![6, 12], vec![6], 13, vec![(6, true)]),
            (vec![6, 12], vec![6], 27, vec![(6, true), (12, false)]),
            (vec![6, 12], vec![12], 13, vec![(6, false), (12, true)]),
            (vec![12, 18], vec![], 19, vec![]),
            (vec![12, 18], vec![], 27, vec![(12, false), (18, false)]),
        ];
        for (levels, wind, now, expected) in cases {
            let ready = join(rows(&levels, [1.0, f64::NAN]), &[rows(&wind, [f64::NAN, 2.0])], Some(0), now * MINUTE);
            assert!(ready.iter().all(|(_, values)| values[0] == 1.0));
            let found = Vec::from_iter(ready.iter().map(|(time, values)| (time / MINUTE, values[1] == 2.0)));
            assert_eq!(found, expected, "{levels:?} {wind:?} {now}");
        }
    }
}
