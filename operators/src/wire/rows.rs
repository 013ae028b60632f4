//! Turns the fields that a decoder finds into readings.

use std::fmt::Write;

use driftline_client::{FormatError, Readings};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::malformed;
use super::mapping::{Layout, NEEDS_UNIT, NEEDS_ZONE, Sentinel, Target, TimeUnit};
use crate::time::Time;

/// A binary reading can take two bytes, and grows to eight for each channel.
pub const MOST_READINGS: usize = 32_768;

/// A field's value.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Integer(i128),
    Fraction(f64),
    Flag(bool),
    /// A string, or a JSON number as it was written.
    Text(&'a str),
    /// Since 1970.
    Instant(i128, TimeUnit),
    LocalTime(i128, TimeUnit),
}

pub struct Rows<'a> {
    pub layout: &'a Layout,
    readings: &'a mut Readings,
    stream: &'a mut String,
    /// Of the reading that has begun: its time, and where its values start.
    time: Option<Time>,
    start: usize,
}

impl<'a> Rows<'a> {
    pub fn new(layout: &'a Layout, readings: &'a mut Readings, stream: &'a mut String) -> Self {
        readings.times.clear();
        readings.values.clear();
        stream.clear();
        Self { layout, readings, stream, time: None, start: 0 }
    }

    pub fn count(&self) -> usize {
        self.readings.times.len()
    }

    #[inline]
    pub fn begin(&mut self) -> Result<(), FormatError> {
        if self.count() == MOST_READINGS {
            return Err(FormatError::TooLarge(format!("it has over {MOST_READINGS} readings; send fewer at once")));
        }
        (self.time, self.start) = (None, self.readings.values.len());
        self.readings.values.resize(self.start + self.layout.width, f64::NAN);
        Ok(())
    }

    #[inline]
    pub fn end(&mut self) -> Result<(), FormatError> {
        let Some(time) = self.time else { return self.refuse(Target::Time, "is missing") };
        self.readings.times.push(time);
        Ok(())
    }

    #[cold]
    pub fn refuse(&self, target: Target, problem: &str) -> Result<(), FormatError> {
        let path = self.layout.path(target);
        match &self.layout.mapping.readings {
            Some(array) if target != Target::Stream => {
                malformed(format!("`{array}[{}].{path}` {problem}", self.count()))
            }
            _ => malformed(format!("`{path}` {problem}")),
        }
    }

    pub fn put_text(&mut self, target: Target, bytes: &[u8]) -> Result<(), FormatError> {
        match str::from_utf8(bytes) {
            Ok(text) => self.put(target, Scalar::Text(text)),
            Err(_) => self.refuse(target, "is not UTF-8"),
        }
    }

    #[inline]
    pub fn put(&mut self, target: Target, scalar: Scalar) -> Result<(), FormatError> {
        let outcome = match target {
            Target::Stream => self.put_stream(scalar),
            Target::Time => self.time_of(scalar).map(|time| self.time = Some(time)),
            Target::Column(column) => self.put_value(column, scalar),
        };
        outcome.or_else(|problem| self.refuse(target, problem))
    }

    fn put_stream(&mut self, scalar: Scalar) -> Result<(), &'static str> {
        self.stream.clear();
        match scalar {
            Scalar::Text(text) => self.stream.push_str(text),
            Scalar::Integer(number) => write!(self.stream, "{number}").expect("writing to memory"),
            _ => return Err("is neither a string nor an integer"),
        }
        Ok(())
    }

    #[inline]
    fn put_value(&mut self, column: usize, scalar: Scalar) -> Result<(), &'static str> {
        let column = &self.layout.columns[column];
        let missing = || column.source.missing.iter();
        let number = match scalar {
            Scalar::Fraction(number) => number,
            Scalar::Integer(number) => number as f64,
            Scalar::Flag(flag) => flag.into(),
            Scalar::Text("") => f64::NAN,
            Scalar::Text(text) if missing().any(|it| matches!(it, Sentinel::Text(word) if word == text)) => f64::NAN,
            Scalar::Text(text) => text.parse().map_err(|_| "is not a number; list such values in `missing`")?,
            _ => return Err("is not a number"),
        };
        // The field may be of single precision.
        let is_missing =
            missing().any(|it| matches!(*it, Sentinel::Number(it) if number == it || number == f64::from(it as f32)));
        let value = number * column.source.scale + column.source.offset;
        self.readings.values[self.start + column.position] =
            if is_missing || !value.is_finite() { f64::NAN } else { value };
        Ok(())
    }

    #[inline]
    fn time_of(&self, scalar: Scalar) -> Result<Time, &'static str> {
        let mapping = &self.layout.mapping;
        let (unit, offset) = (mapping.time_unit.ok_or(NEEDS_UNIT), mapping.utc_offset.ok_or(NEEDS_ZONE));
        let time = match scalar {
            Scalar::Instant(count, unit) => microseconds(count, unit),
            Scalar::LocalTime(count, unit) => microseconds(count, unit) - i128::from(offset?),
            Scalar::Integer(count) => microseconds(count, unit?),
            Scalar::Fraction(count) if count.is_finite() => {
                (count * (microseconds(1000, unit?) as f64 / 1000.0)).round() as i128
            }
            Scalar::Text(text) => return self.time_in(text),
            _ => return Err("is not a time"),
        };
        let time = i64::try_from(time).ok().filter(|time| Timestamp::from_microsecond(*time).is_ok());
        time.ok_or("is outside the years -9999 to 9999; see `time_unit`")
    }

    fn time_in(&self, text: &str) -> Result<Time, &'static str> {
        const UNREADABLE: &str = "is not a time such as \"2012-10-30T01:24:00Z\"";
        // A failed parse is slow, so the form is told first: only a date has a dash after its year.
        if text.as_bytes().get(4) != Some(&b'-') {
            let whole = text.parse::<i64>().map(|count| Scalar::Integer(count.into()));
            return self.time_of(whole.or_else(|_| text.parse().map(Scalar::Fraction)).map_err(|_| UNREADABLE)?);
        }
        if text.bytes().skip(10).any(|letter| matches!(letter, b'Z' | b'z' | b'+' | b'-')) {
            return text.parse::<Timestamp>().map(|instant| instant.as_microsecond()).map_err(|_| UNREADABLE);
        }
        let as_if_utc = text.parse::<DateTime>().and_then(|civil| Offset::UTC.to_timestamp(civil));
        self.time_of(Scalar::LocalTime(as_if_utc.map_err(|_| UNREADABLE)?.as_microsecond().into(), TimeUnit::Us))
    }
}

fn microseconds(count: i128, unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::S => count * 1_000_000,
        TimeUnit::Ms => count * 1000,
        TimeUnit::Us => count,
        TimeUnit::Ns => count / 1000,
    }
}
