//! Times and numbers as people write them. What could mean two things is refused.

use driftline_operators::time::{MILLISECOND, SECOND, Time};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

/// Spellings in which day and month cannot be confused.
const DATES: [&str; 9] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"];
const CLOCKS: [&str; 6] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ".%H.%M.%S", ""];
const MISSING: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];

pub struct Times {
    zone: Option<TimeZone>,
    format: Option<String>,
    /// The spelling that worked last.
    learnt: String,
    pub assumed_utc: bool,
}

impl Times {
    pub fn new(zone: Option<TimeZone>, format: Option<String>) -> Self {
        Self { zone, format, learnt: String::new(), assumed_utc: false }
    }

    pub fn parse(&mut self, cell: &str) -> Result<Time, String> {
        let unreadable = |format: &str| format!("the time {cell:?} does not fit --time-format {format:?}");
        match self.format.as_deref() {
            Some(format @ ("unix" | "unix-ms")) => {
                let unit = if format == "unix" { SECOND } else { MILLISECOND };
                let time = number(cell, true).ok().map(|count| count * unit as f64);
                let time = time.filter(|time| time.abs() < 1e11 * SECOND as f64);
                return time.map(|time| time.round() as Time).ok_or_else(|| unreadable(format));
            }
            Some(format) => {
                let parts = strtime::parse(format, cell).map_err(|_| unreadable(format))?;
                if parts.year().is_some_and(|year| year < 100) {
                    return Err(format!("the year in {cell:?} has two digits; write it as %y in --time-format"));
                }
                return match parts.to_timestamp() {
                    Ok(instant) => Ok(instant.as_microsecond()),
                    Err(_) => self.place(parts.to_datetime().map_err(|_| unreadable(format))?, None),
                };
            }
            None => {}
        }
        // A failed parse is slow, so only what ends in a zone is tried as one.
        let zoned = cell.get(10..).is_some_and(|clock| clock.contains(['Z', 'z', '+', '-']));
        if zoned && let Ok(instant) = cell.parse::<jiff::Timestamp>() {
            return Ok(instant.as_microsecond());
        }
        if cell.len() > 8 && cell.parse::<f64>().is_ok() {
            return Err(format!(
                "the time {cell:?} is a bare number; give --time-format unix or unix-ms, or another --column timestamp=HEADING"
            ));
        }
        let in_utc = [" UTC", " GMT", "Z"].iter().find_map(|zone| cell.strip_suffix(zone));
        let civil = self.civil(in_utc.unwrap_or(cell)).ok_or_else(|| {
            format!("cannot read the time {cell:?}; day and month are never guessed, so give --time-format, such as '%d/%m/%Y %H:%M' or unix")
        })?;
        self.place(civil, in_utc.map(|_| TimeZone::UTC))
    }

    fn civil(&mut self, text: &str) -> Option<DateTime> {
        // `%Y` would take the 01 of 01/02/03 for a year.
        let read = |format: &str| DateTime::strptime(format, text).ok().filter(|civil| civil.year() >= 1000);
        let known = if self.learnt.is_empty() { None } else { read(&self.learnt) };
        known.or_else(|| text.parse().ok()).or_else(|| {
            let mut formats = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
            let (civil, format) = formats.find_map(|format| Some((read(&format)?, format)))?;
            self.learnt = format;
            Some(civil)
        })
    }

    fn place(&mut self, civil: DateTime, stated: Option<TimeZone>) -> Result<Time, String> {
        let zone = stated.or_else(|| self.zone.clone());
        self.assumed_utc |= zone.is_none();
        let instant = zone.unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(civil).unambiguous();
        instant
            .map(|instant| instant.as_microsecond())
            .map_err(|_| format!("{civil} is skipped or repeated by a clock change; give times with their offset"))
    }
}

/// NaN for a missing value.
pub fn number(cell: &str, decimal_comma: bool) -> Result<f64, String> {
    let finite = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    if let Some(number) = finite(cell) {
        return Ok(number);
    }
    if MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(f64::NAN);
    }
    if let Some(flag) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(flag as f64);
    }
    let mut text = cell.replace('\u{2212}', "-");
    if text.split(char::is_whitespace).skip(1).all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3) {
        text.retain(|letter| !letter.is_whitespace());
    }
    let plain = match (text.rfind(','), text.rfind('.')) {
        (Some(comma), Some(point)) if comma < point => text.replace(',', ""),
        (Some(_), Some(_)) => text.replace('.', "").replace(',', "."),
        (Some(comma), None)
            if !decimal_comma && text.len() - comma == 4 && !text.trim_start_matches('-').starts_with("0,") =>
        {
            return Err(format!(
                "the comma in {cell:?} could mark decimals or thousands; for decimals give --decimal-comma, and for thousands save the numbers without it"
            ));
        }
        _ => text.replace(',', "."),
    };
    finite(&plain).ok_or_else(|| format!("{cell:?} is not a number; leave the cell empty if the value is missing"))
}

