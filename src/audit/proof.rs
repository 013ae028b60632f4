//! The RFC 9162 proofs behind one record, which anyone can check without the rest of the stream.

use anyhow::{Context, Result, ensure};
use ct_merkle::mem_backed_tree::MemoryBackedTree;
use driftline_client::Digest;
use driftline_operators::admit::Identifier;
use driftline_operators::feed::{Feed, Origin};
use driftline_operators::merkle::{Head, Hex};
use driftline_operators::output::{Reason, Rejection};
use driftline_operators::pipeline::Pipeline;
use driftline_operators::record::Record;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::Sha256;

use super::About;

/// Follows the re-run of one stream.
#[derive(Default)]
pub struct Witness {
    identifier: Identifier,
    accepted: Vec<(Digest, Origin)>,
    /// Signed messages that would be repeats if they came again.
    seen: HashSet<Digest>,
    latest: Option<Head>,
    /// The record's input, and that of the last record before it with fewer messages.
    wanted: Option<(Head, Option<Head>)>,
    earlier: Option<Head>,
}

impl Witness {
    pub fn see_messages(
        &mut self,
        pipeline: &Pipeline,
        feed: &Feed,
        rejections: &[Rejection],
        is_own: impl Fn(&str) -> bool,
    ) {
        let reasons: HashMap<_, _> =
            rejections.iter().map(|rejection| (rejection.entry, rejection.refusal.reason)).collect();
        for (number, entry) in (0..).zip(&feed.entries) {
            let Some((stream, leaf)) = self.identifier.identify(pipeline, feed, entry) else { continue };
            match reasons.get(&Some(number)) {
                _ if !is_own(stream) => {}
                Some(Reason::Fork) => _ = self.seen.insert(leaf),
                // These drop a part of a message that stands.
                None | Some(Reason::Late | Reason::WildTimestamp | Reason::BadEvent)
                    if pipeline.audience.is_none() || self.seen.insert(leaf) =>
                {
                    self.accepted.push((leaf, entry.origin));
                }
                _ => {}
            }
        }
    }

    pub fn see_record(&mut self, record: &Record, focus: &About) {
        #[derive(Deserialize)]
        struct Tied {
            input: Head,
        }
        let Ok(Tied { input }) = serde_json::from_str(&record.json) else { return };
        if self.latest.is_none_or(|latest| latest.size < input.size) {
            self.earlier = self.latest.replace(input);
        }
        if focus.id.as_ref() == Some(&record.id) {
            self.wanted = Some((input, self.earlier.filter(|earlier| earlier.size < input.size)));
        }
    }

    /// That `message`, or else the newest one, is behind the record, and that the record's input extends an earlier one's.
    pub fn prove(&self, message: Option<Digest>) -> Result<Value> {
        let (input, earlier) = self.wanted.context("the readings lead to no such record with an `input`")?;
        let (leaves, mut tree) = (self.accepted.iter().take(input.size as usize), MemoryBackedTree::<Sha256, _>::new());
        leaves.for_each(|(leaf, _)| tree.push(*leaf));
        ensure!(input.root.0[..] == tree.root().as_bytes()[..], "the stream's messages do not give the record's root");
        let index = tree.items().iter().rposition(|leaf| message.is_none_or(|message| *leaf == message));
        let index = index.context("that message is not among those behind the record")?;
        let path = |bytes: &[u8]| Vec::from_iter(bytes.chunks(size_of::<Digest>()).map(const_hex::encode));
        let (leaf, Origin { source, position }) = self.accepted[index];
        let consistency = earlier.map(|earlier| {
            json!({"from": earlier, "path": path(tree.prove_consistency((input.size - earlier.size) as usize).as_bytes())})
        });
        let inclusion = json!({
            "leaf": Hex(leaf),
            "index": index,
            "partition": source,
            "offset": position,
            "path": path(tree.prove_inclusion(index).as_bytes()),
        });
        Ok(json!({"input": input, "inclusion": inclusion, "consistency": consistency}))
    }
}
