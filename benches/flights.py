"""The flight pipeline: readings per CPU-second beside tide's, and memory as many aircraft take off and land."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from harness.broker import Broker
from harness.deployment import Deployment, Process
from harness.tools import BINARY, driftline, wait_for

FEEDS = {
    "tide, every 6 minutes": ("tide", "--streams 25 --days 200"),
    "flight, every second": ("flight", "--streams 450"),
    "flight, every 10 s": ("flight", "--streams 4500 --seconds 10"),
    "drones, every second": ("flight", "--streams 1500 --craft drone"),
}
# The allocator hands pages back only as it works, so a little traffic follows the crowd, as it would in life.
LATER = "--streams 150 --start 2020-01-02T00:00:00Z"


def simulate(pipeline: str, options: str, path: Path) -> None:
    with path.open("wb") as table:
        subprocess.run([BINARY, "simulate", "--pipeline", pipeline, *options.split()], stdout=table, check=True)


def speed(folder: Path) -> None:
    for name, (pipeline, options) in FEEDS.items():
        simulate(pipeline, options, table := folder / "feed.csv")
        readings, seconds = table.read_bytes().count(b"\n") - 1, []
        for _ in range(3):
            before = os.times()
            driftline("replay", "--pipeline", pipeline, "--workers", 1, table)
            seconds.append(sum(os.times()[2:4]) - sum(before[2:4]))
        print(f"{name}: {readings / sorted(seconds)[1]:,.0f} readings per CPU-second", flush=True)


def crowd(folder: Path, aircraft: int) -> None:
    """All leave within ten minutes, and the shortest flight is three times as long."""
    os.mkfifo(pipe := folder / "feed")
    replay = Process([BINARY, "replay", "--pipeline", "flight", pipe], folder)
    with pipe.open("wb") as feed:
        for options in (f"--streams {aircraft} --seconds 10", LATER):
            subprocess.run([BINARY, "simulate", "--pipeline", "flight", *options.split()], stdout=feed, check=True)
            time.sleep(5)
        peak, landed = (replay.memory(field) / 1e6 for field in ("VmHWM", "VmRSS"))
    replay.popen.wait()
    print(f"Replay of {aircraft:,} at once: {peak:,.0f} MB at the peak, {landed:,.0f} MB once landed", flush=True)


def live(folder: Path, aircraft: int) -> None:
    """Eight readings share a signature, and a flight still has more messages than its chain remembers."""
    with Broker(folder / "kafka") as broker, Deployment(broker, folder / "site", "flight") as site:
        registry = driftline("keygen", "--actor", "tower", "--pipeline", "flight", cwd=site.folder).stdout
        (site.folder / "keys.toml").write_text(registry)
        engine = site.start().ready()

        def send(options: str, when: str) -> None:
            simulate("flight", options, table := site.folder / "feed.csv")
            signer = ["--pipeline", "flight", "--actor", "tower", "--config", "config.toml", "--batch", "8"]
            subprocess.run([BINARY, "publish", *signer, table], cwd=site.folder, capture_output=True, check=True)
            site.settle(seconds=1800)
            peak, now = (engine.memory(field) / 1e6 for field in ("VmHWM", "VmRSS"))
            print(f"Engine, {when}: {now:,.0f} MB, and {peak:,.0f} MB at the peak", flush=True)

        send(f"--streams {aircraft} --seconds 9", f"{aircraft:,} at once have landed")
        site.configure("pipelines.flight", retire_after_days=0.0001)
        site.command("ctl", "reload")
        wait_for("retirement", lambda: engine.metric("streams") == 0)
        send(LATER, "once they are retired")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m flights", description=__doc__)
    parser.add_argument("--no-speed", action="store_true")
    parser.add_argument("--aircraft", type=int, default=100_000, help="for replay; 0 skips that part")
    parser.add_argument("--live", type=int, default=10_000, help="aircraft for the engine; 0 skips that part")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.no_speed:
            speed(Path(scratch))
        for measure, size in [(crowd, arguments.aircraft), (live, arguments.live)]:
            if size:
                measure(Path(scratch), size)


if __name__ == "__main__":
    main()
