//! The records for what a front end concludes by itself.

use super::{Context, Monitor, Tiding};
use crate::domain::{AlertKind, Report};
use crate::episode::{Episode, Transition};
use crate::record::{Cause, Kind, Subject, rounded};

impl Monitor {
    pub(super) fn publish_reports(&mut self, context: &mut Context) {
        while let Some(report) = context.front_end.take_report() {
            self.publish(report, context);
        }
    }

    /// A shift that is found while an alert is open is part of that alert.
    pub(super) fn publish(&mut self, report: Report, context: &mut Context) {
        match (report, self.firing(AlertKind::Regime)) {
            (Report::Assessment(body), _) => {
                let subject = Subject::new(context.pipeline, context.stream, self.newest);
                context.records.push(subject.record(Kind::Assessment, subject.id("assessment"), body));
            }
            (Report::Shift { onset, name, change, score, threshold }, None) => {
                let [score, threshold, change] = [score, threshold, change].map(rounded);
                let cause = Cause::Shift { score, threshold, r#trait: name, change };
                let episode = Episode { onset, fired: self.newest };
                self.announce(AlertKind::Regime, Transition::Fired, episode, cause, context);
            }
            (Report::Settled, Some(episode)) => {
                self.announce(AlertKind::Regime, Transition::Resolved, episode, Cause::Settled, context);
            }
            (Report::Notice(body), _) => self.tidings.push((self.newest, Tiding::Notice(body))),
            (Report::Shift { .. }, Some(_)) | (Report::Settled, None) => {}
        }
    }
}
