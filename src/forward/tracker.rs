//! Reads alerts and verdicts into the board, passes its notices to every Alertmanager's agenda, and keeps what is
//! firing in a compacted topic, since an episode can outlast the retention of its records.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use driftline_operators::time;
use parking_lot::Mutex;
use prometheus::IntGauge;
use serde::{Deserialize, Serialize};

use super::agenda::Agenda;
use super::alertmanager::Alertmanager;
use super::board::{Board, Episode};
use super::status::Meters;
use crate::config::Kafka;
use crate::kafka::{Cursor, Outbox, Received, Start, Topic};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<Episode> {
    format: u32,
    episode: Episode,
}

pub struct Tracker {
    kafka: Kafka,
    targets: Vec<(Arc<Mutex<Agenda>>, Meters)>,
    firing: IntGauge,
    /// It outlives a failure of Kafka, since the agendas do.
    board: Board,
    is_restored: bool,
    /// By id. `None` for an episode that is over.
    unsaved: BTreeMap<String, Option<Arc<Episode>>>,
}

impl Tracker {
    pub fn new(kafka: &Kafka, targets: &[Alertmanager], firing: IntGauge) -> Self {
        let (kafka, board) = (kafka.clone(), Board::default());
        let targets = targets.iter().map(|target| (target.agenda.clone(), target.meters.clone())).collect();
        Self { kafka, targets, firing, board, is_restored: false, unsaved: BTreeMap::new() }
    }

    pub fn reading(&self) -> Vec<IntGauge> {
        self.targets.iter().map(|(_, meters)| meters.reading.clone()).collect()
    }

    fn open(&self, topics: &[String]) -> Result<Cursor> {
        Cursor::open(&self.kafka, topics, &self.kafka.forward_group(), Start::Beginning)
    }

    /// Until Kafka fails.
    pub fn follow(&mut self) -> Result<()> {
        if !self.is_restored {
            self.saved()?.into_values().for_each(|episode| self.board.restore(episode));
            self.is_restored = true;
        }
        let mut cursor = self.open(&[Topic::Alerts, Topic::Verdicts].map(|topic| self.kafka.topic(topic)))?;
        while !cursor.is_caught_up()? {
            self.read(&mut cursor)?;
        }
        let mut outbox = Outbox::new(&self.kafka)?;
        self.announce();
        self.save(&mut outbox)?;
        self.reading().iter().for_each(|gauge| gauge.set(1));
        tracing::info!(firing = self.board.firing(), "forwarding alerts");
        loop {
            self.read(&mut cursor)?;
            self.announce();
            self.save(&mut outbox)?;
        }
    }

    fn saved(&self) -> Result<HashMap<String, Episode>> {
        let topic = self.kafka.firing_topic();
        let (mut cursor, mut episodes) = (self.open(std::slice::from_ref(&topic))?, HashMap::new());
        while !cursor.is_caught_up()? {
            for message in cursor.take()? {
                if message.value.is_empty() {
                    episodes.remove(&message.key);
                } else if let Ok(Saved::<serde_json::Value> { format, episode }) =
                    serde_json::from_slice(&message.value)
                {
                    ensure!(format == FORMAT, "{topic} has format {format}, and this build reads format {FORMAT}");
                    let unusable = || format!("{topic} is damaged; delete it");
                    episodes.insert(message.key, serde_json::from_value(episode).with_context(unusable)?);
                } else {
                    self.skip(&message);
                }
            }
        }
        Ok(episodes)
    }

    fn read(&mut self, cursor: &mut Cursor) -> Result<()> {
        for message in cursor.take()? {
            let (board, value) = (&mut self.board, &message.value);
            let taken = match message.lane {
                0 => serde_json::from_slice(value).map(|alert| board.take_alert(alert, message.published)),
                _ => serde_json::from_slice(value).map(|verdict| board.take_verdict(verdict)),
            };
            taken.unwrap_or_else(|_| self.skip(&message));
        }
        Ok(())
    }

    fn skip(&self, Received { partition, offset, .. }: &Received) {
        self.targets.iter().for_each(|(_, meters)| meters.skipped.inc());
        tracing::warn!(partition, offset, "passed over a message that is no alert or verdict");
    }

    fn announce(&mut self) {
        let (notices, now) = (self.board.notices(), time::now());
        for (agenda, _) in &self.targets {
            let mut agenda = agenda.lock();
            notices.iter().for_each(|notice| agenda.add(notice.clone(), now));
        }
        for notice in notices {
            self.unsaved.insert(notice.episode.alert.id.clone(), notice.ending.is_none().then_some(notice.episode));
        }
        self.firing.set(self.board.firing() as i64);
    }

    fn save(&mut self, outbox: &mut Outbox) -> Result<()> {
        let topic = self.kafka.firing_topic();
        for (id, episode) in &self.unsaved {
            let value = episode.as_ref().map(|episode| serde_json::to_vec(&Saved { format: FORMAT, episode }));
            outbox.send_with(&topic, id, value.transpose()?.as_deref(), &[])?;
        }
        outbox.drain()?;
        self.unsaved.clear();
        Ok(())
    }
}
