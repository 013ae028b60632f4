//! The tide domain, through the interface that the engine uses.

mod saved;