/// For a file that marks its decimals with commas, where `1.143` is seldom a little over one.
pub fn refuse_thousands_point(cell: &str) -> Result<(), String> {
    let is_digits = |text: &str| text.bytes().all(|digit| digit.is_ascii_digit());
    let groups = cell.trim_start_matches('-').split_once('.').filter(|(high, low)| is_digits(high) && is_digits(low));
    if groups.is_some_and(|(high, low)| (1..=3).contains(&high.len()) && !high.starts_with('0') && low.len() == 3) {
        return Err(format!("the point in {cell:?} could mark decimals or thousands; save numbers without it"));
    }
    Ok(())
}

/// What to multiply by to get from one unit to the other. A channel that has no unit takes any.
pub fn scale(from: &str, to: &str) -> Option<f64> {
    const UNITS: [(&[&str], &str, f64); 16] = [
        (&["meters", "metres", "meter", "metre"], "m", 1.0),
        (&["cm", "centimeters", "centimetres"], "m", 0.01),
        (&["mm", "millimeters", "millimetres"], "m", 0.001),
        (&["ft", "feet"], "m", 0.3048),
        (&["kn", "kt", "kts", "knots"], "m/s", 1852.0 / 3600.0),
        (&["km/h"], "m/s", 1.0 / 3.6),
        (&["ft/min", "fpm"], "m/s", 0.3048 / 60.0),
        (&["mph"], "m/s", 0.44704),
        (&["mb", "mbar"], "hPa", 1.0),
        (&["pa"], "hPa", 0.01),
        (&["kpa"], "hPa", 10.0),
        (&["deg", "°"], "degrees", 1.0),
        (&["sec", "seconds"], "s", 1.0),
        (&["mah"], "Ah", 0.001),
        (&["m3/s"], "m³/s", 1.0),
        (&["cfs", "ft3/s"], "m³/s", 0.3048 * 0.3048 * 0.3048),
    ];
    let known =
        UNITS.iter().find(|(names, unit, _)| *unit == to && names.iter().any(|name| from.eq_ignore_ascii_case(name)));
    (to.is_empty() || from.eq_ignore_ascii_case(to)).then_some(1.0).or(known.map(|unit| unit.2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let spellings = [
            "2017-03-04T15:06:00Z",
            "2017-03-04 17:06+02:00",
            "2017-03-04 15:06",
            "2017/3/4 15:06:00 UTC",
            "4 Mar 2017 15:06",
            "2017.03.04.15.06.00",
            "March 4, 2017 3:06 PM",
        ];
        let mut times = Times::new(None, None);
        for spelling in spellings {
            assert_eq!(times.parse(spelling), Ok(1_488_639_960 * SECOND), "{spelling}");
        }
        assert_eq!(
            Times::new(None, Some("%d/%m/%Y %H:%M".into())).parse("04/03/2017 15:06"),
            Ok(1_488_639_960 * SECOND)
        );
    }

    #[test]
    fn ambiguous_times_are_refused() {
        let mut times = Times::new(Some(TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap()), None);
        for spelling in ["04/03/2017 15:06", "01/02/03 15:06", "1488639960", "2017-11-05 01:30", "2017-03-12 02:30"] {
            assert!(times.parse(spelling).is_err(), "{spelling}");
        }
    }

    #[test]
    fn numbers_are_read_or_refused() {
        let cases = [
            ("1,5", Some(1.5)),
            ("0,123", Some(0.123)),
            ("1,013.2", Some(1013.2)),
            ("1.013,2", Some(1013.2)),
            ("\u{2212}2", Some(-2.0)),
            ("1 013.2", Some(1013.2)),
            ("1 2", None),
            ("1,234", None),
            ("True", Some(1.0)),
            ("inf", None),
            ("1 m", None),
        ];
        for (cell, expected) in cases {
            assert_eq!(number(cell, false).ok(), expected, "{cell}");
        }
        assert_eq!(number("1,234", true), Ok(1.234));
        assert!(number("N/A", false).unwrap().is_nan());
    }
}
