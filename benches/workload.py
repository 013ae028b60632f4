"""The reference job's input: 1,024 streams with a key each, in which every reading is one encoder step."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from harness.feeds import Messages
from harness.signing import Actor, Chain

STREAMS = 1024
WINDOW, STRIDE = 168, 24
BATCHES = {"each": 1, "batched": 24}
START = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass
class Workload:
    name: str
    registry: str
    messages: Messages
    readings: int
    # By stream and event time: the index of the message that closes that window.
    closers: dict[tuple[str, str], int]


def make(name: str, steps: int, seed: int) -> Workload:
    batch, rng = BATCHES[name], np.random.default_rng(seed)
    levels = rng.normal(size=(STREAMS, steps)) * rng.uniform(0.05, 0.4, size=(STREAMS, 1))
    for step in range(1, steps):
        levels[:, step] += 0.95 * levels[:, step - 1]
    values = levels.round(3).tolist()
    times = [(START + timedelta(hours=step)).strftime("%Y-%m-%dT%H:%M:%SZ") for step in range(steps)]
    chains = [Chain(Actor(f"actor-{number}"), f"stream-{number}", "default/reference") for number in range(STREAMS)]

    # Streams begin at different moments, as real ones do, so that their windows do not all close at once.
    turns = [(first, number) for first in range(0, steps, batch) for number in range(STREAMS)]
    turns.sort(key=lambda turn: turn[0] + turn[1] % STRIDE)
    workload = Workload(name, "".join(c.actor.grant("reference", c.stream) for c in chains), [], STREAMS * steps, {})
    for first, number in turns:
        end, chain = first + batch, chains[number]
        if end >= WINDOW and end % STRIDE == 0:
            workload.closers[chain.stream, times[end - 1]] = len(workload.messages)
        readings = [{"timestamp": times[step], "level": values[number][step]} for step in range(first, end)]
        workload.messages.append(chain.sign(readings))
    return workload
