//! The decoders of mapped values: against the Avro and Protobuf libraries' own, on random and damaged input.

use std::collections::BTreeMap;

use apache_avro::Schema as AvroSchema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use driftline_client::Readings;
use driftline_operators::domain::Channel;
use driftline_operators::wire::{Encoding, MOST_READINGS, Mapping, Schema, Scratch, Wire};
use protox::prost::Message;
use protox::prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, Value as Proto};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const FRAME: &[u8] = &[0, 0, 0, 0, 1];

/// The stream, and each reading's time and values.
type Read = (String, Vec<(i64, Vec<Option<f64>>)>);

fn cases() -> usize {
    std::env::var("DRIFTLINE_FUZZ_CASES").map_or(20_000, |count| count.parse().unwrap())
}

/// With a channel for each of `fields`, which is a path or an object of settings.
fn wire(mut mapping: Value, fields: &[Value], texts: &[&str]) -> Result<Wire, String> {
    let mut channels = Vec::new();
    for (number, field) in fields.iter().enumerate() {
        let name: &str = format!("c{number}").leak();
        channels.push(Channel { name, unit: "", required: false });
        let source = &mut mapping["channels"][name];
        *source = json!({"field": field, "scale": 1, "offset": 0, "missing": []});
        field.as_object().into_iter().flatten().for_each(|(key, value)| source[key] = value.clone());
    }
    let mapping: Mapping = serde_json::from_value(mapping).unwrap();
    let references = BTreeMap::from_iter(texts.iter().skip(1).map(|text| (text.len().to_string(), text.to_string())));
    let schema =
        texts.first().map(|text| (1, Schema { encoding: mapping.encoding, text: text.to_string(), references }));
    Wire::new(&mapping, &channels, &schema.into_iter().collect())
}

fn finite(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}

fn read(wire: &Wire, value: &[u8]) -> Result<Read, String> {
    let (mut scratch, mut readings) = (Scratch::default(), Readings::default());
    let stream = wire.read(value, &mut scratch, &mut readings).map_err(|error| error.to_string())?;
    let rows = readings.iter().map(|(time, values)| (time, values.iter().copied().map(finite).collect()));
    Ok((stream.unwrap_or_default().into(), rows.collect()))
}

fn damage(bytes: &mut Vec<u8>, rng: &mut ChaCha8Rng) {
    for _ in 0..rng.random_range(1..3) {
        let at = rng.random_range(0..bytes.len());
        match rng.random_range(0..4) {
            0 => bytes[at] ^= 1 << rng.random_range(0..8),
            1 => bytes[at] = rng.random(),
            2 => bytes.insert(at, rng.random()),
            _ => _ = bytes.remove(at),
        }
    }
}

/// What `make` encodes must be read as `slowly` reads it. Damaged, it must be refused, or still be read the same.
fn compare(wire: &Wire, make: impl Fn(&mut ChaCha8Rng) -> Vec<u8>, slowly: impl Fn(&[u8]) -> Option<Read>) {
    let (mut rng, mut compared, mut refused) = (ChaCha8Rng::seed_from_u64(0), 0, 0);
    for _ in 0..cases() / 10 {
        let whole = make(&mut rng);
        assert_eq!(read(wire, &whole), Ok(slowly(&whole).unwrap()));
        for _ in 0..10 {
            let mut bytes = whole.clone();
            damage(&mut bytes, &mut rng);
            match read(wire, &bytes).map(|ours| (ours, slowly(&bytes))) {
                Ok((ours, Some(theirs))) => {
                    assert_eq!(ours, theirs, "{bytes:02x?}");
                    compared += 1;
                }
                Ok(_) => {}
                Err(_) => refused += 1,
            }
        }
    }
    assert!(compared > cases() / 20 && refused > cases() / 20, "{compared} compared, {refused} refused");
}

fn word(rng: &mut ChaCha8Rng) -> String {
    ["pier", "wind", "marée"][rng.random_range(0..3)].into()
}

