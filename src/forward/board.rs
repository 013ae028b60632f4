//! Which episodes are firing, under which verdict, and what Alertmanager has yet to hear of that.
//!
//! Reading the topics again from any earlier point leaves it as it was.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use driftline_operators::record::AlertState;
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};

/// Names are kept as text, so that a later engine may have more of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub id: String,
    pub pipeline: String,
    pub stream: String,
    pub kind: String,
    pub state: AlertState,
    pub onset: String,
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub alert_id: String,
    pub verdict: String,
    pub fault: Option<String>,
    pub summary: String,
    #[serde(with = "rfc3339")]
    pub time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub alert: Alert,
    /// When it was published, by the wall clock.
    pub since: Time,
    pub verdict: Option<Verdict>,
}

impl Episode {
    /// Its `verdict` label.
    pub fn label(&self) -> &str {
        match &self.verdict {
            Some(verdict) => &verdict.verdict,
            None if ["novelty", "regime"].contains(&self.alert.kind.as_str()) => "pending",
            None => "none",
        }
    }
}

/// One of Alertmanager's alerts.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub episode: Arc<Episode>,
    /// Why it is over.
    pub ending: Option<String>,
}

#[derive(Default)]
pub struct Board {
    firing: HashMap<String, Arc<Episode>>,
    /// As [`Board::notices`] last gave them, in this process or an earlier one.
    announced: HashMap<String, Arc<Episode>>,
    /// The episodes that may differ between those two, each with its last words if it has ended.
    changed: BTreeMap<String, Option<String>>,
    /// When endings were published whose start has not been read. If partitions were added, it may yet be.
    early_endings: HashMap<String, Time>,
}

impl Board {
    pub fn firing(&self) -> usize {
        self.firing.len()
    }

    /// Takes an episode that an earlier process announced.
    pub fn restore(&mut self, episode: Episode) {
        let (id, episode) = (episode.alert.id.clone(), Arc::new(episode));
        self.changed.insert(id.clone(), None);
        self.announced.insert(id.clone(), episode.clone());
        self.firing.insert(id, episode);
    }

    pub fn take_alert(&mut self, alert: Alert, published: Time) {
        let id = alert.id.clone();
        match (alert.state, self.firing.get(&id)) {
            (AlertState::Firing, None) if self.early_endings.get(&id).is_none_or(|ended| *ended < published) => {
                self.firing.insert(id.clone(), Episode { alert, since: published, verdict: None }.into());
                self.changed.insert(id, None);
            }
            (AlertState::Firing, _) => {}
            (AlertState::Resolved, None) => _ = self.early_endings.insert(id, published),
            (AlertState::Resolved, Some(_)) => {
                self.firing.remove(&id);
                if self.announced.contains_key(&id) {
                    self.early_endings.insert(id.clone(), published);
                    self.changed.insert(id, Some(alert.summary));
                } else {
                    self.changed.remove(&id);
                }
            }
        }
    }

    /// Verifiers answer in any order, and the verdict with the latest event time has seen the most.
    pub fn take_verdict(&mut self, verdict: Verdict) {
        if let Some(episode) = self.firing.get_mut(&verdict.alert_id)
            && episode.verdict.as_ref().is_none_or(|known| known.time <= verdict.time)
        {
            self.changed.insert(verdict.alert_id.clone(), None);
            Arc::make_mut(episode).verdict = Some(verdict);
        }
    }

    /// What has changed since the last call, with an episode's old label ended before its new one fires. Call it only
    /// once all history has been read.
    pub fn notices(&mut self) -> Vec<Notice> {
        let mut notices = Vec::new();
        self.early_endings = HashMap::new();
        for (id, last_words) in std::mem::take(&mut self.changed) {
            let now = self.firing.get(&id);
            if let Some(before) = self.announced.remove(&id)
                && now.is_none_or(|now| now.label() != before.label())
            {
                let superseded = now.map(|now| format!("It is still firing, and its verdict is now {}.", now.label()));
                notices.push(Notice { episode: before, ending: superseded.or(last_words) });
            }
            if let Some(now) = now {
                self.announced.insert(id, now.clone());
                notices.push(Notice { episode: now.clone(), ending: None });
            }
        }
        notices
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn alert(id: &str, state: AlertState) -> Alert {
        let [id, pipeline, stream, kind, onset, summary] = [id, "p", "s", "novelty", "2012", "calm"].map(String::from);
        Alert { id, pipeline, stream, kind, state, onset, summary }
    }

    /// Words are `+a1` (a fired, published at 1), `-a1` (resolved), `va1` and `wa1` (verdicts, of event time 1), `!a1`
    /// (restored) and `|` (announce). It gives what the end of the script announces.
    fn heard(script: &str) -> String {
        let mut board = Board::default();
        for word in script.split(' ') {
            if word == "|" {
                board.notices();
                continue;
            }
            let (what, id, time) = (&word[..1], &word[1..2], word[2..].parse().unwrap());
            match what {
                "+" => board.take_alert(alert(id, AlertState::Firing), time),
                "-" => board.take_alert(alert(id, AlertState::Resolved), time),
                "!" => board.restore(Episode { alert: alert(id, AlertState::Firing), since: time, verdict: None }),
                _ => {
                    let [alert_id, verdict, summary] = [id, what, ""].map(String::from);
                    board.take_verdict(Verdict { alert_id, verdict, fault: None, summary, time })
                }
            }
        }
        let tell = |Notice { episode, ending }: &Notice| {
            format!("{}{}:{}", if ending.is_some() { '-' } else { '+' }, episode.alert.id, episode.label())
        };
        let heard = Vec::from_iter(board.notices().iter().map(tell)).join(" ");
        assert!(board.announced == board.firing && board.notices().is_empty(), "{script}");
        heard
    }

    #[test]
    fn alertmanager_hears_only_what_it_needs() {
        let cases = [
            ("history", "+a1 -a2 +b3 va1 vb3", "+b:v"),
            ("a verdict comes", "+a1 | va1", "-a:pending +a:v"),
            ("it changes", "+a1 va1 | wa2", "-a:v +a:w"),
            ("an older one comes late", "+a1 va2 | wa1", ""),
            ("it ends under the label that was sent", "+a1 va1 | wa2 -a3", "-a:v"),
            ("a verdict after the end", "+a1 | -a2 | va2", ""),
            ("its start is past retention", "!a1", "+a:pending"),
            ("it ended while no forwarder ran", "!a1 +a1 -a2", "-a:pending"),
            ("it was judged while no forwarder ran", "!a1 +a1 va1", "-a:pending +a:v"),
            ("its end is read first", "-a2 +a1", ""),
            ("the same, once it was announced", "!a1 -a2 +a1", "-a:pending"),
            ("the same readings raise it again", "+a1 -a2 +a3", "+a:pending"),
            ("all is read again", "+a1 -a2 +b3 vb1 wb2 | +a1 -a2 +b3 vb1 wb2", "+b:w"),
        ];
        for (name, script, expected) in cases {
            assert_eq!(heard(script), expected, "{name}");
        }
    }
}
