//! Signatures on the JSON that the engine publishes: a last field that signs the exact bytes of all the rest.

use driftline_client::{Claim, PublicKey, SecretKey};
use driftline_operators::record::Kind;

pub const RECORD_TAG: &[u8] = b"driftline/v1/record";
pub const EPOCH_TAG: &[u8] = b"driftline/v1/epoch";

const FIELD: &str = r#","signature":""#;
/// The field, its 64 bytes in hex, and the end of the object.
const SUFFIX_BYTES: usize = FIELD.len() + 128 + 2;

/// Scores and rejections come by the thousand, and jobs are the engine's own, so only their epoch's entry signs those.
pub fn has_own_signature(r#type: &str) -> bool {
    ![Kind::Score, Kind::Rejected, Kind::Job].map(Kind::name).contains(&r#type)
}

pub fn sign(key: &SecretKey, tag: &[u8], object: &str) -> String {
    let signature = const_hex::encode(key.sign(tag, object.as_bytes()));
    format!("{}{FIELD}{signature}\"}}", &object[..object.len() - 1])
}

pub struct Opened {
    /// The object without its signature.
    pub content: Vec<u8>,
    signature: Option<[u8; 64]>,
}

impl Opened {
    pub fn new(bytes: &[u8]) -> Self {
        let (rest, suffix) = bytes.split_at(bytes.len().saturating_sub(SUFFIX_BYTES));
        let hex = suffix.strip_prefix(FIELD.as_bytes()).and_then(|hex| hex.strip_suffix(b"\"}"));
        let signature = hex.and_then(|hex| const_hex::decode_to_array(hex).ok());
        Self { content: if signature.is_some() { [rest, b"}"].concat() } else { bytes.to_vec() }, signature }
    }

    pub fn is_signed_by(&self, keys: &[PublicKey], tag: &[u8]) -> bool {
        self.signature
            .is_some_and(|signature| keys.iter().any(|key| Claim::new(key, tag, &self.content, &signature).holds()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_a_signed_object_shows() {
        let [key, stranger] = [1, 2].map(|seed| SecretKey::from_seed([seed; 32]));
        let (object, keys) = (r#"{"type":"alert"}"#, [stranger.public_key(), key.public_key()]);
        let signed = sign(&key, RECORD_TAG, object).into_bytes();
        assert!(serde_json::from_slice::<serde_json::Value>(&signed).is_ok());
        let opened = Opened::new(&signed);
        assert!(opened.content == object.as_bytes() && opened.is_signed_by(&keys, RECORD_TAG));
        assert!(!opened.is_signed_by(&keys[..1], RECORD_TAG) && !opened.is_signed_by(&keys, EPOCH_TAG));
        for at in 0..signed.len() {
            let flipped = [&signed[..at], &[signed[at] ^ 1], &signed[at + 1..]].concat();
            for spoilt in [&flipped, &signed[..at]] {
                assert!(!Opened::new(spoilt).is_signed_by(&keys, RECORD_TAG));
            }
        }
    }
}
