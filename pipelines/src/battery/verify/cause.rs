//! The change in a cell or its use that accounts for a discharge, if any does.

use crate::battery::review::Review;
use crate::battery::seconds;

/// A gain in capacity up to this share needs no cause.
pub const ORDINARY_GAIN: f64 = 0.02;
/// A rest gives back no more than this share.
const MOST_RECOVERY: f64 = 0.2;
/// A rest is this many times the usual time from one discharge to the next.
const REST_PERIODS: f64 = 1.5;
const TELLING_KELVIN: f64 = 4.0;
const TELLING_LOAD_CHANGE: f64 = 0.1;

/// The cause's name, and the end of a sentence about it. Cells lose capacity unprovoked, but never gain it so.
pub fn cause_of(review: &Review) -> Option<(&'static str, String)> {
    let (now, before, change) = (review.discharge.conditions(), &review.before.conditions, review.capacity_change());
    let (warming, load_change) = (now.warming(before), now.load_change(before));
    let rest = review.discharge.outset.period.map(seconds).zip(review.usual.period_seconds);
    let rest = rest.filter(|(period, usual)| *period > REST_PERIODS * usual);
    let fits = |helps: bool| change.abs() < ORDINARY_GAIN || helps == (change > 0.0);

    if load_change.abs() > TELLING_LOAD_CHANGE && fits(load_change < 0.0) {
        Some(("load", format!("as its load went from {:.2} A to {:.2} A", before.load, now.load)))
    } else if warming.abs() > TELLING_KELVIN && fits(warming > 0.0) {
        let (name, word) = if warming < 0.0 { ("cold", "colder") } else { ("warmth", "warmer") };
        Some((name, format!("as it ran {:.0} °C {word}", warming.abs())))
    } else if change < ORDINARY_GAIN {
        Some(("ageing", "which ageing explains".to_owned()))
    } else if let Some((period, usual)) = rest.filter(|_| change < MOST_RECOVERY) {
        Some(("recovery", format!("having recovered in a rest of {:.0} h", (period - usual) / 3600.0)))
    } else {
        let is_back = review.discharge.end.drawn < ORDINARY_GAIN.exp() * review.recent_capacity;
        is_back.then(|| ("return", "which it also did a few cycles ago".to_owned()))
    }
}
