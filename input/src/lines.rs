//! A file's lines, whether or not it is gzipped, and with a bound on their length.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use driftline_client::MAX_MESSAGE_BYTES;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

const BUFFER: usize = 1 << 16;

/// Pipes that have been looked into. They cannot be opened again, so the next reader carries on from here.
static PUT_BACK: Mutex<BTreeMap<PathBuf, Lines>> = Mutex::new(BTreeMap::new());

pub struct Lines {
    text: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: i64,
    after_return: bool,
    /// Lines with their numbers: those that are being recorded or, once that is over, those to give again.
    recorded: VecDeque<(i64, Vec<u8>)>,
    is_recording: bool,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        if let Some(lines) = PUT_BACK.lock().unwrap_or_else(PoisonError::into_inner).remove(path) {
            return Ok(lines);
        }
        let file: Box<dyn Read + Send> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut file = BufReader::with_capacity(BUFFER, progress.wrap_read(file));
        let gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        Ok(if gzipped { Self::new(flate2::bufread::MultiGzDecoder::new(file)) } else { Self::new(file) })
    }

    pub fn new(bytes: impl Read + Send + 'static) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Self {
            text: BufReader::with_capacity(BUFFER, Box::new(text)),
            line: Vec::new(),
            number: 0,
            after_return: false,
            recorded: VecDeque::new(),
            is_recording: false,
        }
    }

    pub fn start_recording(&mut self) {
        self.is_recording = true;
    }

    /// The next to open `path` gets the recorded lines, and then the rest.
    pub fn put_back(mut self, path: &Path) {
        self.is_recording = false;
        PUT_BACK.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into(), self);
    }

    /// Moves to the next line that is not blank, and says whether there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        if !self.is_recording
            && let Some(recorded) = self.recorded.pop_front()
        {
            (self.number, self.line) = recorded;
            return Ok(true);
        }
        self.line.clear();
        loop {
            let buffer = self.text.fill_buf()?;
            let (end, at_end) = (memchr::memchr2(b'\n', b'\r', buffer), buffer.is_empty());
            let length = end.unwrap_or(buffer.len());
            // One byte past the limit is enough to have it refused.
            self.line.extend_from_slice(&buffer[..length.min(MAX_MESSAGE_BYTES + 1 - self.line.len())]);
            let ending = end.map(|end| buffer[end]);
            self.text.consume(length + usize::from(end.is_some()));
            if ending.is_none() && !at_end {
                continue;
            }
            self.number += i64::from(!(self.after_return && self.line.is_empty() && ending == Some(b'\n')));
            self.after_return = ending == Some(b'\r');
            let blank = self.line.trim_ascii().is_empty();
            if !blank || at_end {
                self.recorded.extend((self.is_recording && !blank).then(|| (self.number, self.line.clone())));
                return Ok(!blank);
            }
            self.line.clear();
        }
    }

    pub fn line(&self) -> &[u8] {
        &self.line
    }

    /// From 1.
    pub fn number(&self) -> i64 {
        self.number
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_lines_under_every_ending_and_cuts_long_ones() {
        let text = format!("\u{feff}a\r\n\r\nb\rc\n \n{}\nd", "x".repeat(3_000_000));
        let (mut lines, mut found) = (Lines::new(io::Cursor::new(text)), Vec::new());
        while lines.advance().unwrap() {
            found.push((lines.number(), lines.line()[0], lines.line().len()));
        }
        assert_eq!(found, [(1, b'a', 1), (3, b'b', 1), (4, b'c', 1), (6, b'x', MAX_MESSAGE_BYTES + 1), (7, b'd', 1)]);
    }
}
