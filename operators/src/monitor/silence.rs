//! Silence, which the wall clock sees while it lasts and the readings show once it is over. Both give one alert id.

use super::{Context, Monitor};
use crate::cadence::Cadence;
use crate::domain::AlertKind;
use crate::episode::{Episode, Transition};
use crate::pipeline::Pipeline;
use crate::record::Cause;
use crate::time::{SECOND, Time};

/// How many readings in a row a stream must miss.
const SILENT_INTERVALS: Time = 4;

impl Monitor {
    /// Moves on to a reading's time.
    pub(super) fn reach(&mut self, time: Time, context: &mut Context) {
        let (before, interval) = (self.newest, time - self.newest);
        (self.newest, self.windows_closed_by_newest) = (time, 0);
        if self.would_fall_silent(context.pipeline, interval) {
            self.announce_silence(Transition::Fired, before, context);
        }
        if self.is_open(AlertKind::Silence) {
            self.announce_silence(Transition::Resolved, before, context);
        }
        match &mut self.cadence {
            Some(cadence) => cadence.observe(interval),
            unknown => *unknown = Some(Cadence::default()),
        }
    }

    pub(super) fn usual_interval(&self) -> Option<Time> {
        self.cadence.map(|cadence| cadence.usual()).filter(|usual| *usual > 0)
    }

    /// Whether so long without a reading calls for an alert that is not yet firing.
    pub fn would_fall_silent(&self, pipeline: &Pipeline, quiet: Time) -> bool {
        quiet > pipeline.settings.least_silence
            && self.usual_interval().is_some_and(|usual| quiet > SILENT_INTERVALS * usual)
            && !self.is_open(AlertKind::Silence)
    }

    pub fn fall_silent(&mut self, context: &mut Context) {
        self.announce_silence(Transition::Fired, self.newest, context);
    }

    fn announce_silence(&mut self, transition: Transition, since: Time, context: &mut Context) {
        let cause =
            Cause::Silence { usual_interval_seconds: self.usual_interval().unwrap_or(0) as f64 / SECOND as f64 };
        self.announce(AlertKind::Silence, transition, Episode { onset: since, fired: since }, cause, context);
    }
}