fn random_avro(schema: &AvroSchema, rng: &mut ChaCha8Rng) -> Avro {
    match schema {
        AvroSchema::Null => Avro::Null,
        AvroSchema::Boolean => Avro::Boolean(rng.random()),
        AvroSchema::Int => Avro::Int(rng.random()),
        AvroSchema::Long => Avro::Long(rng.random()),
        AvroSchema::Float => Avro::Float(f32::from_bits(rng.random())),
        AvroSchema::Double => Avro::Double(f64::from_bits(rng.random())),
        AvroSchema::Bytes => Avro::Bytes(word(rng).into()),
        AvroSchema::String => Avro::String(word(rng)),
        AvroSchema::Fixed(fixed) => Avro::Fixed(fixed.size, vec![7; fixed.size]),
        AvroSchema::Enum(symbols) => Avro::Enum(1, symbols.symbols[1].clone()),
        AvroSchema::TimestampMillis => Avro::TimestampMillis(rng.random_range(-1 << 42..1 << 42)),
        AvroSchema::Array(it) => {
            Avro::Array((0..rng.random_range(0..4)).map(|_| random_avro(&it.items, rng)).collect())
        }
        AvroSchema::Map(it) => {
            Avro::Map(rng.random_bool(0.7).then(|| (word(rng), random_avro(&it.types, rng))).into_iter().collect())
        }
        AvroSchema::Record(it) => {
            Avro::Record(it.fields.iter().map(|field| (field.name.clone(), random_avro(&field.schema, rng))).collect())
        }
        AvroSchema::Union(it) => {
            let branch = rng.random_range(0..it.variants().len());
            Avro::Union(branch as u32, random_avro(&it.variants()[branch], rng).into())
        }
        other => panic!("{other:?} is not made here"),
    }
}

fn avro_at<'a>(value: &'a Avro, path: &[&str]) -> Option<&'a Avro> {
    match (value, path) {
        (Avro::Union(_, inner), _) => avro_at(inner, path),
        (_, []) => Some(value),
        (Avro::Record(fields), [name, rest @ ..]) => avro_at(&fields.iter().find(|field| field.0 == *name)?.1, rest),
        (Avro::Map(entries), [name, rest @ ..]) => avro_at(entries.get(*name)?, rest),
        _ => None,
    }
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Vec::from_iter(fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    json!({"type": "record", "name": name, "fields": fields})
}

#[test]
fn avro_is_read_as_its_library_reads_it() {
    let junk = [
        ("a", json!({"type": "array", "items": {"type": "map", "values": ["null", "bytes", "float"]}})),
        ("b", json!({"type": "fixed", "name": "Three", "size": 3})),
        ("c", json!({"type": "enum", "name": "Grade", "symbols": ["good", "bad"]})),
        ("d", json!(["boolean", "double", "long", "string"])),
    ];
    let sample = [
        ("level", json!(["null", "double", "int"])),
        ("junk", record("Junk", &junk)),
        ("at", json!({"type": "long", "logicalType": "timestamp-millis"})),
        ("air", json!([record("Air", &[("dry", json!("boolean")), ("pressure", json!("float"))]), "null"])),
        ("more", json!({"type": "map", "values": "long"})),
    ];
    let samples = json!({"type": "array", "items": record("Sample", &sample)});
    let text =
        record("Batch", &[("samples", samples), ("site", record("Site", &[("id", json!("string"))]))]).to_string();
    let paths = ["level", "air.dry", "air.pressure", "more.wind", "absent"];
    let mapping = json!({"encoding": "avro", "stream": "site.id", "readings": "samples", "time": "at"});
    let wire = wire(mapping, &paths.map(Value::from), &[&text]).unwrap();
    assert_eq!(wire.absent_channels(1), ["c4"]);

    let schema = AvroSchema::parse_str(&text).unwrap();
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    let make = |rng: &mut _| [FRAME, &writer.write_value_to_vec(random_avro(&schema, rng)).unwrap()].concat();
    let number = |sample: &Avro, path: &str| match *avro_at(sample, &Vec::from_iter(path.split('.')))? {
        Avro::Double(number) => finite(number),
        Avro::Float(number) => finite(number.into()),
        Avro::Int(number) => Some(number.into()),
        Avro::Long(number) => Some(number as f64),
        Avro::Boolean(flag) => Some(flag.into()),
        _ => None,
    };
    compare(&wire, make, |bytes| {
        let batch = reader.read_value(&mut &bytes[FRAME.len()..]).ok()?;
        let (Avro::String(stream), Avro::Array(samples)) =
            (avro_at(&batch, &["site", "id"])?, avro_at(&batch, &["samples"])?)
        else {
            return None;
        };
        let row = |sample| match avro_at(sample, &["at"])? {
            Avro::TimestampMillis(time) => Some((time * 1000, paths.map(|path| number(sample, path)).into())),
            _ => None,
        };
        Some((stream.clone(), samples.iter().map(row).collect::<Option<_>>()?))
    });
}

