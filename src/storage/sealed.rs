//! The envelope of all stored state: a magic word, the format's version, a length and a checksum.

use std::io::Read;

use anyhow::{Result, ensure};
use bytes::Bytes;
use driftline_operators::stored;
use serde::{Deserialize, Serialize};

use crate::failure::Fatal;

const MAGIC: &[u8; 8] = b"DRIFTLN\0";
const FORMAT: u32 = 1;
const HEADER: usize = 24;

/// What was stored is missing, or is not what was written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub String);

fn checksum(header: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&header[..HEADER - 4]);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// `room` is about how many bytes the contents take, which saves copying a large body as it grows.
pub fn seal(contents: &impl Serialize, room: usize) -> Bytes {
    let mut sealed = Vec::with_capacity(HEADER + room);
    sealed.resize(HEADER, 0);
    let mut sealed = stored::append(sealed, contents);
    let (header, body) = sealed.split_at_mut(HEADER);
    let stated = [&MAGIC[..], &FORMAT.to_le_bytes(), &(body.len() as u64).to_le_bytes()].concat();
    header.copy_from_slice(&[&stated[..], &checksum(&stated, body)].concat());
    sealed.into()
}

pub fn open<'a, Contents: Deserialize<'a>>(sealed: &'a [u8]) -> Result<Contents> {
    let (header, body) =
        sealed.split_at_checked(HEADER).filter(|(header, _)| header.starts_with(MAGIC)).ok_or_else(not_state)?;
    ensure!(header.ends_with(&checksum(header, body)), Damaged("its checksum does not match".into()));
    let format = u32::from_le_bytes(header[8..12].try_into()?);
    ensure!(
        format == FORMAT,
        Fatal(format!("it has format {format}, and this build reads format {FORMAT}; use a newer driftline"))
    );
    stored::decode(body).map_err(|error| Fatal(error.to_string()).into())
}

/// The next envelope in a file of several.
pub fn read_next(file: &mut impl Read) -> Result<Option<Bytes>> {
    let mut sealed = Vec::new();
    if file.take(HEADER as u64).read_to_end(&mut sealed)? == 0 {
        return Ok(None);
    }
    ensure!(sealed.len() == HEADER && sealed.starts_with(MAGIC), not_state());
    file.take(u64::from_le_bytes(sealed[12..20].try_into()?)).read_to_end(&mut sealed)?;
    Ok(Some(sealed.into()))
}

fn not_state() -> Damaged {
    Damaged("it is not state that driftline saved, or it is cut short".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_and_every_cut_is_damage() {
        let sealed = seal(&"some state", 0);
        assert_eq!(open::<&str>(&sealed).unwrap(), "some state");
        for at in 0..sealed.len() {
            let flipped = (0..8).map(|bit| [&sealed[..at], &[sealed[at] ^ 1 << bit], &sealed[at + 1..]].concat());
            for spoilt in flipped.chain([sealed[..at].to_vec()]) {
                assert!(open::<&str>(&spoilt).unwrap_err().is::<Damaged>());
            }
        }
    }
}
