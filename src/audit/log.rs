//! Checks the audit log: each entry's signature, and that each extends all those before it.

use anyhow::Result;
use driftline_client::PublicKey;
use driftline_operators::merkle::{Frontier, Head, Hex};
use driftline_operators::time::Time;
use sha2::{Digest, Sha256};

use super::{About, Finding, Problem};
use crate::engine::progress::{Body, Entry, EpochEntry, Listing};
use crate::signed::{EPOCH_TAG, Opened};

/// A record that the log says was published.
pub struct Listed {
    pub listing: Listing,
    pub epoch: u64,
    pub wall_time: Time,
}

#[derive(Default)]
pub struct Log {
    /// In the order of publishing.
    pub listed: Vec<Listed>,
    pub findings: Vec<Finding>,
    pub epochs: u64,
    /// Whether the engine's first epoch is among the signed ones.
    pub is_whole: bool,
    /// `None` until an entry gives its frontier, and after a break.
    pub tree: Option<Frontier>,
    last_epoch: Option<u64>,
    /// The entries that belong to the next epoch.
    attached: (Sha256, Vec<Listing>),
    /// A head from an earlier audit, until the log has passed through it.
    awaited: Option<Head>,
}

impl Log {
    pub fn check(
        lines: impl Iterator<Item = std::io::Result<Vec<u8>>>,
        keys: &[PublicKey],
        checkpoint: Option<Head>,
    ) -> Result<Self> {
        let mut log = Self { awaited: checkpoint, ..Self::default() };
        for line in lines {
            let line = line?;
            match Entry::parse(&line)?.map(|entry| entry.body) {
                Some(Body::Epoch(entry)) => log.take_epoch(&entry, &line, keys),
                Some(Body::Facts { .. } | Body::File { .. }) => log.attached.0.update(&line),
                Some(Body::Published { records }) => {
                    log.attached.0.update(&line);
                    log.attached.1.extend(records);
                }
                Some(Body::Claim) => {}
                None => log.complain(log.last_epoch, Problem::Inserted, "what follows this epoch is no engine's entry"),
            }
        }
        if let Some(Head { size, .. }) = log.awaited {
            let detail =
                format!("the log never had the checkpoint's root at size {size}: it was rewritten, or cut short");
            log.complain(None, Problem::BrokenLog, detail);
        }
        Ok(log)
    }

    fn complain(&mut self, epoch: Option<u64>, problem: Problem, detail: impl Into<String>) {
        self.findings.push(About { r#type: "epoch".into(), epoch, ..About::default() }.has(problem, detail));
    }

    fn take_epoch(&mut self, entry: &EpochEntry, bytes: &[u8], keys: &[PublicKey]) {
        let (epoch, (attached, listings)) = (Some(entry.number), std::mem::take(&mut self.attached));
        let before = std::mem::replace(&mut self.last_epoch, epoch);
        if entry.seal.is_none() && self.epochs == 0 {
            return;
        }
        let Some(seal) = entry.seal.as_ref().filter(|_| Opened::new(bytes).is_signed_by(keys, EPOCH_TAG)) else {
            (self.tree, self.epochs) = (None, self.epochs + 1);
            return self.complain(epoch, Problem::BadSignature, "its entry was altered, or signed by another key");
        };
        (self.is_whole, self.epochs) = (self.is_whole || entry.number == 1, self.epochs + 1);
        if let Some(before) = before.filter(|before| before.wrapping_add(1) != entry.number) {
            self.tree = None;
            self.complain(
                epoch,
                Problem::BrokenLog,
                format!("it follows epoch {before}: entries are missing, or out of order"),
            );
        }
        if self.tree.take_if(|tree| tree.head() != seal.log).is_some() {
            self.complain(epoch, Problem::BrokenLog, "its root is not that of the entries before it");
        }
        self.tree = self.tree.take().or_else(|| seal.frontier.clone().filter(|tree| tree.head() == seal.log));
        self.awaited.take_if(|awaited| *awaited == seal.log);
        if let Some(tree) = &mut self.tree {
            tree.push(bytes);
            self.awaited.take_if(|awaited| *awaited == tree.head());
        }

        if seal.attached == Hex(attached.finalize().into()) {
            let listed = |listing| Listed { listing, epoch: entry.number, wall_time: entry.wall_time };
            self.listed.extend(listings.into_iter().map(listed));
        } else if before.is_some() || entry.number == 1 {
            // Retention may cut between the first entry and what belongs to it.
            self.complain(epoch, Problem::BrokenLog, "its list of records was altered, or is missing");
        }
    }
}
