"""`publish` on live sources: stand-ins for CO-OPS, OpenSky and readsb, and a real Mosquitto."""

import json
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from harness.deployment import Process
from harness.programs import installed
from harness.signing import Actor, Chain
from harness.sources import Answer, Link, Mosquitto, Website
from harness.tools import BINARY, driftline, free_port, parse, wait_for

NO_DATA = "No data was found. This product may not be offered at this station at the requested time."
SECRET = "s3cret &=+ phrase"
STEP, HOUR, DAY = 360, 3600, 86400


class Gateway:
    """A folder with a key, in which followers run."""

    def __init__(self, folder):
        self.folder, self.processes, self.outputs = folder, [], []
        (folder / "gateway.toml").write_text(driftline("keygen", "--actor", "gateway", cwd=folder).stdout)

    def start(self, pipeline, *options):
        command = [BINARY, "publish", "--pipeline", pipeline, "--actor", "gateway", *options]
        # Apart from the log, whose lines could land in the middle of a message.
        self.outputs.append(output := self.folder / f"{len(self.outputs)}.jsonl")
        output.touch()
        self.processes.append(Process(["sh", "-c", 'exec "$@" > "$0"', output, *command], self.folder))
        return self.processes[-1]

    def subscribe(self, pipeline, *options):
        process = self.start(pipeline, *options)
        says(process, "subscribed to")
        return process

    def run(self, pipeline, *options, code=0):
        return driftline("publish", "--pipeline", pipeline, "--actor", "gateway", *options, cwd=self.folder, code=code)

    def printed(self):
        return [line for output in self.outputs for line in output.read_text().split("\n")[:-1]]


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield (gateway := Gateway(tmp_path))
    for process in gateway.processes:
        process.kill()
        print(process.popen.args[1:], process.log(), sep="\n")


def says(process, words):
    wait_for(f"{words!r} in {process.log_path}", lambda: words in process.log(), 30)


def readings(messages):
    """By stream. A message that comes again byte for byte counts once, as it does in the engine."""
    streams = defaultdict(list)
    for message in map(parse, dict.fromkeys(messages)):
        streams[message["stream"]] += message["readings"]
    return streams


def seconds(reading):
    return datetime.fromisoformat(reading["timestamp"]).timestamp()


def levels(messages, stream="pier"):
    return [reading["level"] for reading in readings(messages)[stream]]


def spelt(moment, form="%Y-%m-%d %H:%M"):
    return datetime.fromtimestamp(moment, UTC).strftime(form)


def error(message, status=200):
    return Answer(json.dumps({"error": {"message": message}}).encode(), status)


def level_at(moment):
    return moment // STEP % 2000 / 1000


class Noaa:
    """8771450 has wind and pressure, 8518750 has neither, and 8725110 has been dead for 20 days."""

    def __init__(self):
        self.now = int(time.time()) // STEP * STEP
        self.newest, self.troubles = self.now - DAY, []

    def __call__(self, request):
        if self.troubles:
            return self.troubles.pop(0)
        query = request.fields
        station, product = query["station"], query["product"]
        assert (query["units"], query["time_zone"], query["format"]) == ("metric", "gmt", "json")
        begin, end = (
            int(datetime.strptime(f"{query[key]}Z", "%Y%m%d %H:%M%z").timestamp()) for key in ("begin_date", "end_date")
        )
        if end - begin > 31 * DAY:
            return error("Range Limit Exceeded: The size limit for data retrieval for this product is 31 days", 400)
        if station not in ("8771450", "8518750", "8725110"):
            return error("The station is not a valid station or there is system error.")
        newest = self.now - 20 * DAY if station == "8725110" else self.newest
        moments = range(begin + -begin % STEP, min(end, newest) + 1, STEP)
        if not moments or product != "water_level" and station != "8771450":
            return error(NO_DATA)
        row = {
            "water_level": lambda at: {"v": f"{level_at(at):.3f}", "s": "0.003", "f": "0,0,0,0", "q": "p"},
            "wind": lambda at: {"s": f"{at // STEP % 30}.00", "d": "68.00", "dr": "ENE", "g": "45.64", "f": "0,0"},
            "air_pressure": lambda at: {"v": f"{1000 + at // STEP % 20}.0", "f": "0,0,0"},
        }[product]
        data = [{"t": spelt(at)} | row(at) for at in moments]
        return Answer(json.dumps({"metadata": {"id": station, "name": "Pier"}, "data": data}).encode())


