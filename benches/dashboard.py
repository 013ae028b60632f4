"""The dashboard on a large fleet: how long a view takes, and what viewers cost the engine."""

import argparse
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

from harness.broker import Broker
from harness.browser import browser_page
from harness.deployment import Deployment, Process
from harness.tools import Record, parse, wait_for

# Equal queries would share an answer, so each gets a number of its own.
NUMBERS = count()
SECONDS = 4


def ask(engine: Process, **query: str) -> tuple[int, str]:
    return engine.http(f"/dashboard/view?{urlencode(query | {'alert': next(NUMBERS)})}")


def view(engine: Process) -> Record:
    return parse(ask(engine)[1])


def populate(site: Deployment, streams: int, faulty: int) -> None:
    def message(number: int) -> tuple[str, bytes]:
        # In no order, as real names are.
        name, flow = f"pump-{number * 7919 % streams:06}", 99 if number < faulty else 1
        readings = [{"timestamp": f"2024-01-01T00:0{minute}:00Z", "flow": flow} for minute in range(3)]
        return name, json.dumps({"stream": name, "readings": readings}).encode()

    site.configure("pipelines.generic", attestation="none")
    with (site.folder / "config.toml").open("a") as config:
        config.write('\nchannels = [{ name = "flow", max = 10 }]')
    site.send([message(number) for number in range(streams)])
    site.start("--workers", 2).ready()
    site.settle(seconds=900)


def time_views(engine: Process, streams: int) -> None:
    late = {"after_severity": "normal", "after_stream": f"pump-{streams * 9 // 10:06}"}
    for name, query in [("First page", {}), ("A late page", late), ("A search", {"search": "-0123"})]:
        seconds = []
        for _ in range(5):
            # Past the rest that follows the view before.
            time.sleep(0.5)
            began = time.monotonic()
            size = len(ask(engine, **query)[1])
            seconds.append(time.monotonic() - began)
        print(f"{name}: {1000 * statistics.median(seconds):.0f} ms, {size / 1000:.0f} KB", flush=True)


def cost(engine: Process, what: str, viewers: int, pause: float) -> None:
    def keep_asking(_: int) -> None:
        while time.monotonic() < began + SECONDS:
            ask(engine)
            time.sleep(pause)

    began, before, in_workers = time.monotonic(), engine.cpu_seconds(), engine.cpu_seconds("timely")
    with ThreadPoolExecutor(viewers) as pool:
        list(pool.map(keep_asking, range(viewers)))
    used = [engine.cpu_seconds() - before, engine.cpu_seconds("timely") - in_workers]
    whole, workers = (seconds / (time.monotonic() - began) for seconds in used)
    print(f"{what}: {whole:.1%} of a core, of which {workers:.1%} in the workers", flush=True)


def time_page(engine: Process) -> None:
    with browser_page() as page:
        began = time.monotonic()
        page.goto(f"http://{engine.address}/")
        page.locator("#rows a").first.wait_for()
        print(f"The page in Chromium: {time.monotonic() - began:.2f} s to its first list", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m dashboard", description=__doc__)
    parser.add_argument("--streams", type=int, default=100_000)
    parser.add_argument("--faulty", type=int, default=10_000, help="of those, how many have an alert firing")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch, "kafka")) as broker,
        Deployment(broker, Path(scratch, "site"), "generic") as site,
    ):
        populate(site, arguments.streams, arguments.faulty)
        engine, counts = site.engine, [arguments.faulty, 0, 0, 0, 0, arguments.streams - arguments.faulty]
        began, memory = time.monotonic(), engine.memory()
        wait_for("every verdict", lambda: view(engine)["census"]["counts"] == counts)
        grown = (engine.memory() - memory) / 1e6
        print(f"First viewer: {time.monotonic() - began:.1f} s to all verdicts, and {grown:.0f} MB more", flush=True)
        time_views(engine, arguments.streams)
        cost(engine, "One viewer", 1, 2)
        cost(engine, "Eight clients that never pause", 8, 0)
        time_page(engine)


if __name__ == "__main__":
    main()
