"""CloudEvents headers, and `forward` to webhooks and to a real Alertmanager."""

import base64
import re
import shutil
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cloudevents.core.bindings import http, kafka
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource
from standardwebhooks import Webhook

from harness.signing import Chain
from harness.targets import ALERTMANAGER, Alertmanager, Receiver, alert, forward, verdict
from harness.tools import ROOT, driftline, parse, wait_for

needs_alertmanager = pytest.mark.skipif(not ALERTMANAGER, reason="Alertmanager is not installed")

MANUAL = (ROOT / "docs/forwarding.md").read_text()
ODD_NAME = 'Ålesund <b>"1" %41 {{ .x }}\\'
SIGNING_SECRET = "whsec_" + base64.b64encode(b"s" * 32).decode()


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def publish(site, topic, *records, partition=-1):
    if not site.broker.partitions(site.topic(topic)):
        site.broker.create(site.topic(topic), 2)
    site.broker.send(site.topic(topic), records, partition)


def messages(site, topic):
    """With their keys and headers."""
    topic, found = site.topic(topic), []
    consumer, count = site.broker.consumer(), len(site.broker.read(topic))
    consumer.assign([TopicPartition(topic, number, -2) for number in range(site.broker.partitions(topic))])
    while len(found) < count:
        if not (message := consumer.poll(60)).error():
            found.append(kafka.KafkaMessage(dict(message.headers() or []), message.key(), message.value()))
    consumer.close()
    return found


def holds(alertmanager, expected):
    def labels():
        return sorted((it["labels"]["stream"], it["labels"]["verdict"]) for it in alertmanager.alerts())

    wait_for(f"Alertmanager to hold {expected}", lambda: labels() == sorted(expected.items()), 30)


def streams(requests):
    return [request.json()["stream"] for request in requests]


@needs_alertmanager
def test_an_engines_records_are_cloud_events_and_reach_both_kinds_of_target(site, story, receiver):
    topics = ["alerts", "verdicts", "scores", "rejected", "audit"]
    site.configure("forward.webhooks.others", url=f"{receiver.url}/others", topics=topics[2:])
    alertmanager, odd = Alertmanager(site).start(), Chain(site.actor, ODD_NAME)
    site.send([*story.first, *(odd.sign([reading]) for reading in story.streams["gauge-0"][:3])])
    site.start()
    site.settle()
    forwarder = forward(site, "--alertmanager", alertmanager.url, "--webhook", f"{receiver.url}/usual").ready()

    def firing():
        alerts = {record["id"]: record for record in site.records("alerts")}.values()
        latest = {it["alert_id"]: it["verdict"] for it in sorted(site.records("verdicts"), key=lambda it: it["time"])}
        return {it["stream"]: latest[it["id"]] for it in alerts if it["state"] == "firing"}

    holds(alertmanager, in_the_storm := firing())
    assert "physical" in in_the_storm.values()
    odd.seq += 1
    site.send([*story.second, odd.sign(story.streams["gauge-0"][4:5]), ("junk", b"junk"), ("junk", b"junk")])
    site.settle()
    holds(alertmanager, firing())
    site.engine.stop()

    published = [message for topic in topics for message in messages(site, topic)]
    events = {event.get_id(): event for event in map(kafka.from_binary_event, published)}
    assert len(events) == len(published)
    for message, event in zip(published, events.values(), strict=True):
        record = parse(message.value)
        state = f".{record['state']}" if record["type"] == "alert" else ""
        assert event.get_type() == f"driftline.{record['type']}{state}" and event.get_data() == record
        optional = {} if record["type"] == "score" else record
        assert (event.get_source(), event.get_subject()) == (f"/driftline/{site.prefix}", optional.get("stream"))
        time = optional.get("time", optional.get("wall_time"))
        assert event.get_time() == datetime.fromisoformat(time) if time else "ce_time" not in message.headers
    assert ODD_NAME in {event.get_subject() for event in events.values()}

    wait_for("the webhooks", lambda: forwarder.metric("forward_backlog") == 0 and len(receiver.requests) >= len(events))
    assert sorted(request.body for request in receiver.requests) == sorted(it.value for it in published)
    for request in receiver.requests:
        event = http.from_binary_event(http.HTTPMessage(request.headers, request.body)).get_attributes()
        sent = events[request.headers["webhook-id"]].get_attributes()
        # The SDK makes up a time where there is none.
        names = ["id", "source", "type", "subject", *(["time"] if "ce-time" in request.headers else [])]
        assert all(event.get(name) == sent.get(name) for name in names)
    fired = set()
    for record in (request.json() for request in receiver.at("/usual")):
        fired |= {record["id"]} if record.get("state") == "firing" else set()
        assert record.get("alert_id", record["id"]) in fired

    metrics = forwarder.http("/metrics")[1]
    assert set(re.findall(r"^driftline_forward_(\w+)", metrics, re.M)) <= set(
        re.findall(r"([a-z]+(?:_total)?)`", MANUAL)
    )
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    forwarder.stop()


