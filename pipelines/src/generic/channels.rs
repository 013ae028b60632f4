//! The channels that a user declares, and their lasting form.

use std::sync::{Mutex, PoisonError};

use driftline_operators::domain::Channel;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::lanes;

pub const MOST_CHANNELS: usize = 256;
const LONGEST_NAME: usize = 100;

/// Written as its name alone, or as a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Declared {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// What the sensor can read. Anything beyond is a fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

impl Declared {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// From names and units.
    pub fn all(channels: impl IntoIterator<Item = (String, String)>) -> Vec<Self> {
        channels.into_iter().map(|(name, unit)| Self { name, unit, ..Self::default() }).collect()
    }

    pub(super) fn allows(&self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    fn check(&self) -> Result<(), String> {
        let Self { name, unit, min, max } = self;
        let is_plain = |text: &str| text.len() <= LONGEST_NAME && !text.contains(char::is_control);
        if name.trim().is_empty() || name == "timestamp" || !is_plain(name) || !is_plain(unit) {
            return Err(format!(
                "{name:.200?} cannot be a channel: it needs a name other than `timestamp`, and a name or a unit has up to \
                {LONGEST_NAME} bytes and no control characters"
            ));
        }
        if !min.iter().chain(max).all(|limit| limit.is_finite()) || min.zip(*max).is_some_and(|(min, max)| min >= max) {
            return Err(format!("the `min` and `max` of {name:?} must be finite, and `min` the lower"));
        }
        Ok(())
    }
}

impl Serialize for Declared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::named(&self.name) {
            self.name.serialize(serializer)
        } else {
            Self::serialize(self, serializer)
        }
    }
}

// An untagged enum would hide which key of a table is wrong.
impl<'de> Deserialize<'de> for Declared {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrTable;
        impl<'de> Visitor<'de> for NameOrTable {
            type Value = Declared;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a channel's name, or a table with `name`, `unit`, `min` and `max`")
            }

            fn visit_str<E>(self, name: &str) -> Result<Declared, E> {
                Ok(Declared::named(name))
            }

            fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Declared, Map::Error> {
                Declared::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(NameOrTable)
    }
}

/// In order of name.
#[derive(Debug)]
pub struct Table {
    pub declared: &'static [Declared],
    pub channels: Vec<Channel>,
    pub features: Vec<Channel>,
}

impl Table {
    /// Profiles are static, so each list of channels is kept for good, but only once however often it is loaded.
    pub fn intern(declared: &[Declared]) -> Result<&'static Self, String> {
        static KNOWN: Mutex<Vec<&'static Table>> = Mutex::new(Vec::new());

        if !(1..=MOST_CHANNELS).contains(&declared.len()) {
            return Err(format!("there are {} channels, and a pipeline takes 1 to {MOST_CHANNELS}", declared.len()));
        }
        declared.iter().try_for_each(Declared::check)?;
        let mut declared = declared.to_vec();
        declared.sort_by(|left, right| left.name.cmp(&right.name));
        if let Some(pair) = declared.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(format!("two channels are named {:?}", pair[0].name));
        }

        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = known.iter().find(|table| table.declared == declared) {
            return Ok(table);
        }
        let declared: &'static [Declared] = declared.leak();
        let channel = |one: &'static Declared| Channel { name: &one.name, unit: &one.unit, required: false };
        let channels: Vec<_> = declared.iter().map(channel).collect();
        let table = &*Box::leak(Box::new(Self { declared, features: lanes::features(&channels), channels }));
        known.push(table);
        Ok(table)
    }
}
