//! The Merkle tree of RFC 9162, as far as it takes to append to one and give its root.

use driftline_client::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The roots of the full subtrees along the right edge: one for each bit that is set in `size`, largest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    size: u64,
    peaks: Vec<Hex>,
}

/// Commits to every leaf so far, and to their order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Head {
    pub size: u64,
    pub root: Hex,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Sha256", with = "String", extend("pattern" = "^[0-9a-f]{64}$"))]
pub struct Hex(#[serde(with = "const_hex::serde::no_prefix")] pub Digest);

fn parent(left: &Hex, right: &Hex) -> Hex {
    Hex(Sha256::new().chain_update([1]).chain_update(left.0).chain_update(right.0).finalize().into())
}

impl Frontier {
    pub fn push(&mut self, leaf: &[u8]) {
        let leaf = Hex(Sha256::new().chain_update([0]).chain_update(leaf).finalize().into());
        let completed = self.peaks.drain(self.peaks.len().saturating_sub(self.size.trailing_ones() as usize)..);
        let peak = completed.rfold(leaf, |right, left| parent(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn head(&self) -> Head {
        let root = self.peaks.iter().rev().copied().reduce(|right, left| parent(&left, &right));
        Head { size: self.size, root: root.unwrap_or_else(|| Hex(Sha256::digest([]).into())) }
    }
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;

    use super::*;

    #[test]
    fn matches_a_whole_tree_at_every_size() {
        let (mut frontier, mut whole) = (Frontier::default(), MemoryBackedTree::<Sha256, String>::new());
        for size in 0..300 {
            assert_eq!(frontier.head(), Head { size, root: Hex((*whole.root().as_bytes()).into()) });
            frontier.push(size.to_string().as_bytes());
            whole.push(size.to_string());
            frontier = crate::stored::decode(&crate::stored::encode(&frontier)).unwrap();
        }
    }
}