@needs_alertmanager
def test_alertmanager_routes_by_verdict_and_is_kept_in_step_through_restarts(site, receiver):
    route = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1] + "  group_wait: 0s\n  group_interval: 200ms\nreceivers:\n"
    for name in ["technician", "duty-officer"]:
        route += f"  - {{name: {name}, webhook_configs: [url: '{receiver.url}/{name}']}}\n"
    first, second = Alertmanager(site, route).start(), Alertmanager(site)
    options = ["--alertmanager", first.url, "--alertmanager", f"{second.url}/"]
    site.configure("forward", resend_seconds=1)

    def pages(name, status):
        alerts = [it for request in receiver.at(f"/{name}") for it in request.json()["alerts"]]
        return {it["labels"]["stream"]: it["annotations"] for it in alerts if it["status"] == status}

    publish(site, "alerts", alert("over"), alert("over", "resolved"), ("junk", b"[]"), alert("surge"))
    publish(site, "verdicts", verdict("over", "physical"), verdict("surge", "physical"))
    producer = site.broker.producer(transactional_id=site.prefix)
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(site.topic("alerts"), alert("aborted")[1])
    producer.flush()
    producer.abort_transaction()
    forwarder = forward(site, *options).ready()
    publish(site, "alerts", alert(ODD_NAME, onset="2999-01-01T00:00:00Z"), alert("quiet", kind="silence"))
    holds(first, {"surge": "physical", ODD_NAME: "pending", "quiet": "none"})
    assert forwarder.metric("forward_skipped_total") == 2
    wait_for("the second to be missed", lambda: forwarder.metric("forward_failing") == 1)
    publish(site, "verdicts", verdict(ODD_NAME, "sensor_fault", fault="flatline"))
    holds(first, state := {"surge": "physical", ODD_NAME: "sensor_fault", "quiet": "none"})
    wait_for("the technician", lambda: pages("technician", "firing").keys() == {ODD_NAME, "quiet"})
    assert pages("technician", "firing")[ODD_NAME]["fault"] == "flatline"
    assert pages("duty-officer", "firing").keys() == {"surge"}
    assert all(datetime.now(UTC) - datetime.fromisoformat(it["startsAt"]) < timedelta(hours=1) for it in first.alerts())

    expiry = max(it["endsAt"] for it in first.alerts())
    wait_for("every expiry to move", lambda: min(it["endsAt"] for it in first.alerts()) > expiry)
    holds(second.start(), state)
    second.process.kill()
    holds(second.start(), state)

    # Retention takes the records, and then one alert ends while no forwarder runs.
    wait_for("the verdict to be kept", lambda: b"flatline" in b"".join(site.broker.read(site.topic("firing"))))
    forwarder.kill()
    second.process.kill()
    for topic in ["alerts", "verdicts"]:
        site.broker.expire(site.topic(topic))
    publish(site, "alerts", alert("quiet", "resolved", kind="silence"))
    forward(site, *options).ready()
    holds(second.start(), {"surge": "physical", ODD_NAME: "sensor_fault"})
    assert wait_for("its end", lambda: pages("technician", "resolved"))["quiet"]["summary"] == "It is resolved."

    publish(site, "verdicts", verdict("surge", "sensor_fault", time="2012-10-31T00:00:00Z"))
    assert "still firing" in wait_for("the handover", lambda: pages("duty-officer", "resolved"))["surge"]["summary"]
    site.broker.grow(site.topic("alerts"), 3)
    publish(site, "alerts", alert("surge", "resolved"), alert(ODD_NAME, "resolved"), partition=2)
    wait_for(
        "the all-clear", lambda: pages("technician", "resolved").get(ODD_NAME, {}).get("summary") == "It is resolved."
    )
    holds(second, {})
    [config] = site.broker.admin.describe_configs([ConfigResource("topic", site.topic("firing"))]).values()
    assert config.result()["cleanup.policy"].value == "compact"


