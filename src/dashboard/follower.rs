//! Fills the board from the alerts and verdicts topics, for as long as somebody is looking.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_operators::look::Question;
use parking_lot::Mutex;

use super::board::Board;
use crate::engine::{Engine, yield_to_workers};
use crate::kafka::{Catalogue, Extent, Tail, Topic};

/// After the last look. Then the board is freed.
const LINGER: Duration = Duration::from_secs(600);
/// Offsets in each partition.
const READ_BACK: i64 = 250_000;
const PAUSE: Duration = Duration::from_secs(5);
const SURVEY_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Followed {
    pub board: Arc<Mutex<Board>>,
    /// Why the board may lack verdicts.
    pub notice: Option<String>,
    /// `None` while no thread follows the topics.
    wanted: Option<Instant>,
}

#[derive(Clone)]
pub struct Follower {
    engine: Arc<Engine>,
    followed: Arc<Mutex<Followed>>,
}

impl Follower {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, followed: Arc::default() }
    }

    pub fn followed(&self) -> Followed {
        let mut followed = self.followed.lock();
        if followed.wanted.replace(Instant::now()).is_none() {
            followed.notice = Some("Reading earlier alerts and verdicts from Kafka…".into());
            let follower = self.clone();
            std::thread::spawn(move || follower.run());
        }
        followed.clone()
    }

    fn run(&self) {
        yield_to_workers();
        loop {
            if let Err(error) = self.follow() {
                // A new board gets what is firing from the ledger. This one would go on showing alerts that ended.
                self.show(Arc::default(), Some(format!("Verdicts cannot be read from Kafka: {error:#}")));
                std::thread::sleep(PAUSE);
            }
            let mut followed = self.followed.lock();
            if !followed.is_wanted() {
                return *followed = Followed::default();
            }
        }
    }

    fn show(&self, board: Arc<Mutex<Board>>, notice: Option<String>) {
        let mut followed = self.followed.lock();
        (followed.board, followed.notice) = (board, notice);
    }

    /// Returns once nobody is looking, or when the topics should be read afresh.
    fn follow(&self) -> Result<()> {
        let kafka = self.engine.in_force().config.kafka.clone();
        let topics = [Topic::Alerts, Topic::Verdicts].map(|topic| kafka.topic(topic));
        let (catalogue, mut tail, mut board) = (Catalogue::new(&kafka)?, Tail::new(&kafka)?, Board::default());
        let extents = catalogue.extents(&topics)?;
        let mut catch_up = |topic: usize, board: &mut Board| {
            tail.add(&topics[topic], &extents[topic], READ_BACK)?;
            while !tail.has_caught_up() {
                tail.next(|published, record| board.take(published, record))?;
            }
            anyhow::Ok(())
        };
        // Verdicts come last, so that each finds its alert. The board is shown only once it is up to date.
        catch_up(0, &mut board)?;
        if let (Some(read), Ok(seen)) = (board.awaits_ledger(), self.engine.look(Question::default(), true)) {
            board.reconcile(seen.firing, read);
        }
        let has_ledger = board.awaits_ledger().is_none();
        catch_up(1, &mut board)?;
        let board = Arc::new(Mutex::new(board));
        self.show(board.clone(), None);

        let is_same = |(now, before): (&Extent, &Extent)| now.has_layout_of(before);
        loop {
            let surveyed = Instant::now();
            while surveyed.elapsed() < SURVEY_INTERVAL {
                tail.next(|published, record| board.lock().take(published, record))?;
                if !has_ledger && self.engine.readiness().is_ok() {
                    return Ok(());
                }
            }
            let has_changed = catalogue.extents(&topics).is_ok_and(|now| !now.iter().zip(&extents).all(is_same));
            if has_changed || !self.followed.lock().is_wanted() {
                return Ok(());
            }
        }
    }
}

impl Followed {
    fn is_wanted(&self) -> bool {
        self.wanted.is_some_and(|wanted| wanted.elapsed() < LINGER)
    }
}
