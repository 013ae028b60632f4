//! A monitor's alerts: which are firing, their records, and the jobs that they call for.

use super::{Context, Monitor};
use crate::domain::{AlertKind, Case, name_of};
use crate::episode::{Episode, Transition};
use crate::job;
use crate::record::{Alert, AlertState, Cause, Closure, Subject};

pub(super) fn alert_id(subject: Subject, kind: AlertKind, episode: Episode) -> String {
    Subject { time: episode.fired, ..subject }.id(&name_of(kind))
}

impl Monitor {
    pub(super) fn is_open(&self, kind: AlertKind) -> bool {
        self.firing(kind).is_some()
    }

    pub(super) fn firing(&self, kind: AlertKind) -> Option<Episode> {
        self.open.iter().find(|(open, _)| *open == kind).map(|(_, episode)| *episode)
    }

    pub(super) fn announce(
        &mut self,
        kind: AlertKind,
        transition: Transition,
        episode: Episode,
        cause: Cause,
        context: &mut Context,
    ) {
        let subject = Subject::new(context.pipeline, context.stream, self.newest);
        let (alert_id, warming_up) = (alert_id(subject, kind, episode), !self.occupancy.has_own_baseline());
        let record = |state| Alert::record(&subject, alert_id.clone(), kind, state, episode.onset, warming_up, cause);
        match transition {
            Transition::Fired => {
                context.records.push(record(AlertState::Firing));
                self.open.push((kind, episode));
            }
            Transition::Developed => {}
            Transition::Resolved => {
                context.records.push(record(AlertState::Resolved));
                self.open.retain(|(open, _)| *open != kind);
            }
        }

        let wants_verdict = match (kind, cause) {
            (AlertKind::Silence | AlertKind::Fleet, _) | (_, Cause::Closed { .. }) => false,
            // Once more as it ends, when the whole of it can be seen.
            (AlertKind::Novelty, _) => true,
            (AlertKind::Regime, _) => transition != Transition::Resolved,
        };
        if wants_verdict && context.pipeline.domain.verifier().is_some() {
            let seed = u32::from_str_radix(&alert_id[..8], 16).expect("ids are hexadecimal");
            let case = Case {
                kind,
                onset: episode.onset,
                time: self.newest,
                seed,
                evidence: context.front_end.evidence(episode.onset),
                neighbours: Vec::new(),
            };
            context.records.push(job::dispatch(&subject, &context.pipeline.kind, &alert_id, &case));
        }
    }

    /// Resolves every alert. Whatever is still amiss afterwards fires anew.
    pub fn close_alerts(&mut self, because: Closure, context: &mut Context) {
        self.pause();
        for (kind, episode) in self.open.clone() {
            self.announce(kind, Transition::Resolved, episode, Cause::Closed { because }, context);
        }
        Self { episodes: self.episodes, novel_window: self.novel_window, regime: self.regime, .. } =
            Self::new(context.pipeline);
    }
}