def test_coops_is_followed_through_outages_and_kills_with_nothing_twice_or_skipped(gateway, site):
    noaa = Noaa()
    since = noaa.now - 33 * DAY
    with Website(noaa) as api:
        options = ["--config", "config.toml", "--coops", "8771450,8518750,8725110", "--url", api.url, "--every", 0.1]
        options += ["--since", spelt(since, "%Y-%m-%dT%H:%MZ")]
        for requests in (2, 5, 9):
            follower = gateway.start("tide", *options)
            api.wait_for_more(requests)
            follower.kill()
        follower = gateway.start("tide", *options)
        for trouble in [Answer(b"<html>Bad Gateway</html>", 502), Answer(b'{"data": [{"t": "20'), error("Busy")]:
            noaa.troubles.append(trouble)
            noaa.newest += 5 * HOUR
            api.wait_for_more(12)
        last = {"8771450": noaa.newest, "8518750": noaa.newest, "8725110": noaa.now - 20 * DAY}

        def has_all():
            sent = readings(site.broker.read(site.input)) if site.broker.partitions(site.input) else {}
            return {station: seconds(rows[-1]) for station, rows in sent.items()} == last

        wait_for("the newest levels", has_all)
        follower.stop()

    messages = site.broker.read(site.input)
    for station, rows in readings(messages).items():
        moments = range(since, last[station] + 1, STEP)
        weather = [
            {"wind_speed": at // STEP % 30, "wind_direction": 68, "pressure": 1000 + at // STEP % 20} for at in moments
        ]
        assert rows == [
            {"timestamp": spelt(at, "%Y-%m-%dT%H:%M:%SZ"), "level": level_at(at)}
            | (air if station == "8771450" else {})
            for at, air in zip(moments, weather, strict=True)
        ]
    options = ["--pipeline", "tide", "--keys", "gateway.toml", "-"]
    checked = driftline("replay", *options, stdin=b"\n".join(messages).decode(), cwd=gateway.folder)
    assert not {"rejected", "gap"} & {parse(line)["type"] for line in checked.stdout.splitlines()}


def test_a_wrong_station_shows_noaas_words_and_holds_up_no_other(gateway):
    noaa = Noaa()
    with Website(noaa) as api:
        options = ["--url", api.url, "--every", 0.1, "--once", "--print", "--state", "state"]
        options += ["--since", spelt(noaa.now - 2 * DAY, "%Y-%m-%dT%H:%MZ")]
        done = gateway.run("tide", "--coops", "1234567,8518750,8725110", *options, code=1)
        assert "left out: 0;" in done.stderr
        assert "station 1234567" in done.stderr and "not a valid station" in done.stderr
        assert "station 8725110: NOAA has no water levels" in done.stderr
        assert {name: len(rows) for name, rows in readings(done.stdout.splitlines()).items()} == {"8518750": 241}
        assert gateway.run("tide", "--coops", "8518750", *options).stdout == ""
        assert "datum STND" in gateway.run("tide", "--coops", "8518750", "--datum", "MSL", *options, code=2).stderr

        noaa.troubles, asked = [Answer(b"", 429)], len(api.requests)
        assert "limiting" in gateway.run("tide", "--coops", "8518750,8771450", *options, code=1).stderr
        assert len(api.requests) == asked + 1


class Sky:
    """Each answer is 5 s on. One aircraft moves, and one was last heard long ago."""

    def __init__(self):
        self.clock, self.tokens, self.life = int(time.time()) - HOUR, [], 1800
        self.served, self.next_answer, self.times, self.refusals = [], None, [], 0

    def __call__(self, request):
        if request.path == "/token":
            if request.fields != {"grant_type": "client_credentials", "client_id": "me", "client_secret": SECRET}:
                return Answer(json.dumps({"error": "unauthorized_client", "echo": request.fields}).encode(), 401)
            self.tokens.append(f"token-{len(self.tokens)}")
            return Answer(json.dumps({"access_token": self.tokens[-1], "expires_in": self.life}).encode())
        if request.authorization != f"Bearer {self.tokens[-1]}":
            self.refusals += 1
            return Answer(b"", 401)
        self.times.append(time.monotonic())
        if answer := self.next_answer:
            self.next_answer, self.answered = None, len(self.times) - 1
            return answer
        self.served.append(now := self.clock + 5 * len(self.served))
        rest = [8.5, 47.4, 9000.0, False, 230.0, 90.0, 0.0, None, 9100.0, None, False, 0]
        states = [[name, "SWR1  ", "CH", at, at, *rest] for name, at in [("4b1801", now), ("4b1802", self.clock - 99)]]
        return Answer(json.dumps({"time": now, "states": states}).encode())


def test_opensky_renews_its_token_and_waits_when_credits_run_out(gateway, monkeypatch):
    sky = Sky()
    with Website(sky) as api:
        options = ["--opensky", "-5,5.5,1,9", "--url", f"{api.url}/states/all", "--token-url", f"{api.url}/token"]
        options += ["--user", "me", "--every", 0.05, "--print"]
        monkeypatch.setenv("DRIFTLINE_SOURCE_SECRET", "s3cret but wrong")
        refused = gateway.run("flight", *options, code=2).stderr
        assert "clientSecret" in refused and "s3cret" not in refused

        (gateway.folder / "secret").write_text(f"{SECRET}\n")
        follower = gateway.start("flight", *options, "--secret-file", "secret", "--log", "debug")
        api.wait_for_more(5)
        assert len(sky.tokens) == 1
        sky.life = 1
        sky.tokens.append("another's")
        wait_for("a token to be renewed after a refusal, and again before its time", lambda: len(sky.tokens) >= 4)
        assert sky.refusals == 1

        for answer in [
            Answer(b'{"time": 1, "states": null}'),
            Answer(b"Too many requests", 429, {"X-Rate-Limit-Retry-After-Seconds": "1"}),
        ]:
            assert "WARN" not in follower.log()
            sky.next_answer = answer
            api.wait_for_more(5)
        assert sky.times[sky.answered + 1] - sky.times[sky.answered] >= 1
        follower.stop()

    assert api.requests[2].fields == {"lamin": "-5.0", "lomin": "5.5", "lamax": "1.0", "lomax": "9.0"}
    flights = readings(gateway.printed())
    assert [seconds(reading) for reading in flights["4b1801"]] == sky.served
    assert [(reading["latitude"], reading["altitude"]) for reading in flights["4b1802"]] == [(47.4, 9000)]
    assert "s3cret" not in follower.log() and "token-" not in follower.log()


def aircraft(now, count=1):
    own = {"lat": 33.6, "lon": -117.8, "alt_baro": 10000, "gs": 250, "track": 90, "baro_rate": 0, "seen_pos": 0}
    return json.dumps({"now": now, "aircraft": [{"hex": f"a{index:05x}"} | own for index in range(count)]}).encode()


def test_readsb_is_read_once_through_repeats_bad_answers_and_a_restart(gateway):
    now = int(time.time()) - 100
    answers = [
        Answer(aircraft(now)),
        Answer(b" " * (33 << 20)),
        Answer(aircraft(now + 1)),
        Answer(aircraft(now + 9)[:60]),
        Answer(aircraft(now)),
        Answer(b"", 503),
        Answer(aircraft(now + 2)),
    ]
    with Website(lambda _: answers.pop(0) if answers[1:] else answers[0]) as receiver:
        options = ["--every", 0.05, "--print", "--state", "state"]
        follower = gateway.start("flight", "--readsb", f"{receiver.url}/data/aircraft.json?key=hidden", *options)
        receiver.wait_for_more(10)
        refused = gateway.run("flight", "--readsb", receiver.url, *options, code=2)
        follower.stop()
    assert "another process" in refused.stderr
    assert all(words in follower.log() for words in ["limit of 32 MiB", "503", "works again"])
    assert "hidden" not in follower.log()

    printed = gateway.printed()
    for moment in (now + 2, now + 3):
        (gateway.folder / "aircraft.json").write_bytes(aircraft(moment))
        printed += gateway.run("flight", "--readsb", "aircraft.json", "--once", *options).stdout.splitlines()
    assert [seconds(reading) - now for reading in readings(printed)["a00000"]] == [0, 1, 2, 3]


def test_readings_wait_on_disk_for_kafka_and_a_full_folder_pauses_the_source(gateway, site):
    now, served = int(time.time()) - HOUR, []

    def answer(_):
        served.append(now + len(served))
        return Answer(aircraft(served[-1], 300))

    with Website(answer) as receiver, Link(site.broker.port) as link:
        link.is_up = False
        site.configure("pipelines.flight")
        options = ["--config", "config.toml", "--brokers", link.address, "--backlog-mib", 1]
        options += ["--readsb", receiver.url, "--every", 0.05]
        follower = gateway.start("flight", *options)
        says(follower, "it is full")
        follower.kill()
        paused_at, follower = len(served), gateway.start("flight", *options)
        says(follower, "it is full")
        assert len(served) == paused_at < 10
        link.is_up = True
        receiver.wait_for_more(2)
        follower.stop()
    flights = readings(site.broker.read(site.topic("readings.flight")))
    assert len(flights) == 300 and all(list(map(seconds, rows)) == served for rows in flights.values())


def test_mqtt_payloads_as_devices_send_them(gateway):
    signed = Chain(Actor("buoy"), "buoy").sign([{"timestamp": "2020-01-01T00:00:00Z", "level": 2}])[1].decode()
    with Mosquitto(gateway.folder) as mosquitto:
        mosquitto.send("whole/stale", [999], "--retain")
        topics = ["--topic", "whole/{stream}", "--topic", "parts/{stream}/{channel}", "--topic", "named/#"]
        options = ["--mqtt", mosquitto.url, *topics, "--print"]
        follower, began = gateway.subscribe("tide", *options, "--unit", "level=cm"), time.time()
        relay = Process([BINARY, "publish", "--pipeline", "tide", "--signed-only", *options], gateway.folder)
        try:
            says(relay, "subscribed to")
            mosquitto.send("whole/pier", [100, "online", "9" * 300_000, '{"level": 200, "rssi": -70}', "{", 300])
            mosquitto.send("parts/quay/level", ['{"value": 50, "ts": 1700000000}'])
            mosquitto.send("parts/quay/status", ["online"])
            mosquitto.send("named/x", ['{"stream": "dock", "ts": 1700000000000, "pressure": "990.5"}', signed])
            wait_for("four streams", lambda: len(readings(gateway.printed())) == 4)
            says(relay, signed)
            follower.stop()
            relay.stop()
        finally:
            relay.kill()

    streams = readings(printed := gateway.printed())
    assert levels(printed) == [1, 2, 3] and all(began < seconds(reading) < time.time() for reading in streams["pier"])
    assert streams["quay"] == [{"timestamp": "2023-11-14T22:13:20Z", "level": 0.5}]
    assert streams["dock"] == [{"timestamp": "2023-11-14T22:13:20Z", "level": None, "pressure": 990.5}]
    assert signed in printed and "left out: 3;" in follower.log()
    assert relay.log().count('"readings"') == 1


def test_mqtt_loses_and_repeats_nothing_through_lost_acknowledgements_kills_and_a_broker_restart(gateway):
    def has(count):
        wait_for(f"{count} readings", lambda: len(levels(gateway.printed())) >= count)

    with Mosquitto(gateway.folder) as mosquitto, Link(mosquitto.port) as link:
        options = ["--mqtt", f"mqtt://{link.address}", "--topic", "gauges/{stream}", "--print", "--state", "state"]
        follower = gateway.subscribe("tide", *options)
        link.is_deaf = True
        mosquitto.send("gauges/pier", [7] * 10)
        has(10)
        follower.kill()
        link.is_deaf = False

        mosquitto.send("gauges/pier", range(3000))
        for count in (100, 700, 1500):
            follower = gateway.start("tide", *options)
            has(count)
            follower.kill()
        follower = gateway.subscribe("tide", *options)
        has(3010)
        link.is_up = False
        mosquitto.stop()
        says(follower, "mqtt: ")
        mosquitto.start()
        mosquitto.send("gauges/pier", [7] * 10)
        link.is_up = True
        has(3020)
        follower.stop()
    assert levels(gateway.printed()) == [7] * 10 + list(range(3000)) + [7] * 10


def test_mqtt_over_mutual_tls_with_a_password(gateway, monkeypatch):
    folder, port = gateway.folder, free_port()
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1"
    for name, signer in [("ca", ""), ("other", ""), ("server", leaf), ("client", leaf)]:
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {signer}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    subprocess.run([installed("mosquitto_passwd"), "-b", "-c", "passwords", "me", SECRET], cwd=folder, check=True)
    listener = [f"listener {port} 127.0.0.1", "cafile ca.pem", "certfile server.pem", "keyfile server.key"]
    with Mosquitto(folder, *listener, "require_certificate true", "password_file passwords") as mosquitto:
        options = ["--mqtt", f"mqtts://127.0.0.1:{port}", "--topic", "gauges/{stream}", "--print", "--user", "me"]
        options += ["--cert-file", "client.pem", "--cert-key-file", "client.key"]
        monkeypatch.setenv("DRIFTLINE_SOURCE_SECRET", "s3cret but wrong")
        refused = gateway.run("tide", *options, "--ca-file", "ca.pem", code=2).stderr
        assert "password" in refused and "s3cret" not in refused

        monkeypatch.setenv("DRIFTLINE_SOURCE_SECRET", SECRET)
        doubter = gateway.start("tide", *options, "--ca-file", "other.pem")
        says(doubter, "UnknownIssuer")
        follower = gateway.subscribe("tide", *options, "--ca-file", "ca.pem", "--log", "debug")
        mosquitto.send("gauges/pier", [1.5])
        wait_for("the reading", lambda: levels(gateway.printed()) == [1.5])
    assert "connected" not in doubter.log() and "s3cret" not in follower.log()


def test_wrong_usage_is_refused_before_any_request(gateway):
    with Website(lambda _: Answer(b"")) as server:
        host = server.url.removeprefix("http://")
        for pipeline, options, words in [
            ("tide", ["--readsb", server.url], "flight pipeline"),
            ("flight", ["--readsb", f"http://me:s3cret@{host}"], "--secret-file"),
            ("tide", ["--mqtt", f"mqtt://me:s3cret@{host}", "--topic", "a"], "--secret-file"),
            ("tide", ["--mqtt", f"mqtt://{host}"], "--topic"),
            ("tide", ["--mqtt", f"mqtt://{host}", "--topic", "a", "--unit", "level=fathoms"], "fathoms"),
            ("generic", ["--mqtt", f"mqtt://{host}", "--topic", "a"], "channels"),
            ("tide", ["--coops", "pier21", "--url", server.url], "seven characters"),
            ("tide", ["levels.csv", "--once"], "cannot be used with"),
            ("tide", [], "--coops"),
        ]:
            refused = gateway.run(pipeline, *options, "--print", code=2).stderr
            assert words in refused and "s3cret" not in refused
        options = ["--pipeline", "flight", "--readsb", server.url, "--print"]
        assert "--actor" in driftline("publish", *options, code=2).stderr
        assert not server.requests
