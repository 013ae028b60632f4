//! Arbin's CSV exports, and Battery Archive's, which keep their headings. Positive current charges.

use anyhow::Result;

use super::cycler::Clock;
use super::{Format, Header};
use crate::lines::Lines;

const TEMPERATURES: [&str; 5] =
    ["cell_temperature", "temperature", "aux_temperature_1", "aux_temperature", "surface_temp"];

pub(super) fn of_header(mut header: Header, lines: &mut Lines) -> Option<Result<Format>> {
    let elapsed = header.find(&["test_time"])?;
    header.find(&["data_point", "step_time", "step_index", "cycle_index"])?;
    header.take("voltage", &["voltage"], "V")?;
    header.take("current", &["current"], "A")?;
    // Its sign for degrees comes in whatever encoding the computer had.
    if let Some(column) = header.take("temperature", &TEMPERATURES, "°C")
        && header.remark(column).is_some_and(|unit| !unit.ends_with(['F', 'K']))
    {
        header.name(column, "temperature", "°C");
    }
    let calendar = header.find(&["date_time", "datetime"]);
    Some(Clock::new(&mut header, elapsed, calendar, lines).map(|clock| clock.into_format(header, "Arbin")))
}
