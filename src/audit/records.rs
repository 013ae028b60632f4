//! Holds what the topics have, and what a re-run gives, against what the log lists.

use std::collections::BTreeMap;

use driftline_client::PublicKey;
use driftline_operators::record::{Kind, Record};
use driftline_operators::time::Time;
use foldhash::HashMap;
use serde::Deserialize;

use super::log::Listed;
use super::{About, Finding, Problem};
use crate::engine::progress::{Fingerprint, Listing};
use crate::signed::{Opened, RECORD_TAG, has_own_signature};

/// The types that come from readings alone. The engine closes some alerts by itself.
const FROM_READINGS: [&str; 11] =
    ["alert", "verdict", "score", "assessment", "job", "gap", "quarantine", "custody", "dispute", "trust", "review"];

struct Account {
    listed: Listed,
    /// As the topic or the re-run gave it.
    about: Option<Box<About>>,
    is_present: bool,
    is_confirmed: bool,
}

impl Account {
    fn about(&self) -> About {
        let Listed { listing: Listing(r#type, _, id), epoch, .. } = &self.listed;
        let known = self.about.as_deref().cloned().unwrap_or_default();
        About { r#type: r#type.to_string(), id: id.clone().or(known.id.clone()), epoch: Some(*epoch), ..known }
    }
}

pub struct Records {
    /// In the order of publishing.
    accounts: Vec<Account>,
    by_fingerprint: HashMap<Fingerprint, Vec<usize>>,
    /// In the topics, but not in the log.
    unlisted: Vec<About>,
    pub findings: Vec<Finding>,
    pub present: usize,
    /// From before the first entry that the log still has.
    pub older: usize,
    pub confirmed: usize,
}

impl Records {
    pub fn new(listed: Vec<Listed>) -> Self {
        let mut by_fingerprint = HashMap::<_, Vec<_>>::default();
        listed
            .iter()
            .enumerate()
            .for_each(|(rank, listed)| by_fingerprint.entry(listed.listing.1).or_default().push(rank));
        let account = |listed| Account { listed, about: None, is_present: false, is_confirmed: false };
        let accounts = listed.into_iter().map(account).collect();
        Self {
            accounts,
            by_fingerprint,
            unlisted: Vec::new(),
            findings: Vec::new(),
            present: 0,
            older: 0,
            confirmed: 0,
        }
    }

    /// Takes one topic. `has_older` says that it may begin before the log does.
    pub fn check_topic(
        &mut self,
        lines: impl Iterator<Item = std::io::Result<Vec<u8>>>,
        keys: &[PublicKey],
        has_older: bool,
    ) -> std::io::Result<()> {
        #[derive(Default, Deserialize)]
        struct Closing {
            because: Option<String>,
        }
        // Kafka keeps the order of each key, and no other.
        let mut latest = BTreeMap::<Option<String>, usize>::new();
        for line in lines {
            let opened = Opened::new(&line?);
            let about: About = serde_json::from_slice(&opened.content).unwrap_or_default();
            // A command has no key, even if it names a stream.
            let key = about.stream.clone().filter(|_| about.r#type != Kind::Command.name());
            let Some(ranks) = self.by_fingerprint.get(&Fingerprint::of(&opened.content)) else {
                if has_older && !latest.contains_key(&key) {
                    self.older += 1;
                } else {
                    self.unlisted.push(about);
                }
                continue;
            };
            let Some(&rank) = ranks.iter().find(|rank| !self.accounts[**rank].is_present) else {
                self.findings.push(about.has(Problem::Repeated, "the topic has it more often than it was published"));
                continue;
            };

            let (account, latest) = (&mut self.accounts[rank], latest.entry(key).or_default());
            (account.is_present, account.about, self.present) = (true, Some(about.into()), self.present + 1);
            let Closing { because } = serde_json::from_slice(&opened.content).unwrap_or_default();
            account.is_confirmed = because.is_some_and(|because| ["reconciled", "retired"].contains(&&*because));
            if has_own_signature(&account.listed.listing.0) && !opened.is_signed_by(keys, RECORD_TAG) {
                self.findings.push(account.about().has(Problem::BadSignature, "its signature was altered, or removed"));
            }
            let before = std::mem::replace(latest, rank);
            if before > rank {
                let About { r#type, id, .. } = self.accounts[before].about();
                let detail =
                    format!("it was published before the {type} {}, and stands after it", id.unwrap_or_default());
                self.findings.push(self.accounts[rank].about().has(Problem::Reordered, detail));
            }
        }
        Ok(())
    }

    /// The record with this id that was published last, and its epoch.
    pub fn find(&self, id: &str) -> Option<About> {
        self.accounts.iter().rev().map(Account::about).find(|about| about.id.as_deref() == Some(id))
    }

    /// Takes a record that the re-run of `epoch` gave.
    pub fn confirm(&mut self, record: &Record, epoch: u64) {
        let about = || About { epoch: Some(epoch), ..serde_json::from_str(&record.json).unwrap_or_default() };
        match self.by_fingerprint.get(&Fingerprint::of(record.json.as_bytes())) {
            Some(ranks) => {
                for rank in ranks {
                    let account = &mut self.accounts[*rank];
                    account.about.get_or_insert_with(|| about().into());
                    account.is_confirmed = true;
                }
                self.confirmed += 1;
            }
            // Its job may still be waiting.
            None if matches!(record.kind, Kind::Verdict(_)) => {}
            None => self
                .findings
                .push(about().has(Problem::Withheld, "the readings lead to it, and the log does not list it")),
        }
    }

    /// Records from before `since` may be gone. `was_rerun` says which should have been confirmed.
    pub fn finish(&mut self, since: Time, was_rerun: impl Fn(&About) -> bool) {
        for account in self.accounts.iter().filter(|account| !account.is_present || !account.is_confirmed) {
            let about = account.about();
            if !account.is_confirmed && FROM_READINGS.contains(&&*about.r#type) && was_rerun(&about) {
                self.findings.push(
                    about
                        .clone()
                        .has(Problem::Unconfirmed, "the readings in the input topic or export do not lead to it"),
                );
            }
            if !account.is_present && account.listed.wall_time >= since {
                let is_twin =
                    |other: &About| other.id.is_some() && (&other.id, &other.r#type) == (&about.id, &about.r#type);
                self.findings.push(
                    match self.unlisted.iter().position(is_twin).map(|twin| self.unlisted.remove(twin)) {
                        Some(_) => {
                            about.has(Problem::Altered, "the topic has it with other contents than were published")
                        }
                        None => {
                            about.has(Problem::Dropped, "the topic does not have it; if retention took it, use --since")
                        }
                    },
                );
            }
        }
        let inserted =
            |about: About| about.has(Problem::Inserted, "the log does not list it: it was added, or altered");
        self.findings.extend(self.unlisted.drain(..).map(inserted));
    }
}
