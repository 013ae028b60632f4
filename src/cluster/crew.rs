//! The engine's side of a cluster: finds the peers that answer, and relays their work.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use driftline_client::SecretKey;
use driftline_operators::dataflow::{self, Collector, DataflowError, Member, Options, Reporter, Submitter, owner};
use driftline_operators::feed::Input;
use driftline_operators::order::Order;

use super::{Done, Link, Links, PATIENCE, Plan, Purpose, Secret, Work, keep_beating, open};
use crate::engine::BUILD;

/// Heartbeats do not show that two peers have lost each other.
const WORK_DEADLINE: Duration = Duration::from_secs(60);
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

/// How long the engine works alone after its peers have kept failing.
const RESPITE: Duration = Duration::from_secs(60);

/// The peers of one term.
#[derive(Default)]
pub struct Crew {
    pub peers: usize,
    pub bulk: Vec<Bulk>,
    /// Set once a missing peer answers.
    pub regroup: Arc<AtomicBool>,
    links: Links,
}

impl Crew {
    pub fn dismiss(&mut self) {
        self.links = Links::default();
    }
}

pub struct Bulk(Link);

impl Bulk {
    /// The peer's share of the next snapshot.
    pub fn parts(&mut self) -> impl Iterator<Item = Result<Bytes>> {
        // After a failure it is unknown which snapshot the next part belongs to.
        std::iter::from_fn(|| {
            self.0
                .receive::<Option<Bytes>>()
                .inspect_err(|_| self.0.close())
                .context("a peer did not send its streams")
                .transpose()
        })
    }
}

fn greet(address: &str, secret: &Secret) -> Result<Link> {
    let mut control = open(address, secret, Purpose::Control)?;
    let build: String = control.receive()?;
    ensure!(build == BUILD, "{address} runs driftline {build}, and the engine {BUILD}");
    Ok(control)
}

pub fn probe(address: &str, key: &SecretKey) -> Result<()> {
    greet(address, &Secret::of(key)).map(drop)
}

/// Starts a dataflow on this process alone, and looks for the peers only after a while.
pub fn go_alone<Note>(
    options: Options,
    addresses: &[String],
    key: &SecretKey,
) -> Result<(Submitter<Note>, Collector<Note>, Crew)> {
    tracing::warn!("the peers answer but keep failing, so they are left out for {RESPITE:?}; see their logs");
    let ((submitter, collector), crew) = (dataflow::start(options)?, Crew::default());
    search(addresses.into(), Secret::of(key), Arc::downgrade(&crew.regroup), RESPITE);
    Ok((submitter, collector, crew))
}

/// Starts a dataflow on this process and on those of `addresses` that answer.
pub fn assemble<Note>(
    options: Options,
    addresses: &[String],
    key: &SecretKey,
) -> Result<(Submitter<Note>, Collector<Note>, Crew)> {
    let (secret, mut crew, mut present, mut missing) = (Secret::of(key), Crew::default(), Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let greetings: Vec<_> = addresses.iter().map(|address| scope.spawn(|| greet(address, &secret))).collect();
        for (address, greeting) in addresses.iter().zip(greetings) {
            match greeting.join().expect("greeting does not panic") {
                Ok(control) => present.push((address.clone(), control)),
                Err(error) => {
                    tracing::warn!(peer = address, error = format!("{error:#}"), "going on without a peer");
                    missing.push(address.clone());
                }
            }
        }
    });
    search(missing, secret, Arc::downgrade(&crew.regroup), Duration::ZERO);
    if present.is_empty() {
        let (submitter, collector) = dataflow::start(options)?;
        return Ok((submitter, collector, crew));
    }

    let (term, (addresses, controls)): (_, (Vec<_>, Vec<_>)) = (getrandom::u64()?, present.into_iter().unzip());
    let mut sockets = vec![None];
    for (process, (address, control)) in (1..).zip(addresses.iter().zip(&controls)) {
        crew.links.keep(control.clone(), Some(PATIENCE))?;
        control.send(&Plan { term, addresses: addresses.clone(), process, workers: options.workers })?;
        keep_beating(control.clone());
        crew.bulk.push(Bulk(crew.links.keep(open(address, &secret, Purpose::Bulk { term })?, Some(WORK_DEADLINE))?));
        sockets.push(Some(crew.links.keep(open(address, &secret, Purpose::Mesh { term, from: 0 })?, None)?));
    }
    let (submitter, collector, members) = dataflow::start_among(options, sockets)?;
    crew.peers = members.len();
    for (process, ((member, control), address)) in (1..).zip(members.into_iter().zip(controls).zip(addresses)) {
        relay(member, control, address, Share { process, processes: 1 + crew.peers, workers: options.workers });
    }
    Ok((submitter, collector, crew))
}

fn search(missing: Vec<String>, secret: Secret, regroup: Weak<AtomicBool>, delay: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(delay);
        while !missing.is_empty() && regroup.strong_count() > 0 {
            std::thread::sleep(SEARCH_INTERVAL);
            if let Some(address) = missing.iter().find(|address| greet(address, &secret).is_ok())
                && let Some(regroup) = regroup.upgrade()
            {
                tracing::info!(peer = address, "a peer answers, and will join");
                return regroup.store(true, Ordering::Relaxed);
            }
        }
    });
}

#[derive(Clone, Copy)]
struct Share {
    process: usize,
    processes: usize,
    workers: usize,
}

impl Share {
    fn of(self, input: &Input) -> Input {
        let Self { process, processes, workers } = self;
        let is_own =
            |order: &&Order| order.is_for_all() || owner(&order.stream, processes * workers) / workers == process;
        let orders = input.orders.iter().filter(is_own);
        let feeds = input.feeds.iter().map(|feed| feed.part(feed.share(process, processes)));
        Input { orders: orders.cloned().collect(), feeds: feeds.collect(), ..*input }
    }
}

fn relay((epochs, reporter): Member, control: Link, address: String, share: Share) {
    let (owed, outward) = (Arc::new(AtomicUsize::new(0)), control.clone());
    let debt = owed.clone();
    std::thread::spawn(move || {
        let mut known = String::new();
        epochs.into_iter().try_for_each(|epoch| {
            let files = &epoch.setup.files;
            let setup = (std::mem::replace(&mut known, files.root.clone()) != files.root).then(|| files.clone());
            debt.fetch_add(1, Ordering::Relaxed);
            outward.send(&Some(Work { setup, input: share.of(&epoch.input) }))
        })
    });
    std::thread::spawn(move || {
        if let Err(error) = take_reports(control, &reporter, &owed) {
            reporter.report(Err(DataflowError(format!("lost the peer {address}: {error:#}"))));
        }
    });
}

fn take_reports(mut control: Link, reporter: &Reporter, owed: &AtomicUsize) -> Result<()> {
    let mut owing_since = Instant::now();
    loop {
        match control.receive::<Option<Done>>().context("it is dead or frozen")? {
            Some(done) => {
                owed.fetch_sub(1, Ordering::Relaxed);
                owing_since = Instant::now();
                reporter.report(Ok(done.map_err(anyhow::Error::msg)?));
            }
            None if owed.load(Ordering::Relaxed) == 0 => owing_since = Instant::now(),
            None => ensure!(owing_since.elapsed() < WORK_DEADLINE, "it has not finished an epoch in {WORK_DEADLINE:?}"),
        }
    }
}
