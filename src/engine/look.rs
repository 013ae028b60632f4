//! Lets the dashboard look at the streams between two epochs, and at what consumers have been told.

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use driftline_operators::dataflow::Submitter;
use driftline_operators::feed::Epoch;
use driftline_operators::keep;
use driftline_operators::look::{Question, Sight};
use driftline_operators::output::Output;
use driftline_operators::record::Record;

use super::Engine;
use super::commit::Note;
use super::ledger::{AlertNote, Ledger};
use super::recover::Standing;

const PATIENCE: Duration = Duration::from_secs(10);
/// One for a viewer, and one for the ledger. Any before those have been given up.
const MOST_WAITING: usize = 2;

/// A question on its way to the workers.
pub struct Look {
    question: Question,
    wants_firing: bool,
    answer: Sender<(Vec<Output>, Vec<AlertNote>, Duration)>,
}

#[derive(Default)]
pub struct Seen {
    pub sight: Sight,
    /// Empty unless they were asked for.
    pub firing: Vec<AlertNote>,
    /// How long the look held a place among the epochs under way.
    pub held: Duration,
}

impl Look {
    /// Under the setup of the epoch before, which is the one that the workers have.
    pub(super) fn submit(self, submitter: &Submitter<Note>, standing: &Standing) -> Result<()> {
        let Some(bundle) = &standing.bundle else { return Ok(()) };
        let input = self.question.clone().into_input(standing.wall_time);
        Ok(submitter.submit(Epoch { setup: bundle.setup.clone(), input }, Note::Look(self.into(), Instant::now()))?)
    }

    /// Every earlier epoch has committed by now, so a look shows nothing that a crash could undo.
    pub(super) fn answer(self, outputs: Vec<Output>, ledger: &Ledger, submitted: Instant) {
        let firing = if self.wants_firing { ledger.firing.values().cloned().collect() } else { Vec::new() };
        _ = self.answer.send((outputs, firing, submitted.elapsed()));
    }
}

impl Engine {
    pub fn look(&self, question: Question, wants_firing: bool) -> Result<Seen> {
        self.readiness().map_err(|why| anyhow!("the engine is {why}"))?;
        let (answer, answered) = channel();
        keep(&mut self.looks.lock(), Look { question, wants_firing, answer }, MOST_WAITING);
        let (outputs, firing, held) = answered.recv_timeout(PATIENCE).ok().context("the workers did not answer")?;
        Ok(Seen { sight: Sight::gather(&outputs)?, firing, held })
    }

    pub(super) fn waiting_look(&self) -> Option<Look> {
        self.looks.lock().pop_front()
    }

    pub fn is_standing_by(&self) -> bool {
        *self.phase.lock() == super::Phase::StandingBy
    }

    /// Newest first.
    pub fn latest_rejections(&self, count: usize) -> Vec<Record> {
        self.rejections.lock().iter().rev().take(count).cloned().collect()
    }
}
