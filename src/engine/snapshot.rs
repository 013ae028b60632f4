//! Takes snapshots off the hot path, and finds the newest good one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use bytes::Bytes;
use driftline_operators::time::Time;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::ledger::Ledger;
use crate::bundle::Bundle;
use crate::kafka::Spans;
use crate::storage::Store;
use crate::storage::sealed::{self, Damaged};

/// Enough to keep a disk or a bucket busy while the next part is being made.
const WRITERS: usize = 4;

/// Where the engine stood once an epoch had committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub epoch: u64,
    pub wall_time: Time,
    pub progress_topic_id: String,
    /// That of the epoch's entry.
    pub progress_offset: i64,
    pub setup: String,
    pub positions: Spans,
    pub ledger: Ledger,
    pub parts: usize,
    /// By pipeline.
    #[serde(default)]
    pub councils: BTreeMap<String, Bytes>,
}

pub struct Snapshot {
    pub name: String,
    pub manifest: Manifest,
}

impl Snapshot {
    /// The newest that is finished and not known to be damaged.
    pub fn newest(engine: &Engine) -> Result<Option<Self>> {
        for name in engine.store.snapshots()? {
            let path = format!("{name}/manifest");
            if engine.damaged.lock().contains(&name) || !engine.store.has(&path)? {
                continue;
            }
            match engine.store.get(&path).and_then(|manifest| sealed::open(&manifest)) {
                Ok(manifest) => return Ok(Some(Self { name, manifest })),
                Err(error) if error.is::<Damaged>() => condemn(engine, &name, &error),
                Err(error) => return Err(error.context(path)),
            }
        }
        Ok(None)
    }

    pub fn part_name(&self, number: usize) -> String {
        format!("{}/part-{number}", self.name)
    }

    /// The manifest goes last, so a snapshot that has one is whole.
    fn write(&mut self, engine: &Engine, parts: &mut (impl Iterator<Item = Result<Bytes>> + Send)) -> Result<()> {
        let parts = Mutex::new(parts.enumerate());
        let write_some = || {
            let own = std::iter::from_fn(|| parts.lock().next());
            own.map(|(number, part)| engine.store.put(&self.part_name(number), part?).map(|()| 1))
                .sum::<Result<usize>>()
        };
        self.manifest.parts = std::thread::scope(|scope| {
            let writers = [(); WRITERS].map(|()| scope.spawn(write_some));
            writers.into_iter().map(|writer| writer.join().expect("a snapshot writer panicked")).sum::<Result<_>>()
        })?;
        engine.store.put(&format!("{}/manifest", self.name), sealed::seal(&self.manifest, 0))
    }
}

/// What the engine last ran with, as far as the storage shows.
pub fn last_bundle(store: &Store) -> Result<Option<Bundle>> {
    let open = |name: &String| {
        let manifest: Manifest = sealed::open(&store.get(&format!("{name}/manifest"))?)?;
        Bundle::open(&manifest.setup, |hash| store.get_file(hash))
    };
    store
        .snapshots()?
        .iter()
        .map(open)
        .find(|opened| !opened.as_ref().is_err_and(|error| error.is::<Damaged>()))
        .transpose()
}

pub fn condemn(engine: &Engine, name: &str, damage: &anyhow::Error) {
    tracing::error!(snapshot = name, error = format!("{damage:#}"), "a snapshot is damaged; using an earlier one");
    engine.metrics.snapshots.with_label_values(&["damaged"]).inc();
    engine.damaged.lock().insert(name.to_owned());
}

pub fn save(
    engine: &Engine,
    manifest: Manifest,
    mut parts: impl Iterator<Item = Result<Bytes>> + Send,
) -> Result<String> {
    let name = format!("snapshots/{:020}-{}", manifest.epoch, engine.writer.process);
    let mut snapshot = Snapshot { name, manifest };
    let written = snapshot.write(engine, &mut parts);
    // Peers go on sending theirs.
    parts.take_while(Result::is_ok).for_each(drop);
    engine.metrics.snapshots.with_label_values(&[if written.is_ok() { "written" } else { "failed" }]).inc();
    if let Err(error) = written {
        _ = engine.store.delete_snapshot(&snapshot.name);
        return Err(error);
    }
    engine.metrics.show_snapshot(snapshot.manifest.wall_time);
    if let Err(error) = prune(engine, &snapshot.name) {
        tracing::warn!(error = format!("{error:#}"), "cannot delete old snapshots");
    }
    Ok(snapshot.name)
}

/// A later one than `newest` is left alone unless it is damaged: an engine that has taken over may be writing it.
fn prune(engine: &Engine, newest: &str) -> Result<()> {
    let (damaged, mut to_keep): (BTreeSet<_>, _) =
        (engine.damaged.lock().clone(), engine.in_force().config.snapshots.keep);
    for name in engine.store.snapshots()?.into_iter().filter(|name| name.as_str() <= newest || damaged.contains(name)) {
        if to_keep > 0 && !damaged.contains(&name) && engine.store.has(&format!("{name}/manifest"))? {
            to_keep -= 1;
        } else {
            engine.store.delete_snapshot(&name).context(name)?;
        }
    }
    Ok(())
}
