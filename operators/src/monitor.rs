//! One stream, from ordered readings to scores, alerts and jobs.
//!
//! A monitor stops whenever a stride is ready and goes on once that is encoded. So streams can share an inference,
//! while each sees its readings and windows in one order however its input was cut into epochs.

use driftline_client::Readings;

use crate::calibration::Calibration;
use crate::domain::{AlertKind, Case, FrontEnd, Observation, Steps, name_of};
use crate::drift::{Occupancy, RECENT_WINDOWS};
use crate::episode::{Episode, NoveltyEpisodes, Transition, Trigger};
use crate::job;
use crate::pipeline::Pipeline;
use crate::record::{Alert, AlertState, Cause, Kind, Record, Score, Subject, rounded};
use crate::time::Time;
use crate::window::{Pool, Window};

/// How many strides a burst of surprise is taken to last.
const SURPRISE_BLOCK_STRIDES: Time = 3;
/// The part of the novelty budget that goes to whole windows. Single readings, which warn sooner, get the rest.
const WINDOW_BUDGET_SHARE: f64 = 0.1;

/// Where a monitor's records go, and what they are about.
pub struct Context<'a> {
    pub pipeline: &'a Pipeline,
    pub stream: &'a str,
    pub records: &'a mut Vec<Record>,
}

/// A sound window and its frozen cluster.
#[derive(Clone, Debug)]
pub struct Assigned {
    pub cluster: usize,
    pub embedding: Vec<f32>,
}

pub struct Monitor {
    front_end: Box<dyn FrontEnd>,
    /// Steps that have not been encoded.
    steps: Steps,
    pool: Pool,
    occupancy: Occupancy,
    newest: Time,
    /// Only the reading after a gap closes more than one.
    windows_closed_by_newest: u32,
    surprise: Calibration,
    novelty: Calibration,
    jsd: Calibration,
    episodes: NoveltyEpisodes,
    novel_window: Trigger,
    regime: Trigger,
}

impl Monitor {
    pub fn new(pipeline: &Pipeline) -> Self {
        let (profile, manifest, settings) = (pipeline.profile(), &pipeline.model.manifest, pipeline.settings);
        let (stride, window) = (manifest.stride as Time * profile.step, manifest.window as Time * profile.step);
        let window_budget = settings.novelty_alerts_per_year * WINDOW_BUDGET_SHARE;
        let reading_budget = settings.novelty_alerts_per_year - window_budget;
        Self {
            front_end: pipeline.domain.front_end(),
            steps: Steps::default(),
            pool: Pool::default(),
            occupancy: Occupancy::new(&manifest.baseline.occupancy),
            newest: 0,
            windows_closed_by_newest: 0,
            surprise: Calibration::new(profile.starting_surprise, reading_budget, SURPRISE_BLOCK_STRIDES * stride),
            novelty: Calibration::new(manifest.baseline.novelty, window_budget, 2 * window),
            jsd: Calibration::new(
                manifest.baseline.jsd,
                settings.regime_alerts_per_year,
                RECENT_WINDOWS as Time * stride,
            ),
            episodes: NoveltyEpisodes::new(profile.step),
            novel_window: Trigger::default(),
            regime: Trigger::default(),
        }
    }

    /// The time of the latest reading taken.
    pub fn newest(&self) -> Time {
        self.newest
    }

    /// Takes readings from `next` on, until they run out or a stride is ready. Says whether one is.
    pub fn advance(&mut self, readings: &Readings, next: &mut usize, context: &mut Context) -> bool {
        let (profile, stride) = (context.pipeline.profile(), context.pipeline.model.manifest.stride);
        let width = profile.channels.len();
        while self.steps.len() < stride {
            let Some(&time) = readings.times.get(*next) else { return false };
            (self.newest, self.windows_closed_by_newest) = (time, 0);
            if let Some(observation) =
                self.front_end.push(time, &readings.values[*next * width..][..width], &mut self.steps)
            {
                self.judge_reading(observation, profile.least_surprise, context);
            }
            *next += 1;
        }
        true
    }

    /// The encoder's input for the stride that is ready.
    pub fn stride(&self, pipeline: &Pipeline) -> &[f32] {
        let manifest = &pipeline.model.manifest;
        &self.steps.features[..manifest.stride * manifest.inputs.len()]
    }

