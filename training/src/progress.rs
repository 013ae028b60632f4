//! Progress on stderr: a bar on a terminal, and a plain line now and then anywhere else.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

const LINE_INTERVAL: Duration = Duration::from_secs(20);

pub struct Progress {
    task: &'static str,
    total: u64,
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    pub fn new(task: &'static str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix:20} {bar:30} {pos}/{len} {elapsed} (eta {eta}) {msg}")
            .expect("the template is valid");
        let total = total as u64;
        let bar = ProgressBar::new(total).with_style(style).with_prefix(task).with_finish(ProgressFinish::Abandon);
        Self { task, total, bar, last_line: Instant::now() }
    }

    /// Does jobs on every core, and counts those that give a result. The results keep their order.
    pub fn run<Job: Send, Done: Send>(
        &mut self,
        jobs: Vec<Job>,
        work: impl Fn(Job) -> Option<Done> + Sync,
    ) -> Vec<Done> {
        let progress = Mutex::new(self);
        let count = |_: &Done| progress.lock().expect("advancing does not panic").advance(String::new());
        jobs.into_par_iter().with_max_len(1).filter_map(&work).inspect(count).collect()
    }

    pub fn advance(&mut self, note: String) {
        self.bar.inc(1);
        let (done, total) = (self.bar.position(), self.total);
        if self.bar.is_hidden() && (done == total || self.last_line.elapsed() >= LINE_INTERVAL) {
            let line = format!("{}: {done}/{total} after {} s  {note}", self.task, self.bar.elapsed().as_secs());
            eprintln!("{}", line.trim_end());
            self.last_line = Instant::now();
        }
        self.bar.set_message(note);
    }
}
