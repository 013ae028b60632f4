//! `driftline route`: flies a fleet through a city, checks the flights and draws them.

mod picture;

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use driftline_operators::record::rounded;
use driftline_operators::registry::parse_toml;
use driftline_pipelines::route::{
    AStar, Airspace, Beeline, City, Figures, Fleet, Flight, MOST_VEHICLES, Request, RouteError, Router, Trip,
};
use serde::Serialize;

use self::picture::Picture;
use crate::config::read_text;
use crate::failure::usage;
use crate::terminal::Form;

const MOST_TRIPS: usize = 100_000;

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
enum PilotName {
    /// The learnt router, which sees 1.2 km around it
    Router,
    /// A*, which searches the whole city and solves mazes
    Astar,
    /// Straight for the goal, as a control
    Beeline,
}

#[derive(clap::Args)]
pub struct Route {
    /// A city in TOML, such as --save-city writes [default: a generated one]
    #[arg(value_name = "CITY")]
    city: Option<PathBuf>,
    /// Where to draw the first city and its flights, as SVG
    #[arg(long, value_name = "FILE", default_value = "route.svg")]
    out: PathBuf,
    /// The most vehicles aloft at once
    #[arg(long, value_name = "N", default_value_t = Fleet::default().vehicles, value_parser = up_to(MOST_VEHICLES))]
    vehicles: usize,
    /// Fly so many random trips in each city [default: the file's trips, or else one for each vehicle]
    #[arg(long, value_name = "N", value_parser = up_to(MOST_TRIPS))]
    trips: Option<usize>,
    /// Decides the generated city and the random trips
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Fly this many generated cities, of successive seeds, and add up their figures
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(100_000), conflicts_with = "city")]
    cities: usize,
    /// What proposes each move
    #[arg(long, default_value = "router")]
    pilot: PilotName,
    /// A router that driftline-train wrote [default: the built-in one]
    #[arg(long, value_name = "FILE", conflicts_with = "pilot")]
    router: Option<PathBuf>,
    /// Let the pilot break every rule, to count what the shield prevents
    #[arg(long, conflicts_with = "waypoints")]
    no_shield: bool,
    /// Write where each vehicle is at each second, as CSV
    #[arg(long, value_name = "FILE", conflicts_with = "cities")]
    waypoints: Option<PathBuf>,
    /// Write the generated city and its trips as TOML, to edit and fly again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["city", "cities"])]
    save_city: Option<PathBuf>,
    #[command(flatten)]
    form: Form,
}

fn up_to(most: usize) -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(1..=most as u64)
}

#[derive(Serialize)]
struct Summary {
    pilot: PilotName,
    shielded: bool,
    cities: usize,
    vehicles: usize,
    #[serde(flatten)]
    figures: Figures,
    excess_length: f64,
    excess_cost: f64,
    /// The time spent flying, over the steps flown. So it includes the shield.
    decision_microseconds: f64,
}

/// The user's mistake, placed in their file.
fn blame(place: &str) -> impl Fn(RouteError) -> anyhow::Error {
    move |error| match error {
        RouteError::Invalid { problem, remedy } => usage(format!("{place}: {problem}"), remedy),
        other => other.into(),
    }
}

fn write(path: &Path, text: String) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

impl Route {
    pub fn run(self) -> Result<()> {
        self.check_outputs()?;
        let fleet = Fleet { vehicles: self.vehicles, is_shielded: !self.no_shield };
        let (mut router, mut figures, mut flying) = (None, Figures::default(), Duration::ZERO);
        let progress = indicatif::ProgressBar::new(self.cities as u64);
        for number in 0..self.cities {
            let (city, airspace, trips) = self.scenario(self.seed.wrapping_add(number as u32).into())?;
            if matches!(self.pilot, PilotName::Router) && router.is_none() {
                router = Some(self.load_router()?);
            }
            let started = Instant::now();
            let flights = match (&mut router, self.pilot) {
                (Some(router), _) => fleet.fly(&airspace, &trips, router),
                (None, PilotName::Beeline) => fleet.fly(&airspace, &trips, &mut Beeline),
                (None, _) => fleet.fly(&airspace, &trips, &mut AStar),
            }?;
            flying += started.elapsed();
            figures.add(&city, &airspace, &flights);
            if number == 0 {
                self.save(&Picture { city: &city, airspace: &airspace, flights: &flights, figures, fleet })?;
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        self.report(figures, flying)
    }

    /// Before any flying, which can take minutes.
    fn check_outputs(&self) -> Result<()> {
        let inputs = Vec::from_iter(self.city.iter().chain(&self.router).filter_map(|path| path.canonicalize().ok()));
        for path in [&self.out].into_iter().chain(&self.waypoints).chain(&self.save_city) {
            let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
            if !has_folder || path.is_dir() || path.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
                let remedy = "name a file in a folder that exists, and not one that this command reads";
                return Err(usage(format!("cannot write to {}", path.display()), remedy));
            }
        }
        if let Some(path) = self.save_city.as_ref().filter(|path| path.exists()) {
            return Err(usage(
                format!("{} exists, and may have been edited", path.display()),
                "give --save-city a new name",
            ));
        }
        if self.out.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            return Err(usage("the picture is SVG", "give --out a name that ends in .svg"));
        }
        Ok(())
    }

