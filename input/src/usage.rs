//! An error that only the user can mend.

/// Wrong usage or config: exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{problem}\n  help: {remedy}")]
pub struct Usage {
    problem: String,
    remedy: String,
}

pub fn usage(problem: impl ToString, remedy: impl ToString) -> anyhow::Error {
    Usage { problem: problem.to_string(), remedy: remedy.to_string() }.into()
}
