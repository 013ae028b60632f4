"""The Python client: against the vectors that the Rust client shares, through kills and torn writes, and end to end."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy
import pytest

from driftline_client import Chain, KeyFileError, MessageError, Outbox, OutboxError, OutboxFull, Publisher, SecretKey
from harness import feeds
from harness.tools import ROOT, driftline, wait_for

VECTORS = json.loads((ROOT / "clients/vectors.json").read_text())
KEY = SecretKey(bytes(32))
GATEWAY = """
import itertools, os, signal, sys
from driftline_client import Outbox, Publisher, SecretKey

outbox = Outbox("outbox.db", SecretKey(bytes(32)), "harbour", "default/tide")
"""


def open_outbox(folder, actor="harbour", **options):
    return Outbox(folder / "outbox.db", KEY, actor, "default/tide", **options)


def reading(level, **fields):
    return [{"timestamp": "2020-01-01T00:00:00Z", "level": level} | fields]


def drain(outbox):
    sent = []
    while batch := outbox.pending():
        sent += [message.value for message in batch]
        outbox.acknowledge(batch[-1])
    return sent


def unbroken(values):
    """Each stream's readings, once its messages are shown to be one whole chain."""
    places, streams = {}, {}
    for message in map(json.loads, values):
        stream, chain = message["stream"], message["chain"]
        assert places.get(stream, (chain, 0, "0" * 64)) == (chain, message["seq"], message["prev_hash"])
        places[stream] = (chain, message["seq"] + 1, message["leaf_hash"])
        streams.setdefault(stream, []).extend(message["readings"])
    return streams


def levels(values):
    return [reading["level"] for reading in unbroken(values)["pier"]]


