//! Ed25519 keys, and the file that holds a secret one.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use curve25519_dalek::edwards::{CompressedEdwardsY, EdwardsPoint};
use ed25519_dalek::Signer;
use serde::{Deserialize, Serialize};

use crate::journal::{private_file, sync_name};

const KEY_FILE_FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("a public key is 64 hexadecimal digits, as `driftline keygen` prints it")]
    NotHex,
    #[error("not an Ed25519 public key; copy it again from `driftline keygen`")]
    NotOnCurve,
    #[error("a weak key, for which anyone can sign; make another with `driftline keygen`")]
    Weak,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("{}: not a key file of format {KEY_FILE_FORMAT}; `driftline keygen` writes one", .0.display())]
    NotAKeyFile(PathBuf),
    #[error("the system gave no random numbers: {0}")]
    Randomness(#[from] getrandom::Error),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey {
    pub(crate) bytes: [u8; 32],
    pub(crate) point: EdwardsPoint,
}

impl PublicKey {
    pub fn from_bytes(bytes: [u8; 32]) -> Result<Self, KeyError> {
        let point = CompressedEdwardsY(bytes).decompress().ok_or(KeyError::NotOnCurve)?;
        if point.is_small_order() { Err(KeyError::Weak) } else { Ok(Self { bytes, point }) }
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(hex: &str) -> Result<Self, KeyError> {
        Self::from_bytes(const_hex::decode_to_array(hex.trim()).map_err(|_| KeyError::NotHex)?)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(hex: String) -> Result<Self, KeyError> {
        hex.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&const_hex::encode(self.bytes))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "PublicKey({self})")
    }
}

/// Its `Debug` form shows only the public half.
#[derive(Clone, Debug)]
pub struct SecretKey(ed25519_dalek::SigningKey);

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u32,
    #[serde(serialize_with = "const_hex::serde::no_prefix::serialize", deserialize_with = "const_hex::deserialize")]
    seed: [u8; 32],
    /// For the owner to read; loading derives it again.
    public_key: String,
}

impl SecretKey {
    pub fn generate() -> Result<Self, KeyError> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        Ok(Self::from_seed(seed))
    }

    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(&seed))
    }

    pub fn public_key(&self) -> PublicKey {
        let key = self.0.verifying_key();
        PublicKey { bytes: key.to_bytes(), point: key.to_edwards() }
    }

    /// Signs `tag` followed by `content`. Each use of a key has its own tag.
    pub fn sign(&self, tag: &[u8], content: &[u8]) -> [u8; 64] {
        self.0.sign(&[tag, content].concat()).to_bytes()
    }

    pub fn load(path: &Path) -> Result<Self, KeyError> {
        let bytes = std::fs::read(path).map_err(|cause| KeyError::File { path: path.to_owned(), cause })?;
        // The parser's own error could quote the secret.
        let file = serde_json::from_slice(&bytes).ok().filter(|file: &KeyFile| file.format == KEY_FILE_FORMAT);
        file.map(|file| Self::from_seed(file.seed)).ok_or_else(|| KeyError::NotAKeyFile(path.to_owned()))
    }

    /// Writes a new file that only its owner can read. It never replaces one.
    pub fn save(&self, path: &Path) -> Result<(), KeyError> {
        let contents =
            KeyFile { format: KEY_FILE_FORMAT, seed: self.0.to_bytes(), public_key: self.public_key().to_string() };
        let written = private_file().create_new(true).open(path).and_then(|mut file| {
            writeln!(file, "{}", serde_json::to_string(&contents)?)?;
            file.sync_all()?;
            sync_name(path)
        });
        written.map_err(|cause| KeyError::File { path: path.to_owned(), cause })
    }
}
