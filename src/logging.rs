//! Log lines go to standard error, and so do panics, which the engine survives.

use std::io::Write;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(level: Level, format: Format) {
    // Libraries report their own progress at `info`.
    let targets = Targets::new().with_default(level.min(Level::WARN)).with_target("driftline", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match (format, lines.log_internal_errors(false)) {
        (Format::Text, lines) => lines.boxed(),
        (Format::Json, lines) => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(targets).init();
    std::panic::set_hook(Box::new(|panic| {
        let (at, error) = (panic.location().map(ToString::to_string), panic.payload_as_str());
        // This is how timely says that a peer has gone, which the engine reports in its own words.
        if at.as_ref().is_some_and(|at| at.contains("timely_communication")) {
            tracing::debug!(at, error, "panicked");
        } else {
            tracing::error!(at, error, "panicked");
        }
    }));
}

/// Reports the error that ends the program.
pub fn fail(format: Format, error: &anyhow::Error, exit_code: i32) {
    let text = format!("{error:#}");
    match format {
        Format::Text => _ = writeln!(std::io::stderr(), "error: {text}"),
        Format::Json => {
            let mut parts = text.split("\n  help: ");
            let (error, help) = (parts.next(), parts.next());
            tracing::error!(error, help, exit_code, "failed");
        }
    }
}
