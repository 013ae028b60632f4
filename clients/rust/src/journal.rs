//! A file of checksummed lines that only grows, or is replaced whole, so that a power cut can tear only its last line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

const HEADING: &[u8] = b"driftline outbox 1\n";
const CHECKSUM_DIGITS: usize = 16;

/// Where a line is in the file.
pub type Span = Range<u64>;

/// A line is a checksum, a space, a letter for its kind, and its text.
pub fn line(kind: u8, text: &[u8]) -> Vec<u8> {
    let mut line = [&[b' '; CHECKSUM_DIGITS + 1][..], &[kind], text, b"\n"].concat();
    let checksum = checksum(&line[CHECKSUM_DIGITS..]);
    line[..CHECKSUM_DIGITS].copy_from_slice(checksum.as_bytes());
    line
}

/// A line's kind and text, if it is whole.
pub fn parse(line: &[u8]) -> Option<(u8, &[u8])> {
    match line.split_at_checked(CHECKSUM_DIGITS)? {
        (digits, rest @ [b' ', kind, text @ .., b'\n']) if digits == checksum(rest).as_bytes() => Some((*kind, text)),
        _ => None,
    }
}

fn checksum(bytes: &[u8]) -> String {
    const_hex::encode(&Sha256::digest(bytes)[..CHECKSUM_DIGITS / 2])
}

pub fn damaged(at: u64) -> io::Error {
    let remedy = "move the outbox aside, and new chains will begin";
    io::Error::new(io::ErrorKind::InvalidData, format!("its journal is damaged at byte {at}; {remedy}"))
}

/// Options for a file that only its owner can read.
pub(crate) fn private_file() -> std::fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

/// A new name survives a power cut only once its folder has been synced.
pub fn sync_name(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
    length: u64,
    /// The last write failed, so what lies past `length`, and whether the file's name is on disk, is unknown.
    in_doubt: bool,
}

impl Journal {
    /// Gives each line to `replay`, which returns `None` if it makes no sense. A new journal begins with `first_line`.
    pub fn open(
        path: PathBuf,
        first_line: &[u8],
        mut replay: impl FnMut(u8, &[u8], Span) -> Option<()>,
    ) -> io::Result<Self> {
        if !path.try_exists()? {
            write_whole(&path, [Ok(first_line.to_vec())].into_iter())?;
        }
        let file = private_file().open(&path)?;
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let mut length = reader.read_until(b'\n', &mut line)? as u64;
        if line != HEADING {
            let problem = "not an outbox of format 1; upgrade the client, or name another folder";
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        let mut is_torn = false;
        loop {
            line.clear();
            let end = length + reader.read_until(b'\n', &mut line)? as u64;
            match parse(&line) {
                _ if line.is_empty() => break,
                None => is_torn = true,
                // A whole line after a bad one shows that the bad one had been synced, and may have been sent.
                Some((kind, text)) if !is_torn && replay(kind, text, length..end).is_some() => length = end,
                Some(_) => return Err(damaged(length)),
            }
        }
        if length == HEADING.len() as u64 {
            return Err(damaged(length));
        }
        // A killed process may have left a line that is only in the system's cache.
        let mut journal = Self { path, file, length, in_doubt: true };
        journal.settle().map(|()| journal)
    }

    fn settle(&mut self) -> io::Result<()> {
        if self.in_doubt {
            self.file.set_len(self.length)?;
            self.file.sync_all()?;
            sync_name(&self.path)?;
            self.in_doubt = false;
        }
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The line is on disk when this returns.
    pub fn append(&mut self, line: &[u8]) -> io::Result<Span> {
        self.settle()?;
        self.file.seek(SeekFrom::Start(self.length))?;
        if let Err(error) = self.file.write_all(line).and_then(|()| self.file.sync_data()) {
            self.in_doubt = true;
            return self.settle().and(Err(error));
        }
        let start = self.length;
        self.length += line.len() as u64;
        Ok(start..self.length)
    }

    pub fn read(&self, span: &Span) -> io::Result<Vec<u8>> {
        let (mut file, mut line) = (&self.file, vec![0; (span.end - span.start) as usize]);
        file.seek(SeekFrom::Start(span.start))?;
        file.read_exact(&mut line).map(|()| line)
    }

    /// Replaces the file with the `new` lines and then those that are `kept`, whose spans it moves.
    pub fn rewrite(&mut self, new: impl Iterator<Item = Vec<u8>>, kept: Vec<&mut Span>) -> io::Result<()> {
        let (file, length) = write_whole(&self.path, new.map(Ok).chain(kept.iter().map(|span| self.read(span))))?;
        (self.file, self.length, self.in_doubt) = (file, length, true);
        let mut end = length;
        for span in kept.into_iter().rev() {
            *span = end - (span.end - span.start)..end;
            end = span.start;
        }
        self.settle()
    }
}

fn write_whole(path: &Path, lines: impl Iterator<Item = io::Result<Vec<u8>>>) -> io::Result<(File, u64)> {
    let draft = path.with_extension("draft");
    let write = || {
        let mut writer = BufWriter::new(private_file().create(true).truncate(true).open(&draft)?);
        writer.write_all(HEADING)?;
        for line in lines {
            writer.write_all(&line?)?;
        }
        let mut file = writer.into_inner()?;
        let length = file.stream_position()?;
        file.sync_all()?;
        std::fs::rename(&draft, path).map(|()| (file, length))
    };
    write().inspect_err(|_| drop(std::fs::remove_file(&draft)))
}
