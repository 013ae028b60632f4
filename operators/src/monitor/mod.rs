//! One stream, from ordered readings to scores, alerts and jobs.
//!
//! A monitor stops whenever a stride is ready and goes on once that is encoded. So streams can share an inference,
//! while each sees its readings and windows in one order however its input was cut into epochs.

mod alerts;
mod describe;
mod regimes;
mod rehearsal;
mod reports;
mod shown;
mod silence;

use driftline_client::Readings;
use serde::{Deserialize, Serialize};

use self::rehearsal::Rehearsal;
use crate::cadence::Cadence;
use crate::calibration::{Calibration, starting_threshold};
use crate::domain::{AlertKind, Fault, FrontEnd, Observation, Steps};
use crate::drift::{Occupancy, RECENT_WINDOWS};
use crate::episode::{Episode, NoveltyEpisodes, Transition, Trigger};
use crate::history::{History, Purpose};
use crate::look::trace::Trace;
use crate::pipeline::Pipeline;
use crate::record::{Cause, Kind, Record, Score, Subject, rounded, significant};
use crate::shift::{Lens, Shifts};
use crate::time::Time;
use crate::window::{Pool, Window};

/// How many strides a burst of surprise is taken to last.
const SURPRISE_BLOCK_STRIDES: Time = 3;
/// The part of the novelty budget that goes to whole windows. Single readings, which warn sooner, get the rest.
const WINDOW_BUDGET_SHARE: f64 = 0.1;

/// What a monitor works with, and where its records go.
pub struct Context<'a> {
    pub pipeline: &'a Pipeline,
    pub stream: &'a str,
    pub front_end: &'a mut (dyn FrontEnd + 'static),
    pub records: &'a mut Vec<Record>,
}

/// A sound window and its frozen cluster.
#[derive(Clone, Debug)]
pub struct Assigned {
    pub cluster: usize,
    pub embedding: Vec<f32>,
    /// Of the reading that closed it.
    pub time: Time,
    /// False if it is being shown to a new model.
    pub is_new: bool,
}

/// What concerns more than this stream.
#[derive(Clone, Debug)]
pub enum Tiding {
    Notice(Vec<u8>),
    /// A stride had old readings passed off as new.
    Fabrication,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Monitor {
    /// The hash of the model that `pool` and the statistics of windows come from.
    model: String,
    history: History,
    pool: Pool,
    occupancy: Occupancy,
    newest: Time,
    /// Where each reading is a step, how many there have been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stepped: Option<Time>,
    /// The latest reading that had every required channel.
    last_measured: Time,
    /// `None` at first.
    cadence: Option<Cadence>,
    /// An operator caused the gap before the next reading.
    #[serde(default)]
    is_paused: bool,
    /// Only the reading after a gap closes more than one.
    windows_closed_by_newest: u32,
    surprise: Calibration,
    novelty: Calibration,
    jsd: Calibration,
    episodes: NoveltyEpisodes,
    novel_window: Trigger,
    regime: Trigger,
    #[serde(default)]
    shifts: Shifts,
    #[serde(default)]
    lens: Lens,
    /// It is over before the monitor says that no stride is ready, so it is never saved.
    #[serde(skip)]
    rehearsal: Option<Rehearsal>,
    /// The alerts that are firing.
    open: Vec<(AlertKind, Episode)>,
    /// In the stride under way.
    #[serde(default)]
    has_replay: bool,
    /// They last no longer than an epoch.
    #[serde(skip)]
    tidings: Vec<(Time, Tiding)>,
    #[serde(default)]
    trace: Trace,
}

impl Monitor {
    pub fn new(pipeline: &Pipeline) -> Self {
        let (profile, manifest, settings) = (pipeline.profile(), &pipeline.model.manifest, pipeline.settings);
        let (stride, window) = (manifest.stride as Time * profile.step, manifest.window as Time * profile.step);
        let window_budget = settings.novelty_alerts_per_year * WINDOW_BUDGET_SHARE;
        let reading_budget = settings.novelty_alerts_per_year - window_budget;
        let usual_budget = pipeline.domain.settings().novelty_alerts_per_year;
        let surprise = starting_threshold(profile.starting_surprise, usual_budget, settings.novelty_alerts_per_year);
        let novelty = starting_threshold(manifest.baseline.novelty, 1.0, window_budget);
        let jsd = starting_threshold(manifest.baseline.jsd, 1.0, settings.regime_alerts_per_year);
        let tick = if pipeline.domain.steps_by_reading() { profile.step } else { 1 };
        Self {
            model: pipeline.model.hash.clone(),
            history: History::default(),
            pool: Pool::default(),
            occupancy: Occupancy::new(&manifest.baseline.occupancy),
            newest: 0,
            stepped: pipeline.domain.steps_by_reading().then_some(0),
            last_measured: 0,
            cadence: None,
            is_paused: false,
            windows_closed_by_newest: 0,
            surprise: Calibration::new(surprise, reading_budget, SURPRISE_BLOCK_STRIDES * stride).ticking(tick),
            novelty: Calibration::new(novelty, window_budget, 2 * window).ticking(tick),
            jsd: Calibration::new(jsd, settings.regime_alerts_per_year, RECENT_WINDOWS as Time * stride).ticking(tick),
            episodes: NoveltyEpisodes::new(profile.step),
            novel_window: Trigger::default(),
            regime: Trigger::default(),
            shifts: Shifts::default(),
            lens: Lens::new(&manifest.sha256.encoder),
            rehearsal: None,
            open: Vec::new(),
            has_replay: false,
            tidings: Vec::new(),
            trace: Trace::default(),
        }
    }

