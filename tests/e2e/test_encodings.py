"""Avro, Protobuf and mapped JSON, as Confluent's Python serializers write them."""

import base64
import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from driftline_client import SEAL_HEADER, Chain, MessageError, Outbox, Publisher, SecretKey
from harness import feeds
from harness.schema_registry import PASSWORD, USERNAME, SchemaRegistry
from harness.signing import Actor
from harness.tools import ROOT, driftline, free_port, parse, wait_for

KEY = SecretKey(bytes(Actor("harbour").key))
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Sample { google.protobuf.Timestamp at = 1; double height = 2; }
message Batch { string note = 1; repeated Sample samples = 2; }
"""
DESCRIPTOR = """name: "batch.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Sample" field { name: "at" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
                              field { name: "height" number: 2 type: TYPE_DOUBLE } }
message_type { name: "Batch" field { name: "note" number: 1 type: TYPE_STRING }
    field { name: "samples" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Sample" } }
"""


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def batch_of(sample):
    return json.dumps(record("Batch", station="string", samples={"type": "array", "items": sample}))


FIRST = batch_of(record("Sample", at={"type": "long", "logicalType": "timestamp-millis"}, height=["null", "double"]))
SAMPLE = record(
    "coast.Sample",
    flags={"type": "map", "values": "string"},
    height={"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 8},
    at={"type": "long", "logicalType": "timestamp-micros"},
)


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("REGISTRY_USER", USERNAME)
    (tmp_path / "password").write_text(PASSWORD + "\n")
    with closing(SchemaRegistry(tmp_path)) as registry:
        trust = str(registry.certificate)
        settings = {"url": registry.url, "basic.auth.user.info": f"{USERNAME}:{PASSWORD}", "ssl.ca.location": trust}
        registry.client = SchemaRegistryClient(settings)
        yield registry


def map_values(site, pipeline, encoding, registry=None, **settings):
    table = f"pipelines.{pipeline}.value"
    site.configure(table, encoding=encoding, readings="samples", time="at", **settings)
    site.configure(f"{table}.channels", level="height")
    if registry:
        site.configure(f"{table}.registry", url=registry.url, ca_file="registry.pem")
        site.configure(f"{table}.registry.username", env="REGISTRY_USER")
        site.configure(f"{table}.registry.password", file="password")


def batches(readings):
    samples = [{"at": datetime.fromisoformat(it["timestamp"]), "height": it["level"]} for it in readings]
    return [samples[start : start + 20] for start in range(0, len(samples), 20)]


def encoder(serializer, topic):
    return lambda value: serializer(value, SerializationContext(topic, MessageField.VALUE))


def send(site, messages, pipeline="tide"):
    producer = site.broker.producer()
    for key, value, seal in messages:
        # Other headers are left alone, even one whose name is not text.
        headers = [(b"\xff", b""), (SEAL_HEADER, seal)] if seal else []
        producer.produce(site.topic(f"readings.{pipeline}"), value, key, headers=headers)
    assert producer.flush(60) == 0


def findings(records, pipeline="tide", streams=None):
    """Without what depends on the messages' bytes, or on the pipeline's name."""
    own = [it for it in records if it["type"] in ("score", "alert") and it["pipeline"] == pipeline]
    dropped = dict.fromkeys(["input", "id", "pipeline", "attested"])
    return feeds.bag(it | dropped for it in own if streams is None or it["stream"] in streams)


def audit(site, folder, *options):
    """As an outsider, who has neither the mapping nor the registry."""
    folder.mkdir(exist_ok=True)
    (folder / "keys.toml").write_text(site.actor.grant())
    kafka = f'[kafka]\nbrokers = "{site.broker.address}"\ntopic_prefix = "{site.prefix}"'
    (folder / "config.toml").write_text(f"{kafka}\n[pipelines.tide]")
    key = re.search(r"records are signed by (\w+)", site.engine.log())[1]
    return [parse(line) for line in driftline("audit", "--engine-key", key, *options, cwd=folder).stdout.splitlines()]


def test_signed_avro_loses_nothing_to_a_new_schema_an_outage_or_a_kill(site, story, registry):
    map_values(site, "tide", "avro", registry, stream="station")
    site.configure("pipelines.other", kind="tide", attestation="none")
    registry.client.register_schema("coast/sample", Schema(json.dumps(SAMPLE), "AVRO"))
    referring = Schema(batch_of("coast.Sample"), "AVRO", [SchemaReference("coast.Sample", "coast/sample", 1)])
    old, new = (encoder(AvroSerializer(registry.client, it, conf=BY_TOPIC), site.input) for it in (FIRST, referring))
    streams, first, second = ["gauge-0", "gauge-1"], [], []
    for stream in streams:
        chain, parts = Chain("default/tide", "harbour", stream), batches(story.streams[stream])
        # A device may begin in driftline's own format, and go on along the same chain.
        first.append((stream, chain.sign(KEY, story.streams[stream][:20]), None))
        for samples in parts[1 : len(parts) // 2]:
            value = old({"station": stream, "samples": samples})
            first.append((stream, value, chain.sign_value(KEY, value)))
        for samples in parts[len(parts) // 2 :]:
            samples = [it | {"flags": {"qc": "good"}, "height": Decimal(str(it["height"]))} for it in samples]
            value = new({"station": stream, "samples": samples})
            second.append((stream, value, chain.sign_value(KEY, value)))

    (stream, value, seal), stranger = first[1], SecretKey.generate()
    made_up, elsewhere = b"\0\0\0\1\0" + value[5:], Chain("default/tide", "harbour", "gauge-9")
    bad = {
        "no `driftline-seal` header": (stream, made_up, None),
        "altered": (stream, made_up, seal),
        "nine fields": (stream, made_up, b"\xff" * 5000),
        "schema 256 is unknown": (stream, made_up, elsewhere.sign_value(stranger, made_up)),
        "not signed by any": (stream, value, Chain("default/tide", "harbour", stream).sign_value(stranger, value)),
        "sign it for that one": (stream, value, elsewhere.sign_value(KEY, value)),
    }
    site.start().ready()
    registry.asked.clear()
    send(site, [*first, *bad.values(), first[-1]])
    site.settle(verdicts=False)
    assert registry.asked == ["/schemas/ids/2"]

    registry.is_down = True
    send(site, second)
    wait_for("the engine to wait", lambda: "waits for its schema registry" in site.engine.log())
    wait_for("the lag", lambda: site.engine.metric("lag_offsets", topic=site.input) == len(second))
    send(site, [("pier", b"not JSON", None)], "other")
    wait_for("the other pipeline", lambda: any(it["pipeline"] == "other" for it in site.records("rejected")))
    site.command("ctl", "reload")
    registry.is_down = False
    wait_for("the topic to go on", lambda: site.engine.metric("lag_offsets", topic=site.input) == 0)
    wait_for("the setup", lambda: sum(it.get("by") == "schema registry" for it in site.records("audit")) == 2)

    site.engine.kill()
    registry.is_down = True
    site.start("--workers", 3).ready()
    site.settle()
    assert site.engine.metric("divergent_epochs_total") == 0
    assert findings(site.records("scores", "alerts")) == findings(story.records, streams=streams)
    details = [it["detail"] for it in site.records("rejected") if it["pipeline"] == "tide"]
    assert len(details) == len(bad) and all(words in str(details) for words in bad), details
    assert PASSWORD not in site.engine.log() + str(site.broker.read(site.topic("progress")))

    summary = audit(site, site.folder / "outsider", "--export", "export")[-1]
    assert summary["problems"] == 0 and summary["confirmed"] >= len(site.records("scores", "alerts", "verdicts"))
    alert = site.records("alerts")[-1]
    proof = audit(site, site.folder / "outsider", "--from", "export", "--record", alert["id"])
    assert alert["input"]["root"] in json.dumps(proof)


def test_other_feeds_give_the_same_findings_whatever_a_stranger_sends(site, story, registry):
    stream, readings, address = "gauge-0", story.streams["gauge-0"], f"127.0.0.1:{free_port()}"
    site.configure("pipelines.tide", attestation="none")
    map_values(site, "tide", "protobuf", registry)
    site.configure("pipelines.filed", kind="tide", attestation="none")
    map_values(site, "filed", "protobuf", stream="note")
    site.configure("pipelines.filed.value.schemas", **{"1": "batch.proto"})
    (site.folder / "batch.proto").write_text(PROTO)
    site.configure("pipelines.json", kind="tide")
    map_values(site, "json", "json", time_unit="ns")
    (site.folder / "keys.toml").write_text(site.actor.grant("json"))
    site.share_key()
    site.configure("cluster", peers=[address])
    peer = site.peer(address)

    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file = pool.AddSerializedFile(
        text_format.Parse(DESCRIPTOR, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    )
    registry.texts[base64.b64encode(file.serialized_pb).decode()] = PROTO
    batch = message_factory.GetMessageClass(file.message_types_by_name["Batch"])
    encode = encoder(ProtobufSerializer(batch, registry.client, BY_TOPIC), site.input)
    values = [encode(batch(note=stream, samples=samples)) for samples in batches(readings)]
    made_up = [b"\0" + number.to_bytes(4) + b"\0" for number in [*range(2, 3000), 2**32 - 1]]

    wait_for("the peer", lambda: "waiting for the engine" in peer.log())
    site.start().ready()
    began = time.monotonic()
    registry.asked.clear()
    send(site, [(stream, value, None) for value in [*made_up[:2000], *values, *made_up[2000:]]])
    send(site, [("ignored", value, None) for value in values], "filed")
    with (
        Outbox(site.folder / "outbox.db", KEY, "harbour", "default/json") as outbox,
        Publisher(outbox, site.broker.address, topic=site.topic("readings.json")) as publisher,
    ):
        samples = [
            {"at": int(it["at"].timestamp()) * 10**9, "height": str(it["height"])}
            for part in batches(readings)
            for it in part
        ]
        for start in range(0, len(samples), 2000):
            publisher.publish_value(stream, json.dumps({"samples": samples[start : start + 2000]}).encode())
        publisher.flush(60)
    site.settle()

    assert site.engine.metric("peers", state="working") == 1
    assert [path for path in registry.asked if path.startswith("/schemas")] == ["/schemas/ids/1"]
    assert len(registry.asked) <= 1 + 20 * (time.monotonic() - began)
    assert site.engine.metric("rejections_total") == len(made_up)
    records, expected = site.records("scores", "alerts"), findings(story.records, streams=[stream])
    assert expected and all(findings(records, name) == expected for name in ("tide", "filed", "json"))
    assert audit(site, site.folder / "outsider")[-1]["problems"] == 0


def test_check_names_what_is_wrong(site, registry):
    (site.folder / "batch.avsc").write_text(FIRST)
    avro = 'encoding = "avro"\nreadings = "samples"\nschemas = { 1 = "batch.avsc" }\n'
    mapped = avro + 'time = "at"\nchannels.level = "height"\n'
    address = mapped + f'registry.url = "{registry.url}"\n'
    trusted = address + 'registry.ca_file = "registry.pem"\n'
    cases = {
        'encoding = "avro"': "needs schemas",
        'encoding = "json"\nchannels.levl = "v"': "no channel `levl`",
        'encoding = "json"\nchannels.level = { field = "v", unit = "furlong" }': "give `scale`",
        'encoding = "json"\nchannels.level = { field = "v", scal = 2 }': "expected a path",
        'encoding = "json"\ntime_zone = "Europe/Paris"': "an offset such as",
        avro: "no array `samples` with a field `timestamp`",
        mapped + 'channels.pressure = "hpa"': "no schema has that field",
        mapped + 'registry.url = "https://me:hidden@127.0.0.1"': "outside the URL",
        address: "certificate",
        trusted: "401 Unauthorized",
    }
    base = (site.folder / "config.toml").read_text() + "\n[pipelines.tide.value]\n"
    for table, words in cases.items():
        (site.folder / "config.toml").write_text(base + table)
        error = driftline("check", cwd=site.folder, code=1 if table.startswith(address) else 2).stderr
        assert words in error and "hidden" not in error
    credentials = 'registry.username.env = "REGISTRY_USER"\nregistry.password.file = "password"'
    (site.folder / "config.toml").write_text(base + trusted + credentials)
    assert "ok  schema registry" in driftline("check", cwd=site.folder).stdout


def test_python_signs_the_shared_values():
    vectors = json.loads((ROOT / "clients/vectors.json").read_text())
    chain = Chain(vectors["audience"], vectors["actor_id"], vectors["stream"], chain=vectors["chain"])
    key = SecretKey(bytes(range(32)))
    for wrong in ("text", bytes(1_000_001)):
        with pytest.raises(MessageError):
            chain.sign_value(key, wrong)
    for case in vectors["values"]:
        assert chain.sign_value(key, bytes.fromhex(case["value"])).decode() == case["header"], case["name"]


def test_an_outbox_of_format_1_goes_on_with_values(tmp_path):
    path = tmp_path / "outbox.db"
    with Outbox(path, KEY, "harbour", "default/tide") as outbox:
        outbox.sign("pier", [{"timestamp": "2020-01-01T00:00:00Z", "level": 1}])
    with closing(sqlite3.connect(path)) as db:
        db.executescript("ALTER TABLE waiting DROP COLUMN seal; PRAGMA user_version = 1")
    with Outbox(path, KEY, "harbour", "default/tide") as outbox:
        outbox.sign_value("pier", b"\0\xff")
        (_, _, message), value = outbox.pending()
    assert value.value == b"\0\xff"
    assert value.seal.decode().split("\t")[5:7] == ["1", json.loads(message)["leaf_hash"]]
