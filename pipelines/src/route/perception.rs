//! The router's inputs: the frozen flight encoder's embedding of how a vehicle has been moving, and its senses.

use driftline_operators::model::{Encoder, LayerState, Manifest};

use super::RouteError;
use super::airspace::Airspace;
use super::fleet::Flight;
use super::grid::{self, MOVES, Move};
use super::head::Head;
use super::pilot::Scores;
use super::senses::{SENSES, View};
use crate::flight::features::{self, Motion};

/// Each step spans the encoder's shortest, in seconds. One ends every second, so the newest is always current.
const STEP: usize = 5;
/// The embedding has many values, which at full size would drown the goal early in training.
const EMBEDDING_GAIN: f32 = 0.2;

pub struct Perception {
    encoder: Encoder,
    manifest: Manifest,
}

pub struct Percept {
    pub inputs: Vec<f32>,
    /// What each of the head's outputs stands for.
    pub moves: [Move; MOVES],
}

impl Percept {
    pub fn scores(&self, head: &Head) -> Scores {
        let mut scores = [0.0; MOVES];
        self.moves.iter().zip(head.forward(&self.inputs)).for_each(|(step, score)| scores[step.index()] = score);
        scores
    }
}

impl Perception {
    /// On the flight encoder that is built in.
    pub fn built_in() -> Result<Self, RouteError> {
        let [manifest, _, onnx] = crate::kind("flight").expect("it is built in").model;
        let manifest = Manifest::parse(manifest)?;
        Ok(Self { encoder: Encoder::new(onnx, &manifest)?, manifest })
    }

    pub fn encoder_hash(&self) -> &str {
        &self.manifest.sha256.encoder
    }

    /// Of a percept's inputs.
    pub fn width(&self) -> usize {
        self.manifest.width + SENSES
    }

    /// One for each flight, of which there must be some.
    pub fn perceive(&mut self, airspace: &Airspace, flights: &[Flight]) -> Result<Vec<Percept>, RouteError> {
        let (Manifest { stride, width, .. }, all_inputs) = (&self.manifest, self.width());
        let steps: Vec<f32> = flights.iter().flat_map(|flight| latest_steps(flight, *stride)).flatten().collect();
        let mut states = vec![LayerState::new(&self.manifest); flights.len()];
        let features = self.encoder.encode(&steps, &mut Vec::from_iter(&mut states))?;
        let percept = |(flight, features): (&Flight, &[f32])| {
            let (view, mut inputs) = (View::new(flight.cell(), flight.trip.to), Vec::with_capacity(all_inputs));
            let sums = (0..*width).map(|at| features[at..].iter().step_by(*width).sum::<f32>());
            inputs.extend(sums.map(|sum| EMBEDDING_GAIN * sum / *stride as f32));
            view.sense(airspace, &mut inputs);
            Percept { inputs, moves: view.moves() }
        };
        Ok(flights.iter().zip(features.chunks(stride * width)).map(percept).collect())
    }
}

/// Oldest first. Before its departure a vehicle was hovering.
fn latest_steps(flight: &Flight, count: usize) -> impl Iterator<Item = [f32; features::WIDTH]> {
    let recent = &flight.path[flight.path.len().saturating_sub(count + STEP + 1)..];
    let mut motions = vec![Motion::default(); count + STEP + 1 - recent.len()];
    motions.extend(grid::moves(recent).map(|(_, step)| Motion::from_velocity(step.velocity())));
    (0..count).map(move |first| features::between(&motions[first], &motions[first + STEP], STEP as f64))
}
