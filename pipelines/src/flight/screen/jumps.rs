//! Finds a fix that leaves the path at once, and tells one that stays away from one that comes back.

use driftline_operators::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::hop::Hop;
use crate::flight::evidence::Sign;

/// The path that fixes are held against follows them within about so many seconds, but no one fix moves it far.
const MEMORY: f64 = 3.0;
const LEAST_KEPT: f64 = 0.6;
/// Receivers slip by a few seconds and recover, so a jump must last this long, and for this many fixes.
const CONFIRMATION: Time = 8 * SECOND;
const CONFIRMING_FIXES: u32 = 3;
/// Seconds by which velocity may lead or trail position.
const MOST_LAG: f64 = 3.0;
/// The gate, in mean departures of this stream's fixes.
const SCATTERS: f64 = 6.0;
/// The scatter is a mean over up to so many fixes, and none is judged finely before there are the first few.
const SCATTER_FIXES: f64 = 60.0;
const FIRST_FIXES: f64 = 5.0;

/// The least that counts on one axis: so many metres, and the distance covered in so many seconds.
pub struct Gate {
    pub jump: (f64, f64),
    pub stray: (f64, f64),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Away {
    since: Time,
    /// What the first fix was off by.
    first: f64,
    fixes: u32,
    is_reported: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jumps {
    /// Of the latest fix from the path, with the lever and the squared doubt that have built up alongside.
    departure: f64,
    lever: f64,
    doubt: f64,
    scatter: f64,
    fixes: f64,
    away: Option<Away>,
}

/// What a test found, since when, and its size.
pub type Found = (Sign, Time, f64);

impl Jumps {
    /// Whether the latest fix is off the path.
    pub fn is_away(&self) -> bool {
        self.away.is_some()
    }

    /// For when the path is lost. What the stream has shown of its scatter still holds.
    pub fn restart(&mut self) {
        *self = Self { scatter: self.scatter, fixes: self.fixes, ..Self::default() };
    }

    pub fn push(&mut self, hop: Hop, gate: &Gate) -> Option<Found> {
        self.departure += hop.error;
        self.lever += hop.lever;
        self.doubt += hop.doubt * hop.doubt;
        let slack = self.doubt.sqrt() + MOST_LAG * self.lever.abs() + hop.slip;
        let least = |(metres, seconds): (f64, f64)| f64::max(metres + seconds * hop.speed, SCATTERS * self.scatter);
        let (size, limit) = (self.departure, least(gate.jump) + slack);
        let is_gross = size.abs() > least(gate.stray) + slack;

        let is_abrupt = hop.error.abs() > 0.8 * limit && size.abs() > limit;
        if self.away.is_none() && is_abrupt && (is_gross || self.fixes >= FIRST_FIXES) {
            self.away = Some(Away { since: hop.time, first: size, fixes: 0, is_reported: false });
        }
        if let Some(away) = &mut self.away {
            let stays = (size - away.first).abs() < 0.3 * away.first.abs() + slack.min(0.15 * away.first.abs());
            let stays = stays && size.abs() > 0.7 * limit;
            away.fixes += 1;
            let since = away.since;
            if stays && hop.time - since >= CONFIRMATION && away.fixes >= CONFIRMING_FIXES {
                self.restart();
                return Some((Sign::Jump, since, size));
            }
            if is_gross && (hop.time - since < 2 * CONFIRMATION || away.fixes < CONFIRMING_FIXES) {
                let is_news = !std::mem::replace(&mut away.is_reported, true) || !stays;
                away.first = size;
                return is_news.then_some((Sign::Stray, since, size));
            }
            if stays {
                return None;
            }
            self.away = None;
        }
        self.fixes = (self.fixes + 1.0).min(SCATTER_FIXES);
        self.scatter += (size.abs().min(limit) - self.scatter) / self.fixes;
        let kept = (MEMORY / (MEMORY + hop.seconds)).max(LEAST_KEPT);
        [&mut self.departure, &mut self.lever, &mut self.doubt].into_iter().for_each(|sum| *sum *= kept);
        None
    }
}
