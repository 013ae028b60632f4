//! The hash chains of one stream. Loss is not tampering: gaps are accepted, and may be filled later.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use driftline_client::{Digest, Link};
use serde::{Deserialize, Serialize};

use crate::keep;
use crate::output::{Reason, Refusal};

/// Repeats and forks can be told apart for this many of a chain's latest messages. Older ones are stale.
pub const REMEMBERED_LINKS: usize = 256;
/// For chains that their actor has left behind.
const REMEMBERED_LINKS_OF_OLD_CHAINS: usize = 8;
const OPEN_GAPS: usize = 64;
const CHAINS_PER_ACTOR: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// Accepted, with these sequence numbers missing before it.
    AfterGap(Range<u64>),
    /// Seen before; it is dropped.
    Repeat,
    Refused(Refusal),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gap {
    missing: Range<u64>,
    /// The `leaf_hash` before the gap, and the `prev_hash` claimed after it.
    before: Digest,
    after: Digest,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Known {
    seq: u64,
    leaf_hash: Digest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Chain {
    next: u64,
    head: Digest,
    gaps: Vec<Gap>,
    #[serde(with = "crate::stored::rows")]
    accepted: VecDeque<Known>,
    /// So that resending a fork does not count against its actor again.
    forks: VecDeque<Digest>,
}

fn broken(link: &Link, neighbour: &str) -> Outcome {
    let detail =
        format!("seq {} does not link to {neighbour}; a device that lost its place should begin a new chain", link.seq);
    Outcome::Refused(Reason::BrokenLink.because(detail))
}

impl Chain {
    fn accept(&mut self, link: &Link, remembered: usize) -> Outcome {
        let outcome = if link.seq >= self.next {
            self.extend(link)
        } else if let Some(gap) = self.gaps.iter().position(|gap| gap.missing.contains(&link.seq)) {
            self.fill(gap, link)
        } else {
            self.compare_with_past(link)
        };
        if matches!(outcome, Outcome::Accepted | Outcome::AfterGap(_)) {
            keep(&mut self.accepted, Known { seq: link.seq, leaf_hash: link.leaf_hash }, remembered);
        }
        if self.gaps.len() > OPEN_GAPS {
            self.gaps.remove(0);
        }
        outcome
    }

    fn shrink(&mut self) {
        self.accepted.drain(..self.accepted.len().saturating_sub(REMEMBERED_LINKS_OF_OLD_CHAINS));
        self.accepted.shrink_to_fit();
    }

    fn extend(&mut self, link: &Link) -> Outcome {
        let missing = self.next..link.seq;
        if missing.is_empty() && link.prev_hash != self.head {
            return broken(link, "the message before it");
        }
        let before = std::mem::replace(&mut self.head, link.leaf_hash);
        self.next = link.seq + 1;
        if missing.is_empty() {
            return Outcome::Accepted;
        }
        self.gaps.push(Gap { missing: missing.clone(), before, after: link.prev_hash });
        Outcome::AfterGap(missing)
    }

    fn fill(&mut self, index: usize, link: &Link) -> Outcome {
        let Gap { missing, before, after } = self.gaps[index].clone();
        let earlier = Gap { missing: missing.start..link.seq, before, after: link.prev_hash };
        let later = Gap { missing: link.seq + 1..missing.end, before: link.leaf_hash, after };
        for (side, neighbour) in [(&earlier, "the message before it"), (&later, "the message after it")] {
            if side.missing.is_empty() && side.before != side.after {
                return broken(link, neighbour);
            }
        }
        self.gaps.splice(index..=index, [earlier, later].into_iter().filter(|gap| !gap.missing.is_empty()));
        Outcome::Accepted
    }

    fn compare_with_past(&mut self, link: &Link) -> Outcome {
        let seq = link.seq;
        match self.accepted.iter().rev().find(|known| known.seq == seq) {
            Some(first) if first.leaf_hash == link.leaf_hash || self.forks.contains(&link.leaf_hash) => Outcome::Repeat,
            Some(_) => {
                keep(&mut self.forks, link.leaf_hash, REMEMBERED_LINKS);
                let detail = format!(
                    "another message was signed for seq {seq} and stands; is the key or chain used by two devices?"
                );
                Outcome::Refused(Reason::Fork.because(detail))
            }
            None => Outcome::Refused(
                Reason::Stale.because(format!("seq {seq} is too far behind {} to be checked", self.next)),
            ),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ActorChains {
    chains: BTreeMap<u64, Chain>,
    /// Chains below this were forgotten. Taking one for new would let anyone resend it.
    floor: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chains {
    actors: Vec<(String, ActorChains)>,
}

impl Chains {
    /// Keeps little more than it takes to refuse old messages.
    pub fn shrink(&mut self) {
        self.actors.iter_mut().flat_map(|(_, actor)| actor.chains.values_mut()).for_each(Chain::shrink);
    }

    fn chain_of(&self, actor: &str, link: &Link) -> Option<&Chain> {
        let (_, own) = self.actors.iter().find(|(name, _)| name == actor)?;
        own.chains.get(&link.chain)
    }

    /// Whether this chain has forked exactly once. A cloned device forks at every message, and that is one offence.
    pub fn has_one_fork(&self, actor: &str, link: &Link) -> bool {
        self.chain_of(actor, link).is_some_and(|chain| chain.forks.len() == 1)
    }

    /// Whether the message is one that it remembers.
    pub fn has_seen(&self, actor: &str, link: &Link) -> bool {
        self.chain_of(actor, link)
            .is_some_and(|chain| chain.accepted.iter().any(|known| known.leaf_hash == link.leaf_hash))
    }

    /// Each actor's newest chain.
    pub fn describe(&self) -> Vec<serde_json::Value> {
        let describe = |(name, actor): &(String, ActorChains)| {
            let (id, chain) = actor.chains.last_key_value()?;
            let missing: u64 = chain.gaps.iter().map(|gap| gap.missing.end - gap.missing.start).sum();
            Some(serde_json::json!({"actor_id": name, "chain": id, "next_seq": chain.next, "missing": missing}))
        };
        self.actors.iter().filter_map(describe).collect()
    }

    /// Takes a link whose signature has been verified. A refusal leaves the chain as it was.
    pub fn accept(&mut self, actor: &str, link: &Link, remembered: usize) -> Outcome {
        let index = self.actors.iter().position(|(name, _)| name == actor).unwrap_or_else(|| {
            self.actors.push((actor.to_owned(), ActorChains::default()));
            self.actors.len() - 1
        });
        let ActorChains { chains, floor } = &mut self.actors[index].1;
        if let Some(chain) = chains.get_mut(&link.chain) {
            return chain.accept(link, remembered);
        }
        if link.chain < *floor {
            let detail =
                format!("chain {} is older than this actor's last {CHAINS_PER_ACTOR}; begin a new one", link.chain);
            return Outcome::Refused(Reason::Stale.because(detail));
        }

        let mut chain = Chain::default();
        let outcome = chain.accept(link, remembered);
        if matches!(outcome, Outcome::Refused(_)) {
            return outcome;
        }
        if chains.len() == CHAINS_PER_ACTOR
            && let Some((oldest, _)) = chains.pop_first()
        {
            *floor = (*floor).max(oldest + 1);
        }
        chains.values_mut().rev().skip(1).for_each(Chain::shrink);
        chains.insert(link.chain, chain);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    fn leaf(seq: u64) -> Digest {
        let mut hash = [1; 32];
        hash[..8].copy_from_slice(&seq.to_be_bytes());
        hash
    }

    fn link(seq: u64) -> Link {
        Link { chain: 5, seq, prev_hash: seq.checked_sub(1).map_or([0; 32], leaf), leaf_hash: leaf(seq) }
    }

    fn rival(seq: u64) -> Link {
        Link { leaf_hash: [9; 32], ..link(seq) }
    }

    fn unlinked(seq: u64) -> Link {
        Link { prev_hash: [8; 32], ..rival(seq) }
    }

    fn last_outcome(links: impl IntoIterator<Item = Link>) -> String {
        let mut chains = Chains::default();
        match links.into_iter().map(|link| chains.accept("a", &link, REMEMBERED_LINKS)).last().unwrap() {
            Outcome::Refused(refusal) => format!("{:?}", refusal.reason),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn names_each_break() {
        let cases = [
            ("next in line", vec![link(0), link(1)], "Accepted"),
            ("sent twice", vec![link(0), link(1), link(0)], "Repeat"),
            ("two lost", vec![link(0), link(3)], "AfterGap(1..3)"),
            ("joined late", vec![link(4)], "AfterGap(0..4)"),
            ("gap filled", vec![link(0), link(2), link(1)], "Accepted"),
            ("gap filled twice", vec![link(0), link(2), link(1), link(1)], "Repeat"),
            ("gap filled with other history", vec![link(0), link(2), rival(1)], "BrokenLink"),
            ("other history", vec![link(0), link(1), rival(1)], "Fork"),
            ("a fork counts once", vec![link(0), link(1), rival(1), rival(1)], "Repeat"),
            ("the first stands", vec![link(0), link(1), rival(1), link(2)], "Accepted"),
            ("wrong predecessor", vec![link(0), unlinked(1)], "BrokenLink"),
            ("refusal changes nothing", vec![link(0), unlinked(1), link(1)], "Accepted"),
            ("start not from zero", vec![unlinked(0)], "BrokenLink"),
            ("wild seq strands nothing", vec![link(0), link(1 << 50), link(1)], "Accepted"),
            ("a new chain", vec![link(0), Link { chain: 6, ..rival(0) }], "Accepted"),
            ("long forgotten", (0..300).chain([0]).map(link).collect(), "Stale"),
            ("forgotten chain", (0..20).chain([0]).map(|chain| Link { chain, ..link(0) }).collect(), "Stale"),
        ];
        for (name, links, expected) in cases {
            assert_eq!(last_outcome(links), expected, "{name}");
        }
    }

    #[test]
    fn any_order_with_repeats_accepts_each_message_once() {
        for seed in 0..50 {
            let mut order: Vec<u64> = (0..100).chain(0..100).collect();
            order.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
            let (mut chains, mut seen) = (Chains::default(), std::collections::HashSet::new());
            for seq in order {
                let outcome = chains.accept("a", &link(seq), REMEMBERED_LINKS);
                assert!(!matches!(outcome, Outcome::Refused(_)));
                assert_eq!(outcome != Outcome::Repeat, seen.insert(seq));
            }
        }
    }

    #[test]
    fn actors_have_separate_chains() {
        let mut chains = Chains::default();
        chains.accept("a", &link(0), REMEMBERED_LINKS);
        assert_eq!(chains.accept("b", &rival(0), REMEMBERED_LINKS), Outcome::Accepted);
    }
}
