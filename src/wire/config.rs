//! The table `[pipelines.NAME.value]`.

use std::collections::BTreeMap;
use std::path::{Path as FilePath, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use driftline_operators::domain::Channel;
use driftline_operators::model::sha256_hex;
use driftline_operators::wire::{Encoding, Mapping, Path, Schema, Sentinel, Source, TimeUnit, Wire};
use serde::Deserialize;

use super::Recorded;
use super::schema_registry::RegistryConfig;
use crate::config::read_text;
use crate::failure::usage;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ValueConfig {
    encoding: Encoding,
    stream: Option<Path>,
    readings: Option<Path>,
    time: Option<Path>,
    time_unit: Option<TimeUnit>,
    time_zone: Option<String>,
    #[serde(default)]
    channels: BTreeMap<String, ChannelConfig>,
    /// By id.
    #[serde(default)]
    schemas: BTreeMap<String, SchemaFiles>,
    pub(super) registry: Option<RegistryConfig>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a path, or a table of `field` and any of `unit`, `scale`, `offset` and `missing`")]
enum ChannelConfig {
    Plain(Path),
    Converted {
        field: Path,
        unit: Option<String>,
        scale: Option<f64>,
        offset: Option<f64>,
        #[serde(default)]
        missing: Vec<Sentinel>,
    },
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a file's path, or a list of that and those that it refers to")]
enum SchemaFiles {
    One(PathBuf),
    WithReferences(Vec<PathBuf>),
}

impl ValueConfig {
    pub fn resolve_paths(&mut self, folder: &FilePath) {
        for files in self.schemas.values_mut() {
            *files = SchemaFiles::WithReferences(files.paths().iter().map(|path| folder.join(path)).collect());
        }
        self.registry.iter_mut().for_each(|registry| registry.resolve_paths(folder));
    }

    /// Checks it all, and gives each schema's file to `add`, which gives its hash.
    pub fn record(
        &self,
        pipeline: &str,
        channels: &[Channel],
        mut add: impl FnMut(Bytes) -> String,
    ) -> Result<Recorded> {
        let wrong =
            |problem: String| usage(format!("`pipelines.{pipeline}.value`: {problem}"), "see docs/encodings.md");
        let mapping = self.mapping(channels).map_err(wrong)?;
        let schemas = self.read_schemas().map_err(wrong)?;
        let wire = Wire::new(&mapping, channels, &schemas).map_err(wrong)?;
        self.check_schemas(&wire, &schemas).map_err(wrong)?;
        let mut configured = BTreeMap::new();
        for (id, schema) in &schemas {
            configured.insert(*id, add(serde_json::to_vec(schema)?.into()));
        }
        let address = self.registry.as_ref().map(RegistryConfig::address).transpose().map_err(wrong)?;
        let registry = address.map(|address| sha256_hex(address.as_str().as_bytes()));
        Ok(Recorded { mapping, configured, fetched: BTreeMap::new(), registry })
    }

    /// Whether the config names the channel's field, so that its absence from a schema is worth a word.
    pub(super) fn lists(&self, channel: &str) -> bool {
        self.channels.contains_key(channel)
    }

    fn mapping(&self, known: &[Channel]) -> Result<Mapping, String> {
        let mut channels = BTreeMap::new();
        for (name, config) in &self.channels {
            let unit = known.iter().find(|channel| channel.name == name).map_or("", |channel| channel.unit);
            channels
                .insert(name.clone(), config.source(unit).map_err(|problem| format!("`channels.{name}`: {problem}"))?);
        }
        if channels.is_empty() {
            channels.extend(known.iter().map(|channel| (channel.name.into(), Path::field(channel.name).into())));
        }
        // A named zone would make results depend on each machine's copy of the zone database.
        let offset = |zone: &str| {
            let midnight = format!("1970-01-01T00:00{}", if zone == "UTC" { "Z" } else { zone });
            let midnight =
                midnight.parse::<jiff::Timestamp>().ok().filter(|_| zone == "UTC" || zone.starts_with(['+', '-']));
            midnight.map(|it| -it.as_microsecond()).ok_or(r#"`time_zone` must be "UTC", or an offset such as "+01:00""#)
        };
        Ok(Mapping {
            encoding: self.encoding,
            stream: self.stream.clone(),
            readings: self.readings.clone(),
            time: self.time.clone().unwrap_or_else(|| Path::field("timestamp")),
            time_unit: self.time_unit,
            utc_offset: self.time_zone.as_deref().map(offset).transpose()?,
            channels,
        })
    }

    fn read_schemas(&self) -> Result<BTreeMap<u32, Schema>, String> {
        let read = |path: &FilePath| read_text(path).map_err(|error| format!("{}: {error}", path.display()));
        let mut schemas = BTreeMap::new();
        for (id, files) in &self.schemas {
            let (Ok(id), [first, others @ ..]) = (id.parse(), files.paths()) else {
                return Err(format!(r#"`schemas.{id}`: give a schema id and its file, as in 1 = "reading.avsc""#));
            };
            // Their names only tell them apart, since types are found by their own.
            let references =
                others.iter().enumerate().map(|(number, path)| Ok((format!("file {}", number + 2), read(path)?)));
            let references = references.collect::<Result<_, String>>()?;
            schemas.insert(id, Schema { encoding: self.encoding, text: read(first)?, references });
        }
        Ok(schemas)
    }

    fn check_schemas(&self, wire: &Wire, schemas: &BTreeMap<u32, Schema>) -> Result<(), String> {
        match (self.encoding == Encoding::Json, schemas.is_empty() && self.registry.is_none()) {
            (true, false) => return Err("JSON is read without schemas; remove `schemas` and `registry`".into()),
            (false, true) => return Err("this encoding needs schemas; add `registry` or `schemas`".into()),
            _ => {}
        }
        if let Some((id, problem)) = schemas.keys().find_map(|id| Some((id, wire.problem(*id)?))) {
            return Err(format!("`schemas.{id}`: {problem}"));
        }
        let is_nowhere = |name: &&String| schemas.keys().all(|id| wire.absent_channels(*id).contains(&name.as_str()));
        match self.channels.keys().find(is_nowhere) {
            Some(name) if self.registry.is_none() && !schemas.is_empty() => {
                Err(format!("`channels.{name}`: no schema has that field"))
            }
            _ => Ok(()),
        }
    }
}

impl ChannelConfig {
    fn source(&self, own_unit: &str) -> Result<Source, String> {
        let (field, unit, scale, offset, missing) = match self.clone() {
            Self::Plain(field) => return Ok(field.into()),
            Self::Converted { field, unit, scale, offset, missing } => (field, unit, scale, offset, missing),
        };
        let factor = unit.map_or(Ok(1.0), |unit| {
            let factor = driftline_input::scale(&unit, own_unit);
            factor.ok_or_else(|| format!("cannot turn {unit:?} into {own_unit}; give `scale` and `offset` instead"))
        })?;
        let (scale, offset) = (scale.unwrap_or(1.0) * factor, offset.unwrap_or(0.0) * factor);
        let is_endless = |sentinel: &Sentinel| matches!(sentinel, Sentinel::Number(number) if !number.is_finite());
        if !scale.is_normal() || !offset.is_finite() || missing.iter().any(is_endless) {
            return Err("its numbers must be finite, and `scale` not zero".into());
        }
        Ok(Source { field, scale, offset, missing })
    }
}

impl SchemaFiles {
    fn paths(&self) -> &[PathBuf] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::WithReferences(paths) => paths,
        }
    }
}
