//! The router's own weights, and the file that holds them.

use driftline_operators::stored::{self, rows};
use nalgebra::{DMatrixView, DVector, DVectorView};
use serde::{Deserialize, Serialize};

use super::grid::MOVES;
use super::pilot::Scores;
use super::{RouteError, invalid};

/// The file's name in a router's folder.
pub const ROUTER_FILE: &str = "router.bin";
/// Raise this when the senses change, since earlier weights then mean nothing.
const VERSION: u8 = 1;
pub(super) const RETRAIN: &str = "train a router with `driftline-train --pipeline route`";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dense {
    /// A row for each input.
    #[serde(with = "rows")]
    pub weights: Vec<f32>,
    #[serde(with = "rows")]
    pub biases: Vec<f32>,
}

/// Dense layers with ReLU between them, from an embedding and the senses to a score for each move.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    /// The SHA-256 of the flight encoder that it was trained on.
    pub encoder: String,
    pub layers: Vec<Dense>,
    /// How it was made, for people to read.
    pub training: serde_json::Value,
}

impl Head {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, RouteError> {
        stored::decode_versioned("the router's", VERSION, bytes).map_err(|error| invalid(error, RETRAIN))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        stored::encode_versioned(VERSION, self)
    }

    pub fn parameters(&self) -> usize {
        self.layers.iter().map(|layer| layer.weights.len() + layer.biases.len()).sum()
    }

    /// Whether its layers lead from so many inputs to the moves.
    pub fn fits(&self, inputs: usize) -> bool {
        let follow = |inputs: usize, Dense { weights, biases }: &Dense| {
            (!biases.is_empty() && weights.len() == inputs * biases.len()).then_some(biases.len())
        };
        self.layers.iter().try_fold(inputs, follow) == Some(MOVES)
    }

    /// It must [fit](Self::fits) the inputs.
    pub fn forward(&self, inputs: &[f32]) -> Scores {
        let mut signal = DVector::from_column_slice(inputs);
        for (index, Dense { weights, biases }) in self.layers.iter().enumerate() {
            if index > 0 {
                signal.apply(|value| *value = value.max(0.0));
            }
            signal = DMatrixView::from_slice(weights, biases.len(), signal.len()) * signal
                + DVectorView::from_slice(biases, biases.len());
        }
        std::array::from_fn(|index| signal[index])
    }
}
