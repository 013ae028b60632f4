//! JSON Schemas of the records, made from the types that write them.

use driftline_operators::fleet::Overview;
use driftline_operators::governance::records::{Backing, Decided, Dispute, Handoff, Held, Rating, Review};
use driftline_operators::job::Answer;
use driftline_operators::merkle::Head;
use driftline_operators::record::{Alert, Cause, Gap, Mishap, Score, Whole};
use driftline_pipelines::battery::Assessment;
use driftline_pipelines::flight::FleetCause;
use driftline_pipelines::flight::corridors::Corridor;
use schemars::generate::SchemaSettings;
use schemars::transform::{RestrictFormats, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use crate::engine::command::{Audited, Obeyed, Ordered, Proposed};
use crate::rejected::Rejected;
use crate::signed::has_own_signature;

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub const TYPES: [(&str, Describe); 16] = [
    ("alert", of::<Whole<Alert<Either<Cause, FleetCause>>>, Tied>),
    ("verdict", Whole::<Answer>::json_schema),
    ("score", of::<Whole<Score>, Tied>),
    ("assessment", |generator| with_some_of::<Tied>(of::<Whole<Assessment>, Backing>(generator), generator)),
    ("rejected", Rejected::json_schema),
    ("quarantine", of::<Whole<Either<Decided<Held>, Failure>>, Tied>),
    ("dispute", Whole::<Decided<Dispute>>::json_schema),
    ("gap", Whole::<Gap>::json_schema),
    ("custody", Whole::<Decided<Handoff>>::json_schema),
    ("trust", Rating::json_schema),
    ("review", of::<Whole<Review>, Tied>),
    ("command", Audited::<Ordered<Obeyed>>::json_schema),
    ("proposal", Audited::<Ordered<Proposed>>::json_schema),
    ("loss", Audited::<Mishap>::json_schema),
    ("fleet", Overview::json_schema),
    ("corridor", Corridor::json_schema),
];
/// Commands print these. They never go to Kafka, and have neither an id nor a signature.
const ONLY_PRINTED: [&str; 2] = ["fleet", "corridor"];

#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "it is only described")]
enum Either<One, Other> {
    One(One),
    Other(Other),
}

/// Processing a stream failed. It has no `state`.
#[derive(JsonSchema)]
#[schemars(extend("not" = {"required": ["state"]}))]
#[allow(dead_code, reason = "it is only described")]
struct Failure<'a> {
    #[serde(flatten)]
    mishap: Mishap<'a>,
}

/// What a shard adds to a record once it is written.
#[derive(JsonSchema)]
#[allow(dead_code, reason = "it is only described")]
struct Tied {
    /// The Merkle tree of the messages behind it.
    input: Head,
}

/// A `Record`, which may have the fields of `Added` too.
fn of<Record: JsonSchema, Added: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    with_some_of::<Added>(Record::json_schema(generator), generator)
}

fn with_some_of<Added: JsonSchema>(mut schema: Schema, generator: &mut SchemaGenerator) -> Schema {
    properties(&mut schema).append(properties(&mut Added::json_schema(generator)));
    schema
}

fn properties(schema: &mut Schema) -> &mut Map<String, Value> {
    schema.get_mut("properties").and_then(Value::as_object_mut).expect("records are structs")
}

fn require(schema: &mut Schema, field: &str, holds: Value) {
    properties(schema).insert(field.into(), holds);
    let required = schema.get_mut("required").and_then(Value::as_array_mut).expect("records are structs");
    if !required.iter().any(|known| known == field) {
        required.push(field.into());
    }
}

fn describe(&(name, describe): &(&str, Describe), generator: &mut SchemaGenerator) -> Schema {
    let mut schema = describe(generator);
    let hex = |digits: usize| json!({"type": "string", "pattern": format!("^[0-9a-f]{{{digits}}}$")});
    schema.insert("title".into(), format!("driftline {name}").into());
    schema.remove("description");
    require(&mut schema, "type", json!({"type": "string", "const": name}));
    if !ONLY_PRINTED.contains(&name) {
        require(&mut schema, "id", hex(32));
        properties(&mut schema).extend(has_own_signature(name).then(|| ("signature".into(), hex(128))));
    }
    schema
}

/// The schema of one of [`TYPES`], or else of any record.
pub fn document(name: Option<&str>) -> Schema {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = match TYPES.iter().find(|(known, _)| Some(*known) == name) {
        Some(one) => describe(one, &mut generator),
        None => {
            let each = TYPES.map(|one| describe(&one, &mut generator));
            json_schema!({"title": "driftline record", "oneOf": each})
        }
    };
    schema.insert("$schema".into(), json!(generator.settings().meta_schema));
    schema.insert("$defs".into(), generator.take_definitions(true).into());
    // Strict validators refuse formats such as `uint64`.
    RestrictFormats::default().transform(&mut schema);
    schema
}
