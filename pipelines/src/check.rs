//! One question that a verifier asks of its solution.

use driftline_operators::record::rounded;
use serde::Serialize;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    value: f64,
    limit: f64,
    pub pass: bool,
}

impl Check {
    pub fn at_most(name: &'static str, value: f64, limit: f64) -> Self {
        Self { name, value: rounded(value), limit, pass: value <= limit }
    }
}
