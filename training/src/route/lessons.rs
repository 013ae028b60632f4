//! Decisions that the teacher has labelled. The newest are kept.

use std::collections::VecDeque;
use std::thread::JoinHandle;

use burn::prelude::*;
use driftline_pipelines::route::grid::MOVES;
use driftline_pipelines::route::head::Head;
use driftline_pipelines::route::{Airspace, Flight, Perception, Scores, Teacher, Trip, teacher_scores};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::training_city;
use crate::tensors::tensor;

const KEPT: usize = 300_000;
const BATCH: usize = 256;
/// Visits that are under way at once. It is fixed, so that the number of cores does not change the lessons.
const VISITS: usize = 4;
/// They share a goal, and so one search.
const TRIPS_A_CITY: usize = 12;
/// A flight that is lost would otherwise fill the lessons with one dead end.
const LONGEST_FLIGHT: usize = 100;
/// How often the scores are shaken, and by how much, as traffic would shake them.
const DODGE_CHANCE: f64 = 0.15;
const DODGE: f32 = 15.0;
/// Of cities whose ceiling and wind range as widely as a user's may.
const EXTREME_SHARE: f64 = 0.15;
/// A closed move has this score too.
const LEAST_SCORE: f32 = -40.0;

pub struct Batch {
    pub inputs: Tensor<2>,
    /// The teacher's, in the order of the head's outputs.
    pub scores: Tensor<2>,
}

/// What the router perceived, and what the teacher made of each move.
type Lesson = (Vec<f32>, Scores);

pub struct Lessons {
    width: usize,
    kept: Vec<Lesson>,
    seen: usize,
}

impl Lessons {
    pub fn new(width: usize) -> Self {
        Self { width, kept: Vec::new(), seen: 0 }
    }

    pub fn seen(&self) -> usize {
        self.seen
    }

    pub fn keep(&mut self, lessons: Vec<Lesson>) {
        for lesson in lessons {
            match self.kept.get_mut(self.seen % KEPT) {
                Some(oldest) => *oldest = lesson,
                None => self.kept.push(lesson),
            }
            self.seen += 1;
        }
    }

    pub fn batch(&self, rng: &mut impl Rng, device: &Device) -> Batch {
        let (mut inputs, mut scores) = (Vec::with_capacity(BATCH * self.width), Vec::new());
        for (seen, taught) in (0..BATCH).filter_map(|_| self.kept.choose(rng)) {
            inputs.extend_from_slice(seen);
            scores.extend(taught.map(|score| score.max(LEAST_SCORE)));
        }
        Batch { inputs: tensor(inputs, [BATCH, self.width], device), scores: tensor(scores, [BATCH, MOVES], device) }
    }
}

/// The perception comes back for the next visit, since it is slow to make.
type Visited = anyhow::Result<(Perception, Vec<Lesson>)>;

/// Visits to new cities, which go on beside the optimiser's steps.
#[derive(Default)]
pub struct Visits(VecDeque<JoinHandle<Visited>>);

impl Visits {
    /// Starts one. If enough are under way, it first waits for the oldest, and gives that one's lessons.
    pub fn start(&mut self, head: Option<Head>, seed: u64) -> anyhow::Result<Vec<Lesson>> {
        let (mut perception, lessons) =
            if self.0.len() < VISITS { (Perception::built_in()?, Vec::new()) } else { self.oldest()? };
        self.0.push_back(std::thread::spawn(move || {
            let lessons = visit_city(&mut perception, head.as_ref(), &mut ChaCha8Rng::seed_from_u64(seed))?;
            Ok((perception, lessons))
        }));
        Ok(lessons)
    }

    /// Waits for all that are under way.
    pub fn finish(&mut self) -> anyhow::Result<Vec<Lesson>> {
        let mut lessons = Vec::new();
        while !self.0.is_empty() {
            lessons.extend(self.oldest()?.1);
        }
        Ok(lessons)
    }

    fn oldest(&mut self) -> Visited {
        self.0.pop_front().expect("one is under way").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Flies trips in a new city with this head, or with the teacher if there is none yet.
fn visit_city(perception: &mut Perception, head: Option<&Head>, rng: &mut impl Rng) -> anyhow::Result<Vec<Lesson>> {
    let mut city = training_city(rng);
    if rng.random_bool(EXTREME_SHARE) {
        (city.ceiling, city.wind.speed) = (rng.random_range(50.0..=300.0), rng.random_range(0.0..=20.0));
    }
    let airspace = Airspace::new(&city)?;
    let pads = airspace.pads();
    let goal = *pads.choose(rng).expect("a city has pads");
    let mut flights = Vec::from_iter((0..TRIPS_A_CITY).map(|_| Flight::new(Trip::towards(goal, &pads, rng), 0)));
    let mut teacher = Teacher::new(&airspace, flights[0].trip);
    let mut lessons = Vec::new();
    // They fly side by side, since the encoder is quicker on a batch.
    while !flights.is_empty() {
        let percepts = perception.perceive(&airspace, &flights)?;
        for (flight, percept) in flights.iter_mut().zip(percepts) {
            let (cell, taught) = (flight.cell(), teacher_scores(&mut teacher, flight.cell()));
            let mut scores = head.map_or(taught, |head| percept.scores(head));
            if rng.random_bool(DODGE_CHANCE) {
                scores.iter_mut().for_each(|score| *score += rng.random_range(0.0..DODGE));
            }
            let best = flight.preferences(scores).into_iter().find(|step| airspace.is_open(cell, *step));
            flight.make(best.expect("it can hover"));
            lessons.push((percept.inputs, percept.moves.map(|step| taught[step.index()])));
        }
        flights.retain(|flight| !flight.is_over() && flight.path.len() < LONGEST_FLIGHT);
    }
    Ok(lessons)
}
