//! Keeps a broken connection from timely for as long as workers run.
//!
//! Timely answers one by making workers panic as they send. Their buffers flush again as they unwind, and that second
//! panic aborts the process.

use std::io::{Read, Result, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::Socket;

pub struct Cushion<Inner> {
    inner: Inner,
    /// Tells the workers to give up.
    abandoned: Arc<AtomicBool>,
    /// Timely shuts a socket down once every local worker has let go of it.
    released: Arc<OnceLock<()>>,
}

impl<Inner> Cushion<Inner> {
    pub fn new(inner: Inner, abandoned: Arc<AtomicBool>) -> Self {
        Self { inner, abandoned, released: Arc::default() }
    }

    fn absorb<T>(&self, outcome: Result<T>, instead: T) -> Result<T> {
        Ok(outcome.inspect_err(|_| self.abandoned.store(true, Ordering::Relaxed)).unwrap_or(instead))
    }
}

impl<Inner: Read> Read for Cushion<Inner> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let outcome = self.inner.read(buffer);
        if !matches!(outcome, Ok(1..)) {
            self.abandoned.store(true, Ordering::Relaxed);
            self.released.wait();
        }
        outcome
    }
}

impl<Inner: Write> Write for Cushion<Inner> {
    fn write(&mut self, buffer: &[u8]) -> Result<usize> {
        let outcome = self.inner.write(buffer);
        self.absorb(outcome, buffer.len())
    }

    fn flush(&mut self) -> Result<()> {
        let outcome = self.inner.flush();
        self.absorb(outcome, ())
    }
}

impl<Inner: Socket> Socket for Cushion<Inner> {
    fn try_clone(&self) -> Result<Self> {
        Ok(Self { inner: self.inner.try_clone()?, abandoned: self.abandoned.clone(), released: self.released.clone() })
    }

    fn set_nonblocking(&self, nonblocking: bool) -> Result<()> {
        self.inner.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> Result<()> {
        _ = self.released.set(());
        self.absorb(self.inner.shutdown(how), ())
    }
}

/// The sending thread may also end by a panic, without shutting down.
impl<Inner> Drop for Cushion<Inner> {
    fn drop(&mut self) {
        _ = self.released.set(());
    }
}