const PROTO: &str = r#"syntax = "proto3"; package coast.v1;
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    message Other { string note = 1; }
    message Feed {
        map<string, string> labels = 1;
        message Batch { repeated Sample samples = 1; uint32 site = 2; repeated sint64 packed = 3; Other other = 900; }
    }
    message Sample {
        message Air { float pressure = 1; bool dry = 2; }
        google.protobuf.Timestamp at = 1; double level = 2; optional sint32 a = 3; Air air = 4; int32 b = 5;
        google.protobuf.DoubleValue c = 6; map<string, sfixed64> more = 7; fixed32 d = 8; uint64 e = 9; int64 f = 10;
        sint64 g = 11; fixed64 h = 12; sfixed32 i = 13; bytes junk = 14;
    }"#;

fn random_proto(kind: &Kind, rng: &mut ChaCha8Rng) -> Proto {
    match kind {
        Kind::Message(message) => Proto::Message(random_message(message, rng)),
        _ if rng.random_bool(0.3) => kind.default_value(),
        Kind::Double => Proto::F64(f64::from_bits(rng.random())),
        Kind::Float => Proto::F32(f32::from_bits(rng.random())),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Proto::I32(rng.random()),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Proto::I64(rng.random::<i64>() >> 28),
        Kind::Uint32 | Kind::Fixed32 => Proto::U32(rng.random()),
        Kind::Uint64 | Kind::Fixed64 => Proto::U64(rng.random()),
        Kind::Bool => Proto::Bool(true),
        Kind::String => Proto::String(word(rng)),
        _ => Proto::Bytes(word(rng).into()),
    }
}

fn random_message(descriptor: &MessageDescriptor, rng: &mut ChaCha8Rng) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let value = match field.kind() {
            _ if field.name() != "at" && rng.random_bool(0.2) => continue,
            Kind::Message(entry) if field.is_map() => Proto::Map(
                [(MapKey::String(word(rng)), random_proto(&entry.map_entry_value_field().kind(), rng))].into(),
            ),
            kind if field.is_list() => {
                Proto::List((0..rng.random_range(0..4)).map(|_| random_proto(&kind, rng)).collect())
            }
            kind => random_proto(&kind, rng),
        };
        message.set_field(&field, value);
    }
    message
}

fn proto_at(value: &Proto, path: &[&str]) -> Option<Proto> {
    match (value, path) {
        (Proto::Message(message), [name, rest @ ..]) => {
            let field = protox::prost_reflect::ReflectMessage::descriptor(message).get_field_by_name(name)?;
            (message.has_field(&field) || !field.supports_presence())
                .then(|| proto_at(&message.get_field(&field), rest))?
        }
        (Proto::Map(entries), [name, rest @ ..]) => proto_at(entries.get(&MapKey::String(name.to_string()))?, rest),
        _ => Some(value.clone()),
    }
}

