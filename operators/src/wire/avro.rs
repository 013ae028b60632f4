//! Avro's binary encoding, read under the schema that wrote it.

use std::collections::HashMap;

use apache_avro::Schema as Avro;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, Name, UuidSchema};
use driftline_client::{FormatError, MAX_NESTING};

use super::cursor::{Cursor, misfit};
use super::mapping::{Holds, Layout, Node, Target, TimeUnit};
use super::rows::{Rows, Scalar};
use super::{Schema, malformed};

/// A union takes a level as well as what it holds.
const DEEPEST: usize = 2 * MAX_NESTING;
/// Nulls and empty records take no bytes, so a short value could otherwise take any time.
const STEPS_PER_BYTE: usize = 16;
const LEAST_STEPS: usize = 1024;
const LARGEST_PLAN: usize = 20_000;

/// How a value that has no parts is written.
#[derive(Clone, Copy)]
enum Simple {
    Boolean,
    Long,
    Float,
    Double,
    Text,
    /// Its size if that is fixed, and what to divide by.
    Decimal(Option<usize>, f64),
    Instant(TimeUnit),
    LocalTime(TimeUnit),
    Date,
}

/// The numbers are those of other steps.
enum Step {
    SkipFixed(usize),
    SkipLong,
    SkipBytes,
    Take(Simple, Target),
    Record(Vec<usize>),
    Union(Vec<usize>),
    SkipArray(usize),
    Readings(usize),
    /// For the wanted keys, and for the rest.
    Map(Vec<(String, usize)>, usize),
    /// A branch of a union that does not fit the mapping.
    Refuse(String),
}

pub struct Plan {
    steps: Vec<Step>,
    first: usize,
    pub found: Vec<Target>,
}

impl Plan {
    pub fn compile(schema: &Schema, layout: &Layout) -> Result<Self, String> {
        let (root, references) = Avro::parse_str_with_list(&schema.text, schema.references.values())
            .map_err(|error| format!("it is not an Avro schema: {error}"))?;
        let mut compiler =
            Compiler { layout, named: HashMap::new(), skips: HashMap::new(), steps: Vec::new(), found: Vec::new() };
        references.iter().chain([&root]).for_each(|schema| compiler.learn_names(schema));
        let first = compiler.follow(&root, Some(&layout.tree))?;
        layout.check_found(&compiler.found)?;
        Ok(Self { steps: compiler.steps, first, found: compiler.found })
    }

    pub fn read(&self, bytes: &[u8], rows: &mut Rows) -> Result<(), FormatError> {
        let fuel = LEAST_STEPS + STEPS_PER_BYTE * bytes.len();
        let mut run = Run { steps: &self.steps, cursor: Cursor(bytes), rows, fuel };
        run.step(self.first, 0)?;
        if run.cursor.0.is_empty() { Ok(()) } else { misfit("bytes are left over") }
    }
}

struct Compiler<'a> {
    layout: &'a Layout,
    named: HashMap<&'a Name, &'a Avro>,
    /// The step that skips each record, which may hold itself.
    skips: HashMap<&'a Name, usize>,
    steps: Vec<Step>,
    found: Vec<Target>,
}

