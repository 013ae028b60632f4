//! Advisory routing for a fleet in an urban airspace. `docs/routing.md` is its manual.
//!
//! A [`Pilot`] scores the 27 moves that a vehicle can make in the next second, and the [`Shield`] lets it make the best
//! one that is safe. No guarantee rests on the pilot.
//!
//! ```
//! use driftline_pipelines::route::{AStar, Airspace, City, Fleet, checker};
//!
//! let city = City::generate(7);
//! let airspace = Airspace::new(&city)?;
//! let trips = airspace.random_trips(5, 7)?;
//! let flights = Fleet::default().fly(&airspace, &trips, &mut AStar)?;
//! assert!(flights.iter().all(|flight| flight.arrived()));
//! assert_eq!(checker::check(&city, &flights).total(), 0);
//! # Ok::<(), driftline_pipelines::route::RouteError>(())
//! ```

mod airspace;
pub mod checker;
mod city;
mod detours;
mod figures;
mod fleet;
mod generate;
mod give_way;
pub mod grid;
pub mod head;
mod landing;
mod outline;
mod perception;
mod pilot;
mod router;
pub mod senses;
mod shield;
mod stand_off;
mod teacher;

use driftline_operators::model::ModelError;

pub use self::airspace::{Airspace, Trip};
pub use self::city::{City, Obstacle, Request, Separation, Wind};
pub use self::figures::Figures;
pub use self::fleet::{Fleet, Flight, MOST_VEHICLES};
pub use self::outline::{Outline, Point};
pub use self::perception::{Percept, Perception};
pub use self::pilot::{AStar, Beeline, Pilot, Scores, teacher_scores};
pub use self::router::Router;
pub use self::shield::Shield;
pub use self::teacher::Teacher;

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    /// Only the caller can mend it.
    #[error("{problem}\n  help: {remedy}")]
    Invalid { problem: String, remedy: String },
    #[error(transparent)]
    Model(#[from] ModelError),
}

fn invalid(problem: impl ToString, remedy: impl ToString) -> RouteError {
    RouteError::Invalid { problem: problem.to_string(), remedy: remedy.to_string() }
}