def test_a_webhook_gets_everything_in_order_whatever_it_answers(site, receiver):
    (site.folder / "token").write_text("hush-old\n")
    path, stuck, release = "/hook?key=hush-url", "/stuck/hush-url", threading.Event()
    site.configure("forward.webhooks.tickets", url=receiver.url + path, signing_secret=SIGNING_SECRET)
    site.configure("forward.webhooks.tickets.bearer_token", file="token")
    site.configure(
        "forward.webhooks.stuck", url=receiver.url + stuck, timeout_seconds=1, username="me", password="hush"
    )
    troubles = [(503, {}), (307, {"location": "/elsewhere"}), (429, {"retry-after": "1"})]

    def answer(request):
        if request.path == stuck:
            release.wait()
        elif request.headers["authorization"] != "Bearer hush-new":
            (site.folder / "token").write_text("hush-new\n")
            return 401, {}
        elif request.json()["stream"] == "2":
            return 422, {}
        elif request.json()["stream"] == "4" and troubles:
            return troubles.pop()
        return 204, {}

    receiver.answer = answer
    publish(site, "alerts", *(alert(name) for name in "12345"), partition=0)
    publish(site, "verdicts", verdict("5", "physical"))
    forwarder = forward(site, "--log", "debug")
    wait_for("the verdict", lambda: forwarder.metric("forward_delivered_total", target="tickets") == 5)
    requests = receiver.at(path)
    assert streams(requests) == list("1123444455") and not receiver.at("/elsewhere")
    assert requests[5].time - requests[4].time >= 1
    assert len({request.headers["webhook-id"] for request in requests}) == 6
    assert all(Webhook(SIGNING_SECRET).verify(request.body, request.headers) for request in requests)
    [refused] = messages(site, "undelivered")
    assert (refused.value, refused.headers) == (alert("2")[1], {"target": b"tickets", "status": b"422"})
    assert forwarder.metric("forward_refused_total", target="tickets") == 1

    wait_for(
        "a timeout", lambda: len(receiver.at(stuck)) >= 2 and forwarder.metric("forward_backlog", target="stuck") == 6
    )
    assert set(streams(receiver.at(stuck))) == {"1"} and forwarder.metric("forward_failing", target="stuck") == 1
    assert receiver.at(stuck)[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:hush").decode()
    assert "hush" not in forwarder.log() + forwarder.http("/metrics")[1] and "timed out" in forwarder.log()

    # A kill loses nothing that waited.
    forwarder.kill()
    before = len(receiver.at(stuck))
    release.set()
    forward(site)
    wait_for(
        "the rest", lambda: streams({it.body: it for it in receiver.at(stuck)[before:]}.values()) == list("123455")
    )


def test_a_webhook_begins_with_recent_records_and_then_keeps_its_place(site, receiver):
    site.broker.create(site.topic("alerts"), 1)
    producer, yesterday = site.broker.producer(), datetime.now(UTC) - timedelta(days=1)
    producer.produce(site.topic("alerts"), alert("old")[1], timestamp=int(yesterday.timestamp() * 1000))
    producer.flush()
    publish(site, "alerts", alert("recent"))
    forwarder = forward(site, "--webhook", receiver.url)
    wait_for("the first", lambda: receiver.requests)
    forwarder.stop()

    publish(site, "alerts", alert("lost"))
    site.broker.expire(site.topic("alerts"))
    site.broker.grow(site.topic("alerts"), 2)
    publish(site, "alerts", alert("later"), partition=1)
    forwarder = forward(site, "--webhook", receiver.url)
    wait_for("the last", lambda: "later" in streams(receiver.requests))
    assert streams(receiver.requests) == ["recent", "later"]
    assert forwarder.metric("forward_skipped_total") == 1 and "offsets 2 to 2" in forwarder.log()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "nowhere to forward to"),
        ("webhooks.a = {}", "no `url`"),
        ("webhooks.a.url = 'localhost:1/hush'", "not one of HTTP"),
        ("webhooks.a.url.env = 'DRIFTLINE_NEVER_SET'", "DRIFTLINE_NEVER_SET"),
        ("webhooks.'a b'.url = URL", "cannot be named"),
        ("webhooks.a = {url = URL, password = 'hush'}", "incomplete"),
        ('webhooks.a = {url = URL, bearer_token = "hush\\nx: y"}', "line breaks"),
        ("webhooks.a = {url = URL, signing_secret = 'hush'}", "Base64"),
        ("webhooks.a = {url = URL, topics = ['jobs']}", "alerts, verdicts"),
        ("webhooks.a = {url = URL, timeout_seconds = 0}", "out of range"),
        ("alertmanagers.a = {url = URL, topics = ['alerts']}", "only webhooks"),
        ("alertmanagers.a.url = URL\nwebhooks.a.url = URL", "two targets"),
    ],
)
def test_a_wrong_target_is_explained_without_its_secrets(site, receiver, table, words):
    with (site.folder / "config.toml").open("a") as config:
        config.write("\n[forward]\n" + table.replace("URL", f"'{receiver.url}/hush'"))
    said = driftline("forward", "--listen", "127.0.0.1:0", cwd=site.folder, code=2).stderr
    assert words in said and "help:" in said and "hush" not in said
    if "nowhere" not in said:
        assert driftline("check", "--offline", cwd=site.folder, code=2).stderr == said
