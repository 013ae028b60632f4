//! A peer's side of a cluster. It keeps nothing from one term to the next.

use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use driftline_client::SecretKey;
use driftline_operators::dataflow::{self, Collector, Completed, Jobs, Options};
use driftline_operators::feed::Epoch;
use parking_lot::{Condvar, Mutex};

use super::{Done, Link, Links, PATIENCE, Plan, Purpose, Secret, Work, keep_beating, open};
use crate::bundle::Bundle;
use crate::engine::{BUILD, yield_to_workers};
use crate::storage::part::Frozen;

/// Strangers can tie up no more threads than this.
const MOST_CONNECTIONS: usize = 256;

struct Peer {
    secret: Secret,
    /// Links that have come in, and that no term has taken yet.
    arrivals: Mutex<Vec<(Purpose, Link, Instant)>>,
    arrived: Condvar,
}

pub fn serve(listener: &TcpListener, key: &SecretKey) {
    let peer = Arc::new(Peer { secret: Secret::of(key), arrivals: Mutex::default(), arrived: Condvar::new() });
    for tcp in listener.incoming() {
        let Some(tcp) = tcp.ok().filter(|_| Arc::strong_count(&peer) <= MOST_CONNECTIONS) else {
            std::thread::sleep(Duration::from_millis(10));
            continue;
        };
        let peer = peer.clone();
        std::thread::spawn(move || {
            peer.receive(tcp).unwrap_or_else(|error| tracing::debug!("ignored a connection: {error:#}"))
        });
    }
}

impl Peer {
    fn receive(&self, tcp: TcpStream) -> Result<()> {
        let mut link = Link::accept(tcp, &self.secret)?.with_patience(Some(PATIENCE))?;
        match link.receive()? {
            Purpose::Control => {
                link.send(&BUILD)?;
                let plan: Plan = link.receive()?;
                tracing::info!(
                    "working as process {} of {}, with {} workers",
                    plan.process + 1,
                    plan.addresses.len() + 1,
                    plan.workers
                );
                if let Err(error) = self.work(link, &plan) {
                    tracing::info!(error = format!("{error:#}"), "waiting for the engine again");
                }
            }
            purpose => {
                let mut arrivals = self.arrivals.lock();
                arrivals.retain(|(_, _, came)| came.elapsed() < 2 * PATIENCE);
                arrivals.push((purpose, link, Instant::now()));
                self.arrived.notify_all();
            }
        }
        Ok(())
    }

    fn await_link(&self, wanted: Purpose) -> Result<Link> {
        let mut arrivals = self.arrivals.lock();
        self.arrived.wait_while_for(
            &mut arrivals,
            |arrivals| arrivals.iter().all(|(purpose, ..)| *purpose != wanted),
            PATIENCE,
        );
        let arrival = arrivals.extract_if(.., |(purpose, ..)| *purpose == wanted).next();
        arrival.map(|(_, link, _)| link).context("another process did not connect; peers must reach each other")
    }

    fn work(&self, control: Link, &Plan { term, ref addresses, process, workers }: &Plan) -> Result<()> {
        let mut links = Links::default();
        let mut control = links.keep(control, Some(PATIENCE))?;
        keep_beating(control.clone());
        let socket = |other: usize| {
            let link = match other.cmp(&process) {
                std::cmp::Ordering::Less => self.await_link(Purpose::Mesh { term, from: other })?,
                std::cmp::Ordering::Equal => return Ok(None),
                std::cmp::Ordering::Greater => {
                    open(&addresses[other - 1], &self.secret, Purpose::Mesh { term, from: process })?
                }
            };
            links.keep(link, None).map(Some)
        };
        let sockets = (0..=addresses.len()).map(socket).collect::<Result<_>>()?;
        let bulk = links.keep(self.await_link(Purpose::Bulk { term })?, None)?;
        let (submitter, collector, _) =
            dataflow::start_among(Options { workers, serialise: false, jobs: Jobs::Emit }, sockets)?;
        let reports = control.clone();
        std::thread::spawn(move || report(collector, &reports, bulk));

        let mut bundle = None;
        loop {
            let Some(Work { setup, input }) = control.receive().context("it has gone")? else { continue };
            if let Some(files) = setup {
                bundle = Some(Bundle::from_files(&files)?);
            }
            submitter.submit(Epoch { setup: bundle.as_ref().context("no setup came")?.setup.clone(), input }, ())?;
        }
    }
}

fn report(collector: Collector<()>, control: &Link, bulk: Link) -> std::io::Result<()> {
    let (save, to_save) = mpsc::channel::<Frozen>();
    std::thread::spawn(move || {
        yield_to_workers();
        to_save
            .into_iter()
            .flat_map(|frozen| frozen.into_parts().map(Some).chain([None]))
            .try_for_each(|part| bulk.send(&part))
    });
    for completed in collector {
        let done: Done = completed.map_err(|error| error.0).map(|Completed { epoch, mut outputs, .. }| {
            if epoch.input.freeze {
                _ = save.send(Frozen::take(&epoch.setup, &mut outputs));
            }
            outputs
        });
        control.send(&Some(&done))?;
        if done.is_err() {
            break;
        }
    }
    Ok(())
}
