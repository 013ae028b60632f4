//! Traces corridors through the marks, the densest first. Each takes its marks away, so no stretch is found twice.

use std::collections::HashMap;

use super::marks::{Mark, Point};

/// The cosine of the widest angle between a mark's heading and a corridor's: 30°.
const ALIGNED: f64 = 0.866;
/// A corridor ends where fewer than this share of its flights go on, or of those ahead came along it.
const LEAST_KEPT: f64 = 0.6;

/// A cut across a corridor.
pub struct Station {
    pub centre: Point,
    heading: Point,
    /// Of each flight that passes, its nearest mark; in order of flight.
    pub nearest: Vec<usize>,
}

pub struct Tracer<'a> {
    marks: &'a [Mark],
    width: f64,
    least_flights: usize,
    /// The marks that no corridor has taken, in cubes two widths wide.
    cubes: HashMap<[i32; 3], Vec<usize>>,
    is_spent: Vec<bool>,
    /// The most promising last.
    seeds: Vec<usize>,
}

impl<'a> Tracer<'a> {
    pub fn new(marks: &'a [Mark], width: f64, least_flights: usize) -> Self {
        let (cubes, seeds, is_spent) = (HashMap::new(), Vec::new(), vec![false; marks.len()]);
        let mut tracer = Self { marks, width, least_flights, cubes, is_spent, seeds };
        let bins: Vec<_> = marks
            .iter()
            .map(|mark| (tracer.cube(mark.point), mark.heading.map(|part| (2.0 * part).round() as i8)))
            .collect();
        let mut crowds = HashMap::<_, u32>::new();
        for (at, bin) in bins.iter().enumerate() {
            tracer.cubes.entry(bin.0).or_default().push(at);
            *crowds.entry(bin).or_default() += 1;
        }
        tracer.seeds = (0..marks.len()).collect();
        tracer.seeds.sort_by_cached_key(|at| crowds[&bins[*at]]);
        tracer
    }

    fn cube(&self, point: Point) -> [i32; 3] {
        point.map(|part| (part / (2.0 * self.width)).floor() as i32).into()
    }

    /// The eight cubes that hold everything within a width of `centre`.
    fn cubes_around(&self, centre: Point) -> impl Iterator<Item = [i32; 3]> + use<> {
        let [x, y, z] = self.cube(centre.add_scalar(-self.width));
        (0..8).map(move |corner| [x + (corner & 1), y + (corner >> 1 & 1), z + (corner >> 2)])
    }

    fn is_within(&self, mark: usize, centre: Point, heading: Point) -> bool {
        let mark = &self.marks[mark];
        (mark.point - centre).norm() <= self.width && mark.heading.cast().dot(&heading) >= ALIGNED
    }

    /// The station in the middle of the marks about a guess. It moves only sideways.
    fn station(&self, centre: Point, heading: Point) -> Option<Station> {
        let around = self.cubes_around(centre).filter_map(|cube| self.cubes.get(&cube)).flatten().copied();
        let mut nearest: Vec<_> = around.filter(|mark| self.is_within(*mark, centre, heading)).collect();
        let order = |mark: &usize| (self.marks[*mark].flight, (self.marks[*mark].point - centre).norm() as u32, *mark);
        nearest.sort_by_cached_key(order);
        nearest.dedup_by_key(|mark| self.marks[*mark].flight);
        if nearest.len() < self.least_flights {
            return None;
        }
        let marks = || nearest.iter().map(|mark| &self.marks[*mark]);
        let heading = marks().map(|mark| mark.heading.cast()).sum::<Point>().normalize();
        let shift = marks().map(|mark| mark.point - centre).sum::<Point>() / nearest.len() as f64;
        Some(Station { centre: centre + shift - heading * shift.dot(&heading), heading, nearest })
    }

    /// Takes a station's marks, but for those on the side that the trace goes on to.
    fn claim(&mut self, station: &Station, onward: f64) {
        for cube in self.cubes_around(station.centre) {
            let Some(mut marks) = self.cubes.remove(&cube) else { continue };
            marks.retain(|mark| {
                let is_behind = onward * (self.marks[*mark].point - station.centre).dot(&station.heading) <= 0.0;
                let is_taken = is_behind && self.is_within(*mark, station.centre, station.heading);
                self.is_spent[*mark] |= is_taken;
                !is_taken
            });
            self.cubes.insert(cube, marks);
        }
    }

    /// The stations after `start`, or before it if `onward` is -1, nearest first.
    fn follow(&mut self, start: &Station, onward: f64) -> Vec<Station> {
        let mut stations: Vec<Station> = Vec::new();
        loop {
            let last = stations.last().unwrap_or(start);
            let next = self.station(last.centre + onward * self.width * last.heading, last.heading);
            let came_along = |mark: &&usize| {
                last.nearest.binary_search_by_key(&self.marks[**mark].flight, |mark| self.marks[*mark].flight).is_ok()
            };
            let Some(next) = next.filter(|next| {
                let kept = next.nearest.iter().filter(came_along).count();
                kept as f64 >= LEAST_KEPT * last.nearest.len().max(next.nearest.len()) as f64
            }) else {
                return stations;
            };
            self.claim(&next, onward);
            stations.push(next);
        }
    }
}

impl Iterator for Tracer<'_> {
    type Item = Vec<Station>;

    fn next(&mut self) -> Option<Vec<Station>> {
        loop {
            let seed = self.seeds.pop()?;
            let Mark { point, heading, .. } = self.marks[seed];
            let Some(rough) = (!self.is_spent[seed]).then(|| self.station(point, heading.cast())).flatten() else {
                continue;
            };
            let start = self.station(rough.centre, rough.heading).unwrap_or(rough);
            let (mut trace, after) = (self.follow(&start, -1.0), self.follow(&start, 1.0));
            trace.reverse();
            trace.push(start);
            trace.extend(after);
            trace.iter().for_each(|station| self.claim(station, 0.0));
            return Some(trace);
        }
    }
}
