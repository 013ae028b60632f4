//! Ties each record to the messages behind it, through a Merkle tree of all that its stream has accepted.

use std::collections::VecDeque;

use driftline_client::Digest;
use serde::{Deserialize, Serialize};

use crate::merkle::{Frontier, Head};
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    tree: Frontier,
    /// Accepted in this epoch, each with the time that the stream had reached before it. Empty between epochs.
    #[serde(skip)]
    pending: VecDeque<(Option<Time>, Digest)>,
    /// The tree with that many of those, once it has been asked for.
    #[serde(skip)]
    ahead: Option<Box<(usize, Frontier)>>,
}

impl Inputs {
    pub fn accept(&mut self, leaf: Digest, reached: Option<Time>) {
        self.pending.push_back((reached, leaf));
    }

    pub fn is_settled(&self) -> bool {
        self.pending.is_empty()
    }

    /// The tree up to the message that took the stream to `time`, wherever the epoch ends. Ask in order of time.
    pub fn behind(&mut self, time: Time) -> Head {
        self.settle(time);
        self.tree.head()
    }

    /// Adds to the tree the messages that came before the stream had reached `time`.
    pub fn settle(&mut self, time: Time) {
        self.ahead = None;
        while let Some((_, leaf)) = self.pending.pop_front_if(|(reached, _)| *reached < Some(time)) {
            self.tree.push(&leaf);
        }
        // One large epoch must not leave its buffer in every stream.
        if self.pending.is_empty() {
            self.pending.shrink_to(4);
        }
    }

    /// The tree of every message so far.
    pub fn with_pending(&mut self) -> Head {
        let (added, tree) = &mut **self.ahead.get_or_insert_with(|| (0, self.tree.clone()).into());
        self.pending.range(*added..).for_each(|(_, leaf)| tree.push(leaf));
        *added = self.pending.len();
        tree.head()
    }

    pub fn head(&self) -> Head {
        self.tree.head()
    }
}
