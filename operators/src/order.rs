//! What an epoch can ask of one stream, beside giving it readings, or of a pipeline's council.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::governance::Actor;
use crate::governance::trust::Standing;
use crate::look::Question;
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// An index into the epoch's pipelines.
    pub pipeline: usize,
    /// For the council, only what to call the reply.
    pub stream: String,
    pub action: Action,
}

impl Order {
    /// Every worker has a copy of the council, and some of the streams to look at.
    pub fn is_for_all(&self) -> bool {
        matches!(self.action, Action::Council(_) | Action::Look(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Motion {
    Restore(Bytes),
    Decree(Actor, Standing),
    ShowActors(Vec<Actor>),
    ShowFleet,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Bring back the stream, as a snapshot saved it.
    Restore(Bytes),
    /// Take over what a saved stream has learnt, but none of its alerts.
    Import(Bytes),
    /// Set its readings aside until this time on the wall clock.
    Mute {
        until: Time,
    },
    Unmute,
    /// Forget all that it has learnt.
    Rebaseline,
    /// Free its state.
    Retire,
    Inspect,
    /// Rule for or against an actor's contradicted claims, and release or discard its held messages.
    Overrule {
        actor: Actor,
        releases: bool,
    },
    /// Make an actor the primary from this event time on.
    Assign {
        actor: Actor,
        from: Time,
    },
    Council(Motion),
    Look(Box<Question>),
}

/// The stream's state as JSON once an order has been carried out, or why it was not. A restore that works gets none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reply {
    pub stream: String,
    pub state: Result<String, String>,
}