    fn load_router(&self) -> Result<Router> {
        let Some(path) = &self.router else { return Ok(Router::built_in()?) };
        let remedy = "name the router.bin that `driftline-train --pipeline route` wrote";
        let bytes = std::fs::read(path).map_err(|error| usage(format!("{}: {error}", path.display()), remedy))?;
        Router::from_bytes(&bytes).map_err(blame(&path.display().to_string()))
    }

    /// The city's `trips` are then those to fly.
    fn scenario(&self, seed: u64) -> Result<(City, Airspace, Vec<Trip>)> {
        let mut city = self.city.as_deref().map_or_else(|| Ok(City::generate(seed)), read_city)?;
        let place = self.city.as_ref().map_or_else(|| city.name.clone(), |path| path.display().to_string());
        let airspace = Airspace::new(&city).map_err(blame(&place))?;
        if self.trips.is_some() || city.trips.is_empty() {
            let trips = airspace.random_trips(self.trips.unwrap_or(self.vehicles), seed).map_err(blame(&place))?;
            let request = |trip: &Trip| {
                let [from, to] = [trip.from, trip.to].map(|cell| cell.position()).map(|[east, north, _]| [east, north]);
                Request { name: String::new(), from, to }
            };
            city.trips = trips.iter().map(request).collect();
        } else if city.trips.len() > MOST_TRIPS {
            return Err(usage(
                format!("{place}: it has {} trips", city.trips.len()),
                format!("give up to {MOST_TRIPS}"),
            ));
        }
        let trip = |(index, request)| airspace.trip(request).map_err(blame(&format!("{place}: `trips[{index}]`")));
        let trips = city.trips.iter().enumerate().map(trip).collect::<Result<_>>()?;
        Ok((city, airspace, trips))
    }

    fn save(&self, picture: &Picture) -> Result<()> {
        write(&self.out, picture.to_string())?;
        if let Some(path) = &self.waypoints {
            write(path, waypoints(picture.city, picture.flights))?;
        }
        self.save_city.as_ref().map_or(Ok(()), |path| write(path, toml::to_string(picture.city)?))
    }

    fn report(&self, figures: Figures, flying: Duration) -> Result<()> {
        let [excess_length, excess_cost] = figures.excess().map(rounded);
        let summary = Summary {
            pilot: self.pilot,
            shielded: !self.no_shield,
            cities: self.cities,
            vehicles: self.vehicles,
            figures,
            excess_length,
            excess_cost,
            decision_microseconds: (flying.as_secs_f64() * 1e7 / figures.steps.max(1) as f64).round() / 10.0,
        };
        self.form.printer().answer(&serde_json::to_string(&summary)?)?;
        let Figures { trips, arrived, violations, .. } = figures;
        let (violations, drawing) = (violations.total(), self.out.display());
        eprintln!("{arrived} of {trips} trips arrived, with {violations} violations; the picture is {drawing}");
        if arrived < trips && !matches!(self.pilot, PilotName::Astar) {
            eprintln!("note: --pilot astar finds ways that this pilot cannot see");
        }
        eprintln!("note: these routes are advisory, and must not control or separate real aircraft");
        ensure!(self.no_shield || violations == 0, "the shield let a violation through, so do not use these routes");
        Ok(())
    }
}

fn read_city(path: &Path) -> Result<City> {
    let (file, remedy) = (path.display(), "`driftline route --save-city FILE` writes an example of a city");
    let text = read_text(path).map_err(|error| usage(format!("{file}: {error}"), remedy))?;
    parse_toml(&text).map_err(|problem| usage(format!("{file}, {problem}"), remedy))
}

/// A trip's name, or else its place in the list.
fn trip_name(city: &City, index: usize) -> String {
    Some(city.trips[index].name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| index.to_string())
}

fn waypoints(city: &City, flights: &[Flight]) -> String {
    let mut table = "trip,second,east,north,altitude,arrives\n".to_owned();
    for (index, flight) in flights.iter().enumerate() {
        let (name, arrives) = (trip_name(city, index).replace('"', "\"\""), flight.arrived());
        for (second, [east, north, altitude]) in (flight.departure..).zip(flight.path.iter().map(|at| at.position())) {
            _ = writeln!(table, "\"{name}\",{second},{east},{north},{altitude},{arrives}");
        }
    }
    table
}
