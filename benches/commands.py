"""Times each command that works on files, on a small and a large simulated input, and `replay` on 1 and 2 workers."""

import argparse
import gzip
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.tools import BINARY
from workload import HISTORY, STRIDE, Shape, make

SIMULATED = {
    "decade.csv": "--days 3650 --weather",
    "gauges.csv": "--streams 200 --days 50 --weather",
    "cells.csv": "--pipeline battery --streams 20 --cycles 200",
    "flights.csv": "--pipeline flight --streams 600",
}
SPELLINGS: dict[str, Callable[[str], str]] = {
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "civil-times": lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)T(\d\d:\d\d):00Z", r"\1/\2/\3 \4", text),
}
SIGNED = "replay --pipeline reference --scores --keys keys.toml"
SIGN = "publish --pipeline tide --actor coast --print"
COMMANDS = [
    *(f"replay --pipeline tide decade{form}" for form in [".csv", ".csv.gz", *(f"-{it}.csv" for it in SPELLINGS)]),
    "replay --pipeline tide --keys coast.toml decade.jsonl",
    "replay --pipeline generic decade.csv",
    f"{SIGN} decade.csv",
    "corridors flights.csv",
    "route --out route.svg",
]
SCALED = [
    f"{SIGNED} each.jsonl",
    f"{SIGNED} batched.jsonl",
    "replay --pipeline tide gauges.csv",
    "replay --pipeline generic gauges.csv",
    "replay --pipeline battery cells.csv",
    "replay --pipeline flight flights.csv",
]


def run(folder: Path, command: str, out: str = "/dev/null") -> None:
    with (folder / out).open("wb") as file:
        subprocess.run([BINARY, *command.split()], cwd=folder, stdout=file, stderr=subprocess.DEVNULL, check=True)


def prepare(folder: Path, seed: int) -> None:
    """Makes the inputs, and under `small` the first 200 lines of each."""
    for name, options in SIMULATED.items():
        run(folder, f"simulate {options} --seed {seed}", name)
    decade = (folder / "decade.csv").read_text()
    for name, spell in SPELLINGS.items():
        (folder / f"decade-{name}.csv").write_text(spell(decade))
    run(folder, "keygen --actor coast", "coast.toml")
    run(folder, f"{SIGN} decade.csv", "decade.jsonl")
    for name, shape in ("each", (1, HISTORY + 30)), ("batched", (STRIDE, 100)):
        workload = make(Shape(*shape, 1024, 1024, seed))
        (folder / f"{name}.jsonl").write_bytes(b"\n".join(message for _, message in workload.messages))
        (folder / "keys.toml").write_text(workload.registry)

    files, small = list(folder.iterdir()), folder / "small"
    small.mkdir()
    for path in files:
        lines = path.read_bytes().splitlines(keepends=True)
        (small / path.name).write_bytes(b"".join(lines if path.suffix == ".toml" else lines[:200]))
        (small / path.name).chmod(0o600)
    for place in folder, small:
        (place / "decade.csv.gz").write_bytes(gzip.compress((place / "decade.csv").read_bytes(), 6))


def seconds(folder: Path, command: str, rounds: int, copies: int = 1) -> tuple[float, float]:
    """The median wall time and CPU time of so many copies of the command at once."""

    def once() -> tuple[float, float]:
        cpu, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
        with ThreadPoolExecutor() as pool:
            list(pool.map(run, [folder] * copies, [command] * copies))
        return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu

    wall, cpu = zip(*(once() for _ in range(rounds)), strict=True)
    return statistics.median(wall), statistics.median(cpu)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m commands", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(folder := Path(scratch), arguments.seed)
        print(f"{'small ms':>8}{'large s':>9}{'CPU s':>7}")
        for command in [*COMMANDS, *(f"{command} --workers 2" for command in SCALED)]:
            small, _ = seconds(folder / "small", command, arguments.rounds)
            wall, cpu = seconds(folder, command, arguments.rounds)
            print(f"{1000 * small:8.0f}{wall:9.2f}{cpu:7.2f}  {command}", flush=True)
            if (alone := command.replace("--workers 2", "--workers 1")) != command:
                one, _ = seconds(folder, alone, arguments.rounds)
                # Two separate runs share nothing, so they show the most that this machine allows.
                apart, _ = seconds(folder, alone, 1, copies=2)
                print(f"{'':26}{one / wall:.2f} times 1 worker; two runs side by side: {2 * one / apart:.2f}")


if __name__ == "__main__":
    main()
