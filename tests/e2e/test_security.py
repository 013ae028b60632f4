"""TLS, SASL, ACLs and compression, on a broker of their own."""

import json
import os
import shutil
import struct
import time

import pytest
from confluent_kafka import Consumer

from driftline_client import Outbox, Publisher, SecretKey
from harness.secure import PASSWORD, SecureBroker, documented_acls
from harness.tools import BINARY, driftline, free_port, parse, wait_for

# In the order of their numbers in a batch's header.
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
TOPICS = "alerts verdicts scores assessments jobs results rejected quarantine audit readings.tide"
PUBLISH = ["publish", "--pipeline", "tide", "-"]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("secure-kafka")) as broker:
        yield broker


@pytest.fixture
def site(site):
    site.broker.allow(site.prefix, documented_acls())
    return site


def configure(site, settings, name="config.toml"):
    """A setting that is None is left out, and one that is a pair becomes an inline table."""
    lines = ["[pipelines.tide]", "[kafka]", f'topic_prefix = "{site.prefix}"']
    lines += [f'brokers = "{settings.pop("bootstrap.servers")}"', "[kafka.properties]"]
    for key, value in settings.items():
        if value is not None:
            lines += [f'"{key}" = ' + ('{{ {} = "{}" }}'.format(*value) if type(value) is tuple else json.dumps(value))]
    (site.folder / name).write_text("\n".join(lines))
    return "--config", site.folder / name


def codecs(site, topic):
    """Those of the batches on the broker's disk."""
    found = set()
    for segment in site.broker.folder.glob(f"data/{topic}-*/*.log"):
        data, at = segment.read_bytes(), 0
        while at < len(data):
            length, attributes = struct.unpack_from(">8xi9xh", data, at)
            found.add(CODECS[attributes & 7])
            at += 12 + length
    return found


