//! A monitor's regime alerts: from shifts in its surveys or, without surveys, from its mix of clusters.

use super::rehearsal::Rehearsal;
use super::{Context, Monitor};
use crate::domain::{AlertKind, Report, Survey};
use crate::episode::Episode;
use crate::model::Manifest;
use crate::record::{Cause, rounded};
use crate::shift::Shift;
use crate::time::{Time, YEAR};

/// A shift has no end to wait for, so its alert resolves after this many strides.
const SHIFT_ALERT_STRIDES: Time = 5;

impl Monitor {
    /// Judges the survey that the last reading completed, if any.
    pub(super) fn judge_survey(&mut self, context: &mut Context) {
        let Some(mut survey) = context.front_end.take_survey() else { return };
        let pipeline = context.pipeline;
        if let Some(embedding) = self.pool.newest_if_clear(&pipeline.model.manifest) {
            self.lens.sharpen(&mut survey, &embedding);
        }
        self.rehearsal = self.start_rehearsal(&survey, &pipeline.model.manifest);

        let stride = pipeline.model.manifest.stride as Time * pipeline.profile().step;

        let budget = pipeline.settings.regime_alerts_per_year * stride as f64 / YEAR as f64;

        let found = self.shifts.push(&survey, budget);
        let has_settled = |episode: Episode| self.newest - episode.fired >= SHIFT_ALERT_STRIDES * stride;
        if self.firing(AlertKind::Regime).is_some_and(has_settled) {
            self.publish(Report::Settled, context);
        } else if let Some(Shift { index, surveys, size, nats, threshold }) = found {
            let (onset, name) = (self.newest - surveys as Time * stride, survey.traits[index].name);
            self.publish(Report::Shift { onset, name, change: size.exp_m1(), score: nats, threshold }, context);
        }
    }

    fn start_rehearsal(&self, survey: &Survey, manifest: &Manifest) -> Option<Rehearsal> {
        let (change, embedding) = (self.lens.wanted(survey)?, self.pool.window_if_clear(manifest)?);
        let features = self.history.last_judged(Rehearsal::steps(manifest))?;
        Some(Rehearsal::new(change, features, &embedding, manifest))
    }

    /// Then the stride that is ready must be encoded on other layer state than the stream's own.
    pub fn is_rehearsing(&self) -> bool {
        self.rehearsal.is_some()
    }

    pub(super) fn finish_rehearsed_stride(&mut self, features: &[f32], manifest: &Manifest) {
        let Some(rehearsal) = &mut self.rehearsal else { return };
        let change = rehearsal.change;
        if let Some(moved) = rehearsal.finish_stride(features, manifest) {
            self.lens.rehearsed(change, moved);

            self.rehearsal = None;
        }
    }

    pub(super) fn judges_mix(&self) -> bool {
        // Until then the divergence says only that this stream differs from those the model was trained on.
        // Surveys find a change far sooner, so where there are any they get the whole budget.
        self.occupancy.has_own_baseline() && !self.shifts.is_in_use()
    }

    pub(super) fn judge_regime(&mut self, jsd: f64, context: &mut Context) {
        if !self.judges_mix() {
            return;
        }
        let threshold = self.jsd.threshold();
        self.jsd.observe(self.budget_clock(), jsd);
        if let Some((transition, episode)) = self.regime.observe(self.newest, jsd, threshold) {
            let cause = Cause::Jsd { score: rounded(jsd), threshold: rounded(threshold) };
            self.announce(AlertKind::Regime, transition, episode, cause, context);
        }
    }
}
