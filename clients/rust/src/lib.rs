//! Signs and verifies driftline's sensor messages. `docs/messages.md` in the repository defines the format.
//!
//! ```
//! use driftline_client::{Chain, Decoder, SecretKey};
//!
//! let key = SecretKey::generate()?;
//! let mut chain = Chain::begin("default/tide", "harbour-7", "8518750");
//! let readings = serde_json::json!([{"timestamp": "2012-10-30T01:24:00Z", "level": 4.23}]);
//! let bytes = chain.sign(&key, &readings)?; // the Kafka value; its key is the stream's name
//!
//! let mut decoder = Decoder::default();
//! let message = decoder.decode(&bytes)?;
//! let seal = message.seal()?;
//! assert!(message.hash_matches(&seal) && seal.claim(&key.public_key()).holds());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A device should sign through an [`Outbox`], which keeps its chains and unsent messages across a power cut.

mod canonical;
mod event;
mod header;
/// For `driftline publish`, which keeps its place in a live source in one.
#[doc(hidden)]
pub mod journal;
/// For the engine, which reads other JSON with the same parser.
#[doc(hidden)]
pub mod json;
mod keys;
mod message;
mod outbox;
mod sign;
mod verify;

pub use canonical::canonicalize;
pub use event::Event;
pub use header::{Header, MAX_HEADER_BYTES, SEAL_HEADER};
pub use keys::{KeyError, PublicKey, SecretKey};
pub use message::{Decoder, Link, Message, Readings, Rows, Seal, check_name};
pub use outbox::{Outbox, OutboxError, Pending, Sender};
pub use sign::Chain;
pub use verify::{BatchVerifier, Claim};

/// A SHA-256 hash.
pub type Digest = [u8; 32];

/// The message format's version: the field `v`.
pub const VERSION: u64 = 1;
/// What precedes `leaf_hash` in the signed bytes, so that the signature is good for nothing else.
pub const MESSAGE_TAG: &[u8] = b"driftline/v1/message";
/// The same for a value that is attested by a [`Header`].
pub const VALUE_TAG: &[u8] = b"driftline/v1/value";

/// Kafka's default limit, with room for its own framing.
pub const MAX_MESSAGE_BYTES: usize = 1_000_000;
pub const MAX_NESTING: usize = 32;
pub const MAX_NAME_BYTES: usize = 256;
/// Of the types that the reader asks for.
pub const MAX_EVENTS: usize = 1000;

/// Why bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
}

/// Refuses a message that is over [`MAX_MESSAGE_BYTES`].
#[inline]
pub fn check_size(bytes: &[u8]) -> Result<(), FormatError> {
    if bytes.len() > MAX_MESSAGE_BYTES {
        let problem =
            format!("{} bytes, over the limit of {MAX_MESSAGE_BYTES}; send fewer readings at once", bytes.len());
        return Err(FormatError::TooLarge(problem));
    }
    Ok(())
}

fn malformed<T>(problem: impl Into<String>) -> Result<T, FormatError> {
    Err(FormatError::Malformed(problem.into()))
}
