//! Silence, which the wall clock sees while it lasts and the readings show once it is over. Both give one alert id.

use super::{Context, Monitor};
use crate::cadence::Cadence;
use crate::domain::AlertKind;
use crate::episode::{Episode, Transition};
use crate::pipeline::Pipeline;
use crate::record::Cause;
use crate::time::{SECOND, Time};

impl Monitor {
    /// Moves on to a reading. One that lacks a required channel does not end a silence: loggers outlive their sensors.
    pub(super) fn reach(&mut self, time: Time, values: &[f64], context: &mut Context) {
        let before = std::mem::replace(&mut self.newest, time);
        self.windows_closed_by_newest = 0;
        let Some(mut cadence) = self.cadence else {
            return (self.cadence, self.last_measured) = (Some(Cadence::default()), time);
        };
        if std::mem::take(&mut self.is_paused) && !self.is_open(AlertKind::Silence) {
            return self.last_measured = time;
        }
        if self.would_fall_silent(context.pipeline, time - self.last_measured) {
            self.fall_silent(context);
        }
        let mut channels = context.pipeline.profile().channels.iter().zip(values);
        let has_any = values.iter().any(|value| !value.is_nan());
        if has_any && channels.all(|(channel, value)| !channel.required || !value.is_nan()) {
            if self.is_open(AlertKind::Silence) {
                self.announce_silence(Transition::Resolved, context);
            }
            cadence.observe(time - std::mem::replace(&mut self.last_measured, time));
        } else if cadence.usual() == 0 {
            cadence.observe(time - before);
        }
        self.cadence = Some(cadence);
    }

    /// The gap up to the next reading is no silence, unless the wall clock comes to see one.
    pub(super) fn pause(&mut self) {
        // A silence that goes on is then a new episode, and needs an id of its own.
        self.last_measured += Time::from(self.is_open(AlertKind::Silence));
        self.is_paused = true;
    }

    pub(super) fn usual_interval(&self) -> Option<Time> {
        self.cadence.map(|cadence| cadence.usual()).filter(|usual| *usual > 0)
    }

    /// Whether so long without a reading calls for an alert that is not yet firing.
    pub fn would_fall_silent(&self, pipeline: &Pipeline, quiet: Time) -> bool {
        quiet > pipeline.settings.least_silence
            && self.cadence.is_some_and(|cadence| cadence.has_missed_several(quiet))
            && !self.is_open(AlertKind::Silence)
    }

    pub fn fall_silent(&mut self, context: &mut Context) {
        self.announce_silence(Transition::Fired, context);
    }

    fn announce_silence(&mut self, transition: Transition, context: &mut Context) {
        let since = self.last_measured;
        let cause =
            Cause::Silence { usual_interval_seconds: self.usual_interval().unwrap_or(0) as f64 / SECOND as f64 };
        self.announce(AlertKind::Silence, transition, Episode { onset: since, fired: since }, cause, context);
    }
}
