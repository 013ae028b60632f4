//! Protobuf's binary encoding, after the indexes by which Schema Registry framing picks a message from the schema.
//!
//! Schemas are parsed but not linked. Registries leave out imports that they take to be built in, and a field of an
//! unknown type can be skipped all the same.

use std::collections::{BTreeMap, HashMap};

use driftline_client::FormatError;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use protox::prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto};

use super::cursor::{Cursor, misfit, unzigzag};
use super::mapping::{Holds, Layout, Node, Target, TimeUnit};
use super::rows::{Rows, Scalar};
use super::{Schema, malformed};

const WELL_KNOWN: [&str; 2] = ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"];
const LAT_LNG: &str =
    r#"syntax = "proto3"; package google.type; message LatLng { double latitude = 1; double longitude = 2; }"#;

#[derive(Default)]
struct Message {
    /// By field number.
    steps: Vec<(u32, Step)>,
    /// Those whose fields are left out when they are zero.
    zeros: Vec<Target>,
}

enum Step {
    Take(Type, Target),
    Timestamp,
    Enter(Message),
    Reading(Message),
    /// A map's entry, if it has this key.
    Entry(String, Message),
}

pub struct Plan {
    /// Each of the schema's messages, by its indexes.
    messages: BTreeMap<Vec<i64>, Result<Message, String>>,
    pub found: Vec<Target>,
}

impl Plan {
    pub fn compile(schema: &Schema, layout: &Layout) -> Result<Self, String> {
        let parse = |name: &str, text: &str| {
            File::from_source(name, text).map_err(|error| format!("it is not a Protobuf schema: {error:?}"))
        };
        let mut files = vec![parse("schema", &schema.text)?, parse("latlng", LAT_LNG)?];
        for (name, text) in &schema.references {
            files.push(parse(name, text)?);
        }
        files.extend(WELL_KNOWN.map(|name| GoogleFileResolver::new().open_file(name).expect("it is built in")));

        let mut compiler = Compiler { layout, known: HashMap::new(), found: Vec::new() };
        let mut own = Vec::new();
        for (number, file) in files.iter().map(File::file_descriptor_proto).enumerate() {
            let scope = file.package.as_ref().map_or(String::new(), |package| format!(".{package}"));
            let listed = compiler.learn(&file.message_type, &scope, &[], file.syntax() == "proto3");
            if number == 0 {
                own = listed;
            }
        }
        let (mut messages, mut found) = (BTreeMap::new(), Vec::new());
        for (indexes, name) in own {
            let message = compiler.message(&name, &layout.tree);
            let message = message.and_then(|message| layout.check_found(&compiler.found).map(|()| message));
            found.extend(compiler.found.drain(..).filter(|_| message.is_ok()));
            messages.insert(indexes, message.map_err(|problem| format!("in `{}`, {problem}", &name[1..])));
        }
        if found.is_empty() {
            let problems = Vec::from_iter(messages.into_values().filter_map(Result::err).take(5));
            return Err(format!("no message fits: {}", problems.join("; ")));
        }
        Ok(Self { messages, found })
    }

    pub fn read(&self, bytes: &[u8], rows: &mut Rows) -> Result<(), FormatError> {
        let (mut cursor, mut indexes) = (Cursor(bytes), [0; 16]);
        let count = cursor.zigzag()? as usize;
        let Some(written) = indexes.get_mut(..count) else { return misfit("its message indexes cannot be read") };
        written.iter_mut().try_for_each(|index| cursor.zigzag().map(|number| *index = number))?;
        // None at all stands for the first message.
        match self.messages.get(&indexes[..count.max(1)]) {
            Some(Ok(message)) => message.read(cursor.0, rows),
            Some(Err(problem)) => malformed(format!("its type of message cannot be used: {problem}")),
            None => misfit("there is no message at its indexes"),
        }
    }
}

struct Compiler<'a> {
    layout: &'a Layout,
    /// By full name, with a leading dot: each message, and whether it is of proto3.
    known: HashMap<String, (&'a DescriptorProto, bool)>,
    found: Vec<Target>,
}

fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| options.map_entry())
}

impl<'a> Compiler<'a> {
    /// Gives the indexes and names of `messages` and those within. Like the registry, it does not count `map<>` entries.
    fn learn(
        &mut self,
        messages: &'a [DescriptorProto],
        scope: &str,
        outer: &[i64],
        is_proto3: bool,
    ) -> Vec<(Vec<i64>, String)> {
        let (mut listed, mut index) = (Vec::new(), 0);
        for message in messages {
            let (name, indexes) = (format!("{scope}.{}", message.name()), [outer, &[index]].concat());
            self.known.insert(name.clone(), (message, is_proto3));
            if !is_map_entry(message) {
                listed.extend(self.learn(&message.nested_type, &name, &indexes, is_proto3));
                listed.push((indexes, name));
                index += 1;
            }
        }
        listed
    }

