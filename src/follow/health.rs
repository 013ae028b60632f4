//! How long to wait after a failure, and how to report one that goes on for days without filling the log.

use std::time::{Duration, Instant};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const REMINDER: Duration = Duration::from_secs(300);

pub struct Health {
    name: String,
    failures: u32,
    warned: Option<Instant>,
    pub has_worked: bool,
}

impl Health {
    pub fn of(name: impl Into<String>) -> Self {
        Self { name: name.into(), failures: 0, warned: None, has_worked: false }
    }

    pub fn works(&mut self) {
        if self.warned.take().is_some() {
            tracing::info!("{} works again", self.name);
        }
        (self.failures, self.has_worked) = (0, true);
    }

    pub fn fails(&mut self, problem: impl std::fmt::Display) {
        let problem = format!("{problem:#}").replace("\n ", ";");
        self.failures = self.failures.saturating_add(1);
        if self.warned.is_none_or(|warned| warned.elapsed() > REMINDER) {
            tracing::warn!("{}: {problem}", self.name);
            self.warned = Some(Instant::now());
        } else {
            tracing::debug!("{}: {problem}", self.name);
        }
    }

    /// It doubles with each failure, and is never less than `usual`.
    pub fn pause(&self, usual: Duration) -> Duration {
        (usual * (1 << self.failures.saturating_sub(1).min(10))).min(LONGEST_BACKOFF).max(usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_to_a_limit_and_never_hurries_a_slow_source() {
        let mut health = Health::of("a source");
        let mut after_failure = |usual| {
            health.fails("down");
            health.pause(Duration::from_secs(usual)).as_secs()
        };
        assert_eq!([1, 1, 1, 1, 1, 1, 1, 216].map(&mut after_failure), [1, 2, 4, 8, 16, 30, 30, 216]);
        health.works();
        assert_eq!(health.pause(Duration::from_secs(1)).as_secs(), 1);
    }
}