    /// Takes on new settings, and says whether the model is new. If it is, the retained steps will be encoded again.
    pub fn adopt(&mut self, pipeline: &Pipeline) -> bool {
        let fresh = Self::new(pipeline);
        self.surprise.adopt_budget(&fresh.surprise);
        self.novelty.adopt_budget(&fresh.novelty);
        self.jsd.adopt_budget(&fresh.jsd);
        if !self.lens.has_encoder_of(&fresh.lens) {
            // Traits scatter more without their correction, which would pass for a shift.
            if self.lens.is_in_use() {
                self.shifts = Shifts::default();
            }
            self.lens = fresh.lens.clone();
        }
        let new_model = self.model != fresh.model;
        if new_model {
            Self {
                model: self.model,
                pool: self.pool,
                occupancy: self.occupancy,
                novelty: self.novelty,
                jsd: self.jsd,
                ..
            } = fresh;
            self.trace.windows.clear();
            self.history.rewind_to_relearn(&pipeline.model.manifest);
        }
        new_model
    }

    /// The next strides will rebuild the encoder's layer state.
    pub fn lose_layers(&mut self, pipeline: &Pipeline) {
        self.history.rewind_to_warm_up(&pipeline.model.manifest);
    }

    pub fn take_tidings(&mut self) -> Vec<(Time, Tiding)> {
        std::mem::take(&mut self.tidings)
    }

    /// The time of the latest reading taken.
    pub fn newest(&self) -> Time {
        self.newest
    }

    /// The encoder steps that it retains.
    pub fn steps(&self) -> Steps {
        self.history.all_steps()
    }

    /// Takes readings from `next` on, until they run out or a stride is ready. Says whether one is.
    pub fn advance(&mut self, readings: &Readings, next: &mut usize, context: &mut Context) -> bool {
        let profile = context.pipeline.profile();
        let width = profile.channels.len();

        while self.rehearsal.is_none() && !self.history.has_stride(&context.pipeline.model.manifest) {
            // One that ends with a stride has waited until now for the encoder.
            self.judge_survey(context);
            if self.rehearsal.is_some() {
                break;
            }
            let Some(&time) = readings.times.get(*next).filter(|_| !context.front_end.has_ended()) else {
                return false;
            };
            let values = &readings.values[*next * width..][..width];
            self.reach(time, values, context);
            if let Some(stepped) = &mut self.stepped {
                *stepped += 1;
                self.episodes.set_step(self.step(context.pipeline));
            }
            if let Some(observation) = context.front_end.push(time, values, &mut self.history.steps) {
                self.judge_reading(observation, profile.least_surprise, context);
            }
            self.publish_reports(context);
            *next += 1;
        }
        true
    }

    /// The encoder's input for the stride that is ready.
    pub fn stride(&self, pipeline: &Pipeline) -> &[f32] {
        let manifest = &pipeline.model.manifest;
        self.rehearsal.as_ref().map_or_else(|| self.history.stride(manifest).0, |rehearsal| rehearsal.stride(manifest))
    }

