//! The alerts that are firing and the latest that ended, each with its newest verdict, as a consumer would know them.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use driftline_operators::domain::{AlertKind, Fault, Verdict};
use driftline_operators::keep;
use driftline_operators::look::{Census, Severity, Sieve};
use driftline_operators::record::AlertState;
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};

use crate::engine::ledger::AlertNote;

const MOST_STREAMS: usize = 500_000;
const MOST_ON_A_STREAM: usize = 50;
const ENDED_KEPT: usize = 1000;
const LATEST_KEPT: usize = 30;
/// Verdicts that came before their alerts, which are on another topic.
const EARLY_KEPT: usize = 200;
/// Of whole records. Past it the oldest go, and their episodes keep a summary.
const RECORD_BYTES: usize = 32 << 20;
/// No record of the engine's comes near these: in all, and in its names and summary.
const LARGEST_RECORD: usize = 256 << 10;
const LONGEST_WORDS: usize = 4096;

/// A stream and its pipeline.
type Source = (String, String);

#[derive(Deserialize)]
struct Heading {
    id: String,
    pipeline: String,
    stream: String,
    #[serde(with = "rfc3339")]
    time: Time,
    #[serde(default)]
    summary: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Body {
    Alert {
        kind: AlertKind,
        state: AlertState,
        #[serde(with = "rfc3339")]
        onset: Time,
    },
    Verdict {
        alert_id: String,
        verdict: Verdict,
        fault: Option<Fault>,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Ruling {
    verdict: Verdict,
    fault: Option<Fault>,
    time: Time,
    summary: String,
    #[serde(skip)]
    serial: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    pub id: String,
    kind: AlertKind,
    onset: Time,
    /// In event time.
    ended: Option<Time>,
    /// On the wall clock. Unknown if the topic no longer has it.
    published: Option<Time>,
    summary: String,
    verdict: Option<Ruling>,
    /// Of its record among all that the board has taken.
    #[serde(skip)]
    serial: u64,
}

impl Episode {
    fn severity(&self) -> Severity {
        match (self.kind, self.verdict.as_ref().map(|ruling| ruling.verdict)) {
            (AlertKind::Silence, _) => Severity::Silent,
            (_, Some(Verdict::SensorFault)) => Severity::SensorFault,
            (_, Some(Verdict::Physical)) => Severity::Physical,
            _ => Severity::Unexplained,
        }
    }

    fn is_firing(&self) -> bool {
        self.ended.is_none()
    }

    fn sentence(&self) -> &str {
        self.verdict.as_ref().map_or(&self.summary, |ruling| &ruling.summary)
    }

    fn brief<'a>(&'a self, (stream, pipeline): &'a Source) -> Brief<'a> {
        Brief { pipeline, stream, severity: self.severity(), episode: self }
    }
}

#[derive(Serialize)]
pub struct Brief<'a> {
    pipeline: &'a str,
    stream: &'a str,
    severity: Severity,
    #[serde(flatten)]
    pub episode: &'a Episode,
}

/// Whole records by serial, within [`RECORD_BYTES`].
#[derive(Default)]
struct Shelf {
    records: BTreeMap<u64, Box<[u8]>>,
    bytes: usize,
}

impl Shelf {
    fn put(&mut self, serial: u64, record: &[u8]) {
        self.bytes += record.len();
        self.records.insert(serial, record.into());
        while self.bytes > RECORD_BYTES {
            self.bytes -= self.records.pop_first().map_or(0, |(_, oldest)| oldest.len());
        }
    }

    fn remove(&mut self, serial: u64) {
        self.bytes -= self.records.remove(&serial).map_or(0, |record| record.len());
    }

    fn clear_away(&mut self, episode: &Episode) {
        self.remove(episode.serial);
        episode.verdict.iter().for_each(|ruling| self.remove(ruling.serial));
    }
}

#[derive(Default)]
pub struct Board {
    /// Each stream's, oldest first.
    episodes: BTreeMap<Source, Vec<Episode>>,
    /// Alerts' ids, by when that was published. One epoch's are in the order of their serials.
    fired: BTreeSet<(Time, u64, Source, String)>,
    ended: BTreeSet<(Time, Source, String)>,
    early: VecDeque<(String, Ruling)>,
    shelf: Shelf,
    serial: u64,
    is_reconciled: bool,
}

impl Board {
    /// Passes over anything that is not an alert or a verdict.
    pub fn take(&mut self, published: Time, record: &[u8]) {
        let parse = || Some((serde_json::from_slice(record).ok()?, serde_json::from_slice(record).ok()?));
        let Some((Heading { id, pipeline, stream, time, summary }, body)) = parse() else { return };
        if record.len() > LARGEST_RECORD || id.len() + pipeline.len() + stream.len() + summary.len() > LONGEST_WORDS {
            return;
        }
        self.serial += 1;
        let (source, serial) = ((stream, pipeline), self.serial);
        match body {
            Body::Alert { state: AlertState::Resolved, kind, onset } => {
                if self.find(&source, &id).is_none() {
                    let published = None;
                    self.open(
                        &source,
                        Episode { id: id.clone(), kind, onset, ended: None, published, summary, verdict: None, serial },
                    );
                }
                self.end(source, id, time, published);
            }
            Body::Alert { kind, onset, .. } => {
                self.shelf.put(serial, record);
                self.fired.insert((published, serial, source.clone(), id.clone()));
                if self.fired.len() > LATEST_KEPT {
                    self.fired.pop_first();
                }
                let published = Some(published);
                self.open(&source, Episode { id, kind, onset, ended: None, published, summary, verdict: None, serial });
            }
            Body::Verdict { alert_id, verdict, fault } if alert_id.len() <= LONGEST_WORDS => {
                self.shelf.put(serial, record);
                self.rule(&source, alert_id, Ruling { verdict, fault, time, summary, serial });
            }
            Body::Verdict { .. } => {}
        }
    }

    fn find(&self, source: &Source, id: &str) -> Option<&Episode> {
        self.episodes.get(source)?.iter().find(|episode| episode.id == id)
    }

    fn find_mut(&mut self, source: &Source, id: &str) -> Option<&mut Episode> {
        self.episodes.get_mut(source)?.iter_mut().find(|episode| episode.id == id)
    }

    fn open(&mut self, source: &Source, episode: Episode) {
        let id = episode.id.clone();
        if let Some(known) = self.find_mut(source, &id) {
            let verdict = known.verdict.take();
            let replaced = std::mem::replace(known, Episode { verdict, ..episode });
            self.shelf.clear_away(&replaced);
        } else if self.episodes.len() < MOST_STREAMS {
            let own = self.episodes.entry(source.clone()).or_default();
            if own.len() == MOST_ON_A_STREAM {
                self.shelf.clear_away(&own.remove(own.iter().position(|it| !it.is_firing()).unwrap_or(0)));
            }
            // Most streams have one, and doubling would begin at four.
            own.reserve_exact(1);
            own.push(episode);
        }
        while let Some(at) = self.early.iter().position(|(alert_id, _)| *alert_id == id)
            && self.find(source, &id).is_some()
            && let Some((id, ruling)) = self.early.remove(at)
        {
            self.rule(source, id, ruling);
        }
    }

    fn rule(&mut self, source: &Source, alert_id: String, ruling: Ruling) {
        let dropped = match self.find_mut(source, &alert_id) {
            // Verifiers may answer out of order, and the one with the latest time has seen the most.
            Some(Episode { verdict: Some(known), .. }) if known.time > ruling.time => Some(ruling),
            Some(episode) => episode.verdict.replace(ruling),
            None => {
                let oldest = self.early.front().filter(|_| self.early.len() == EARLY_KEPT).map(|(_, it)| it.clone());
                keep(&mut self.early, (alert_id, ruling), EARLY_KEPT);
                oldest
            }
        };
        dropped.iter().for_each(|ruling| self.shelf.remove(ruling.serial));
    }

    fn end(&mut self, source: Source, id: String, time: Time, published: Time) {
        self.find_mut(&source, &id).into_iter().for_each(|episode| episode.ended = Some(time));
        self.ended.insert((published, source, id));
        if self.ended.len() > ENDED_KEPT
            && let Some((_, source, id)) = self.ended.pop_first()
        {
            self.forget(&source, |episode| episode.id == id && !episode.is_firing());
        }
    }

    fn forget(&mut self, source: &Source, goes: impl Fn(&Episode) -> bool) {
        let Some(own) = self.episodes.get_mut(source) else { return };
        own.extract_if(.., |episode| goes(episode)).for_each(|episode| self.shelf.clear_away(&episode));
        if own.is_empty() {
            self.episodes.remove(source);
        }
    }

    /// Until it has been reconciled: how far it has read, for [`Board::reconcile`].
    pub fn awaits_ledger(&self) -> Option<u64> {
        (!self.is_reconciled).then_some(self.serial)
    }

    /// Takes the engine's word for what was firing at a moment after `read`. A long alert outlives its record in the
    /// topic, and one from before a fresh start never gets its end.
    pub fn reconcile(&mut self, firing: Vec<AlertNote>, read: u64) {
        let ids = HashSet::<&str>::from_iter(firing.iter().map(|note| note.id.as_str()));
        let is_stale = |it: &Episode| it.is_firing() && it.serial <= read && !ids.contains(it.id.as_str());
        let stale = self.episodes.iter().filter(|(_, own)| own.iter().any(is_stale)).map(|(source, _)| source.clone());
        Vec::from_iter(stale).iter().for_each(|source| self.forget(source, is_stale));

        for AlertNote { id, pipeline, stream, kind, onset, .. } in firing {
            let (source, summary) = ((stream, pipeline), String::new());
            if self.find(&source, &id).is_none() {
                let episode =
                    Episode { id, kind, onset, ended: None, published: None, summary, verdict: None, serial: 0 };
                self.open(&source, episode);
            }
        }
        self.is_reconciled = true;
    }

    /// Of the streams that have an alert firing, each under its worst. Also gives the fleet alerts that are firing.
    pub fn census(&self, sieve: &Sieve) -> (Census, Vec<Brief<'_>>) {
        let (mut census, mut fleet) = (Census::default(), Vec::new());
        for (source @ (stream, pipeline), own) in self.episodes.iter().filter(|((_, of), _)| sieve.takes_pipeline(of)) {
            let firing =
                |is_fleet| own.iter().filter(move |it| it.is_firing() && (it.kind == AlertKind::Fleet) == is_fleet);
            fleet.extend(firing(true).take(LATEST_KEPT - fleet.len()).map(|episode| episode.brief(source)));
            if let Some(worst) = firing(false).min_by_key(|episode| episode.severity()) {
                census.add(sieve, (worst.severity(), stream, pipeline), || (worst.published, worst.sentence().into()));
            }
        }
        (census, fleet)
    }

    /// Newest first.
    pub fn latest(&self) -> impl Iterator<Item = Brief<'_>> {
        self.fired.iter().rev().filter_map(|(_, serial, source, id)| {
            Some(self.find(source, id).filter(|episode| episode.serial == *serial)?.brief(source))
        })
    }

    /// Those that are firing, the worst first, and then the newest first.
    pub fn of_stream<'a>(&'a self, source: &'a Source) -> Vec<Brief<'a>> {
        let mut own = Vec::from_iter(self.episodes.get(source).into_iter().flatten().rev().map(|it| it.brief(source)));
        own.sort_by_key(|brief| (!brief.episode.is_firing(), brief.episode.is_firing().then_some(brief.severity)));
        own
    }

    /// The alert and its verdict as they were published, if they are still kept.
    pub fn records(&self, episode: &Episode) -> [Option<&[u8]>; 2] {
        let serials = [Some(episode.serial), episode.verdict.as_ref().map(|ruling| ruling.serial)];
        serials.map(|serial| self.shelf.records.get(&serial?).map(|record| &**record))
    }
}

#[cfg(test)]
mod tests {
    use driftline_operators::time::timestamp;
    use serde_json::{Value, json};

