"""What the whole tide pipeline costs in `run`, against the reference job on the same messages; then their audit."""

import argparse
import re
import signal
import tempfile
import time
from pathlib import Path

import numpy as np

from harness.broker import Broker
from harness.deployment import Deployment
from harness.tools import driftline, wait_for

GAUGES = 256
# The first days are not timed, since gauges spend most of their lives past them.
YOUNG_DAYS = 120
# Minutes between readings, readings under a signature, and days that are timed. An hourly reading is one encoder step
# in both pipelines.
LOADS = [(60, 1, 40), (60, 24, 160), (6, 1, 4), (6, 24, 20)]


def simulate(folder: Path, minutes: int, days: int, seed: int) -> int:
    """Writes young.csv, which is hourly, and timed.csv. Gives the readings in the latter."""
    options = "--streams", GAUGES, "--seed", seed, "--days", YOUNG_DAYS + days, "--minutes", minutes
    header, *rows = driftline("simulate", *options).stdout.splitlines(keepends=True)
    split = GAUGES * YOUNG_DAYS * 24 * 60 // minutes
    (folder / "young.csv").write_text(header + "".join(row for row in rows[:split] if ":00:00Z" in row))
    (folder / "timed.csv").write_text(header + "".join(rows[split:]))
    return len(rows) - split


def measure(broker: Broker, inputs: Path, pipeline: str, batch: int) -> tuple[float, float, float]:
    """CPU-seconds for timed.csv, the verifier's part of them, and the readings that `audit` then checks in a second."""
    with tempfile.TemporaryDirectory() as folder, Deployment(broker, Path(folder), pipeline) as site:
        grant = driftline("keygen", "--actor", "coast", cwd=site.folder).stdout
        (site.folder / "keys.toml").write_text(re.sub(r"pipelines = .*", f'pipelines = ["{pipeline}"]', grant))
        site.configure(f"pipelines.{pipeline}", scores=True)
        engine = site.start().ready()

        def publish(name: str, batch: int) -> None:
            options = "--pipeline", pipeline, "--actor", "coast", "--config", "config.toml", "--batch", batch
            driftline("publish", *options, inputs / name, cwd=site.folder)

        def settle(readings: int) -> None:
            def is_done() -> bool:
                time.sleep(0.1)
                return engine.metric("readings_total") >= readings and engine.metric("job_backlog") == 0

            wait_for("the readings and their verdicts", is_done, 300)

        young, timed = ((inputs / name).read_text().count("\n") - 1 for name in ("young.csv", "timed.csv"))
        publish("young.csv", 24)
        settle(young)
        engine.popen.send_signal(signal.SIGSTOP)
        publish("timed.csv", batch)
        cpu, verifier = engine.cpu_seconds(), engine.cpu_seconds("verifier")
        engine.popen.send_signal(signal.SIGCONT)
        settle(young + timed)
        cpu, verifier = engine.cpu_seconds() - cpu, engine.cpu_seconds("verifier") - verifier

        engine.stop()
        began = time.monotonic()
        driftline("audit", "--engine-key", (site.last_epoch() or {})["writer"]["key"], cwd=site.folder)
        return cpu, verifier, (young + timed) / (time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m tide_cost", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        for minutes, batch, days in LOADS:
            readings = simulate(Path(scratch), minutes, days, arguments.seed)
            rounds = [
                [measure(broker, Path(scratch), pipeline, batch) for pipeline in ("reference", "tide")]
                for _ in range(arguments.rounds)
            ]
            (reference, _, _), (tide, verifier, audited) = np.median(rounds, axis=0)
            print(
                f"Every {minutes} minutes, {batch} to a signature: the reference job takes",
                f"{1e6 * reference / readings:.1f} µs a reading; tide {(tide - verifier) / reference:.2f} times that,",
                f"and {tide / reference:.2f} with its verdicts; `audit` checks {audited:,.0f} readings a second",
                flush=True,
            )


if __name__ == "__main__":
    main()
