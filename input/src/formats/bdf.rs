//! The Battery Data Format, with labels such as `Voltage / V` or names such as `voltage_volt`. Positive current charges.

use driftline_operators::time::{SECOND, Time};

use super::cycler::Clock;
use super::{Dialect, Format, Header, Nature};
use crate::cells::{Times, span};
use crate::split::Cells;

const NAME: &str = "the Battery Data Format";
const TEMPERATURES: [&str; 4] = [
    "temperature_t1_celsius",
    "surface_temperature_t1_celsius",
    "temperature_t1_deg_c",
    "surface_temperature_t1_deg_c",
];

pub(super) fn of_header(mut header: Header) -> Option<Format> {
    // Plain tables have `test_time_s` too.
    let label = header.find(&["test_time_s"]).filter(|column| header.cells.get(*column).contains('/'));
    let elapsed = header.find(&["test_time_second"]).or(label)?;
    header.take("voltage", &["voltage_volt", "voltage_v"], "V")?;
    header.take("current", &["current_ampere", "current_a"], "A")?;
    header.take("temperature", &TEMPERATURES, "°C");
    if let Some(column) = header.take("timestamp", &["unix_time_second", "unix_time_s"], "") {
        return Some(header.into_format(NAME, Nature::OneCell, UnixTime(column)));
    }
    header.name(elapsed, "timestamp", "");
    Some(Clock::of_test(elapsed, SECOND, header.options).into_format(header, NAME))
}

struct UnixTime(usize);

impl Dialect for UnixTime {
    fn time(&mut self, _: &str, cells: &Cells, _: &mut Times) -> Result<Time, String> {
        span(cells.number(self.0)?, SECOND)
    }
}
