//! A file's lines, whether or not it is gzipped, and with a bound on their length.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use driftline_client::MAX_MESSAGE_BYTES;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use memchr::memchr2;

use crate::usage;

const BUFFER: usize = 1 << 16;
const MOST_AHEAD: usize = 256 << 20;

/// Pipes that have been looked into. They cannot be opened again, so the next reader carries on from here.
static PUT_BACK: Mutex<BTreeMap<PathBuf, Lines>> = Mutex::new(BTreeMap::new());

pub struct Lines {
    text: Box<dyn Read + Send>,
    /// What is unread lies from `at` to `end`. What is before stays while there are marks.
    buffer: Vec<u8>,
    at: usize,
    end: usize,
    marks: usize,
    line: Vec<u8>,
    number: i64,
    after_return: bool,
    pub is_pipe: bool,
}

/// A place to come back to.
#[must_use]
pub struct Mark {
    at: usize,
    line: Vec<u8>,
    number: i64,
    after_return: bool,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        if let Some(lines) = PUT_BACK.lock().unwrap_or_else(PoisonError::into_inner).remove(path) {
            return Ok(lines);
        }
        let file: Box<dyn Read + Send> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        Ok(Self { is_pipe: path == "-" || !path.is_file(), ..Self::new(progress.wrap_read(file))? })
    }

    pub fn new(bytes: impl Read + Send + 'static) -> io::Result<Self> {
        let mut bytes = BufReader::with_capacity(BUFFER, bytes);
        let bytes: Box<dyn Read + Send> = if bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            Box::new(flate2::bufread::MultiGzDecoder::new(bytes))
        } else {
            Box::new(bytes)
        };
        Ok(Self {
            text: Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)),
            buffer: Vec::new(),
            at: 0,
            end: 0,
            marks: 0,
            line: Vec::new(),
            number: 0,
            after_return: false,
            is_pipe: false,
        })
    }

    /// Looks into a file. The next to open it gets all of it, even if it is a pipe.
    pub fn inspect<T>(path: &Path, look: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut lines = Self::open(path, &ProgressBar::hidden()).map_err(|error| usage(error, "check the path"))?;
        if !lines.is_pipe {
            return look(&mut lines);
        }
        let found = lines.look_ahead(look);
        PUT_BACK.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into(), lines);
        found
    }

    pub fn mark(&mut self) -> Mark {
        self.marks += 1;
        Mark { at: self.at, line: self.line.clone(), number: self.number, after_return: self.after_return }
    }

    pub fn release(&mut self, _: Mark) {
        self.marks -= 1;
    }

    pub fn go_back(&mut self, Mark { at, line, number, after_return }: Mark) {
        self.marks -= 1;
        (self.at, self.line, self.number, self.after_return) = (at, line, number, after_return);
    }

    pub fn look_ahead<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let found = look(self);
        self.go_back(mark);
        found
    }

    /// The start of the next line that is not blank, however long that is.
    pub fn peek(&mut self) -> io::Result<Vec<u8>> {
        self.look_ahead(|lines| {
            let start = lines.at;
            loop {
                let is_over = lines.unread()?.is_empty();
                lines.at = lines.end;
                let head = lines.buffer[start..lines.end].trim_ascii_start();
                let end = memchr2(b'\n', b'\r', head);
                if is_over || end.is_some() || head.len() >= BUFFER {
                    return Ok(head[..end.unwrap_or(head.len())].trim_ascii_end().to_vec());
                }
            }
        })
    }

    /// Empty only at the end.
    pub fn unread(&mut self) -> io::Result<&[u8]> {
        if self.at == self.end {
            if self.marks == 0 {
                (self.at, self.end) = (0, 0);
            } else if self.end > MOST_AHEAD {
                return Err(io::Error::other(format!("its first {} MiB do not show its layout", MOST_AHEAD >> 20)));
            }
            self.buffer.resize(self.end + BUFFER, 0);
            self.end += self.text.read(&mut self.buffer[self.end..]).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::other("it is cut short\n  help: fetch or copy it again"),
                _ => error,
            })?;
        }
        Ok(&self.buffer[self.at..self.end])
    }

    pub fn consume(&mut self, count: usize) {
        self.at += count;
    }

    /// Whether the next line may be long in coming.
    pub fn may_wait(&self) -> bool {
        self.is_pipe && memchr2(b'\n', b'\r', self.buffer[self.at..self.end].trim_ascii_start()).is_none()
    }

    /// Moves to the next line that is not blank, and says whether there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.line.clear();
        loop {
            let at_end = self.unread()?.is_empty();
            let buffer = &self.buffer[self.at..self.end];
            let end = memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            // One byte past the limit is enough to have it refused.
            self.line.extend_from_slice(&buffer[..length.min(MAX_MESSAGE_BYTES + 1 - self.line.len())]);
            let ending = end.map(|end| buffer[end]);
            self.at += length + usize::from(end.is_some());
            if ending.is_none() && !at_end {
                continue;
            }
            self.number += i64::from(!(self.after_return && self.line.is_empty() && ending == Some(b'\n')));
            self.after_return = ending == Some(b'\r');
            let blank = self.line.trim_ascii().is_empty();
            if !blank || at_end {
                return Ok(!blank);
            }
            self.line.clear();
        }
    }

    /// Takes so many bytes off the start of the line.
    pub fn take_start(&mut self, count: usize) -> Vec<u8> {
        self.line.drain(..count).collect()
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
        let (mut lines, mut found) = (Lines::new(io::Cursor::new(text)).unwrap(), Vec::new());
        while lines.advance().unwrap() {
            found.push((lines.number(), lines.line()[0], lines.line().len()));
        }
        assert_eq!(found, [(1, b'a', 1), (3, b'b', 1), (4, b'c', 1), (6, b'x', MAX_MESSAGE_BYTES + 1), (7, b'd', 1)]);
    }

    #[test]
    fn looking_ahead_past_the_buffer_loses_nothing() {
        let text: String = (1..=50_000).map(|number| format!("{number}\r\n")).collect();
        let mut lines = Lines::new(io::Cursor::new(text)).unwrap();
        let mut count = 0;
        while lines.advance().unwrap() {
            count += 1;
            if count % 9_000 == 1 {
                assert_eq!(lines.peek().unwrap(), (count + 1).to_string().as_bytes());
                lines.look_ahead(|lines| while lines.advance().unwrap() {});
            }
            assert_eq!((lines.number(), lines.line()), (count, count.to_string().as_bytes()));
        }
        assert_eq!(count, 50_000);
    }
}
