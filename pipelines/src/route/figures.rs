//! How well flights went, beside what A* does with the sky to itself.

use serde::Serialize;

use super::airspace::Airspace;
use super::checker::{self, Violations};
use super::city::City;
use super::fleet::Flight;
use super::grid;
use super::teacher::Teacher;

/// A path is close to A*'s up to this ratio.
const CLOSE: f64 = 1.1;

/// Totals, over any number of cities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub trips: usize,
    pub arrived: usize,
    /// Those that arrived by a path at most 10% longer than A*'s, and those whose cost was.
    pub close_in_length: usize,
    pub close_in_cost: usize,
    /// Seconds flown, summed over vehicles. Each is one decision.
    pub steps: usize,
    pub vetoes: usize,
    pub violations: Violations,
    /// Metres over the trips that arrived: as flown, and by A*.
    #[serde(skip)]
    lengths: [f64; 2],
    #[serde(skip)]
    costs: [f64; 2],
}

impl Figures {
    pub fn add(&mut self, city: &City, airspace: &Airspace, flights: &[Flight]) {
        let Violations { separation, no_fly, building } = checker::check(city, flights);
        self.violations.separation += separation;
        self.violations.no_fly += no_fly;
        self.violations.building += building;
        for flight in flights {
            self.trips += 1;
            self.steps += flight.path.len() - 1;
            self.vetoes += flight.vetoes;
            self.arrived += usize::from(flight.arrived());
            if let Some(best) = flight.arrived().then(|| Teacher::new(airspace, flight.trip).path()).flatten() {
                let tally = |totals: &mut [f64; 2], [flown, best]: [f64; 2]| {
                    *totals = [totals[0] + flown, totals[1] + best];
                    usize::from(flown <= CLOSE * best)
                };
                let paths = [&flight.path[..], &best];
                self.close_in_length += tally(&mut self.lengths, paths.map(grid::length));
                self.close_in_cost += tally(&mut self.costs, paths.map(|path| airspace.path_cost(path)));
            }
        }
    }

    /// How much longer than A*'s the paths that arrived were, and how much dearer: 0.03 is 3%.
    pub fn excess(&self) -> [f64; 2] {
        [self.lengths, self.costs].map(|[flown, best]| if best > 0.0 { flown / best - 1.0 } else { 0.0 })
    }
}
