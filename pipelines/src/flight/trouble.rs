//! What one aircraft tells the jamming watch: that its position has failed and where, or just that time has passed.

use driftline_operators::time::{HOUR, MINUTE, SECOND, Time};
use serde::{Deserialize, Serialize};

use super::evidence::{Sign, Symptom};
use super::geo::Place;

/// Between notices while it is in trouble, and while it is not.
const REMINDER: Time = 2 * MINUTE;
const HEARTBEAT: Time = 10 * MINUTE;
/// A receiver that fails for longer is broken, or has left the area without being able to say so.
const LONGEST_TROUBLE: Time = 30 * MINUTE;
/// Shorter freezes are common at the edge of a feed's coverage.
const TELLING_FREEZE: Time = 20 * SECOND;
/// In metres. After a longer jump its positions say nothing of where it is, until it jumps back or an hour is over.
const DISPLACING_JUMP: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Word {
    Sound,
    /// Where it last was for certain, and whether its position is false rather than lost.
    Trouble {
        place: Place,
        is_false: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trouble {
    trusted: Option<Place>,
    /// The place to trust next, if no test fails meanwhile. A jump takes some reports to confirm.
    candidate: Option<(Time, Place)>,
    displaced: Option<Time>,
    /// When the trouble began, and when it was last told.
    spell: Option<(Time, Time)>,
    last_heartbeat: Option<Time>,
}

impl Trouble {
    /// `symptoms` are this report's, and `place` is its position if that is new.
    pub fn push(&mut self, time: Time, place: Option<Place>, symptoms: &[Option<Symptom>]) -> Option<Word> {
        let mut symptoms = symptoms.iter().flatten().filter(|it| it.is_of_position() || it.sign == Sign::TooSlow);
        self.displaced = self.displaced.filter(|since| time - since < HOUR);
        let Some(telling) = symptoms.clone().find(|symptom| is_telling(symptom)) else {
            match place.filter(|_| self.displaced.is_none() && symptoms.next().is_none()) {
                Some(place) if self.candidate.is_none_or(|(since, _)| time - since >= 30 * SECOND) => {
                    self.trusted = self.candidate.replace((time, place)).map(|(_, place)| place).or(self.trusted);
                }
                _ => {}
            }
            let is_due = time - *self.last_heartbeat.get_or_insert(time) >= HEARTBEAT;
            self.last_heartbeat = if is_due { Some(time) } else { self.last_heartbeat };
            return is_due.then_some(Word::Sound);
        };
        self.candidate = None;
        // One jump can be confirmed along the track and across it by different reports.
        let is_another = self.displaced.is_none_or(|since| time - since > MINUTE);
        if is_another && symptoms.any(|symptom| symptom.sign == Sign::Jump && symptom.size > DISPLACING_JUMP) {
            self.displaced = self.displaced.xor(Some(time));
        }
        let spell = self.spell.filter(|(_, told)| time - told < 2 * REMINDER);
        if spell.is_some_and(|(_, told)| time - told < REMINDER) {
            return None;
        }
        let began = spell.map_or(time, |(began, _)| began);
        self.spell = Some((began, time));
        let place = self.trusted.filter(|_| time - began < LONGEST_TROUBLE)?;
        Some(Word::Trouble { place, is_false: telling.sign != Sign::Frozen })
    }
}

/// A report that repeats as a whole, or one stray fix, points to the feed and not to the sky.
fn is_telling(symptom: &Symptom) -> bool {
    match symptom.sign {
        Sign::Frozen => symptom.to - symptom.from >= TELLING_FREEZE,
        Sign::Jump | Sign::Drift | Sign::TooSlow => true,
        Sign::Impossible | Sign::Stray | Sign::Repeated => false,
    }
}
