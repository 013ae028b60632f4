//! Reads the JSON objects and bare numbers that devices send, under the same options as a table.

use anyhow::Result;
use driftline_operators::domain::Channel;
use driftline_operators::time::{SECOND, Time};
use serde_json::Value;

use super::cells::{Times, number, scale};
use super::{TableOptions, usage};

const TIME_KEYS: [&str; 6] = ["timestamp", "time_stamp", "date_time", "datetime", "time", "ts"];
/// In seconds since 1970: from 2001 to 2096. No count is within it in two units.
const PLAUSIBLE: std::ops::Range<f64> = 1e9..4e9;

pub struct Fields {
    /// For each channel, its key and what to multiply by.
    channels: Vec<(String, f64)>,
    options: TableOptions,
    times: Times,
}

/// A key in any case, or a path such as `ENERGY.Power`.
fn find<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let member = |key: &str| {
        let alike = || object.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
        object.get(key).or_else(|| Some(alike()?.1))
    };
    member(key).or_else(|| key.split_once('.').and_then(|(outer, rest)| find(member(outer)?, rest)))
}

impl Fields {
    pub fn new(channels: &[Channel], options: &TableOptions) -> Result<Self> {
        options.check_names(channels)?;
        let place = |channel: &Channel| {
            let unit = TableOptions::lookup(&options.units, channel.name).unwrap_or(channel.unit);
            let factor = scale(unit, channel.unit)
                .ok_or_else(|| usage(format!("cannot turn {unit:?} into {}", channel.unit), "see --unit"))?;
            Ok((TableOptions::lookup(&options.columns, channel.name).unwrap_or(channel.name).into(), factor))
        };
        let times = Times::new(options.time_zone.clone(), options.time_format.clone());
        Ok(Self { channels: channels.iter().map(place).collect::<Result<_>>()?, options: options.clone(), times })
    }

    /// The channel that a device calls by this name.
    pub fn channel(&self, key: &str) -> Option<usize> {
        let keys = || self.channels.iter().map(|(key, _)| key);
        keys().position(|own| own == key).or_else(|| keys().position(|own| own.eq_ignore_ascii_case(key)))
    }

    /// In the channel's unit. NaN is a missing value.
    pub fn value(&self, channel: usize, value: &Value) -> Result<f64, String> {
        let (key, factor) = &self.channels[channel];
        let value = match value {
            Value::Null => Ok(f64::NAN),
            Value::Bool(flag) => Ok(f64::from(*flag)),
            Value::String(text) => number(text.trim(), self.options.decimal_comma),
            other => other.as_f64().ok_or_else(|| "it is not a number".into()),
        };
        match value.map(|value| value * factor) {
            Ok(value) if value.is_infinite() => Err(format!("`{key}`: too large")),
            value => value.map_err(|problem| format!("`{key}`: {problem}")),
        }
    }

    /// One for each channel.
    pub fn values(&self, object: &Value) -> Result<Vec<f64>, String> {
        let found = Vec::from_iter(self.channels.iter().map(|(key, _)| find(object, key)));
        if found.iter().all(Option::is_none) {
            let keys = Vec::from_iter(self.channels.iter().map(|(key, _)| key.as_str())).join(", ");
            return Err(format!("name its keys with --column CHANNEL=KEY, as it has none of: {keys}"));
        }
        found
            .into_iter()
            .enumerate()
            .map(|(channel, value)| self.value(channel, value.unwrap_or(&Value::Null)))
            .collect()
    }

    /// The object's own, or else that of `--stream`.
    pub fn stream(&self, object: &Value) -> Result<Option<String>, String> {
        let chosen = TableOptions::lookup(&self.options.columns, "stream");
        match (find(object, chosen.unwrap_or("stream")), chosen) {
            (Some(Value::String(name)), _) => Ok(Some(name.clone())),
            (Some(Value::Number(name)), _) => Ok(Some(name.to_string())),
            (None, Some(key)) if self.options.stream.is_none() => Err(format!("it has no `{key}` to name its stream")),
            (None, _) => Ok(self.options.stream.clone()),
            (Some(_), _) => Err("its stream's name is neither text nor a number".into()),
        }
    }

    /// `None` if it states none, or if `--column timestamp=` says not to look.
    pub fn time(&mut self, object: &Value) -> Result<Option<Time>, String> {
        let found = match TableOptions::lookup(&self.options.columns, "timestamp") {
            Some("") => None,
            Some(key) => Some(find(object, key).ok_or_else(|| format!("it has no `{key}` to give its time"))?),
            None => TIME_KEYS.iter().find_map(|key| find(object, key)),
        };
        let Some(found) = found else { return Ok(None) };
        let text = found.as_str().map_or_else(|| found.to_string(), String::from);
        let Some(count) = text.parse::<f64>().ok().filter(|_| self.options.time_format.is_none()) else {
            return self.times.parse(&text).map(Some);
        };
        let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| PLAUSIBLE.contains(&(count / unit)));
        let per_second = per_second.ok_or_else(|| {
            format!("the time {text} is no recent Unix time; give --time-format, or --column timestamp= to ignore it")
        })?;
        Ok(Some((count * (SECOND as f64 / per_second)).round() as Time))
    }

    /// Whether any time so far has stated no zone, with none given.
    pub fn has_assumed_utc(&self) -> bool {
        self.times.assumed_utc
    }
}
