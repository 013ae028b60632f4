//! Decisions that the teacher has labelled. The newest are kept.

use burn::prelude::*;
use driftline_pipelines::route::grid::MOVES;
use driftline_pipelines::route::head::Head;
use driftline_pipelines::route::{Airspace, Flight, Perception, Scores, Teacher, Trip, teacher_scores};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::training_city;
use crate::tensors::tensor;

const KEPT: usize = 300_000;
const BATCH: usize = 256;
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

pub struct Lessons {
    width: usize,
    kept: Vec<(Vec<f32>, Scores)>,
    seen: usize,
}

impl Lessons {
    pub fn new(width: usize) -> Self {
        Self { width, kept: Vec::new(), seen: 0 }
    }

    pub fn seen(&self) -> usize {
        self.seen
    }

    /// Flies trips in a new city with this head, or with the teacher if there is none yet.
    pub fn visit_city(
        &mut self,
        perception: &mut Perception,
        head: Option<&Head>,
        rng: &mut impl Rng,
    ) -> anyhow::Result<()> {
        let mut city = training_city(rng);
        if rng.random_bool(EXTREME_SHARE) {
            (city.ceiling, city.wind.speed) = (rng.random_range(50.0..=300.0), rng.random_range(0.0..=20.0));
        }
        let airspace = Airspace::new(&city)?;
        let pads = airspace.pads();
        let goal = *pads.choose(rng).expect("a city has pads");
        let mut flights = Vec::from_iter((0..TRIPS_A_CITY).map(|_| Flight::new(Trip::towards(goal, &pads, rng), 0)));
        let mut teacher = Teacher::new(&airspace, flights[0].trip);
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
                self.keep((percept.inputs, percept.moves.map(|step| taught[step.index()])));
            }
            flights.retain(|flight| !flight.is_over() && flight.path.len() < LONGEST_FLIGHT);
        }
        Ok(())
    }

    fn keep(&mut self, lesson: (Vec<f32>, Scores)) {
        match self.kept.get_mut(self.seen % KEPT) {
            Some(oldest) => *oldest = lesson,
            None => self.kept.push(lesson),
        }
        self.seen += 1;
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
