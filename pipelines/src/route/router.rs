//! The learnt pilot.

use super::airspace::{Airspace, Trip};
use super::fleet::Flight;
use super::head::{Head, RETRAIN};
use super::perception::Perception;
use super::pilot::{Pilot, Scores};
use super::{RouteError, invalid};

static BUILT_IN: &[u8] = include_bytes!("model/router.bin");

/// It plans nothing and keeps nothing, so a decision takes the same time in a city of any size.
pub struct Router {
    perception: Perception,
    head: Head,
}

impl Router {
    pub fn built_in() -> Result<Self, RouteError> {
        Self::from_bytes(BUILT_IN)
    }

    /// From a file that `driftline-train` wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, RouteError> {
        Self::new(Perception::built_in()?, Head::from_bytes(bytes)?)
    }

    pub fn new(perception: Perception, head: Head) -> Result<Self, RouteError> {
        if head.encoder != perception.encoder_hash() || !head.fits(perception.width()) {
            return Err(invalid("the router was not trained on this build's flight encoder and senses", RETRAIN));
        }
        Ok(Self { perception, head })
    }

    pub fn head(&self) -> &Head {
        &self.head
    }
}

impl Pilot for Router {
    type Memory<'a> = ();

    fn prepare(&self, _: &Airspace, _: Trip) {}

    fn score(&mut self, airspace: &Airspace, flight: &Flight, _: &mut ()) -> Result<Scores, RouteError> {
        Ok(self.perception.perceive(airspace, std::slice::from_ref(flight))?[0].scores(&self.head))
    }
}
