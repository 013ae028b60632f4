//! Valid signatures do not make a claim true. `docs/governance.md` has the rules that these modules keep.
//!
//! Each stream has a [`gate`], which follows its [`custody`] and sets its actors' [`claims`] against each other. What
//! it finds goes to the pipeline's [`trust`], of which every worker has the same copy.

pub mod authors;
pub mod claims;
pub mod custody;
pub mod gate;
pub mod records;
pub mod reference;
pub mod said;
pub mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::reference::CrossReference;

/// An actor's name.
pub type Actor = Arc<str>;

/// A pipeline's rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Governance {
    /// The passes that end a new actor's probation.
    pub probation: u32,
    /// The fleet's stability index past which recommendations are flagged for review. Zero is never.
    pub unstable_psi: f64,
    pub cross_references: BTreeMap<String, CrossReference>,
}

impl Default for Governance {
    fn default() -> Self {
        Self { probation: 20, unstable_psi: 0.25, cross_references: BTreeMap::new() }
    }
}