    /// Takes the encoder's output for [`Monitor::stride`].
    pub fn finish_stride(&mut self, features: &[f32], context: &mut Context) -> Option<Assigned> {
        let (manifest, purpose) = (&context.pipeline.model.manifest, self.history.purpose());
        if self.rehearsal.is_some() {
            self.finish_rehearsed_stride(features, manifest);
            return None;
        }
        if purpose == Purpose::Judge && std::mem::take(&mut self.has_replay) {
            self.tidings.push((self.newest, Tiding::Fabrication));
        }
        let window =
            (purpose != Purpose::WarmUp).then(|| self.pool.push(manifest, features, self.history.stride(manifest).1));
        self.history.finish_stride(manifest);
        let Window { embedding, sufficient, suspect } = window.flatten()?;

        let assignment = sufficient.then(|| context.pipeline.model.codebook.assign(&embedding));
        let sound = assignment.filter(|_| !suspect);
        if let Some((cluster, _)) = sound {
            self.occupancy.push(cluster);
        }
        let (time, is_new) = (self.newest, purpose == Purpose::Judge);
        let assigned = sound.map(|(cluster, _)| Assigned { cluster, embedding, time, is_new });
        if purpose == Purpose::Relearn {
            // A stream that the new model finds novel already has not changed, so its next window must not fire.
            if let Some((_, novelty)) = sound {
                self.novel_window.observe(self.newest, novelty, self.novelty.threshold());
            }
            return assigned;
        }
        let divergence = self.occupancy.divergence();
        self.trace_window(assignment, divergence.jsd, suspect, context.pipeline);
        if let Some((_, novelty)) = sound {
            self.judge_novelty(novelty, context);
            if !context.pipeline.domain.reports_shifts() {
                self.judge_regime(divergence.jsd, context);
            }
        }

        if context.pipeline.settings.scores {
            let score = Score {
                cluster: assignment.map(|(cluster, _)| cluster),
                novelty: assignment.map(|(_, novelty)| rounded(novelty)),
                jsd: rounded(divergence.jsd),
                psi: rounded(divergence.psi),
                warming_up: !self.occupancy.has_own_baseline(),
                insufficient: !sufficient,
                suspect,
            };
            let subject = Subject::new(context.pipeline, context.stream, self.newest);
            context.records.push(subject.record(
                Kind::Score,
                subject.id(&format!("score {}", self.windows_closed_by_newest)),
                score,
            ));
        }
        self.windows_closed_by_newest += 1;
        assigned
    }

    /// The event time between steps.
    fn step(&self, pipeline: &Pipeline) -> Time {
        self.stepped.and(self.usual_interval()).unwrap_or_else(|| pipeline.profile().step)
    }

    /// The clock by which budgets are counted.
    fn budget_clock(&self) -> Time {
        self.stepped.unwrap_or(self.newest)
    }

    fn judge_reading(&mut self, observation: Observation, least_surprise: f64, context: &mut Context) {
        let Observation { channel, expected, observed, surprise, suspect } = observation;
        let threshold = self.surprise.threshold().max(least_surprise);
        self.trace_reading(&observation, threshold, context.pipeline);
        self.has_replay |= suspect == Some(Fault::Replay);
        match suspect {
            None => self.surprise.observe(self.budget_clock(), surprise),
            Some(_) => self.surprise.spoil(self.budget_clock()),
        }
        if let Some((transition, episode)) = self.episodes.observe(self.newest, surprise / threshold, suspect) {
            let channel = context.pipeline.profile().channels[channel];
            let ([score, threshold], aspect) = ([surprise, threshold].map(rounded), context.front_end.aspect());
            let [expected, observed] = [expected, observed].map(if aspect.is_some() { significant } else { rounded });
            let cause = Cause::Surprise {
                score,
                threshold,
                channel: channel.name,
                aspect,
                unit: channel.unit,
                expected,
                observed,
                suspect,
            };
            self.announce(AlertKind::Novelty, transition, episode, cause, context);
        }
    }

    fn judge_novelty(&mut self, novelty: f64, context: &mut Context) {
        let threshold = self.novelty.threshold();
        self.novelty.observe(self.budget_clock(), novelty);
        let span = context.pipeline.model.manifest.window as Time * self.step(context.pipeline);
        if let Some((Transition::Fired, _)) = self.novel_window.observe(self.newest, novelty, threshold)
            && let Some(episode) = self.episodes.fire_for_window(self.newest - span, self.newest)
        {
            let cause = Cause::Novelty { score: rounded(novelty), threshold: rounded(threshold) };
            self.announce(AlertKind::Novelty, Transition::Fired, episode, cause, context);
        }
    }
}