impl<'a> Compiler<'a> {
    fn learn_names(&mut self, schema: &'a Avro) {
        match schema {
            Avro::Ref { .. } => return,
            Avro::Record(record) => record.fields.iter().for_each(|field| self.learn_names(&field.schema)),
            Avro::Union(union) => union.variants().iter().for_each(|variant| self.learn_names(variant)),
            Avro::Array(array) => self.learn_names(&array.items),
            Avro::Map(map) => self.learn_names(&map.types),
            _ => {}
        }
        self.named.extend(schema.name().map(|name| (name, schema)));
    }

    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// The step that reads a value of `schema` for `node`, or skips it.
    fn follow(&mut self, schema: &'a Avro, node: Option<&Node>) -> Result<usize, String> {
        if self.steps.len() > LARGEST_PLAN {
            return Err(format!("it has over {LARGEST_PLAN} fields"));
        }
        let step = match (schema, node) {
            (Avro::Ref { name }, _) => {
                let named = *self.named.get(name).ok_or_else(|| format!("it does not define `{name}`"))?;
                return self.follow(named, node);
            }
            (Avro::Null, _) => Step::SkipFixed(0),
            (Avro::Union(union), _) => self.union(union.variants(), node)?,
            (_, Some(&Node::Leaf(target))) => {
                let (simple, holds) = simple(schema).unwrap_or((Simple::Long, Holds::Other));
                self.layout.check(target, holds)?;
                self.found.push(target);
                Step::Take(simple, target)
            }
            (Avro::Array(array), Some(Node::Readings(reading))) => {
                Step::Readings(self.follow(&array.items, Some(reading))?)
            }
            (Avro::Record(record), Some(Node::Fields(wanted))) => {
                let node = |name: &String| wanted.iter().find(|(wanted, _)| wanted == name).map(|(_, node)| node);
                let fields = record.fields.iter().map(|field| self.follow(&field.schema, node(&field.name)));
                Step::Record(fields.collect::<Result<_, _>>()?)
            }
            (Avro::Map(map), Some(Node::Fields(wanted))) => {
                let keys = wanted.iter().map(|(key, node)| Ok((key.clone(), self.follow(&map.types, Some(node))?)));
                let keys = keys.collect::<Result<_, String>>()?;
                Step::Map(keys, self.follow(&map.types, None)?)
            }
            (Avro::Record(record), _) => {
                if let Some(known) = self.skips.get(&record.name) {
                    return Ok(*known);
                }
                let number = self.push(Step::Record(Vec::new()));
                self.skips.insert(&record.name, number);
                let fields = record.fields.iter().map(|field| self.follow(&field.schema, None));
                let fields = fields.collect::<Result<_, _>>()?;
                self.steps[number] = Step::Record(fields);
                return Ok(number);
            }
            (Avro::Array(array), _) => Step::SkipArray(self.follow(&array.items, None)?),
            (Avro::Map(map), _) => Step::Map(Vec::new(), self.follow(&map.types, None)?),
            (Avro::Boolean, _) => Step::SkipFixed(1),
            (Avro::Float, _) => Step::SkipFixed(4),
            (Avro::Double, _) => Step::SkipFixed(8),
            (
                Avro::Fixed(fixed)
                | Avro::Duration(fixed)
                | Avro::Uuid(UuidSchema::Fixed(fixed))
                | Avro::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }),
                _,
            ) => Step::SkipFixed(fixed.size),
            (Avro::Bytes | Avro::String | Avro::Decimal(_) | Avro::BigDecimal | Avro::Uuid(_), _) => Step::SkipBytes,
            // Integers, enums, dates and times.
            _ => Step::SkipLong,
        };
        Ok(self.push(step))
    }

    /// It fits if any branch does. A message that takes another is refused.
    fn union(&mut self, variants: &'a [Avro], node: Option<&Node>) -> Result<Step, String> {
        let (found, mut branches, mut problem) = (self.found.len(), Vec::new(), None);
        for variant in variants {
            let branch = self.follow(variant, node);
            branches.push(branch.unwrap_or_else(|error| self.push(Step::Refuse(problem.insert(error).clone()))));
        }
        problem.filter(|_| self.found.len() == found).map_or(Ok(Step::Union(branches)), Err)
    }
}

fn simple(schema: &Avro) -> Option<(Simple, Holds)> {
    let instant = |unit| (Simple::Instant(unit), Holds::Instant);
    let local = |unit| (Simple::LocalTime(unit), Holds::LocalTime);
    Some(match schema {
        Avro::Boolean => (Simple::Boolean, Holds::Flag),
        Avro::Int | Avro::Long => (Simple::Long, Holds::Integer),
        Avro::Float => (Simple::Float, Holds::Fraction),
        Avro::Double => (Simple::Double, Holds::Fraction),
        Avro::String | Avro::Uuid(UuidSchema::String) => (Simple::Text, Holds::Text),
        Avro::Decimal(DecimalSchema { scale, inner, .. }) => {
            let size = if let InnerDecimalSchema::Fixed(fixed) = inner { Some(fixed.size) } else { None };
            // `powi` may round differently on another machine.
            (Simple::Decimal(size, format!("1e{scale}").parse().ok()?), Holds::Fraction)
        }
        Avro::TimestampMillis => instant(TimeUnit::Ms),
        Avro::TimestampMicros => instant(TimeUnit::Us),
        Avro::TimestampNanos => instant(TimeUnit::Ns),
        Avro::LocalTimestampMillis => local(TimeUnit::Ms),
        Avro::LocalTimestampMicros => local(TimeUnit::Us),
        Avro::LocalTimestampNanos => local(TimeUnit::Ns),
        Avro::Date => (Simple::Date, Holds::LocalTime),
        _ => return None,
    })
}