    /// The full name of a message, which is sought from the innermost scope outwards.
    fn resolve(&self, mut scope: &str, name: &str) -> Option<String> {
        loop {
            let full = if name.starts_with('.') { name.into() } else { format!("{scope}.{name}") };
            if self.known.contains_key(&full) {
                return Some(full);
            }
            (scope, _) = scope.rsplit_once('.')?;
        }
    }

    fn message(&mut self, name: &str, node: &Node) -> Result<Message, String> {
        let ((descriptor, is_proto3), mut message) = (self.known[name], Message::default());
        if let Node::Fields(wanted) = node {
            for field in &descriptor.field {
                if let Some((_, node)) = wanted.iter().find(|(wanted, _)| wanted == field.name()) {
                    // `optional` makes a oneof of its own.
                    self.field(&mut message, (name, field), node, is_proto3 && field.oneof_index.is_none())?;
                }
            }
        }
        Ok(message)
    }

    /// Adds a step for `field` to `message`, if it leads where `node` does.
    fn field(
        &mut self,
        message: &mut Message,
        (scope, field): (&str, &FieldDescriptorProto),
        node: &Node,
        omits_zero: bool,
    ) -> Result<(), String> {
        let name = field.type_name.as_ref().and_then(|name| self.resolve(scope, name));
        let inner = name.as_deref().map(|name| (name, self.known[name].0));
        let step = match (node, inner, field.label() == Label::Repeated) {
            (&Node::Leaf(target), Some((".google.protobuf.Timestamp", _)), false) => {
                self.find(target, Holds::Instant)?;
                Step::Timestamp
            }
            (Node::Leaf(_), Some((name, wrapper)), false)
                if name.starts_with(".google.protobuf.") && wrapper.field.len() == 1 =>
            {
                Step::Enter(self.only((name, &wrapper.field[0]), node)?)
            }
            (&Node::Leaf(target), _, is_repeated) => {
                let is_scalar = !is_repeated && field.type_name.is_none();
                self.find(target, if is_scalar { holds(field.r#type()) } else { Holds::Other })?;
                // A time of zero is far more likely one that was never set.
                if omits_zero && target != Target::Time && field.r#type() != Type::String {
                    message.zeros.push(target);
                }
                Step::Take(field.r#type(), target)
            }
            (Node::Fields(wanted), Some((name, entry)), true) if is_map_entry(entry) => {
                let [key, value] = &entry.field[..] else { return Ok(()) };
                for (wanted, node) in wanted.iter().filter(|_| key.r#type() == Type::String) {
                    let step = Step::Entry(wanted.clone(), self.only((name, value), node)?);
                    message.steps.push((field.number() as u32, step));
                }
                return Ok(());
            }
            (Node::Fields(_), Some((name, _)), false) => Step::Enter(self.message(name, node)?),
            (Node::Readings(reading), Some((name, _)), true) => Step::Reading(self.message(name, reading)?),
            _ => return Ok(()),
        };
        message.steps.push((field.number() as u32, step));
        Ok(())
    }

    /// For a wrapper or a map's entry, which stands for one of its fields.
    fn only(&mut self, field: (&str, &FieldDescriptorProto), node: &Node) -> Result<Message, String> {
        let mut message = Message::default();
        self.field(&mut message, field, node, true).map(|()| message)
    }

    fn find(&mut self, target: Target, holds: Holds) -> Result<(), String> {
        self.layout.check(target, holds).map(|()| self.found.push(target))
    }
}

fn holds(kind: Type) -> Holds {
    match kind {
        Type::Double | Type::Float => Holds::Fraction,
        Type::Bool => Holds::Flag,
        Type::String => Holds::Text,
        Type::Bytes | Type::Enum | Type::Group | Type::Message => Holds::Other,
        _ => Holds::Integer,
    }
}

/// A field as it is written, whatever its type.
#[derive(Clone, Copy)]
enum Raw<'a> {
    Varint(u64),
    Eight([u8; 8]),
    Four([u8; 4]),
    Bytes(&'a [u8]),
}

/// Gives `take` each field that is not within a group, with its number.
#[inline]
fn each_field<'a>(
    bytes: &'a [u8],
    mut take: impl FnMut(u32, Raw<'a>) -> Result<(), FormatError>,
) -> Result<(), FormatError> {
    let (mut cursor, mut groups) = (Cursor(bytes), 0);
    while !cursor.0.is_empty() {
        let Ok(tag @ 8..) = u32::try_from(cursor.varint()?) else { return misfit("a field has no valid number") };
        let raw = match tag & 7 {
            0 => Raw::Varint(cursor.varint()?),
            1 => Raw::Eight(cursor.array()?),
            2 => Raw::Bytes(cursor.varint().and_then(|length| cursor.take(length))?),
            5 => Raw::Four(cursor.array()?),
            3 => {
                groups += 1;
                continue;
            }
            4 if groups > 0 => {
                groups -= 1;
                continue;
            }
            _ => return misfit("a field has no valid wire type"),
        };
        if groups == 0 {
            take(tag >> 3, raw)?;
        }
    }
    if groups == 0 { Ok(()) } else { misfit("a group does not end") }
}

/// To skip such a field, as libraries do, would read it as zero.
fn wrong_type(number: u32) -> Result<(), FormatError> {
    misfit(&format!("field {number} is of another type"))
}

impl Message {
    fn read(&self, bytes: &[u8], rows: &mut Rows) -> Result<(), FormatError> {
        self.zeros.iter().try_for_each(|target| rows.put(*target, Scalar::Integer(0)))?;
        let mut taken = 0_u128;
        each_field(bytes, |number, raw| {
            for (index, (_, step)) in (0..).zip(&self.steps).filter(|(_, (wanted, _))| *wanted == number) {
                match (step, raw) {
                    (Step::Take(..) | Step::Reading(_), _) => {}
                    (Step::Entry(key, _), Raw::Bytes(bytes)) if key.as_bytes() != key_of(bytes)? => continue,
                    // No serializer writes a message in parts, and to take only the last would misread it.
                    _ => match 1_u128.checked_shl(index).unwrap_or(0) {
                        bit if taken & bit == 0 => taken |= bit,
                        _ => return misfit(&format!("field {number} is given twice")),
                    },
                }
                step.take(number, raw, rows)?;
            }
            Ok(())
        })
    }
}

impl Step {
    #[inline]
    fn take(&self, number: u32, raw: Raw, rows: &mut Rows) -> Result<(), FormatError> {
        match (self, raw) {
            (Self::Take(Type::String, target), Raw::Bytes(bytes)) => rows.put_text(*target, bytes),
            (Self::Take(kind, target), _) => {
                scalar(*kind, raw).map_or_else(|| wrong_type(number), |scalar| rows.put(*target, scalar))
            }
            (Self::Timestamp, Raw::Bytes(bytes)) => rows.put(Target::Time, timestamp(bytes)?),
            (Self::Enter(message) | Self::Entry(_, message), Raw::Bytes(bytes)) => message.read(bytes, rows),
            (Self::Reading(message), Raw::Bytes(bytes)) => {
                rows.begin()?;
                message.read(bytes, rows)?;
                rows.end()
            }
            _ => wrong_type(number),
        }
    }
}

#[inline]
fn scalar(kind: Type, raw: Raw) -> Option<Scalar<'static>> {
    Some(match (kind, raw) {
        (Type::Double, Raw::Eight(bytes)) => Scalar::Fraction(f64::from_le_bytes(bytes)),
        (Type::Float, Raw::Four(bytes)) => Scalar::Fraction(f32::from_le_bytes(bytes).into()),
        (Type::Bool, Raw::Varint(number)) => Scalar::Flag(number != 0),
        (Type::Int64, Raw::Varint(number)) => Scalar::Integer((number as i64).into()),
        (Type::Uint64, Raw::Varint(number)) => Scalar::Integer(number.into()),
        (Type::Sint64, Raw::Varint(number)) => Scalar::Integer(unzigzag(number).into()),
        (Type::Int32, Raw::Varint(number)) => Scalar::Integer((number as i32).into()),
        (Type::Uint32, Raw::Varint(number)) => Scalar::Integer((number as u32).into()),
        (Type::Sint32, Raw::Varint(number)) => Scalar::Integer(unzigzag((number as u32).into()).into()),
        (Type::Fixed64, Raw::Eight(bytes)) => Scalar::Integer(u64::from_le_bytes(bytes).into()),
        (Type::Sfixed64, Raw::Eight(bytes)) => Scalar::Integer(i64::from_le_bytes(bytes).into()),
        (Type::Fixed32, Raw::Four(bytes)) => Scalar::Integer(u32::from_le_bytes(bytes).into()),
        (Type::Sfixed32, Raw::Four(bytes)) => Scalar::Integer(i32::from_le_bytes(bytes).into()),
        _ => return None,
    })
}

fn timestamp(bytes: &[u8]) -> Result<Scalar<'static>, FormatError> {
    let (mut seconds, mut nanos) = (0, 0);
    each_field(bytes, |number, raw| {
        match (number, raw) {
            (1, Raw::Varint(count)) => seconds = count as i64,
            (2, Raw::Varint(count)) => nanos = count as i32,
            (1 | 2, _) => return wrong_type(number),
            _ => {}
        }
        Ok(())
    })?;
    Ok(Scalar::Instant(i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000), TimeUnit::Us))
}

fn key_of(entry: &[u8]) -> Result<&[u8], FormatError> {
    let mut key = &[][..];
    each_field(entry, |number, raw| {
        if let (1, Raw::Bytes(bytes)) = (number, raw) {
            key = bytes;
        }
        Ok(())
    })?;
    Ok(key)
}
