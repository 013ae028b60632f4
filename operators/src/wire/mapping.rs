//! Where a value holds the stream, the times and the channels, whatever its encoding.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::Channel;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Json,
    Avro,
    Protobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    S,
    Ms,
    Us,
    Ns,
}

/// The names that lead to a field. It is written with dots between them, or as a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Spelling")]
pub struct Path(Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected a path, such as "water.level" or ["water", "level"]"#)]
enum Spelling {
    Dotted(String),
    Listed(Vec<String>),
}

impl From<Spelling> for Path {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Dotted(text) => Self(text.split('.').filter(|name| !name.is_empty()).map(Into::into).collect()),
            Spelling::Listed(names) => Self(names),
        }
    }
}

impl Path {
    /// One name, even if it holds dots.
    pub fn field(name: &str) -> Self {
        Self(vec![name.into()])
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.join("."))
    }
}

/// A value that stands for a missing one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
pub enum Sentinel {
    Number(f64),
    Text(String),
}

/// A channel's value is its field's, times `scale`, plus `offset`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub field: Path,
    pub scale: f64,
    pub offset: f64,
    pub missing: Vec<Sentinel>,
}

impl From<Path> for Source {
    fn from(field: Path) -> Self {
        Self { field, scale: 1.0, offset: 0.0, missing: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub encoding: Encoding,
    /// `None` takes the message's key.
    pub stream: Option<Path>,
    /// An array, in whose elements the paths below begin. `None` makes the value one reading.
    pub readings: Option<Path>,
    pub time: Path,
    /// Of a time that is a bare number.
    pub time_unit: Option<TimeUnit>,
    /// How far ahead of UTC a time is that states no zone.
    pub utc_offset: Option<Time>,
    pub channels: BTreeMap<String, Source>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Stream,
    Time,
    /// An index into the layout's columns.
    Column(usize),
}

/// The mapping's paths, as a tree.
pub enum Node {
    Leaf(Target),
    Fields(Vec<(String, Node)>),
    Readings(Box<Node>),
}

impl Node {
    /// Fails if another path leads to the same field, or through it.
    fn insert(&mut self, path: &[String], node: Node) -> Result<(), ()> {
        let Self::Fields(fields) = self else { return Err(()) };
        let Some((name, rest)) = path.split_first() else { return fields.is_empty().then(|| *self = node).ok_or(()) };
        let position = fields.iter().position(|(known, _)| known == name).unwrap_or(fields.len());
        if position == fields.len() {
            fields.push((name.clone(), Self::Fields(Vec::new())));
        }
        fields[position].1.insert(rest, node)
    }
}

/// What a schema says that a field holds.
#[derive(Clone, Copy)]
pub enum Holds {
    Integer,
    Fraction,
    Flag,
    Text,
    Instant,
    LocalTime,
    Other,
}

pub struct Column {
    pub channel: Channel,
    /// Among a reading's values.
    pub position: usize,
    pub source: Source,
}

/// A mapping, fitted to a pipeline's channels.
pub struct Layout {
    pub mapping: Mapping,
    pub tree: Node,
    pub columns: Vec<Column>,
    /// How many values a reading has.
    pub width: usize,
}

pub const NEEDS_UNIT: &str = "is a bare number; set `time_unit` to s, ms, us or ns";
pub const NEEDS_ZONE: &str = "states no zone; set `time_zone`";

impl Layout {
    pub fn new(mapping: &Mapping, channels: &[Channel]) -> Result<Self, String> {
        let insert = |tree: &mut Node, path: &Path, node| {
            tree.insert(&path.0, node)
                .map_err(|()| format!("the path `{path}` overlaps another; give each its own field"))
        };
        let (mut tree, mut columns) = (Node::Fields(Vec::new()), Vec::new());
        insert(&mut tree, &mapping.time, Node::Leaf(Target::Time))?;
        for (name, source) in &mapping.channels {
            let Some(position) = channels.iter().position(|channel| channel.name == name) else {
                let known = Vec::from_iter(channels.iter().map(|channel| channel.name)).join(", ");
                return Err(format!("the pipeline has no channel `{name}`, only: {known}"));
            };
            insert(&mut tree, &source.field, Node::Leaf(Target::Column(columns.len())))?;
            columns.push(Column { channel: channels[position], position, source: source.clone() });
        }
        if let Some(channel) = channels.iter().find(|it| it.required && !mapping.channels.contains_key(it.name)) {
            return Err(format!("the pipeline needs the channel `{}`; add it to `channels`", channel.name));
        }
        if let Some(path) = &mapping.readings {
            let reading = std::mem::replace(&mut tree, Node::Fields(Vec::new()));
            insert(&mut tree, path, Node::Readings(reading.into()))?;
        }
        if let Some(path) = &mapping.stream {
            insert(&mut tree, path, Node::Leaf(Target::Stream))?;
        }
        Ok(Self { mapping: mapping.clone(), tree, columns, width: channels.len() })
    }

    pub fn path(&self, target: Target) -> &Path {
        match target {
            Target::Stream => self.mapping.stream.as_ref().expect("only a mapped stream is a target"),
            Target::Time => &self.mapping.time,
            Target::Column(column) => &self.columns[column].source.field,
        }
    }

    /// Whether such a field can be read for `target`.
    pub fn check(&self, target: Target, holds: Holds) -> Result<(), String> {
        use Holds::*;
        let problem = match (target, holds) {
            (Target::Stream, Integer | Text) | (Target::Column(_), Integer | Fraction | Flag | Text) => return Ok(()),
            (Target::Time, Integer | Fraction) if self.mapping.time_unit.is_none() => NEEDS_UNIT,
            (Target::Time, LocalTime) if self.mapping.utc_offset.is_none() => NEEDS_ZONE,
            (Target::Time, Flag | Other) => "is not a time",
            (Target::Time, _) => return Ok(()),
            (Target::Stream, _) => "is neither a string nor an integer",
            (Target::Column(_), _) => "is not a number",
        };
        Err(format!("`{}` {problem}", self.path(target)))
    }

    pub fn absent<'a>(&'a self, found: &'a [Target]) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().enumerate().filter(|(index, _)| !found.contains(&Target::Column(*index))).map(|it| it.1)
    }

    /// Whether a schema with fields for just these targets gives readings. Others may come and go as it evolves.
    pub fn check_found(&self, found: &[Target]) -> Result<(), String> {
        let has_none = self.absent(found).count() == self.columns.len();
        let column = self.absent(found).find(|column| column.channel.required || has_none);
        let time = Some(&self.mapping.time).filter(|_| !found.contains(&Target::Time));
        let stream = self.mapping.stream.as_ref().filter(|_| !found.contains(&Target::Stream));
        match (stream, time.or(column.map(|column| &column.source.field)), &self.mapping.readings) {
            (Some(path), ..) | (_, Some(path), None) => Err(format!("it has no field `{path}`")),
            (_, Some(path), Some(array)) => Err(format!("it has no array `{array}` with a field `{path}`")),
            _ => Ok(()),
        }
    }
}
