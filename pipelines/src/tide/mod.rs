//! Tide gauges.
