//! Reads values that are not in driftline's own format: Avro, Protobuf, and JSON of any shape.
//!
//! Each schema is compiled against the mapping once, into a plan that takes the mapped fields and skips the rest.

mod avro;
mod cursor;
mod json;
mod mapping;
mod protobuf;
mod rows;

use std::collections::BTreeMap;

use driftline_client::json::Tape;
use driftline_client::{FormatError, Readings, check_name, check_size};
use serde::{Deserialize, Serialize};

use self::mapping::Layout;
pub use self::mapping::{Encoding, Mapping, Path, Sentinel, Source, TimeUnit};
pub use self::rows::MOST_READINGS;
use self::rows::Rows;
use crate::domain::Channel;

/// An Avro schema is compiled by recursion, and an overflow of the stack would end the process.
const COMPILER_STACK_BYTES: usize = 256 << 20;

/// A schema as a registry gives it, with all that it refers to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub encoding: Encoding,
    pub text: String,
    /// By the names that a Protobuf schema imports them under.
    pub references: BTreeMap<String, String>,
}

enum Plan {
    Avro(avro::Plan),
    Protobuf(protobuf::Plan),
}

/// How one pipeline's values are read.
pub struct Wire {
    layout: Layout,
    /// By schema id. One that cannot be used keeps the reason, for the messages that name it.
    plans: BTreeMap<u32, Result<Plan, String>>,
}

/// Memory that is used again for each value.
pub struct Scratch {
    tape: Tape,
    stream: String,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { tape: Tape::for_exact_bytes(), stream: String::new() }
    }
}

impl Wire {
    pub fn new(mapping: &Mapping, channels: &[Channel], schemas: &BTreeMap<u32, Schema>) -> Result<Self, String> {
        let layout = Layout::new(mapping, channels)?;
        let mut plans = BTreeMap::new();
        for (id, schema) in schemas {
            let outcome = std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
                thread.spawn_scoped(scope, || compile(schema, &layout)).map(|compiler| compiler.join())
            });
            let outcome = outcome.map_err(|error| format!("cannot start a thread: {error}"))?;
            plans.insert(*id, outcome.unwrap_or_else(|_| Err("its parser failed".into())));
        }
        Ok(Self { layout, plans })
    }

    pub fn encoding(&self) -> Encoding {
        self.layout.mapping.encoding
    }

    /// Whether a value names its stream. Otherwise its key does.
    pub fn names_streams(&self) -> bool {
        self.layout.mapping.stream.is_some()
    }

    /// Why a schema cannot be used.
    pub fn problem(&self, id: u32) -> Option<&str> {
        self.plans.get(&id)?.as_ref().err().map(String::as_str)
    }

    /// The mapped channels that a usable schema has no field for, and that are therefore missing from its readings.
    pub fn absent_channels(&self, id: u32) -> Vec<&str> {
        let found = match self.plans.get(&id) {
            Some(Ok(Plan::Avro(plan))) => &plan.found,
            Some(Ok(Plan::Protobuf(plan))) => &plan.found,
            _ => return Vec::new(),
        };
        self.layout.absent(found).map(|column| column.channel.name).collect()
    }

    /// The schema id of a value, if it could be a registry's and has no plan.
    pub fn unknown_id(&self, value: &[u8]) -> Option<u32> {
        let (id, _) = unframe(value).filter(|_| self.encoding() != Encoding::Json)?;
        (i32::try_from(id).is_ok() && !self.plans.contains_key(&id)).then_some(id)
    }

    /// Leaves the value's readings in `readings`, and gives its stream if it [names one](Self::names_streams).
    pub fn read<'a>(
        &self,
        value: &[u8],
        scratch: &'a mut Scratch,
        readings: &mut Readings,
    ) -> Result<Option<&'a str>, FormatError> {
        check_size(value)?;
        let (Scratch { tape, stream }, framed) = (scratch, unframe(value));
        let mut rows = Rows::new(&self.layout, readings, stream);
        let is_one_reading = self.layout.mapping.readings.is_none();
        if is_one_reading {
            rows.begin()?;
        }
        match (self.encoding(), framed) {
            (Encoding::Json, _) => json::read(tape.parse(framed.map_or(value, |(_, rest)| rest))?, &mut rows)?,
            (_, None) => return malformed("it lacks Schema Registry framing: a zero byte, then the schema id in four"),
            (_, Some((id, rest))) => match self.plans.get(&id) {
                Some(Ok(Plan::Avro(plan))) => plan.read(rest, &mut rows)?,
                Some(Ok(Plan::Protobuf(plan))) => plan.read(rest, &mut rows)?,
                Some(Err(problem)) => return malformed(format!("schema {id} cannot be used: {problem}")),
                None => {
                    let remedy = "register it, under one of `subjects` if the feed is unsigned, or add it to `schemas`";
                    return malformed(format!("schema {id} is unknown; {remedy}"));
                }
            },
        }
        if is_one_reading {
            rows.end()?;
        }
        match &self.layout.mapping.stream {
            None => Ok(None),
            Some(path) if stream.is_empty() => malformed(format!("`{path}`, which names the stream, is missing")),
            Some(_) => check_name("stream", stream).map(Some),
        }
    }
}

fn compile(schema: &Schema, layout: &Layout) -> Result<Plan, String> {
    match (schema.encoding, layout.mapping.encoding) {
        (Encoding::Avro, Encoding::Avro) => avro::Plan::compile(schema, layout).map(Plan::Avro),
        (Encoding::Protobuf, Encoding::Protobuf) => protobuf::Plan::compile(schema, layout).map(Plan::Protobuf),
        (its, wanted) => Err(format!("it is for {its:?}, and the pipeline's `encoding` is {wanted:?}")),
    }
}

/// The schema id, and what follows it.
fn unframe(value: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = value.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

#[cold]
fn malformed<T>(problem: impl Into<String>) -> Result<T, FormatError> {
    Err(FormatError::Malformed(problem.into()))
}
