"""Simulated tide readings, signed, and what they must lead to."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from .signing import Actor, Chain
from .tools import Record, driftline, replay

Messages = list[tuple[str, bytes]]
RESULTS = ("alerts", "verdicts", "scores")


def simulate(*options: object) -> dict[str, list[Record]]:
    """Each stream's readings."""
    streams = defaultdict(list)
    for row in driftline("simulate", *options).stdout.splitlines()[1:]:
        stream, timestamp, level = row.split(",")
        streams[stream].append({"timestamp": timestamp, "level": float(level)})
    return streams


def sign(actor: Actor, streams: dict[str, list[Record]], batch: int) -> Messages:
    """Oldest first, with the streams interleaved."""
    chains = [Chain(actor, stream) for stream in streams]
    starts = range(0, max(map(len, streams.values())), batch)
    return [chain.sign(streams[chain.stream][start : start + batch]) for start in starts for chain in chains]


def replayed(folder: Path, messages: Sequence[tuple[str, bytes]], *options: object) -> list[Record]:
    """The records about streams."""
    lines = "".join(value.decode() + "\n" for _, value in messages)
    records = replay("--keys", "keys.toml", "--scores", *options, "-", stdin=lines, cwd=folder)
    return [record for record in records if record["type"] != "trust"]


def bag(records: Iterable[Record]) -> Counter[str]:
    """For comparing records whatever their order, and whoever signed them, while a repeat still shows."""
    return Counter(json.dumps(record | {"signature": None}, sort_keys=True) for record in records)
