//! Several processes as one dataflow. The engine alone talks to Kafka and to storage; peers only lend their cores.
//!
//! Each pair of processes has a link for timely. The engine also has two to each peer: one for epochs and their
//! output, and one for snapshots, which would hold those up.

mod crew;
mod link;
pub mod peer;

use std::time::Duration;

use anyhow::{Context, Result};
use driftline_operators::feed::Input;
use driftline_operators::output::Output;
use driftline_operators::pipeline::Files;
use serde::{Deserialize, Serialize};

pub use self::crew::{Bulk, assemble, go_alone, probe};
use self::link::{Link, Secret};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A process that is quiet for this long is dead or frozen.
const PATIENCE: Duration = Duration::from_secs(5);

/// The first message on a link.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Purpose {
    /// The peer answers with its build, and then waits for a [`Plan`].
    Control,
    Bulk {
        term: u64,
    },
    Mesh {
        term: u64,
        from: usize,
    },
}

#[derive(Serialize, Deserialize)]
struct Plan {
    term: u64,
    /// Of the processes after the engine, which is the first.
    addresses: Vec<String>,
    process: usize,
    workers: usize,
}

/// On the control link, `None` is a heartbeat, in either direction.
#[derive(Serialize, Deserialize)]
struct Work {
    /// When it has changed.
    setup: Option<Files>,
    input: Input,
}

type Done = Result<Vec<Output>, String>;

fn open(address: &str, secret: &Secret, purpose: Purpose) -> Result<Link> {
    let link = Link::dial(address, secret).with_context(|| format!("cannot reach {address}"))?;
    link.send(&purpose)?;
    Ok(link)
}

fn keep_beating(link: Link) {
    std::thread::spawn(move || {
        while link.send(&None::<()>).is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    });
}

/// Closes its links when it is dropped, which ends every thread that uses them.
#[derive(Default)]
struct Links(Vec<Link>);

impl Links {
    fn keep(&mut self, link: Link, patience: Option<Duration>) -> Result<Link> {
        self.0.push(link.clone());
        Ok(link.with_patience(patience)?)
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.0.iter().for_each(Link::close);
    }
}
