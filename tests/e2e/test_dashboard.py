"""The dashboard, in Chromium and over plain HTTP."""

import csv
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from threading import Event
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from harness import feeds
from harness.browser import browser_page
from harness.deployment import Deployment
from harness.signing import Actor, Chain
from harness.tools import BINARY, driftline, free_port, parse, wait_for

MARKUP = "<img src=x onerror=alert(1)>&amp;#a=b"
QUIET = 60
expect.set_options(timeout=60_000)

# How many pixels of a chart have the colour of its first line.
INK = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 == 0 && red > 215 && data[at + 2] > 215).length;
}"""


def view(engine, **query):
    status, text = engine.http(f"/dashboard/view?{urlencode(query)}")
    assert status == 200, text
    return parse(text)


def simulated(pipeline, *options):
    rows = csv.DictReader(driftline("simulate", "--pipeline", pipeline, *options).stdout.splitlines())
    return [
        {name: text if name == "timestamp" else float(text) for name, text in row.items() if text and name != "stream"}
        for row in rows
    ]


def send_unsigned(site, pipeline, stream, readings):
    topic = site.topic(f"readings.{pipeline}")
    parts = [{"stream": stream, "readings": readings[at : at + 100]} for at in range(0, len(readings), 100)]
    site.broker.send(topic, [(stream, json.dumps(part).encode()) for part in parts])


@pytest.fixture
def troubled(site):
    """A live engine with a stream of each pipeline in the middle of an episode, and some quiet gauges."""
    for pipeline in ["battery", "flight"]:
        site.configure(f"pipelines.{pipeline}", attestation="none")
    site.configure("pipelines.generic", attestation="none", channels=["flow", "<i>"])
    gauges = {
        "storm": feeds.simulate("--days", 41, "--event", "surge@40+48")["gauge-0"],
        MARKUP: feeds.simulate("--days", 41, "--seed", 1, "--event", "stuck@40.5+24")["gauge-0"],
    }
    quiet = [Chain(site.actor, f"quiet-{number:02}").sign(gauges["storm"][:3]) for number in range(QUIET)]
    forgery = Chain(Actor("harbour", "a thief"), "<script>").sign(gauges["storm"][:1])
    site.send([*feeds.sign(site.actor, gauges, batch=240), *quiet, forgery])
    site.start("--workers", 2).ready()

    cycles = simulated("battery", "--cycles", 13, "--event", "gain@12+2")
    send_unsigned(site, "battery", "cell", [it for it in cycles if it["timestamp"] < "2020-01-02T15:11"])
    flight = simulated("flight", "--event", "drag@15")
    send_unsigned(site, "flight", "plane", [report for report in flight if report["timestamp"] < "2020-01-01T00:18"])
    pump = [
        {"timestamp": f"2024-01-01T00:{at // 60:02}:{at % 60:02}Z", "flow": at % 5, "<i>": min(at, 400) * 37 % 101}
        for at in range(600)
    ]
    send_unsigned(site, "generic", "pump", pump)
    site.settle()
    return site


def test_the_page_shows_every_pipeline_through_a_restart(troubled, tmp_path):
    site, origin = troubled, f"http://{troubled.engine.address}/"
    verdicts = {record["stream"]: record for record in sorted(site.records("verdicts"), key=lambda it: it["time"])}
    with browser_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        assert "default-src 'none'" in page.goto(origin).headers["content-security-policy"]

        def show(stream):
            page.locator("#rows a", has=page.get_by_text(stream, exact=True)).click()
            expect(page.locator("#stream-head h2")).to_have_text(stream)
            expect(page.locator("#verdict .sentence")).to_have_text(verdicts[stream]["summary"])
            expect(page.locator("#proof")).to_contain_text("this engine’s, checked")
            expect(page.locator("#proof")).to_contain_text(verdicts[stream]["input"]["root"])
            expect(page.locator("#signal .keys")).to_contain_text("Expected")
            expect(page.locator("#drift .keys")).to_contain_text("Threshold")
            expect(page.locator("#clusters li").first).to_be_visible()
            expect(page.locator("#checks li").first).to_be_visible()
            for chart in ["#signal", "#drift"]:
                assert page.locator(f"{chart} canvas").evaluate(INK) > 100

        counts = ["4", "1", "0", "0", "0", str(QUIET)]
        expect(page.locator(".tile strong")).to_have_text(counts)
        for stream in ["cell", "plane", "pump", MARKUP]:
            show(stream)
            expect(page.locator("#verdict h2")).to_have_text(f"Sensor fault: {verdicts[stream]['fault']}")
        show("storm")
        expect(page.locator("#verdict h2")).to_have_text("Real event")
        expect(page.locator("#forcing canvas")).to_be_visible()
        expect(page.locator("#actors li")).to_have_text([re.compile("harbour.*Trusted")])
        expect(page.locator("#rejections li")).to_have_text([re.compile("Bad signature1Last for <script>")])
        assert page.locator("main img, main script, main i").count() == 0
        assert page.evaluate("document.documentElement.scrollHeight") == 1080
        command = page.locator("#proof .command").text_content().split()
        assert parse(driftline(*command[1:], cwd=site.folder).stdout.splitlines()[-1])["passed"]

        expect(page.locator("#pager span")).to_have_text(f"1 to 50 of {QUIET + 5}")
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#rows .name")).to_have_text([f"quiet-{number}" for number in range(45, QUIET)])
        page.locator("#search").fill("QUIET-0")
        expect(page.locator("#rows .name")).to_have_text([f"quiet-0{number}" for number in range(10)])
        page.locator("#search").fill("")
        page.locator(".tile.physical").click()
        expect(page.locator("#rows .name")).to_have_text(["storm"])
        page.locator(".tile.physical").click()
        assert errors == []

        site.engine.stop()
        expect(page.locator("#trouble")).to_contain_text("The engine cannot be reached")
        site.engine = site.spawn(BINARY, "run", "--listen", site.engine.address, address=site.engine.address)
        expect(page.locator("#state")).to_have_text("Live")
        expect(page.locator(".tile strong")).to_have_text(counts)
        for stream in ["pump", "storm"]:
            show(stream)

        with Deployment(site.broker, tmp_path / "spare", prefix=site.prefix) as spare:
            spare.start()
            wait_for("the spare", lambda: "standing by" in spare.engine.http("/readyz")[1])
            assert all(url.startswith(origin) for url in requests)
            page.goto(f"http://{spare.engine.address}/")
            expect(page.locator("#trouble")).to_contain_text("This engine is standing by")
            expect(page.locator(".tile strong")).to_have_text(["4", "1", "–", "–", "–", "–"])
            expect(page.locator("#proof")).to_contain_text("not this engine’s key")
        assert [error for error in errors if "net::ERR_" not in error] == []


def test_a_flood_of_viewers_is_paced_and_changes_nothing(site, story):
    site.share_key()
    site.configure("cluster", peers=[address := f"127.0.0.1:{free_port()}"])
    peer = site.peer(address)
    wait_for("the peer", lambda: "waiting for the engine" in peer.log())
    engine, done = site.start("--workers", 2).ready(), Event()
    assert engine.metric("peers", state="working") == 1

    def ask(number):
        return engine.http(f"/dashboard/view?pipeline=tide&stream=gauge-{number % 6}&alert={number}")[0]

    def watch():
        return {ask(number) for number in takewhile(lambda _: not done.is_set(), count())}

    with ThreadPoolExecutor(100) as pool:
        began, statuses = time.monotonic(), list(pool.map(ask, range(100)))
        assert set(statuses) == {200, 429} and statuses.count(200) <= 1 + 20 * (time.monotonic() - began)
        viewer = pool.submit(watch)
        try:
            site.send(story.messages)
            story.check(site)
        finally:
            done.set()
    assert viewer.result() == {200}

    # Looks are not epochs, so only the heartbeat adds to the log.
    began, entries = time.monotonic(), len(site.broker.read(site.topic("progress")))
    scores = site.records("scores")
    for stream in story.streams:
        windows = view(engine, pipeline="tide", stream=stream)["focus"]["portrait"]["windows"]
        published = [(it["cluster"], pytest.approx(it["novelty"], abs=1e-4)) for it in scores if it["stream"] == stream]
        assert published and [(it["cluster"], it["novelty"][0]) for it in windows] == published[-60:]
    assert len(site.broker.read(site.topic("progress"))) - entries <= 2 + (time.monotonic() - began) // 5

    audit = driftline("audit", "--engine-key", view(engine)["key"], cwd=site.folder)
    assert parse(audit.stdout.splitlines()[-1])["passed"]


def test_an_alert_that_outlived_its_record_is_still_shown(site):
    site.send(feeds.sign(site.actor, feeds.simulate("--days", 11, "--event", "stuck@10.5+24"), batch=240))
    engine = site.start().ready()
    site.settle()
    site.broker.expire(site.topic("alerts"))
    wait_for("its verdict", lambda: view(engine)["census"]["counts"] == [1, 0, 0, 0, 0, 0])
    focus = view(engine, pipeline="tide", stream="gauge-0")["focus"]
    assert focus["alert"] is None and focus["verdict"]["record"]["fault"] == "flatline"

    site.command("ctl", "mute", "--pipeline", "tide", "--stream", "gauge-0", "--for", "1h")
    wait_for("its end", lambda: view(engine)["census"]["counts"] == [0, 0, 0, 0, 1, 0])


@pytest.fixture
def mute_broker():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def test_readings_are_shown_to_no_one_unasked(site, mute_broker):
    def start(host, *options):
        port = free_port()
        engine = site.spawn(BINARY, "run", "--listen", f"{host}:{port}", *options, address=f"127.0.0.1:{port}")
        wait_for("its server", lambda: engine.http("/healthz")[0] == 200)
        return engine

    def statuses(engine):
        """By address, by two names, and through a proxy."""
        cases = [{}, {"Host": "wall.example"}, {"Host": "rebound.example"}, {"X-Forwarded-For": "192.0.2.1"}]
        assert all(engine.http("/metrics", headers=headers)[0] == 200 for headers in cases)
        found = [engine.http("/dashboard/view", headers=headers)[0] for headers in cases]
        engine.kill()
        return found

    site.configure("kafka", brokers=mute_broker)
    local = start("127.0.0.1")
    assert "connecting to Kafka" in view(local)["trouble"] and f"http://{local.address}/" in local.log()
    assert local.http("/dashboard/view", b"")[0] == 405 and local.http("/dashboard/view?severity=x")[0] == 400
    assert local.http(f"/dashboard/view?search={'x' * 9000}")[0] == 414
    assert statuses(local) == [200, 403, 403, 403]
    scraped = start("0.0.0.0")
    assert "--dashboard shared" in scraped.http("/")[1]
    assert statuses(scraped) == [404] * 4
    assert statuses(start("0.0.0.0", "--dashboard", "shared", "--dashboard-host", "wall.example")) == [
        200,
        200,
        403,
        200,
    ]
    assert statuses(start("127.0.0.1", "--dashboard", "off")) == [404] * 4