struct Run<'a, 'b> {
    steps: &'a [Step],
    cursor: Cursor<'a>,
    rows: &'a mut Rows<'b>,
    /// How many more steps it may take.
    fuel: usize,
}

impl<'a> Run<'a, '_> {
    fn step(&mut self, number: usize, depth: usize) -> Result<(), FormatError> {
        if depth > DEEPEST || self.fuel == 0 {
            return Err(FormatError::TooLarge("it is nested too deep, or has too many empty values".into()));
        }
        self.fuel -= 1;
        let (steps, depth) = (self.steps, depth + 1);
        match &steps[number] {
            Step::SkipFixed(size) => self.cursor.take(*size as u64).map(drop),
            Step::SkipLong => self.cursor.varint().map(drop),
            Step::SkipBytes => self.bytes().map(drop),
            Step::Take(simple, target) => self.take(*simple, *target),
            Step::Record(fields) => fields.iter().try_for_each(|field| self.step(*field, depth)),
            Step::Union(branches) => match usize::try_from(self.cursor.zigzag()?).map(|index| branches.get(index)) {
                Ok(Some(branch)) => self.step(*branch, depth),
                _ => misfit("a union has no such branch"),
            },
            Step::SkipArray(item) => self.blocks(|run| run.step(*item, depth)),
            Step::Readings(reading) => self.blocks(|run| {
                run.rows.begin()?;
                run.step(*reading, depth)?;
                run.rows.end()
            }),
            Step::Map(wanted, other) => self.blocks(|run| {
                let key = run.bytes()?;
                run.step(wanted.iter().find(|(name, _)| name.as_bytes() == key).map_or(*other, |it| it.1), depth)
            }),
            Step::Refuse(problem) => malformed(problem),
        }
    }

    fn bytes(&mut self) -> Result<&'a [u8], FormatError> {
        // A negative length becomes one that is too long.
        let length = self.cursor.zigzag()? as u64;
        self.cursor.take(length)
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), FormatError>) -> Result<(), FormatError> {
        loop {
            let count = self.cursor.zigzag()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                // The block's size in bytes.
                self.cursor.varint()?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    fn take(&mut self, simple: Simple, target: Target) -> Result<(), FormatError> {
        let scalar = match simple {
            Simple::Boolean => match self.cursor.array()? {
                [byte @ (0 | 1)] => Scalar::Flag(byte == 1),
                _ => return misfit("a boolean is neither 0 nor 1"),
            },
            Simple::Long => Scalar::Integer(self.cursor.zigzag()?.into()),
            Simple::Float => Scalar::Fraction(f32::from_le_bytes(self.cursor.array()?).into()),
            Simple::Double => Scalar::Fraction(f64::from_le_bytes(self.cursor.array()?)),
            Simple::Text => return self.bytes().and_then(|bytes| self.rows.put_text(target, bytes)),
            Simple::Decimal(size, divisor) => {
                let bytes = if let Some(size) = size { self.cursor.take(size as u64)? } else { self.bytes()? };
                let sign = bytes.first().map_or(0, |byte| -i128::from(*byte >> 7));
                let digits = bytes.iter().try_fold(sign, |high, byte| Some(high.checked_mul(256)? + i128::from(*byte)));
                let Some(digits) = digits else { return self.rows.refuse(target, "is past 128 bits") };
                Scalar::Fraction(digits as f64 / divisor)
            }
            Simple::Instant(unit) => Scalar::Instant(self.cursor.zigzag()?.into(), unit),
            Simple::LocalTime(unit) => Scalar::LocalTime(self.cursor.zigzag()?.into(), unit),
            Simple::Date => Scalar::LocalTime(i128::from(self.cursor.zigzag()?) * 86_400, TimeUnit::S),
        };
        self.rows.put(target, scalar)
    }
}
