//! When a fleet's refurbished stock will meet a demand.
//!
//! A cell joins the stock when it is graded `refurbish`, and is taken out of use, so the stock only grows. The forecast
//! draws many futures for the whole fleet.

mod history;

use driftline_operators::time::{DAY, HOUR, Time, YEAR};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::Serialize;

pub use self::history::Assessment;
use self::history::{Fade, History};
use super::assessment::{Disposition, LEAST_FOR_REUSE};
use crate::quantile::{median, quantile};

const FUTURES: usize = 400;
/// Standard deviations of the logarithm of a cell's time to go. Cells that are used alike stray from the curve alike,
/// so part of it is the fleet's, and does not average out.
const FLEET_DOUBT: f64 = 0.7;
const CELL_DOUBT: f64 = 0.45;
/// A cell with no assessment for this long, and for this many of its cycles, is out of use.
const IDLE: Time = 30 * DAY;
const IDLE_CYCLES: f64 = 5.0;
/// Nothing is forecast beyond this.
pub const HORIZON: Time = 50 * YEAR;
const MOST_ROWS: Time = 12;
const ROW_STEPS: [Time; 11] =
    [HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 30 * DAY, 91 * DAY, 365 * DAY, 1826 * DAY];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    Cells(u64),
    AmpereHours(f64),
}

impl Demand {
    pub fn amount(self) -> f64 {
        match self {
            Self::Cells(cells) => cells as f64,
            Self::AmpereHours(amount) => amount,
        }
    }

    /// What a cell adds to the stock, once it has faded to the grade.
    fn share_of(self, cell: &Assessment) -> f64 {
        match self {
            Self::Cells(_) => 1.0,
            Self::AmpereHours(_) => cell.capacity_ah * (LEAST_FOR_REUSE / cell.health).min(1.0),
        }
    }
}

/// The median, and the ends of an interval that holds 90%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub likely: f64,
    pub least: f64,
    pub most: f64,
}

impl Estimate {
    fn of(draws: impl Iterator<Item = f64> + Clone) -> Self {
        let [least, likely, most] = [0.05, 0.5, 0.95].map(|share| quantile(draws.clone(), share).unwrap_or(0.0));
        Self { likely, least, most }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Met,
    /// The wait, in the unit of [`Time`]. It may pass [`HORIZON`].
    After(Estimate),
    /// Only with cells that cannot be forecast.
    Unknown,
    /// Not even with every cell that is not past the grade.
    Never,
}

/// Cells, by what the forecast makes of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Census {
    pub in_stock: usize,
    pub fading: usize,
    pub too_new: usize,
    pub idle: usize,
    pub past_refurbishing: usize,
}

/// Amounts are in the demand's unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub answer: Answer,
    pub census: Census,
    pub stock: f64,
    /// Once every cell that is not past the grade has reached it.
    pub most_stock: f64,
    pub stock_by_date: Vec<(Time, Estimate)>,
}

/// A cell that is on its way to the grade.
struct Fading {
    fade: Fade,
    health_error: f64,
    pace: f64,
    /// The time since its last assessment.
    unseen: f64,
    amount: f64,
}

/// `cells` has each cell's assessments, none of which is after `now`. The same cells always get the same forecast.
pub fn forecast(cells: impl IntoIterator<Item = Vec<Assessment>>, demand: Demand, now: Time) -> Forecast {
    let histories: Vec<_> = cells.into_iter().filter_map(History::new).collect();
    let usual_pace = median(histories.iter().filter_map(History::pace));
    let (mut census, mut fading, mut stock, mut unforeseen) = (Census::default(), Vec::new(), 0.0, 0.0);
    for history in &histories {
        let (last, pace) = (history.last(), history.pace().or(usual_pace));
        let (amount, unseen) = (demand.share_of(last), (now - last.time) as f64);
        let is_idle = unseen > (IDLE as f64).max(IDLE_CYCLES * pace.unwrap_or(0.0));
        match (last.disposition, history.fade().zip(pace)) {
            (Disposition::Remanufacture | Disposition::Recycle, _) => census.past_refurbishing += 1,
            (Disposition::Refurbish, _) => (census.in_stock, stock) = (census.in_stock + 1, stock + amount),
            (Disposition::Reuse, Some((fade, pace))) if !is_idle => {
                census.fading += 1;
                fading.push(Fading { fade, health_error: last.health_error(), pace, unseen, amount });
            }
            (Disposition::Reuse, _) => {
                *if is_idle { &mut census.idle } else { &mut census.too_new } += 1;
                unforeseen += amount;
            }
        }
    }

    let (wanted, coming) = (demand.amount() - stock, fading.iter().map(|cell| cell.amount).sum::<f64>());
    // Where there is no date to meet, the table runs until most of what is coming has come.
    let has_date = wanted > 0.0 && wanted <= coming;
    let waits = futures(&fading, |arrivals| wait_for(if has_date { wanted } else { 0.9 * coming }, arrivals));
    let wait = Estimate::of(waits.into_iter());
    let answer = match wanted {
        ..=0.0 => Answer::Met,
        _ if has_date => Answer::After(wait),
        _ if wanted <= coming + unforeseen => Answer::Unknown,
        _ => Answer::Never,
    };
    let stock_by_date = if fading.is_empty() { Vec::new() } else { table(&fading, stock, now, wait.most) };
    Forecast { answer, census, stock, most_stock: stock + coming + unforeseen, stock_by_date }
}

