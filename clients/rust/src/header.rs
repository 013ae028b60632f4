//! The Kafka header that attests a value in any encoding, over its exact bytes.

use sha2::{Digest as _, Sha256};

use crate::json::LARGEST_INTEGER;
use crate::{Digest, FormatError, Link, Seal, VALUE_TAG, VERSION, check_name, malformed};

/// The name of the header.
pub const SEAL_HEADER: &str = "driftline-seal";
/// Above the longest that can be valid.
pub const MAX_HEADER_BYTES: usize = 2048;
/// `leaf_hash`, a tab and `signature`.
const UNHASHED_BYTES: usize = 64 + 1 + 128;

/// A well-formed header. Nothing in it is vouched for until its hash and signature have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub stream: &'a str,
    pub seal: Seal<'a>,
    hashed: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let mut fields = str::from_utf8(bytes).unwrap_or_default().split('\t');
        let [version, audience, actor_id, stream, chain, seq, prev_hash, leaf_hash, signature] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        if version.parse() != Ok(VERSION) || fields.next().is_some() {
            return malformed(format!(
                "the `{SEAL_HEADER}` header must be nine fields between tabs, the first {VERSION}"
            ));
        }
        let link = Link {
            chain: integer("chain", chain)?,
            seq: integer("seq", seq)?,
            prev_hash: hex("prev_hash", prev_hash)?,
            leaf_hash: hex("leaf_hash", leaf_hash)?,
        };
        let seal = Seal {
            audience: check_name("audience", audience)?,
            actor_id: check_name("actor_id", actor_id)?,
            link,
            signature: hex("signature", signature)?,
            tag: VALUE_TAG,
        };
        Ok(Self { stream: check_name("stream", stream)?, seal, hashed: &bytes[..bytes.len() - UNHASHED_BYTES] })
    }

    pub fn hash_matches(&self, value: &[u8]) -> bool {
        leaf_hash(self.hashed, value) == self.seal.link.leaf_hash
    }
}

/// `fields` is the header up to the tab after `prev_hash`. No field holds a tab, so the value's start is unambiguous.
pub(crate) fn leaf_hash(fields: &[u8], value: &[u8]) -> Digest {
    Sha256::new().chain_update(VALUE_TAG).chain_update(fields).chain_update(value).finalize().into()
}

fn integer(field: &str, text: &str) -> Result<u64, FormatError> {
    match text.parse() {
        Ok(number) if number <= LARGEST_INTEGER => Ok(number),
        _ => malformed(format!("the header's `{field}` must be a whole number from 0 to 2^53")),
    }
}

fn hex<const BYTES: usize>(field: &str, text: &str) -> Result<[u8; BYTES], FormatError> {
    // The library would also take a leading `0x`.
    match const_hex::decode_to_array(text) {
        Ok(bytes) if text.len() == 2 * BYTES => Ok(bytes),
        _ => malformed(format!("the header's `{field}` must be {} hexadecimal digits", 2 * BYTES)),
    }
}
