//! Times and numbers as people write them. What could mean two things is refused.

use std::borrow::Cow;

use driftline_operators::time::{MILLISECOND, SECOND, Time};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

/// Spellings in which day and month cannot be confused.
const DATES: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%Y年%m月%d日",
];
/// Spellings that only the user can choose between. `/` also stands for `.` and `-`.
const DOUBTFUL_DATES: [&str; 8] =
    ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d/%b/%y", "%y/%b/%d", "%d/%b/%Y"];
const CLOCKS: [&str; 6] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ".%H.%M.%S", ""];
const RARE_CLOCKS: [&str; 5] = ["T%H:%M:%S%.f", ", %H:%M:%S%.f", ", %I:%M:%S %p", " %I:%M:%S%.f %p", " %H.%M"];
const ZONES: [&str; 6] = ["", "Z", "%:z", "%z", " %:z", " %z"];
const PACKED_TIMES: [&str; 4] = ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d %H:%M"];
const MISSING: [&str; 11] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "--", "–", "—"];
/// What spreadsheets, loggers and plant historians write where they have no value.
const STATUSES: [&str; 18] = [
    "#value!",
    "#div/0!",
    "#ref!",
    "#num!",
    "#null!",
    "#name?",
    "bad",
    "bad input",
    "calc failed",
    "comm fail",
    "err",
    "error",
    "i/o timeout",
    "missing",
    "no data",
    "not connect",
    "scan off",
    "shutdown",
];

pub struct Times {
    zone: Option<TimeZone>,
    format: Option<String>,
    /// The spelling that worked last.
    learnt: String,
    /// The last hint, and the shape of the time that it was for. A hint takes long to find.
    hinted: (String, String),
    pub assumed_utc: bool,
}

impl Times {
    pub fn new(zone: Option<TimeZone>, format: Option<String>) -> Self {
        Self { zone, format, learnt: String::new(), hinted: Default::default(), assumed_utc: false }
    }

    pub fn parse(&mut self, cell: &str) -> Result<Time, String> {
        let unreadable = |format: &str| format!("the time {cell:?} does not fit --time-format {format:?}");
        match self.format.as_deref() {
            Some(format @ ("unix" | "unix-ms")) => {
                let unit = if format == "unix" { SECOND } else { MILLISECOND };
                return number(cell, true).and_then(|count| span(count, unit)).map_err(|_| unreadable(format));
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
        let in_utc = [" UTC", " GMT", "Z"].iter().find_map(|zone| cell.strip_suffix(zone));
        let is_bare = cell.len() > 8 && cell.parse::<f64>().is_ok();
        match if is_bare { None } else { self.civil(in_utc.unwrap_or(cell)) } {
            Some(civil) => self.place(civil, in_utc.map(|_| TimeZone::UTC)),
            None if cell.is_empty() => Err("it has no time".into()),
            None => match narrow(cell) {
                Cow::Owned(narrowed) => self.parse(&narrowed),
                Cow::Borrowed(_) => Err(format!("cannot read the time {cell:?}; {}", self.hint(cell))),
            },
        }
    }

    fn hint(&mut self, cell: &str) -> &str {
        let shape = cell.replace(|letter: char| letter.is_ascii_digit(), "0");
        if self.hinted.0 != shape {
            self.hinted = (shape, hint(cell));
        }
        &self.hinted.1
    }

    fn civil(&mut self, text: &str) -> Option<DateTime> {
        let read = |format: &str| read_civil(format, text);
        let known = if self.learnt.is_empty() { None } else { read(&self.learnt) };
        known.or_else(|| text.parse().ok()).or_else(|| {
            let mut formats = DATES.iter().flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
            let (civil, format) = formats.find_map(|format| Some((read(&format)?, format)))?;
            self.learnt = format;
            Some(civil)
        })
    }

    pub fn place(&mut self, civil: DateTime, stated: Option<TimeZone>) -> Result<Time, String> {
        let zone = stated.or_else(|| self.zone.clone());
        self.assumed_utc |= zone.is_none();
        let instant = zone.unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(civil).unambiguous();
        instant
            .map(|instant| instant.as_microsecond())
            .map_err(|_| format!("{civil} is skipped or repeated by a clock change; give times with their offset"))
    }
}

pub fn read_civil(format: &str, text: &str) -> Option<DateTime> {
    // `%Y` would take the 01 of 01/02/03 for a year.
    DateTime::strptime(format, text).ok().filter(|civil| civil.year() >= 1000)
}

/// The patterns that fit a time whose day and month could be confused.
pub fn doubtful_formats(cell: &str) -> Vec<String> {
    let Some(mark) = cell.matches(['/', '.', '-']).next() else { return Vec::new() };
    let fitting = |date: &str| {
        let clocks = CLOCKS.iter().chain(&RARE_CLOCKS);
        let date = date.replace('/', mark);
        let mut formats = clocks.flat_map(|clock| ZONES.map(|zone| format!("{date}{clock}{zone}")));
        formats.find(|format| read_civil(format, cell).is_some())
    };
    DOUBTFUL_DATES.into_iter().filter_map(fitting).collect()
}

pub fn choice_of(formats: &[String]) -> String {
    format!("give {}", Vec::from_iter(formats.iter().map(|format| format!("--time-format '{format}'"))).join(" or "))
}

/// What to do about a time that cannot be read.
fn hint(cell: &str) -> String {
    let mut formats = doubtful_formats(cell);
    if !formats.is_empty() {
        return format!("day and month are never guessed, so {}", choice_of(&formats));
    }
    let fits = |format: &&str| read_civil(format, cell).is_some_and(|civil| civil.strftime(format).to_string() == cell);
    formats.extend(PACKED_TIMES.into_iter().filter(fits).map(String::from));
    match cell.parse::<f64>() {
        Ok(count) if count.abs() < 1e8 => {
            return "for seconds give --time-format unix, and for a spreadsheet's days save the column as dates".into();
        }
        Ok(count) if count.abs() < 1e11 => formats.push("unix".into()),
        Ok(count) if count.abs() < 1e13 => formats.push("unix-ms".into()),
        _ => {}
    }
    if formats.is_empty() {
        return "give its --time-format, such as '%d/%m/%Y %H:%M', or another --column timestamp=HEADING".into();
    }
    choice_of(&formats)
}

/// So many of a unit of time.
pub fn span(count: f64, unit: Time) -> Result<Time, String> {
    match count * unit as f64 {
        span if span.abs() < 1e11 * SECOND as f64 => Ok(span.round() as Time),
        span if span.is_nan() => Err("it has no time".into()),
        _ => Err(format!("{count:e} is too large for a time")),
    }
}

/// From a year, a month, a day, and as many of hour, minute and second as there are.
pub fn utc<'a>(parts: impl IntoIterator<Item = &'a str> + Clone) -> Result<Time, String> {
    let read = || {
        let mut rest = parts.clone().into_iter();
        let year = rest.next()?.parse().ok().filter(|year| *year >= 1000)?;
        let mut next = || rest.next().map_or(Some(0), |part| part.parse::<i8>().ok());
        let civil = DateTime::new(year, next()?, next()?, next()?, next()?, next()?, 0).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(civil).ok()
    };
    let unreadable = || format!("cannot read the time {:?}", Vec::from_iter(parts.clone()).join(" "));
    read().map(|instant| instant.as_microsecond()).ok_or_else(unreadable)
}

/// With ASCII in place of the full-width forms that East Asian keyboards type.
pub fn narrow(text: &str) -> Cow<'_, str> {
    let narrowed = |letter: char| match letter {
        '！'..='～' => char::from_u32(u32::from(letter) - 0xfee0),
        _ => None,
    };
    if text.chars().all(|letter| narrowed(letter).is_none()) {
        return text.into();
    }
    text.chars().map(|letter| narrowed(letter).unwrap_or(letter)).collect()
}

