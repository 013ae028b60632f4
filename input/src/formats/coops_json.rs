//! NOAA CO-OPS as JSON. A reply does not name its product, so that is told from the keys of its entries.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::coops::NAME;
use super::{Dialect, Format, Nature};
use crate::documents::{Document, Listing, Refusal, parse_entry};
use crate::split::Cells;

/// Temperatures and humidity have the same keys as pressure, but no such values.
const PRESSURES: std::ops::Range<f64> = 800.0..1100.0;

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    t: &'a RawValue,
    v: Option<&'a RawValue>,
    /// A level's scatter, or the wind's speed.
    s: Option<&'a RawValue>,
    d: Option<&'a RawValue>,
}

#[derive(Clone, Copy)]
enum Product {
    Level,
    Wind,
    Pressure,
}

impl Product {
    fn of(entries: &[&RawValue]) -> Option<Self> {
        let parsed = || entries.iter().filter_map(|entry| serde_json::from_str::<Value>(entry.get()).ok());
        let Some(first) = parsed().find(|entry| ["v", "d"].iter().any(|key| entry.get(key).is_some())) else {
            return entries.is_empty().then_some(Self::Level);
        };
        let has = |key: &str| first.get(key).is_some();
        let value = |entry: Value| entry["v"].as_f64().or_else(|| entry["v"].as_str()?.trim().parse().ok());
        match () {
            // Currents, and high and low waters.
            () if has("b") || has("ty") => None,
            () if has("d") => Some(Self::Wind),
            () if has("s") || has("q") => Some(Self::Level),
            () => match parsed().find_map(value) {
                Some(value) if PRESSURES.contains(&value) => Some(Self::Pressure),
                // Levels by the minute have no flags.
                _ if !has("f") => Some(Self::Level),
                value => value.is_none().then_some(Self::Pressure),
            },
        }
    }
}

pub fn of_document<'a>(document: &Document<'a>) -> Option<Result<Listing<'a>, Refusal>> {
    let unwanted = |what| Some(Err(Refusal::Complaint(format!("it is from {NAME}, but holds {what}"))));
    if document.get::<Vec<Entry>>("predictions").is_some() {
        return unwanted("predictions, not observations");
    }
    let station = match &document.get::<Value>("metadata")?["id"] {
        Value::String(id) => id.trim().to_owned(),
        Value::Number(id) => id.to_string(),
        _ => return None,
    };
    let entries: Vec<&RawValue> = document.get("data")?;
    let Some(product) = Product::of(&entries) else { return unwanted("no water_level, wind or air_pressure") };
    let (nature, headings): (_, &[&str]) = match product {
        Product::Level => (Nature::Plain, &["timestamp", "level"]),
        Product::Wind => (Nature::Weather, &["timestamp", "wind_speed", "wind_direction (degrees)"]),
        Product::Pressure => (Nature::Weather, &["timestamp", "pressure (mb)"]),
    };
    let format = Format { station: Some(station), ..Format::new(NAME, nature, headings, product) };
    Some(Ok(Listing { format, key: "data", entries }))
}

impl Dialect for Product {
    fn split(&mut self, line: &[u8], cells: &mut Cells) -> Result<(), String> {
        let Entry { t, v, s, d } = parse_entry(line)?;
        cells.clear();
        cells.push_json(Some(t));
        match self {
            Self::Wind => [s, d].into_iter().for_each(|value| cells.push_json(value)),
            _ => cells.push_json(v),
        }
        Ok(())
    }
}
