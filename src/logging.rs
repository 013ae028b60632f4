//! Log lines go to standard error, and so do panics, which the engine survives.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(level: Level) {
    // Libraries report their own progress at `info`.
    let targets = Targets::new().with_default(level.min(Level::WARN)).with_target("driftline", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(targets).init();
    std::panic::set_hook(Box::new(|panic| {
        // This is how timely says that a peer has gone, which the engine reports in its own words.
        if panic.location().is_some_and(|location| location.file().contains("timely_communication")) {
            tracing::debug!("{panic}");
        } else {
            tracing::error!("{panic}");
        }
    }));
}