/// What `measure` makes of each future, which is every cell's wait and amount. Each call draws the same futures.
fn futures<T>(cells: &[Fading], mut measure: impl FnMut(&mut [(f64, f64)]) -> T) -> Vec<T> {
    let (mut rng, mut arrivals) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let future = |number: usize| {
        // Evenly spaced quantiles of a normal, by Tukey's formula. Random ones would move every date by a tenth.
        let share = (number as f64 + 0.5) / FUTURES as f64;
        let shared = FLEET_DOUBT * 4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14));
        arrivals.clear();
        arrivals.extend(cells.iter().map(|cell| {
            let cycles = cell.fade.cycles_left(cell.health_error * normal()) * (shared + CELL_DOUBT * normal()).exp();
            // No cell is graded before its next assessment.
            ((cycles * cell.pace - cell.unseen).max(cell.pace), cell.amount)
        }));
        measure(&mut arrivals)
    };
    (0..FUTURES).map(future).collect()
}

/// The wait until so much has arrived, found by halving, which needs no sort.
fn wait_for(wanted: f64, arrivals: &mut [(f64, f64)]) -> f64 {
    if arrivals.len() <= 1 {
        return arrivals.first().map_or(0.0, |(wait, _)| *wait);
    }
    let half = arrivals.len() / 2;
    arrivals.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
    let (sooner, later) = arrivals.split_at_mut(half);
    let arrived: f64 = sooner.iter().map(|(_, amount)| amount).sum();
    if arrived >= wanted { wait_for(wanted, sooner) } else { wait_for(wanted - arrived, later) }
}

/// The stock at round times, until `span` has passed.
fn table(cells: &[Fading], stock: f64, now: Time, span: f64) -> Vec<(Time, Estimate)> {
    let span = (span as Time).min(HORIZON);
    let step = ROW_STEPS.into_iter().find(|step| span <= MOST_ROWS * step).expect("the last spans the horizon");
    let origin = now - now.rem_euclid(step.min(DAY));
    let rows = ((now + span - origin) / step + 1) as usize;
    let stocks = futures(cells, |arrivals| {
        let mut stocks = vec![0.0; rows];
        for (wait, amount) in arrivals {
            let row = ((*wait + (now - origin) as f64) / step as f64) as usize;
            stocks.get_mut(row).into_iter().for_each(|arrived| *arrived += *amount);
        }
        stocks
            .iter()
            .scan(stock, |total, arrived| Some(*total + arrived).inspect(|sum| *total = *sum))
            .collect::<Vec<_>>()
    });
    (0..rows)
        .map(|row| (origin + (row as Time + 1) * step, Estimate::of(stocks.iter().map(|stocks| stocks[row]))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_finds_the_wait_that_sorting_does() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for count in 1..200 {
            let mut arrivals: Vec<(f64, f64)> =
                (0..count).map(|_| (rng.random(), rng.random_range(1..4).into())).collect();
            let (wanted, mut sorted, mut total) = (rng.random_range(1..=count).into(), arrivals.clone(), 0.0);
            sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
            let plain = sorted.iter().find(|(_, amount)| {
                total += amount;
                total >= wanted
            });
            assert_eq!(wait_for(wanted, &mut arrivals), plain.unwrap().0);
        }
    }
}
