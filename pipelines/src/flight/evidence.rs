//! What a front end tells the verifier.

use bytemuck::{Pod, Zeroable};
use driftline_operators::domain::Fault;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

use super::LONGITUDE;
use super::geo::{Place, Vector};

/// What a fault test saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// The size is the value.
    Impossible,
    /// A report or two lie so far from the rest, in the channel's unit. A position's sizes are in metres.
    Stray,
    /// It moved so far at once, and stayed.
    Jump,
    /// It has repeated while the aircraft moved so far.
    Frozen,
    /// So has all else in the report.
    Repeated,
    /// It parts from the reported velocity at so many m/s.
    Drift,
    /// This ground speed cannot keep this aircraft up at its altitude.
    TooSlow,
}

impl Sign {
    pub fn fault(self) -> Fault {
        match self {
            Self::Impossible | Self::TooSlow => Fault::Range,
            Self::Stray => Fault::Spike,
            Self::Jump => Fault::Offset,
            Self::Frozen | Self::Repeated => Fault::Flatline,
            Self::Drift => Fault::Drift,
        }
    }
}

/// A failed fault test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub sign: Sign,
    pub channel: usize,
    pub from: Time,
    pub to: Time,
    pub size: f64,
}

impl Symptom {
    pub fn at(time: Time, sign: Sign, channel: usize, size: f64) -> Self {
        Self { sign, channel, from: time, to: time, size }
    }

    pub fn is_of_position(&self) -> bool {
        self.channel <= LONGITUDE
    }
}

/// A report with a fresh position and a velocity.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Sample {
    pub time: Time,
    pub place: [f64; 2],
    pub altitude: f32,
    /// East, north and up.
    pub velocity: [f32; 3],
}

impl Sample {
    pub fn place(&self) -> Place {
        Place::new(self.place[0], self.place[1])
    }

    pub fn level_velocity(&self) -> Vector {
        Vector::new(self.velocity[0].into(), self.velocity[1].into())
    }

    pub fn climb(&self) -> f64 {
        self.velocity[2].into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The latest unbroken run of failed tests in this episode, one for each test.
    pub symptoms: Vec<Symptom>,
    /// Oldest first.
    pub recent: Vec<Sample>,
}