pub fn is_status(cell: &str) -> bool {
    STATUSES.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// NaN for a missing value.
pub fn number(cell: &str, decimal_comma: bool) -> Result<f64, String> {
    let finite = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    if let Some(number) = finite(cell) {
        return Ok(number);
    }
    if MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)) || is_status(cell) {
        return Ok(f64::NAN);
    }
    if let Some(flag) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(flag as f64);
    }
    let mut text = narrow(cell).replace('\u{2212}', "-");
    let in_brackets = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if let Some(size) = in_brackets.or(text.strip_suffix('-')) {
        text = format!("-{}", size.trim());
    }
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
    finite(&plain).ok_or_else(|| format!("{cell:?} is not a number; leave it empty if the value is missing"))
}

/// Such as `1.143`, which is seldom a little over one where commas mark decimals.
pub fn may_have_thousands_point(cell: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|digit| digit.is_ascii_digit());
    let size = cell.trim_matches(['-', '\u{2212}', '(', ')']);
    let groups = size.split_once('.').filter(|(high, low)| is_digits(high) && is_digits(low));
    groups.is_some_and(|(high, low)| (1..=3).contains(&high.len()) && !high.starts_with('0') && low.len() == 3)
}

/// What to multiply by to get from one unit to the other. A channel that has no unit takes any.
pub fn scale(from: &str, to: &str) -> Option<f64> {
    const UNITS: [(&[&str], &str, f64); 19] = [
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
        (&["mv"], "V", 0.001),
        (&["ma"], "A", 0.001),
        (&["c", "degc", "deg c", "celsius", "℃"], "°C", 1.0),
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
            "２０１７年3月4日 15:06",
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
            ("(1.5)", Some(-1.5)),
            ("1,013.2-", Some(-1013.2)),
            ("－１２．５", Some(-12.5)),
            ("(-1)", None),
            ("-1-", None),
            ("()", None),
        ];
        for (cell, expected) in cases {
            assert_eq!(number(cell, false).ok(), expected, "{cell}");
        }
        assert_eq!(number("1,234", true), Ok(1.234));
        assert!(["N/A", "#N/A", "#DIV/0!", "Bad"].iter().all(|cell| number(cell, false).unwrap().is_nan()));
    }

    #[test]
    fn a_hint_gives_each_format_that_fits() {
        let cases: [(&str, &[&str]); 7] = [
            ("04/03/2017 15:06", &["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"]),
            ("25.03.2017 15:06:00", &["%d.%m.%Y %H:%M:%S%.f"]),
            ("3/25/2017 3:06 PM", &["%m/%d/%Y %I:%M %p"]),
            ("25-03-2017 15:06+01:00", &["%d-%m-%Y %H:%M%:z"]),
            ("1488639960.5", &["unix"]),
            ("1488639960000", &["unix-ms"]),
            ("20170304150600", &["%Y%m%d%H%M%S"]),
        ];
        for (cell, formats) in cases {
            let problem = Times::new(None, None).parse(cell).unwrap_err();
            assert_eq!(Vec::from_iter(problem.split('\'').skip(1).step_by(2)), formats, "{problem}");
            assert!(formats.iter().all(|format| Times::new(None, Some(format.to_string())).parse(cell).is_ok()));
        }
    }
}
