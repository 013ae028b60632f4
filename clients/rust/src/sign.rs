//! Writes a chain of signed messages.

use serde::Serialize;

use crate::{
    Decoder, Digest, FormatError, Header, MESSAGE_TAG, SecretKey, VALUE_TAG, VERSION, check_name, check_size, header,
    malformed,
};

/// One actor's messages for one stream. A device that has lost its place begins another.
#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    v: u64,
    audience: String,
    actor_id: String,
    stream: String,
    pub(crate) chain: u64,
    pub(crate) seq: u64,
    #[serde(skip)]
    pub(crate) head: Digest,
}

#[derive(Serialize)]
pub(crate) struct Body<'a, Readings> {
    pub(crate) readings: &'a Readings,
}

impl Chain {
    /// `audience` is the deployment and pipeline, such as `default/tide`.
    pub fn begin(audience: &str, actor_id: &str, stream: &str) -> Self {
        Self::begin_at(audience, actor_id, stream, jiff::Timestamp::now().as_millisecond().max(0) as u64)
    }

    /// `chain` is the Unix time in milliseconds at which the chain began. Never use one twice for a stream.
    pub fn begin_at(audience: &str, actor_id: &str, stream: &str, chain: u64) -> Self {
        let (audience, actor_id, stream) = (audience.to_owned(), actor_id.to_owned(), stream.to_owned());
        Self { v: VERSION, audience, actor_id, stream, chain, seq: 0, head: [0; 32] }
    }

    /// The next message. `readings` serialises as an array of objects, each with a `timestamp`.
    pub fn sign(&mut self, key: &SecretKey, readings: &impl Serialize) -> Result<Vec<u8>, FormatError> {
        self.sign_body(key, &Body { readings })
    }

    /// As [`Chain::sign`], for an object that holds `readings`, `events` or fields of your own.
    ///
    /// On an error the chain stays where it was.
    pub fn sign_body(&mut self, key: &SecretKey, body: &impl Serialize) -> Result<Vec<u8>, FormatError> {
        #[derive(Serialize)]
        struct Unsigned<'a, Body> {
            #[serde(flatten)]
            header: &'a Chain,
            #[serde(flatten)]
            body: &'a Body,
        }
        let mut bytes =
            serde_json::to_vec(&Unsigned { header: self, body }).or_else(|error| malformed(error.to_string()))?;
        let mut decoder = Decoder::default();
        let leaf_hash = decoder.decode(&bytes)?.leaf_hash(&self.head);
        let signature = key.sign(MESSAGE_TAG, &leaf_hash);

        bytes.pop();
        for (field, value) in [("prev_hash", &self.head[..]), ("leaf_hash", &leaf_hash), ("signature", &signature)] {
            bytes.extend_from_slice(format!(",\"{field}\":\"{}\"", const_hex::encode(value)).as_bytes());
        }
        bytes.push(b'}');

        // The sender can still mend what the engine would refuse.
        let message = decoder.decode(&bytes)?;
        message.stream().and(message.seal())?;
        (self.seq, self.head) = (self.seq + 1, leaf_hash);
        Ok(bytes)
    }

    /// Attests a value in any encoding as the next message. Send the result in the header [`crate::SEAL_HEADER`].
    ///
    /// On an error the chain stays where it was.
    pub fn sign_value(&mut self, key: &SecretKey, value: &[u8]) -> Result<String, FormatError> {
        check_size(value)?;
        let Self { v, audience, actor_id, stream, chain, seq, head } = &*self;
        for (field, name) in [("audience", audience), ("actor_id", actor_id), ("stream", stream)] {
            check_name(field, name)?;
        }
        let fields = format!("{v}\t{audience}\t{actor_id}\t{stream}\t{chain}\t{seq}\t{}\t", const_hex::encode(head));
        let leaf_hash = header::leaf_hash(fields.as_bytes(), value);
        let signature = const_hex::encode(key.sign(VALUE_TAG, &leaf_hash));
        let header = format!("{fields}{}\t{signature}", const_hex::encode(leaf_hash));
        Header::parse(header.as_bytes())?;
        (self.seq, self.head) = (self.seq + 1, leaf_hash);
        Ok(header)
    }
}