def test_every_role_works_under_the_documented_acls_by_every_way_in_and_codec(site, story, monkeypatch):
    broker = site.broker
    for topic in TOPICS.split():
        broker.create(site.topic(topic), 1)
    broker.create(site.topic("progress"), 1, {"retention.ms": "-1"})
    (site.folder / "password").write_text(PASSWORD + "\n")
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    monkeypatch.setenv("DRIFTLINE_LOG_FORMAT", "json")

    (site.folder / "state").mkdir()
    driftline("keygen", "--actor", "engine", cwd=site.folder / "state")
    verifier = site.spawn(BINARY, "verifier", *configure(site, broker.login("verifier", "PLAIN"), "verifier.toml"))
    ways = {
        "MUTUAL": {},
        "PLAIN": {},
        "SCRAM-SHA-256": {"sasl.password": ("env", "KAFKA_PASSWORD")},
        "SCRAM-SHA-512": {"sasl.password": ("file", "password")},
    }
    quarter = -(-len(story.messages) // 4)
    for turn, ((way, secret), codec) in enumerate(zip(ways.items(), CODECS[1:], strict=True)):
        own = secret | {"compression.type": codec}
        lines = "".join(value.decode() + "\n" for _, value in story.messages[turn * quarter :][:quarter])
        driftline(*PUBLISH, *configure(site, broker.login("publisher", way) | own, "publisher.toml"), stdin=lines)
        configure(site, broker.login("engine", way) | own)
        engine = site.start("--verifiers", 0, "--log", "debug").ready()
        if turn < 3:
            wait_for("the input", lambda engine=engine: engine.metric("messages_total") == quarter)
        else:
            story.check(site)
        engine.stop()
    verifier.stop()
    assert codecs(site, site.input) >= set(CODECS[1:]) <= codecs(site, site.topic("progress"))

    logs = [parse(line) for process in site.processes for line in process.log().splitlines()]
    assert [line for line in logs if line["level"] in ("WARN", "ERROR")] == []
    assert any(line["message"].startswith("recovered from") and line["later_epochs"] == 0 for line in logs)

    reading = {"group.id": site.topic("consumers.pager"), "auto.offset.reset": "earliest"}
    consumer = Consumer(broker.login("consumer", "SCRAM-SHA-256") | reading)
    consumer.subscribe([site.topic("alerts"), site.topic("verdicts")])
    expected = site.broker.read(site.topic("alerts")) + site.broker.read(site.topic("verdicts"))
    assert sorted(message.value() for message in consumer.consume(len(expected), 60)) == sorted(expected)
    consumer.commit(asynchronous=False)
    consumer.close()

    auditor = configure(site, broker.login("auditor", "SCRAM-SHA-512"), "auditor.toml")
    key = site.last_epoch()["writer"]["key"]
    assert parse(driftline("audit", "--engine-key", key, *auditor, "--export", site.folder / "copy").stdout)["passed"]

    kept = [*site.folder.glob("*.log"), *(site.folder / "state").rglob("*"), *(site.folder / "copy").rglob("*")]
    assert len(kept) > 20 and [path for path in kept if path.is_file() and PASSWORD.encode() in path.read_bytes()] == []


def mistakes(broker):
    """Each has a way in, what is wrong with its settings, and words of the cause and of the remedy."""
    stranger = {"ssl.certificate.location": f"{broker.folder}/stranger.pem", "ssl.key.location": "stranger.key"}
    by_name = {"bootstrap.servers": broker.listeners["SASL"].replace("127.0.0.1", "localhost")}
    wrong = {"sasl.password": PASSWORD + "!"}
    return [
        ("PLAIN", wrong, "password was refused", "sasl.password"),
        ("PLAIN", {"ssl.ca.location": f"{broker.folder}/other-ca.pem"}, "not signed by a trusted", "ssl.ca.location"),
        ("PLAIN", by_name, "another host name", "kafka.brokers"),
        ("SCRAM-SHA-512", wrong, "password was refused", "sasl.password"),
        ("PLAIN", {"bootstrap.servers": broker.listeners["TLS"]}, "does not offer", "sasl.mechanism"),
        ("MUTUAL", stranger, "wants a client certificate", "ssl.key.location"),
        ("PLAIN", {"sasl.username": "consumer"}, "no access to the topic", "docs/deploy.md"),
        ("PLAIN", {"sasl.password": ("env", "DRIFTLINE_NEVER_SET")}, "DRIFTLINE_NEVER_SET is unset", "set it"),
        ("PLAIN", {"security.protocol": None}, "without a protocol", "sasl_ssl"),
        ("MUTUAL", {"ssl.key.location": ("file", "stranger.key")}, "names no file", "plain string"),
    ]


@pytest.mark.parametrize("command", ["check", "run", "publish"])
def test_a_mistake_ends_the_command_with_its_cause_and_remedy_and_no_secret(site, command):
    shutil.copy(site.broker.folder / "stranger.key", site.folder)
    secrets = [PASSWORD, (site.folder / "stranger.key").read_text().splitlines()[1]]
    arguments = {"check": ["check"], "run": ["run", "--listen", f"127.0.0.1:{free_port()}"], "publish": PUBLISH}
    # All three reach Kafka by the same code, so one of them makes the rarer mistakes.
    for way, wrong, cause, remedy in mistakes(site.broker)[: None if command == "check" else 3]:
        config = configure(site, site.broker.login("engine", way) | wrong | {"debug": "conf,security"})
        began = time.monotonic()
        said = driftline(*arguments[command], *config, "--log", "debug", "--log-format", "json", code=2).stderr
        last = next(line for line in map(parse, said.splitlines()) if line["message"] == "failed")
        assert cause in last["error"] and remedy in last["help"] and last["exit_code"] == 2, (cause, last)
        assert time.monotonic() - began < 15 and not any(secret in said for secret in secrets)


def test_the_system_s_ca_store_is_used_unless_another_is_named(site, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    config = configure(site, site.broker.login("", "TLS") | {"ssl.ca.location": None, "debug": "security"})
    said = driftline("check", *config, "--log", "debug", code=2).stderr
    assert 'CA certificate location for kafka to "/etc/' in said and "not signed by a trusted CA" in said

    monkeypatch.setenv("SSL_CERT_FILE", os.fspath(site.broker.folder / "ca.pem"))
    assert "ok  Kafka" in driftline("check", *config).stdout


def test_an_engine_makes_its_topics_verifies_and_outlasts_a_change_of_password(site, story):
    site.broker.allow(site.prefix, [("engine", "Create", "topic", "*")])
    password = site.folder / "password"
    password.write_text(PASSWORD)
    configure(site, site.broker.login("engine", "PLAIN") | {"sasl.password": ("file", "password")})
    engine = site.start().ready()
    site.send(story.first)
    wait_for("its own verifier", lambda: engine.metric("verdicts_total"))

    password.write_text("not yet known to the broker")
    site.broker.producer(transactional_id=site.topic("engine")).init_transactions(30)
    site.send(story.second[:1])
    wait_for("a refusal", lambda: not engine.is_ready() and "password was refused" in engine.log())
    password.write_text(PASSWORD)
    engine.ready()


def test_the_python_client_takes_the_same_settings(site):
    site.broker.create(site.input, 1)
    with Outbox(site.folder / "outbox.db", SecretKey(bytes(32)), "harbour", "default/tide") as outbox:
        for way in ("MUTUAL", "SCRAM-SHA-512"):
            settings = site.broker.login("publisher", way)
            with Publisher(outbox, settings.pop("bootstrap.servers"), topic=site.input, settings=settings) as publisher:
                publisher.publish("pier", [{"timestamp": "2020-01-01T00:00:00Z", "level": 1.5}])
                publisher.flush(60)
    assert [parse(value)["seq"] for value in site.broker.read(site.input)] == [0, 1]