    use super::*;

    fn alert(stream: &str, state: &str) -> Value {
        let time = timestamp(0);
        json!({
            "type": "alert", "id": format!("of {stream}"), "pipeline": "tide", "stream": stream, "kind": "novelty",
            "state": state, "onset": time, "time": time, "attested": true, "warming_up": false, "model": "",
        })
    }

    fn verdict(stream: &str, verdict: &str, time: Time) -> Value {
        json!({
            "type": "verdict", "id": "", "alert_id": format!("of {stream}"), "pipeline": "tide", "stream": stream,
            "verdict": verdict, "fault": null, "time": timestamp(time), "evidence": " ".repeat(2000),
        })
    }

    fn fill(board: &mut Board, records: impl IntoIterator<Item = Value>) {
        for record in records {
            board.take(board.serial as Time, record.to_string().as_bytes());
        }
    }

    fn listed(board: &Board) -> Vec<(String, Severity)> {
        board.census(&Sieve::default()).0.rows.into_iter().map(|row| (row.place.stream, row.place.severity)).collect()
    }

    #[test]
    fn the_verdict_that_has_seen_most_stands_in_whatever_order_records_come() {
        let mut records = [alert("a", "firing"), verdict("a", "physical", 1), verdict("a", "sensor_fault", 2)];
        for turn in 0..6 {
            records.swap(turn % 2, 2);
            let mut board = Board::default();
            fill(&mut board, records.iter().cloned().chain([json!(7), json!({"type": "alert"})]));
            assert_eq!((listed(&board), board.shelf.records.len()), (vec![("a".into(), Severity::SensorFault)], 2));
            fill(&mut board, [alert("a", "resolved")]);
            assert_eq!((listed(&board), board.latest().count()), (vec![], 1));
        }
    }

