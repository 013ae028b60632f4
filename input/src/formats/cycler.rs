//! A battery cycler's two clocks.
//!
//! The test's clock is fine and steady, but stops while the test is paused. The calendar has whole seconds, in local
//! time and in the computer's own order of day and month. Time follows the first wherever the second bears it out.

use anyhow::Result;
use driftline_operators::time::{DAY, HOUR, MINUTE, SECOND, Time, timestamp};
use jiff::tz::TimeZone;

use super::{Dialect, Format, Header, Nature};
use crate::cells::{Times, choice_of, doubtful_formats, number, read_civil, span};
use crate::lines::Lines;
use crate::split::Cells;
use crate::{PATIENCE, TableOptions, usage};

/// By so much the clocks may part from one row to the next.
const SLACK: Time = MINUTE;
/// Any smaller number under a date is no count of seconds since 1970.
const EARLIEST_UNIX: f64 = 1e8;

#[derive(Clone, Copy)]
struct Elapsed {
    column: usize,
    unit: Time,
}

impl Elapsed {
    /// A count, or `2d 03:04:05.6`. `None` if it is missing.
    fn read(self, cells: &Cells) -> Result<Option<Time>, String> {
        let cell = cells.get(self.column);
        if !cell.contains(':') {
            let count = cells.number(self.column)?;
            return (!count.is_nan()).then(|| span(count, self.unit)).transpose();
        }
        let (days, clock) = cell.split_once('d').unwrap_or(("0", cell));
        let parts = clock.split(':').chain([days]).zip([HOUR, MINUTE, SECOND, DAY]);
        let total = parts.map(|(part, unit)| span(number(part.trim(), true)?, unit)).sum::<Result<Time, String>>();
        let total = total.ok().filter(|_| clock.matches(':').count() == 2);
        total.map(Some).ok_or_else(|| format!("cannot read the test's time {cell:?}"))
    }
}

struct Tick {
    time: Time,
    calendar: Time,
    elapsed: Option<Time>,
}

pub struct Clock {
    elapsed: Elapsed,
    /// It reads the calendar as if there were no zone, and so no changes of the clock.
    calendar: Option<Times>,
    start: Time,
    last: Option<Tick>,
    assumptions: Vec<String>,
}

impl Clock {
    /// For a file with no dates.
    pub fn of_test(column: usize, unit: Time, options: &TableOptions) -> Self {
        let assumption = "the test began on 1970-01-01, since the file holds no dates (--test-start)";
        Self {
            elapsed: Elapsed { column, unit },
            calendar: None,
            start: options.test_start.map_or(0, |start| start.as_microsecond()),
            last: None,
            assumptions: Vec::from_iter(options.test_start.is_none().then(|| assumption.into())),
        }
    }

    /// From the columns of the two clocks. `lines` is at the header.
    pub(super) fn new(header: &mut Header, elapsed: usize, calendar: Option<usize>, lines: &mut Lines) -> Result<Self> {
        let unit = match header.remark(elapsed).map(str::to_lowercase).as_deref() {
            None | Some("s" | "sec" | "seconds") => SECOND,
            Some("m" | "min" | "minutes") => MINUTE,
            Some("h" | "hr" | "hours") => HOUR,
            Some(other) => return Err(usage(format!("its test time is in {other:?}"), "export it in seconds")),
        };
        header.name(calendar.unwrap_or(elapsed), "timestamp", "");
        let clock = Self::of_test(elapsed, unit, header.options);
        let Some(calendar) = calendar else { return Ok(clock) };
        let mut cells = Cells::new(header.cells.separator());
        let format = match header.options.time_format.clone() {
            None => lines.look_ahead(|lines| prove_format(lines, &mut cells, calendar, clock.elapsed))?,
            given => given,
        };
        Ok(Self { calendar: Some(Times::new(None, format)), assumptions: Vec::new(), ..clock })
    }

    /// For a cycler that is peculiar in nothing else.
    pub(super) fn into_format(self, header: Header, name: &'static str) -> Format {
        Format { assumptions: self.assumptions.clone(), ..header.into_format(name, Nature::OneCell, self) }
    }
}

impl Dialect for Clock {
    fn time(&mut self, cell: &str, cells: &Cells, times: &mut Times) -> Result<Time, String> {
        let elapsed = self.elapsed.read(cells)?;
        let Some(reader) = &mut self.calendar else { return Ok(self.start + elapsed.ok_or("it has no time")?) };
        let calendar = match cell.replace(',', ".").parse::<f64>() {
            Ok(seconds) if seconds >= EARLIEST_UNIX => span(seconds, SECOND)?,
            _ => reader.parse(cell)?,
        };
        let is_local = reader.assumed_utc;
        let time = match &self.last {
            None if is_local => times.place(TimeZone::UTC.to_datetime(timestamp(calendar)), None)?,
            None => calendar,
            Some(last) => {
                let by_calendar = calendar - last.calendar;
                let by_test = elapsed.zip(last.elapsed).map(|(now, before)| now - before).filter(|by_test| {
                    let apart = (by_calendar - by_test).abs();
                    apart < SLACK || is_local && (apart - HOUR).abs() < SLACK
                });
                last.time + by_test.unwrap_or(by_calendar)
            }
        };
        self.last = Some(Tick { time, calendar, elapsed });
        Ok(time)
    }
}

/// The one spelling of dates that the file bears out: by a day past the 12th, or by the test's clock at midnight.
/// `None` where there is no doubt.
fn prove_format(lines: &mut Lines, cells: &mut Cells, calendar: usize, elapsed: Elapsed) -> Result<Option<String>> {
    let mut formats = Vec::new();
    for _ in 0..PATIENCE {
        if !formats.is_empty() || !lines.advance()? {
            break;
        }
        cells.split(lines.line());
        formats = doubtful_formats(cells.get(calendar));
    }
    let date_of = |cell: &str| cell.split(' ').next().unwrap_or_default().to_owned();
    let mut last = (cells.get(calendar).to_owned(), elapsed.read(cells).ok().flatten());
    let (first, mut date) = (last.0.clone(), date_of(&last.0));
    // A file too long to look through has the same remedy as one that settles nothing.
    while formats.len() > 1 && lines.advance().unwrap_or(false) {
        cells.split(lines.line());
        let cell = cells.get(calendar);
        if cell.starts_with(&date) || formats.iter().all(|format| read_civil(format, cell).is_none()) {
            continue;
        }
        formats.retain(|format| read_civil(format, cell).is_some());
        let now = (cell.to_owned(), elapsed.read(cells).ok().flatten());
        let is_borne_out = |format: &String| {
            let by_calendar = read_civil(format, cell).zip(read_civil(format, &last.0));
            let by_calendar = by_calendar.map(|(now, before)| now.duration_since(before).as_micros() as Time);
            let by_test = now.1.zip(last.1).map(|(now, before)| now - before);
            by_calendar.zip(by_test).is_some_and(|(by_calendar, by_test)| (by_calendar - by_test).abs() < 2 * HOUR)
        };
        if formats.iter().any(is_borne_out) {
            formats.retain(is_borne_out);
        }
        (date, last) = (date_of(cell), now);
    }
    let is_in_doubt =
        |cell: &str| formats.iter().any(|format| read_civil(format, cell) != read_civil(&formats[0], cell));
    match [&first, &last.0].into_iter().find(|cell| is_in_doubt(cell)) {
        Some(cell) => Err(usage(format!("nothing in it shows which is the day in {cell:?}"), choice_of(&formats))),
        None => Ok(formats.into_iter().next()),
    }
}