    /// Takes the encoder's output for [`Monitor::stride`].
    pub fn finish_stride(&mut self, features: &[f32], context: &mut Context) -> Option<Assigned> {
        let manifest = &context.pipeline.model.manifest;
        let window = self.pool.push(manifest, features, &self.steps.quality[..manifest.stride]);
        self.steps.discard_oldest(manifest.stride);
        let Window { embedding, sufficient, suspect } = window?;

        let assignment = sufficient.then(|| context.pipeline.model.codebook.assign(&embedding));
        let sound = assignment.filter(|_| !suspect);
        if let Some((cluster, _)) = sound {
            self.occupancy.push(cluster);
        }
        let divergence = self.occupancy.divergence();
        if let Some((_, novelty)) = sound {
            self.judge_novelty(novelty, context);
            self.judge_regime(divergence.jsd, context);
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
        sound.map(|(cluster, _)| Assigned { cluster, embedding })
    }

    fn judge_reading(&mut self, observation: Observation, least_surprise: f64, context: &mut Context) {
        let Observation { channel, expected, observed, surprise, suspect } = observation;
        let threshold = self.surprise.threshold().max(least_surprise);
        if suspect.is_none() {
            self.surprise.observe(self.newest, surprise);
        }
        if let Some((transition, episode)) = self.episodes.observe(self.newest, surprise / threshold, suspect) {
            let channel = context.pipeline.profile().channels[channel];
            let [score, threshold, expected, observed] = [surprise, threshold, expected, observed].map(rounded);
            let cause = Cause::Surprise {
                score,
                threshold,
                channel: channel.name,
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
        self.novelty.observe(self.newest, novelty);
        let span = context.pipeline.model.manifest.window as Time * context.pipeline.profile().step;
        if let Some((Transition::Fired, _)) = self.novel_window.observe(self.newest, novelty, threshold)
            && let Some(episode) = self.episodes.fire_for_window(self.newest - span, self.newest)
        {
            let cause = Cause::Novelty { score: rounded(novelty), threshold: rounded(threshold) };
            self.announce(AlertKind::Novelty, Transition::Fired, episode, cause, context);
        }
    }

    fn judge_regime(&mut self, jsd: f64, context: &mut Context) {
        // Until then the divergence says only that this stream differs from those the model was trained on.
        if !self.occupancy.has_own_baseline() {
            return;
        }
        let threshold = self.jsd.threshold();
        self.jsd.observe(self.newest, jsd);
        if let Some((transition, episode)) = self.regime.observe(self.newest, jsd, threshold) {
            let cause = Cause::Jsd { score: rounded(jsd), threshold: rounded(threshold) };
            self.announce(AlertKind::Regime, transition, episode, cause, context);
        }
    }

    fn announce(&self, kind: AlertKind, transition: Transition, episode: Episode, cause: Cause, context: &mut Context) {
        let subject = Subject::new(context.pipeline, context.stream, self.newest);
        let alert_id = Subject { time: episode.fired, ..subject }.id(&name_of(kind));
        let state = match transition {
            Transition::Fired => Some(AlertState::Firing),
            Transition::Developed => None,
            Transition::Resolved => Some(AlertState::Resolved),
        };
        if let Some(state) = state {
            let warming_up = !self.occupancy.has_own_baseline();
            let alert = Alert { kind, state, onset: episode.onset, warming_up, cause, summary: cause.summary(state) };
            context.records.push(subject.record(Kind::Alert(kind, state), alert_id.clone(), alert));
        }
        // A novelty episode is verified once more as it ends, when the whole of it can be seen.
        if context.pipeline.domain.verifier().is_some()
            && (kind, transition) != (AlertKind::Regime, Transition::Resolved)
        {
            let seed = u32::from_str_radix(&alert_id[..8], 16).expect("ids are hexadecimal");
            let case = Case {
                kind,
                onset: episode.onset,
                time: self.newest,
                seed,
                evidence: self.front_end.evidence(episode.onset),
            };
            context.records.push(job::dispatch(&subject, &alert_id, &case));
        }
    }
}
