//! When alerts open and close, and when an open one is verified again.

use serde::{Deserialize, Serialize};

use crate::domain::Fault;
use crate::time::Time;

/// A statistic must fall to this share of its threshold to count as calm, so that hovering there makes one alert.
pub const REARM_SHARE: f64 = 0.7;

/// In encoder steps.
const CALM_BEFORE_RESOLVING: Time = 6;
const FIRST_FOLLOW_UP: Time = 2;
const LONGEST_FOLLOW_UP: Time = 168;
/// Growth in surprise since the last job that calls for another.
const ESCALATION: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transition {
    Fired,
    /// Still firing, with news for the verifier.
    Developed,
    Resolved,
}

/// When an episode began, and when it fired, from which its id is derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Episode {
    pub onset: Time,
    pub fired: Time,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Firing {
    episode: Episode,
    last_unusual: Time,
    last_job: Time,
    verified_surprise: f64,
    /// The last reading's fault, and whether one has appeared since the last job.
    suspect: Option<Fault>,
    has_new_suspect: bool,
    /// When the episode fired, or last showed a new fault.
    turned: Time,
}

/// Short episodes: the last few steps are unlike the past, or fail a fault test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NoveltyEpisodes {
    step: Time,
    rising_since: Option<Time>,
    firing: Option<Firing>,
    last_resolved: Option<Time>,
}

impl NoveltyEpisodes {
    pub fn new(step: Time) -> Self {
        Self { step, rising_since: None, firing: None, last_resolved: None }
    }

    pub fn set_step(&mut self, step: Time) {
        self.step = step;
    }

    /// Takes each reading's surprise as a multiple of its threshold.
    pub fn observe(&mut self, time: Time, surprise: f64, suspect: Option<Fault>) -> Option<(Transition, Episode)> {
        let unusual = surprise > REARM_SHARE || suspect.is_some();
        self.rising_since = unusual.then(|| self.rising_since.unwrap_or(time));
        let Some(firing) = &mut self.firing else {
            let onset = self.rising_since.filter(|_| surprise > 1.0 || suspect.is_some())?;
            return Some((Transition::Fired, self.fire(Episode { onset, fired: time }, surprise, suspect)));
        };

        let episode = firing.episode;
        firing.has_new_suspect |= std::mem::replace(&mut firing.suspect, suspect) != suspect && suspect.is_some();
        if unusual {
            firing.last_unusual = time;
        } else if time - firing.last_unusual >= CALM_BEFORE_RESOLVING * self.step {
            (self.firing, self.last_resolved) = (None, Some(time));
            return Some((Transition::Resolved, episode));
        }

        // The wait doubles, so that a fault lasting months costs a few dozen jobs.
        let wait = (firing.last_job - firing.turned).clamp(FIRST_FOLLOW_UP * self.step, LONGEST_FOLLOW_UP * self.step);
        let has_news = surprise > ESCALATION * firing.verified_surprise || firing.has_new_suspect;
        if time - firing.last_job < if has_news { self.step } else { wait } {
            return None;
        }
        firing.last_job = time;
        firing.verified_surprise = firing.verified_surprise.max(surprise);
        if std::mem::take(&mut firing.has_new_suspect) {
            firing.turned = time;
        }
        Some((Transition::Developed, episode))
    }

    /// Opens an episode for a window that is novel as a whole, unless one inside that window already explains it.
    pub fn fire_for_window(&mut self, window_start: Time, time: Time) -> Option<Episode> {
        let explained = self.firing.is_some() || self.last_resolved.is_some_and(|resolved| resolved >= window_start);
        (!explained).then(|| self.fire(Episode { onset: window_start, fired: time }, 1.0, None))
    }

    fn fire(&mut self, episode: Episode, surprise: f64, suspect: Option<Fault>) -> Episode {
        let time = episode.fired;
        self.firing = Some(Firing {
            episode,
            last_unusual: time,
            last_job: time,
            verified_surprise: surprise.max(1.0),
            suspect,
            has_new_suspect: false,
            turned: time,
        });
        episode
    }
}

/// A threshold with hysteresis, for statistics that come once a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trigger {
    rising_since: Option<Time>,
    /// With the threshold as it was on firing: calibration goes on to learn from the episode itself.
    firing: Option<(Episode, f64)>,
}

impl Trigger {
    pub fn observe(&mut self, time: Time, value: f64, threshold: f64) -> Option<(Transition, Episode)> {
        let threshold = self.firing.map_or(threshold, |(_, frozen)| frozen);
        if value <= REARM_SHARE * threshold {
            self.rising_since = None;
            return self.firing.take().map(|(episode, _)| (Transition::Resolved, episode));
        }
        let episode = Episode { onset: *self.rising_since.get_or_insert(time), fired: time };
        (self.firing.is_none() && value > threshold).then(|| {
            self.firing = Some((episode, threshold));
            (Transition::Fired, episode)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Transition::*;
    use super::*;

    fn transitions(readings: impl IntoIterator<Item = (f64, Option<Fault>)>) -> Vec<(Time, Transition, Time)> {
        let mut episodes = NoveltyEpisodes::new(1);
        let observe = |(time, (surprise, suspect))| {
            episodes.observe(time, surprise, suspect).map(|(what, episode)| (time, what, episode.onset))
        };
        (0..).zip(readings).filter_map(observe).collect()
    }

    #[test]
    fn hovering_at_the_threshold_is_one_episode() {
        let surprises = [0.1, 0.8, 1.1, 0.9, 1.1, 0.2, 1.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1];
        let expected = [(2, Fired, 1), (4, Developed, 1), (6, Developed, 1), (10, Developed, 1), (12, Resolved, 1)];
        assert_eq!(transitions(surprises.map(|surprise| (surprise, None))), expected);
    }

    #[test]
    fn a_fault_inside_a_long_surge_is_verified_at_once() {
        let found = transitions((0..60).map(|time| (2.0, (time >= 40).then_some(Fault::Flatline))));
        assert_eq!(found.iter().map(|found| found.0).collect::<Vec<_>>(), [0, 2, 4, 8, 16, 32, 40, 42, 44, 48, 56]);
    }

    #[test]
    fn a_year_of_fault_costs_few_jobs() {
        assert!(transitions((0..8766).map(|_| (0.0, Some(Fault::Flatline)))).len() < 64);
    }

    #[test]
    fn a_window_that_an_episode_explains_does_not_fire() {
        let mut episodes = NoveltyEpisodes::new(1);
        episodes.observe(0, 2.0, None);
        assert_eq!(episodes.fire_for_window(-100, 1), None);
        episodes.observe(10, 0.0, None);
        assert_eq!(episodes.fire_for_window(5, 105), None);
        assert_eq!(episodes.fire_for_window(11, 111), Some(Episode { onset: 11, fired: 111 }));
    }

    #[test]
    fn a_trigger_rearms_only_well_below_its_threshold() {
        let mut trigger = Trigger::default();
        let observe = |(time, value)| trigger.observe(time, value, 1.0).map(|(what, _)| (time, what));
        let found: Vec<_> = (0..).zip([0.5, 1.2, 0.9, 1.3, 0.6, 1.2]).filter_map(observe).collect();
        assert_eq!(found, [(1, Fired), (4, Resolved), (5, Fired)]);
    }
}
