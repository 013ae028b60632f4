//! Holds an operator's input until its epoch is complete. Timely promises no order within a timestamp.

use std::collections::BTreeMap;

use timely::dataflow::operators::{Capability, InputCapability};

pub struct Stash<Item> {
    epochs: BTreeMap<u64, (Capability<u64>, Vec<Item>)>,
}

impl<Item> Stash<Item> {
    pub fn new() -> Self {
        Self { epochs: BTreeMap::new() }
    }

    pub fn hold<'a>(&mut self, stamp: InputCapability<u64>, batches: impl Iterator<Item = &'a mut Vec<Item>>)
    where
        Item: 'a,
    {
        let capability = stamp.retain_least(0).expect("data comes with a time");
        let (_, items) = self.epochs.entry(*capability.time()).or_insert_with(|| (capability, Vec::new()));
        batches.for_each(|batch| items.append(batch));
    }

    /// The earliest epoch, unless more may still come for it.
    pub fn take_complete(&mut self, is_open: impl Fn(&u64) -> bool) -> Option<(Capability<u64>, Vec<Item>)> {
        self.epochs.first_entry().filter(|entry| !is_open(entry.key())).map(|entry| entry.remove())
    }
}
