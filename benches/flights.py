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
    options = ["--pipeline", "flight", "--streams", str(aircraft), "--seconds", "10"]
    os.mkfifo(pipe := folder / "feed")
    replay = Process([BINARY, "replay", "--pipeline", "flight", pipe], folder)
    with pipe.open("wb") as feed:
        subprocess.run([BINARY, "simulate", *options], stdout=feed, check=True)
        time.sleep(5)
        peak, landed = (replay.memory(field) / 1e6 for field in ("VmHWM", "VmRSS"))
    replay.popen.wait()
    print(f"Replay of {aircraft:,} at once: {peak:,.0f} MB at the peak, {landed:,.0f} MB once landed", flush=True)


def live(folder: Path, aircraft: int) -> None:
    """Each reading is signed, and a flight has more messages than a chain remembers."""
    with Broker(folder / "kafka") as broker, Deployment(broker, folder / "site", "flight") as site:
        registry = driftline("keygen", "--actor", "tower", "--pipeline", "flight", cwd=site.folder).stdout
        (site.folder / "keys.toml").write_text(registry)
        simulate("flight", f"--streams {aircraft} --seconds 8", table := site.folder / "feed.csv")
        header, *rows = table.read_text().splitlines(keepends=True)
        empty, in_the_air = site.start().ready().memory(), len(rows) * 3 // 4

        def report(when: str) -> None:
            time.sleep(10)
            now, peak = ((site.engine.memory(field) - empty) / aircraft / 1000 for field in ("VmRSS", "VmHWM"))
            print(f"Engine, {when}: {now:.1f} KB an aircraft, {peak:.1f} KB at the peak", flush=True)

        for when, part in [("in the air", rows[:in_the_air]), ("landed", rows[in_the_air:])]:
            table.write_text(header + "".join(part))
            options = ["--pipeline", "flight", "--actor", "tower", "--config", "config.toml", "--batch", "1"]
            driftline("publish", *options, table, cwd=site.folder)
            site.settle(seconds=900)
            report(when)
        site.configure("pipelines.flight", retire_after_days=0.0001)
        site.command("ctl", "reload")
        wait_for("retirement", lambda: site.engine.metric("streams") == 0)
        report("retired")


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
