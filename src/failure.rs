//! The failures that decide an exit code or a retry. Any other error exits with 1, or makes the engine start over.

pub use driftline_input::{Usage, usage};

/// Kafka no longer holds something that the engine needs.
#[derive(Debug, thiserror::Error)]
#[error("{0}\n  help: restore it, or start once with --accept-loss to record the gap and go on")]
pub struct Lost(pub String);

/// Trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// Whoever read standard output has stopped, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ReaderGone;

/// A [`Usage`] error has its own remedy, and keeps it and its exit code.
pub fn with_remedy(error: anyhow::Error, remedy: &str) -> anyhow::Error {
    if error.is::<Usage>() { error } else { anyhow::anyhow!("{error:#}\n  help: {remedy}") }
}

pub fn of_stdout(error: std::io::Error) -> anyhow::Error {
    match error.kind() {
        std::io::ErrorKind::BrokenPipe => ReaderGone.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}