#[test]
fn protobuf_is_read_as_its_library_reads_it() {
    let paths = ["level", "a", "air.pressure", "air.dry", "b", "c", "more.wind", "d", "e", "f", "g", "h", "i"];
    let mapping = json!({"encoding": "protobuf", "stream": "site", "readings": "samples", "time": "at"});
    let wire = wire(mapping, &paths.map(Value::from), &[PROTO]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("feed.proto"), PROTO).unwrap();
    let pool = protox::Compiler::new([folder.path()]).unwrap().open_file("feed.proto").unwrap().descriptor_pool();
    let batch = pool.get_message_by_name("coast.v1.Feed.Batch").unwrap();

    // Two indexes: the file's second message, and the first within it.
    let frame = [FRAME, &[4, 2, 0]].concat();
    let make = |rng: &mut _| [&frame[..], &random_message(&batch, rng).encode_to_vec()].concat();
    let number = |sample: &Proto, path: &str| {
        let path = if path == "c" { "c.value" } else { path };
        match proto_at(sample, &Vec::from_iter(path.split('.')))? {
            Proto::F64(number) => finite(number),
            Proto::F32(number) => finite(number.into()),
            Proto::I32(number) => Some(number.into()),
            Proto::U32(number) => Some(number.into()),
            Proto::I64(number) => Some(number as f64),
            Proto::U64(number) => Some(number as f64),
            Proto::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    };
    compare(&wire, make, |bytes| {
        let batch = Proto::Message(DynamicMessage::decode(batch.clone(), bytes.strip_prefix(&frame[..])?).ok()?);
        let row = |sample| {
            let (seconds, nanos) = (proto_at(sample, &["at", "seconds"])?, proto_at(sample, &["at", "nanos"])?);
            let time = seconds.as_i64()? * 1_000_000 + i64::from(nanos.as_i32()? / 1000);
            Some((time, paths.map(|path| number(sample, path)).into()))
        };
        let samples = proto_at(&batch, &["samples"])?;
        let rows = samples.as_list()?.iter().map(row).collect::<Option<_>>()?;
        Some((proto_at(&batch, &["site"])?.as_u32()?.to_string(), rows))
    });
    assert!(read(&wire, &[FRAME, &[0]].concat()).unwrap_err().contains("in `coast.v1.Other`, it has no field `site`"));
}

#[test]
fn json_is_read_as_its_library_reads_it() {
    let mapping = json!({"encoding": "json", "stream": "id", "readings": "data", "time": "0", "time_unit": "us"});
    let wire = wire(mapping, &[json!("1.v")], &[]).unwrap();
    let make = |rng: &mut ChaCha8Rng| {
        let data =
            Vec::from_iter((0..3).map(|_| json!([rng.random::<i32>(), {"q": word(rng), "v": rng.random::<f64>()}])));
        serde_json::to_vec(&json!({"id": word(rng), "data": data})).unwrap()
    };
    compare(&wire, make, |bytes| {
        let value: Value = serde_json::from_slice(bytes).ok()?;
        let row = |row: &Value| Some((row[0].as_i64()?, vec![row[1]["v"].as_f64()]));
        Some((value["id"].as_str()?.into(), value["data"].as_array()?.iter().map(row).collect::<Option<_>>()?))
    });
}

/// Its one reading, or part of the error.
fn check(name: &str, wire: &Wire, value: &[u8], expected: Result<(i64, Option<f64>), &str>) {
    match (read(wire, value), expected) {
        (Ok((_, rows)), Ok((time, number))) => assert_eq!(rows, [(time, vec![number])], "{name}"),
        (Err(error), Err(words)) => assert!(error.contains(words), "{name}: {error}"),
        (other, _) => panic!("{name}: {other:?}"),
    }
}

#[test]
fn times_and_numbers_in_json_are_read_or_refused() {
    const SANDY: i64 = 1_351_560_240_000_000;
    let cases = [
        (None, None, r#""2012-10-29T21:24:00-04:00", "v": 4"#, Ok((SANDY, Some(9.0)))),
        (None, Some(3_600_000_000_i64), r#""2012-10-30 02:24", "v": "4.5""#, Ok((SANDY, Some(10.0)))),
        (Some("s"), None, r#"1351560240.25, "v": true"#, Ok((SANDY + 250_000, Some(3.0)))),
        (Some("ms"), None, r#""1351560240000", "v": null"#, Ok((SANDY, None))),
        (Some("ns"), None, r#"1351560240000001999, "v": "ground""#, Ok((SANDY + 1, None))),
        (Some("s"), None, r#"-1, "v": -999"#, Ok((-1_000_000, None))),
        (None, None, r#""2012-10-30 02:24", "v": 1"#, Err("set `time_zone`")),
        (None, Some(0), r#"20121030, "v": 1"#, Err("set `time_unit`")),
        (None, Some(0), r#""10/30/2012 02:24", "v": 1"#, Err("not a time")),
        (Some("s"), None, r#"1351560240000, "v": 1"#, Err("outside the years")),
        (Some("s"), None, r#"null, "v": 1"#, Err("`t` is missing")),
        (Some("s"), None, r#"1, "v": "1,5""#, Err("`v` is not a number")),
        (Some("s"), None, r#"1, "v": [1]"#, Err("not a single value")),
        (Some("s"), None, r#"1, "v": 1, "v": 2"#, Err("twice")),
        (Some("s"), None, r#"1, "V": 1"#, Err("any of these fields: v")),
    ];
    for (unit, offset, rest, expected) in cases {
        let mapping = json!({"encoding": "json", "time": "t", "time_unit": unit, "utc_offset": offset});
        let field = json!({"field": "v", "scale": 2, "offset": 1, "missing": ["ground", -999]});
        let (wire, text) = (wire(mapping, &[field], &[]).unwrap(), format!(r#"{{"t": {rest}}}"#));
        check(rest, &wire, text.as_bytes(), expected);
        check(rest, &wire, &[FRAME, text.as_bytes()].concat(), expected);
    }
}

#[test]
fn avro_schemas_are_followed_or_refused() {
    let logical = |name: &str| json!({"type": if name == "date" { "int" } else { "long" }, "logicalType": name});
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    let (int, micros) = (json!("int"), logical("timestamp-micros"));
    let nulls = json!({"type": "array", "items": "null"});
    let chain = json!(["null", record("Link", &[("next", json!(["null", "Link"]))])]);
    let endless = [&[2, 2][..], &[2; 5000], &[0]].concat();
    let cases: [(_, _, _, &[u8], _); 12] = [
        (logical("timestamp-nanos"), decimal, json!("null"), &[0xA0, 0x1F, 4, 0xFE, 0x59], Ok((2, Some(-4.23)))),
        (logical("date"), int.clone(), json!("null"), &[2, 2], Ok((86_400_000_000 - 5, Some(1.0)))),
        (logical("local-timestamp-millis"), int.clone(), json!("Site"), &[2, 2, 2, b'a'], Ok((995, Some(1.0)))),
        (
            micros.clone(),
            int.clone(),
            json!({"type": "array", "items": "int"}),
            &[2, 2, 3, 4, 2, 2, 0],
            Ok((1, Some(1.0))),
        ),
        (micros.clone(), int.clone(), chain.clone(), &[2, 2, 2, 2, 0], Ok((1, Some(1.0)))),
        (micros.clone(), int.clone(), chain, &endless, Err("nested too deep")),
        (micros.clone(), int.clone(), nulls, &[2, 2, 0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x7F, 0], Err("empty values")),
        (micros.clone(), int.clone(), json!("null"), &[2, 2, 2], Err("left over")),
        (micros.clone(), json!(["int", "bytes"]), json!("null"), &[2, 2, 0], Err("`v` is not a number")),
        (micros.clone(), json!(["null", "bytes"]), json!("null"), &[2, 0], Err("schema 1 cannot be used: `v`")),
        (json!("long"), int.clone(), json!("null"), &[2, 2], Err("set `time_unit`")),
        (micros, int, json!("Nowhere"), &[2, 2], Err("not an Avro schema")),
    ];
    for (time, number, other, bytes, expected) in cases {
        let text = record("Reading", &[("t", time), ("v", number), ("other", other)]).to_string();
        let site = record("Site", &[("id", json!("string"))]).to_string();
        let wire =
            wire(json!({"encoding": "avro", "time": "t", "utc_offset": 5}), &[json!("v")], &[&text, &site]).unwrap();
        check(&text, &wire, &[FRAME, bytes].concat(), expected);
        check(&text, &wire, bytes, Err("framing"));
        check(&text, &wire, &[&[0, 0, 0, 0, 2], bytes].concat(), Err("schema 2 is unknown"));
    }
}

#[test]
fn protobuf_schemas_are_followed_or_refused() {
    let schema = |syntax: &str, fields: &str| {
        format!("syntax = \"{syntax}\"; import \"confluent/meta.proto\"; message R {{ {fields} }}")
    };
    let nested = |depth: usize| {
        schema("proto3", &format!("int64 t = 1; int32 v = 2; {}{}", "message M {".repeat(depth), "}".repeat(depth)))
    };
    let cases: [(_, &[u8], _); 9] = [
        (
            schema("proto3", "int64 t = 1; double v = 2 [(confluent.field_meta) = { doc: \"m\" }];"),
            &[8, 1],
            Ok((1, Some(0.0))),
        ),
        (schema("proto2", "required int64 t = 1; optional double v = 2;"), &[8, 1], Ok((1, None))),
        (schema("proto3", "int64 t = 1; oneof it { int32 v = 2; } a.Unknown u = 3;"), &[8, 1, 26, 1, 9], Ok((1, None))),
        (schema("proto3", "int64 t = 1; int32 v = 2;"), &[8, 1, 27, 16, 5, 28], Ok((1, Some(0.0)))),
        (schema("proto3", "int64 t = 1; int32 v = 2;"), &[16, 1], Err("`t` is missing")),
        (schema("proto3", "int64 t = 1; double v = 2;"), &[8, 1, 16, 1], Err("field 2 is of another type")),
        (schema("proto3", "int64 t = 1; repeated double v = 2;"), &[8, 1], Err("`v` is not a number")),
        (schema("proto3", "int64 t = 1; google.protobuf.Int32Value v = 2;"), &[8, 1, 18, 0, 18, 0], Err("twice")),
        (nested(100_000), &[8, 1], Err("recursion limit")),
    ];
    for (text, bytes, expected) in cases {
        let wire =
            wire(json!({"encoding": "protobuf", "time": "t", "time_unit": "us"}), &[json!("v")], &[&text]).unwrap();
        check(&text[..text.len().min(200)], &wire, &[FRAME, &[0], bytes].concat(), expected);
    }
}

#[test]
fn a_message_has_only_so_many_readings() {
    let text = "syntax = \"proto3\"; message B { repeated R r = 1; } message R { int64 t = 1; int32 v = 2; }";
    let mapping = json!({"encoding": Encoding::Protobuf, "readings": "r", "time": "t", "time_unit": "s"});
    let wire = wire(mapping, &[json!("v")], &[text]).unwrap();
    let count = |count| read(&wire, &[FRAME, &[0], &[10, 2, 8, 1].repeat(count)].concat()).map(|(_, rows)| rows.len());
    assert_eq!(count(MOST_READINGS), Ok(MOST_READINGS));
    assert!(count(MOST_READINGS + 1).unwrap_err().contains("send fewer"));
}

#[test]
fn paths_may_not_overlap() {
    for path in ["t", "t.v", "."] {
        let problem = wire(json!({"encoding": "json", "time": "t"}), &[json!(path)], &[]).err();
        assert!(problem.is_some_and(|problem| problem.contains("overlaps")), "{path}");
    }
}
