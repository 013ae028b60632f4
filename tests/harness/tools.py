"""Paths, ports, waiting, and one-shot commands."""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from . import schemas

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("DRIFTLINE", ROOT / "target/release/driftline"))

Record = dict[str, Any]
T = TypeVar("T")


def free_port() -> int:
    """One whose successor is free too, below the range that outgoing connections draw from."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        try:
            with socket.create_server(("127.0.0.1", port)), socket.create_server(("127.0.0.1", port + 1)):
                return port
        except OSError:
            continue


def wait_for(what: str, check: Callable[[], T | None], seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return found


def driftline(
    *arguments: object, cwd: Path | None = None, stdin: str = "", code: int = 0
) -> subprocess.CompletedProcess[str]:
    command = [str(part) for part in (BINARY, *arguments)]
    done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, text=True, timeout=600)
    if done.returncode != code:
        raise AssertionError(f"{command[1:]} exited with {done.returncode}, not {code}:\n{done.stderr}")
    return done


def parse(text: str | bytes) -> Record:
    """Unlike plain `json.loads`, it refuses NaN, and a record that breaks its schema."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    record: Record = json.loads(text, parse_constant=refuse)
    schemas.sample(record)
    return record


def replay(*arguments: object, stdin: str = "", cwd: Path | None = None) -> list[Record]:
    done = driftline("replay", "--pipeline", "tide", *arguments, stdin=stdin, cwd=cwd)
    return [parse(line) for line in done.stdout.splitlines()]
