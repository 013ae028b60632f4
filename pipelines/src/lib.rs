//! The domains that driftline knows: one folder each.

pub mod tide;
