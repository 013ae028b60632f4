//! The operators with real domains and the shipped model, each checked against a slow, obvious way.

mod encoder;
mod hostile;
mod rig;
mod sameness;
