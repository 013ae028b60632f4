"""The tide pipeline at scale: idle cost, memory and restarts with many streams, a long backlog, and a wide storm."""

import argparse
import shlex
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

from harness.broker import Broker
from harness.deployment import Deployment
from harness.tools import BINARY, driftline, wait_for

# Only this many gauges get a simulated past, and the others a copy of one, under a name of the same length.
ORIGINALS = 25
HEADER = 24


def shell(site: Deployment, script: str) -> None:
    script = script.replace("driftline", shlex.quote(str(BINARY)))
    subprocess.run(["bash", "-o", "pipefail", "-c", script], cwd=site.folder, check=True, capture_output=True)


def deploy(broker: Broker, folder: Path) -> Deployment:
    site = Deployment(broker, folder)
    (folder / "keys.toml").write_text(driftline("keygen", "--actor", "coast", cwd=folder).stdout)
    return site


def publish(batch: int) -> str:
    return f"driftline publish --pipeline tide --actor coast --config config.toml --batch {batch}"


def renamed(state: bytes, prefix: bytes) -> bytes:
    """A file of `replay --save-state`, with other names and so other checksums."""
    state, parts = state.replace(b"gauge-", prefix), []
    while state:
        end = HEADER + int.from_bytes(state[12:20], "little")
        parts += [state[:20], zlib.crc32(state[:20] + state[HEADER:end]).to_bytes(4, "little"), state[HEADER:end]]
        state = state[end:]
    return b"".join(parts)


def idle(site: Deployment, what: str) -> None:
    time.sleep(5)
    before = site.engine.cpu_seconds()
    time.sleep(30)
    print(f"Idle, {what}: {(site.engine.cpu_seconds() - before) / 30:.2%} of a core", flush=True)


def restart(site: Deployment, how: str) -> None:
    began = time.monotonic()
    if site.start().ready().metric("divergent_epochs_total"):
        raise RuntimeError("the epochs that were run again came out differently")
    print(f"Ready again {time.monotonic() - began:.1f} s after {how}", flush=True)


def populate(site: Deployment, streams: int, events: str = "") -> Callable[..., None]:
    """Saves 400 days of history in all.state, and gives a function that publishes a range of the rounds after it."""
    shell(site, f"driftline simulate --streams {ORIGINALS} --days 403 --weather {events} > all.csv")
    header, *rows = (site.folder / "all.csv").read_text().splitlines(keepends=True)
    past, later = rows[: 400 * 240 * ORIGINALS], rows[400 * 240 * ORIGINALS :]
    (site.folder / "past.csv").write_text(header + "".join(past))
    shell(site, "driftline replay --pipeline tide --save-state past.state past.csv")
    prefixes, state = [f"{copy:05}-" for copy in range(streams // ORIGINALS)], (site.folder / "past.state").read_bytes()
    with (site.folder / "all.state").open("wb") as copies:
        copies.writelines(renamed(state, prefix.encode()) for prefix in prefixes)

    def send(first: int, last: int, options: str = "") -> None:
        with (site.folder / "later.csv").open("w") as table:
            table.write(header)
            for row in later[first * ORIGINALS : last * ORIGINALS]:
                table.writelines(row.replace("gauge-", prefix) for prefix in prefixes)
        shell(site, f"{publish(1)} {options} later.csv")

    return send


def storm(site: Deployment, streams: int) -> None:
    send = populate(site, streams, "--event surge@400+24")
    # Otherwise the time that the publisher takes to connect would count as the engine's.
    site.broker.create(site.input, 2, {"message.timestamp.type": "LogAppendTime"})
    engine = site.start().ready()
    site.command("ctl", "import", "all.state")
    send(0, 120, f"--rate {4 * streams}")
    began, backlog = time.monotonic(), engine.metric("job_backlog")
    p50, p99 = (1000 * engine.metric("latency_seconds", stage="end_to_end", quantile=q) for q in ("0.5", "0.99"))
    print(
        f"Storm: {engine.metric('alerts_total'):,.0f} alerts on {streams:,} gauges, p50 {p50:.0f} ms, p99 {p99:.0f} ms"
    )
    site.settle(seconds=900)
    jobs, verdicts = (len(site.broker.read(site.topic(name))) for name in ("jobs", "verdicts"))
    print(
        f"{jobs:,} jobs got {verdicts:,} verdicts; the last {backlog:,.0f} took {time.monotonic() - began:.0f} s more"
    )


def many_streams(site: Deployment, streams: int) -> None:
    send = populate(site, streams)
    empty = site.start().ready().memory()
    idle(site, "no streams")
    site.command("ctl", "import", "all.state")
    # More than a stride, which builds each encoder's state, and more messages than a chain remembers.
    send(0, 260)
    site.settle(seconds=900)
    idle(site, f"{streams:,} streams")
    now, peak = ((site.engine.memory(field) - empty) / streams / 1000 for field in ("VmRSS", "VmHWM"))
    print(f"Memory a stream, after 400 days of 6-minute readings: {now:.0f} KB, and {peak:.0f} KB at the peak")
    site.engine.stop()
    restart(site, "SIGTERM")
    send(260, 262)
    wait_for("the input", lambda: site.engine.metric("readings_total") == 2 * streams)
    site.engine.kill()
    restart(site, "SIGKILL under light load")

    site.engine.stop()
    send(262, 520)
    site.start().ready()
    # Just before the next snapshot is due, when a restart has the most to redo.
    wait_for("a snapshot", lambda: site.engine.metric("snapshots_total") >= 1)
    folder = site.folder / "state/snapshots"
    before = set(folder.glob("*"))
    wait_for(
        "the next", lambda: set(folder.glob("*")) - before or site.engine.metric("readings_total") == 258 * streams
    )
    site.engine.kill()
    restart(site, "SIGKILL while catching up, at the worst moment")


def long_backlog(site: Deployment, readings: int) -> None:
    streams = 50
    days = readings // (streams * 1440) + 1
    shell(site, f"driftline simulate --streams {streams} --days {days} --minutes 1 | {publish(100)} -")
    engine, began = site.start().ready(), time.monotonic()
    for mark in range(readings // 10, readings + 1, readings // 10):
        while engine.metric("readings_total") < mark:
            time.sleep(0.2)
        print(f"{mark:12,} readings, {time.monotonic() - began:4.0f} s: {engine.memory() / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m scale", description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000, help="0 skips that part")
    parser.add_argument("--readings", type=int, default=50_000_000, help="0 skips that part")
    parser.add_argument("--storm", type=int, default=1000, help="gauges that one storm reaches; 0 skips that part")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        for measure, size in [
            (many_streams, arguments.streams),
            (long_backlog, arguments.readings),
            (storm, arguments.storm),
        ]:
            with deploy(broker, Path(scratch, measure.__name__)) as site:
                if size:
                    measure(site, size)


if __name__ == "__main__":
    main()
