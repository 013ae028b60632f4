//! Delivers what is stored, oldest first, through outages of any length.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Shared;
use super::health::Health;
use crate::failure::Usage;
use crate::publisher::{Destination, Way};

/// Returns only if trying again cannot help.
pub fn deliver(shared: &Shared, destination: &Destination) -> Result<Infallible> {
    let mut health = Health::of("Kafka");
    loop {
        // A producer that has failed once is of no more use.
        let problem = match destination.open() {
            Ok(way) => deliver_by(way, shared, &mut health).context("cannot use the state folder")?,
            Err(problem) => problem,
        };
        if problem.is::<Usage>() || matches!(destination, Destination::Stdout) {
            return Err(problem);
        }
        health.fails(format_args!("{problem:#}; readings wait in the state folder"));
        std::thread::sleep(health.pause(Duration::from_secs(1)));
    }
}

/// Gives the way's failure, and fails with the disk's.
fn deliver_by(mut way: Way, shared: &Shared, health: &mut Health) -> Result<anyhow::Error> {
    loop {
        let batch = {
            let mut spool = shared.spool.lock();
            shared.stored.wait_while(&mut spool, |spool| spool.waiting() == 0);
            spool.pending()?
        };
        let sent = batch.iter().try_for_each(|parcel| way.send(&parcel.stream, parcel.text.as_bytes()));
        if let Err(problem) = sent.and_then(|()| way.finish()) {
            return Ok(problem);
        }
        health.works();
        let mut spool = shared.spool.lock();
        spool.acknowledge(batch.len())?;
        shared.delivered.fetch_add(batch.len(), Relaxed);
    }
}