    #[test]
    fn the_ledger_adds_what_the_topic_lost_and_removes_what_never_ended() {
        let mut board = Board::default();
        fill(&mut board, [alert("stale", "firing"), alert("sound", "firing")]);
        let read = board.awaits_ledger().unwrap();
        fill(
            &mut board,
            [alert("fired since", "firing"), alert("ended since", "resolved"), verdict("old", "physical", 1)],
        );
        let note = |stream| serde_json::from_value(alert(stream, "firing")).unwrap();
        board.reconcile(["sound", "old", "ended since"].map(note).into(), read);
        let wanted =
            [("old", Severity::Physical), ("fired since", Severity::Unexplained), ("sound", Severity::Unexplained)];
        assert_eq!(listed(&board), wanted.map(|(stream, severity)| (stream.to_owned(), severity)));
        assert_eq!(board.awaits_ledger(), None);
    }

    #[test]
    fn memory_is_bounded_however_many_alerts_come_and_go() {
        let mut board = Board::default();
        fill(&mut board, [alert("lasting", "firing")]);
        for stream in (0..3 * ENDED_KEPT).map(|number| number.to_string()) {
            let orphan = verdict(&format!("no {stream}"), "physical", 1);
            fill(
                &mut board,
                [alert(&stream, "firing"), verdict(&stream, "physical", 1), alert(&stream, "resolved"), orphan],
            );
        }
        assert_eq!((board.episodes.len(), listed(&board).len()), (1 + ENDED_KEPT, 1));
        assert_eq!(board.shelf.records.len(), 1 + 2 * ENDED_KEPT + EARLY_KEPT);

        (0..200).for_each(|number| board.shelf.put(u64::MAX - number, &vec![0; LARGEST_RECORD]));
        assert_eq!(board.shelf.records.values().map(|record| record.len()).sum::<usize>(), RECORD_BYTES);
        assert_eq!(listed(&board).len(), 1);
    }
}
