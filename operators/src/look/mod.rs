//! What the dashboard asks of the workers, between two epochs.
//!
//! A look travels as an epoch's only order, but never enters the dataflow: each worker answers it from a shared
//! reference to its shards. So it can change nothing, and needs no entry in the progress log.

mod census;
mod plot;
pub mod trace;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::census::{Census, Place, Row, Severity, Sieve};
pub use self::plot::Plot;
use crate::feed::Input;
use crate::order::{Action, Order};
use crate::output::Output;
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Question {
    pub sieve: Sieve,
    /// The pipeline and name of the stream to portray.
    pub focus: Option<(String, String)>,
}

impl Question {
    pub fn into_input(self, wall_time: Time) -> Input {
        let order = Order { pipeline: 0, stream: String::new(), action: Action::Look(self.into()) };
        Input { orders: vec![order], wall_time, ..Input::default() }
    }

    pub fn of(input: &Input) -> Option<&Self> {
        if let [Order { action: Action::Look(question), .. }] = &input.orders[..] { Some(question) } else { None }
    }
}

/// What one worker sees of one pipeline, or all of them of all.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sight {
    /// Of the streams that have no alert firing.
    pub census: Census,
    pub portrait: Option<Box<RawValue>>,
    /// How many actors have each of [`Standing::ALL`](crate::governance::trust::Standing::ALL).
    pub standings: [u64; 3],
    /// The first few of each standing.
    pub actors: Vec<Value>,
}

impl Sight {
    /// Joins the workers' answers to a look.
    pub fn gather(outputs: &[Output]) -> serde_json::Result<Self> {
        let mut whole = Self::default();
        for part in outputs.iter().flat_map(|output| &output.replies).flat_map(|reply| &reply.state) {
            let Self { census, portrait, standings, actors } = serde_json::from_str(part)?;
            whole.census.absorb(census);
            whole.portrait = whole.portrait.or(portrait);
            whole.standings.iter_mut().zip(standings).for_each(|(sum, more)| *sum += more);
            whole.actors.extend(actors);
        }
        Ok(whole)
    }
}
