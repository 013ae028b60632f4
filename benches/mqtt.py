"""Times `publish --mqtt` on a backlog in Mosquitto, until Kafka has it all: `scripts/python benches/mqtt.py`."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from harness.broker import Broker
from harness.deployment import Deployment, Process
from harness.sources import Mosquitto
from harness.tools import BINARY, driftline, wait_for

CHUNK = 50_000


def payload(index: int, streams: int) -> str:
    reading = {"ts": 1_700_000_000 + index // streams, "level": index % 2000 / 1000, "pressure": 1013.2}
    return json.dumps({"stream": f"gauge-{index % streams}"} | reading)


def measure(site: Deployment, messages: int, streams: int, in_flight: int) -> str:
    driftline("keygen", "--actor", "gateway", cwd=site.folder)
    site.broker.create(site.input, 2)
    with Mosquitto(site.folder, f"max_inflight_messages {in_flight}") as mosquitto:

        def follow() -> Process:
            options = ["--actor", "gateway", "--config", "config.toml", "--mqtt", mosquitto.url, "--topic", "gauges"]
            return site.spawn(BINARY, "publish", "--pipeline", "tide", *options)

        first = follow()
        wait_for("the session", lambda: "subscribed" in first.log())
        first.stop()
        for start in range(0, messages, CHUNK):
            mosquitto.send("gauges", [payload(index, streams) for index in range(start, min(start + CHUNK, messages))])
        # The log tells when this last one has been reached, at no cost to what is timed.
        mosquitto.send("gauges", ["the end"])

        began, follower = time.perf_counter(), follow()
        wait_for("the backlog", lambda: "left out" in follower.log(), 600)
        cpu, peak = follower.cpu_seconds(), follower.memory("VmHWM")
        follower.stop()
        elapsed = time.perf_counter() - began
    sent = sum(len(json.loads(value)["readings"]) for value in site.broker.read(site.input))
    if sent != messages:
        raise AssertionError(f"Kafka has {sent} readings of {messages}")
    cost = f"{cpu / messages * 1e6:.0f} µs of CPU each, {peak / 2**20:.0f} MiB at most"
    return f"{messages / elapsed:,.0f} messages/s, {cost}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=200_000)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--in-flight", type=int, nargs="+", default=[20, 1000], help="Mosquitto's default is 20")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        for in_flight in options.in_flight:
            with Deployment(broker, Path(folder, str(in_flight))) as site:
                print(f"{in_flight} in flight: {measure(site, options.messages, options.streams, in_flight)}")


if __name__ == "__main__":
    main()
