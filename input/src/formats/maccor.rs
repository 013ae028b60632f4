//! Maccor's text exports.

use anyhow::Result;
use driftline_operators::time::Time;

use super::cycler::Clock;
use super::{Dialect, Format, Header, Nature};
use crate::cells::Times;
use crate::lines::Lines;
use crate::split::Cells;

pub(super) fn of_header(mut header: Header, lines: &mut Lines) -> Option<Result<Format>> {
    let (calendar, elapsed) = (header.find(&["dpt_time"])?, header.find(&["test", "test_time"])?);
    header.take("voltage", &["volts", "voltage"], "V").or_else(|| header.take("voltage", &["m_volts"], "mV"))?;
    let amps = header.take("current", &["amps", "current"], "A");
    let current = amps.or_else(|| header.take("current", &["m_amps"], "mA"))?;
    header.take("temperature", &["temp_1", "temperature"], "°C");
    let state = header.find(&["state", "md"]);
    let clock = Clock::new(&mut header, elapsed, Some(calendar), lines);
    let assumptions = Vec::from_iter(state.is_none().then(|| "positive current charges: it has no `State`".into()));
    Some(clock.map(|clock| Format {
        assumptions,
        ..header.into_format("Maccor", Nature::OneCell, Maccor { clock, current, state })
    }))
}

struct Maccor {
    clock: Clock,
    current: usize,
    state: Option<usize>,
}

impl Dialect for Maccor {
    fn time(&mut self, cell: &str, cells: &Cells, times: &mut Times) -> Result<Time, String> {
        self.clock.time(cell, cells, times)
    }

    /// Some exports give the current no sign, and leave that to the state.
    fn value(&self, cells: &Cells, column: usize) -> Result<f64, String> {
        let discharges = self.state.is_some_and(|state| cells.get(state).eq_ignore_ascii_case("D"));
        cells.number(column).map(|value| if column == self.current && discharges { -value.abs() } else { value })
    }
}