@contextmanager
def gateway(folder, code):
    """A process with the folder's outbox open, which is killed at the end."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "clients/python/src")}
    command = [sys.executable, "-u", "-c", GATEWAY + code]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def test_it_signs_the_shared_vectors(tmp_path):
    SecretKey(bytes(range(32))).save(tmp_path / "a.key")
    assert (tmp_path / "a.key").read_text() == VECTORS["key_file"]
    key = SecretKey.load(tmp_path / "a.key")
    chain = Chain(VECTORS["audience"], VECTORS["actor_id"], VECTORS["stream"], chain=VECTORS["chain"])
    values = [chain.sign_body(key, case["body"]).decode() for case in VECTORS["signed"]]
    for case, value in zip(VECTORS["signed"], values, strict=True):
        assert all(json.loads(value)[field] == case[field] for field in ("leaf_hash", "signature")), case["name"]
        assert value == case.get("message", value)

    grant = f'[actors.harbour-7]\npublic_keys = ["{key.public_key}"]\npipelines = ["tide"]\nstreams = ["*"]'
    (tmp_path / "keys.toml").write_text(grant)
    lines = "\n".join([*values, values[0].replace("4.23", "4.24")])
    done = driftline("replay", "--pipeline", "tide", "--keys", "keys.toml", "-", stdin=lines, cwd=tmp_path)
    reasons = [json.loads(line).get("reason") for line in done.stdout.split("\n") if line]
    # The engine takes all but the altered copy. The vectors' times are in no order.
    assert [reason for reason in reasons if reason not in (None, "late", "wild_timestamp")] == ["bad_hash"]


def test_it_refuses_what_the_engine_would_and_keeps_its_place(tmp_path):
    cases = [(case["stream"], case["body"], case["error"]) for case in VECTORS["refused"]] + [
        (8518750, {"readings": reading(1)}, "must be a string"),
        ("pier", {"readings": reading(1, timestamp=datetime(2020, 1, 1))}, "no zone"),
        ("pier", {"readings": reading(1, note=b"")}, "cannot hold a bytes"),
        ("pier", {"readings": reading(1, note="\ud800")}, "not JSON"),
        ("pier", {"readings": reading(1, note={1: 2})}, "not JSON"),
        ("pier", {"readings": reading(1, note="x" * 1_000_000)}, "send fewer readings"),
        ("pier", {"events": [{"type": "outcome"}] * 1001}, "over 1000 events"),
    ]
    with open_outbox(tmp_path, channels=["level"]) as outbox:
        for stream, body, problem in cases:
            with pytest.raises(MessageError) as refusal:
                outbox.sign_body(stream, body)
            assert problem in str(refusal.value)
        outbox.sign("pier", reading(1))
        assert levels(drain(outbox)) == [1]
    with pytest.raises(MessageError, match="as text"):
        Chain("default/tide", "harbour", "pier").sign(KEY, reading("4.23"))


def test_pythons_own_types_are_signed_as_their_plain_forms():
    def sign(readings):
        return Chain("default/tide", "harbour", "pier", chain=1).sign(KEY, readings)

    time = datetime(2020, 1, 1, 1, tzinfo=timezone(timedelta(hours=1)))
    others = (numpy.float32(0.5), numpy.float64(0.1), numpy.int64(3), Decimal("4.23"))
    assert sign(reading(float("nan"), timestamp=time, x=others)) == sign(reading(None, x=[0.5, 0.1, 3, 4.23]))


def test_key_files_are_keygens_and_private(tmp_path):
    entry = tomllib.loads(driftline("keygen", "--actor", "a", cwd=tmp_path).stdout)
    assert [SecretKey.load_or_create(tmp_path / "a.key").public_key] == entry["actors"]["a"]["public_keys"]
    key = SecretKey.load_or_create(path := tmp_path / "b.key")
    with pytest.raises(FileExistsError):
        KEY.save(path)
    assert {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {"a.key": 0o600, "b.key": 0o600}
    path.chmod(0o644)
    with pytest.warns(UserWarning, match="chmod 600"):
        assert SecretKey.load(path).public_key == key.public_key
    path.write_text(path.read_text()[:50])
    with pytest.raises(KeyFileError, match="not a key file"):
        SecretKey.load_or_create(path)


def test_a_full_outbox_refuses_until_it_has_been_sent(tmp_path):
    sent, refusals = [], 0
    with open_outbox(tmp_path, limit=200_000) as outbox:
        for level in range(60):
            try:
                outbox.sign("pier", reading(level, note="x" * 20_000))
            except OutboxFull:
                sent, refusals = sent + drain(outbox), refusals + 1
                outbox.sign("pier", reading(level))
        assert levels(sent + drain(outbox)) == list(range(60))
    assert refusals >= 5 and (tmp_path / "outbox.db").stat().st_size < 220_000


def test_an_outbox_has_one_user_one_owner_and_one_format(tmp_path):
    open_outbox(tmp_path).close()
    with open_outbox(tmp_path):
        with pytest.raises(OutboxError, match="open elsewhere"):
            open_outbox(tmp_path)
        # The failed attempt has not let go of the lock.
        with gateway(tmp_path, "") as process:
            assert process.wait() == 1
    code = (
        "if os.fork() == 0:\n try: outbox.waiting()\n except Exception as error: print(error)\n os._exit(0)\nos.wait()"
    )
    with gateway(tmp_path, code) as process:
        assert b"before a fork" in process.stdout.read()
    with pytest.raises(OutboxError, match="harbour"):
        open_outbox(tmp_path, "other")
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(OutboxError, match="format 2"):
        open_outbox(tmp_path)


def test_whatever_was_signed_survives_a_kill(tmp_path):
    code = f"while True: outbox.sign('pier', [{reading(0)[0]} | dict(level=outbox.waiting())]); print(outbox.waiting())"
    for count in (1, 7, 20, 3):
        with gateway(tmp_path, code) as process:
            lines = [process.stdout.readline() for _ in range(count)]
            with pytest.raises(OutboxError, match="open elsewhere"):
                open_outbox(tmp_path)
            process.kill()
            signed = max(map(int, lines + process.stdout.readlines()))
    with open_outbox(tmp_path) as outbox:
        found = levels(drain(outbox))
    assert len(found) >= signed >= 31 and found == list(range(len(found)))


def test_a_torn_write_loses_only_the_message_that_was_being_signed(tmp_path):
    code = f"outbox.sign('pier', {reading(0)}); print(os.path.getsize('outbox.db-wal'))\n"
    with gateway(tmp_path, code + f"outbox.sign('pier', {reading(9)}); os._exit(0)") as process:
        synced = int(process.stdout.read())
    main, log = tmp_path / "outbox.db", tmp_path / "outbox.db-wal"
    base, whole = main.read_bytes(), log.read_bytes()
    assert len(whole) > synced
    for cut in range(synced, len(whole), 997):
        for torn in (whole[:cut], whole[:cut] + b"\xff" * 8 + whole[cut + 8 :]):
            main.write_bytes(base)
            log.write_bytes(torn)
            with open_outbox(tmp_path) as outbox:
                outbox.sign("pier", reading(1))
                assert levels(drain(outbox)) == [0, 1]


def test_a_failed_batch_is_logged_and_sent_again(site, broker, caplog, monkeypatch):
    monkeypatch.setattr("driftline_client.publisher.RETRY_SECONDS", 0.1)
    options = {"topic": site.input, "settings": {"topic.metadata.propagation.max.ms": 1}}
    with open_outbox(site.folder) as outbox, Publisher(outbox, broker.address, **options) as publisher:
        for level in range(20):
            publisher.publish("pier", reading(level))
        wait_for("the topic to be missed", lambda: f"cannot send to {site.input}" in caplog.text)
        broker.create(site.input, 2)
        publisher.flush(90)
    assert levels(dict.fromkeys(broker.read(site.input))) == list(range(20))


def test_readings_reach_the_engine_across_a_kill_and_an_outage(site, broker):
    (site.folder / "keys.toml").write_text(site.actor.grant().replace(site.actor.public_key, KEY.public_key))
    streams = feeds.simulate("--streams", 4, "--days", 2)
    broker.create(site.input, 2)

    def sign(sign, start, end):
        for stream, readings in streams.items():
            for one in readings[start:end]:
                sign(stream, [one])

    # A backlog longer than the engine's memory of a chain, and a kill between Kafka's answer and the note of it.
    with open_outbox(site.folder) as outbox:
        sign(outbox.sign, 0, 300)
    code = "outbox.acknowledge = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"
    with gateway(
        site.folder, code + f"Publisher(outbox, {broker.address!r}, topic={site.input!r}).flush(60)"
    ) as process:
        assert process.wait() == -signal.SIGKILL

    with open_outbox(site.folder) as outbox, Publisher(outbox, broker.address, topic=site.input) as publisher:
        publisher.flush(90)
        broker.stop()
        try:
            sign(publisher.publish, 300, 350)
            with pytest.raises(TimeoutError, match="200 messages"):
                publisher.flush(0.1)
        finally:
            broker.start()
        sign(publisher.publish, 350, None)
        first = next(iter(streams))
        publisher.publish_body(first, {"readings": [], "note": "x" * 999_500})
        publisher.flush(90)

    values = broker.read(site.input)
    assert unbroken(dict.fromkeys(values)) == streams
    # The streams lie where Java's partitioner puts them.
    broker.create(twin := site.topic("twin"), 2)
    broker.send(twin, [(json.loads(value)["stream"], value) for value in values])
    assert broker.ends(twin) == broker.ends(site.input)
    site.start()
    site.settle(verdicts=False)
    assert site.records("rejected") == []
    assert [record for record in site.records("audit") if record["type"] == "gap"] == []
    assert site.engine.metric("readings_total") == sum(map(len, streams.values()))
    assert site.engine.metric("repeats_total") == len(values) - len(set(values)) >= 16
