"""The reference job's input: streams of signed messages in which every reading is one encoder step."""

import hashlib
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from harness import signing
from harness.feeds import Messages
from harness.signing import Actor, Chain
from harness.tools import ROOT

WINDOW, STRIDE = 168, 24
BATCHES = {"each": 1, "batched": 24}
# Strides until windows have nearly all the 126 earlier steps that the encoder can see, and so cost what later ones do.
# They are never timed, so every workload sends them batched.
HISTORY = 11
END = np.datetime64("2020-01-01T00:00:00")
CACHE = ROOT / "target/workloads"

# A stream, and the event time of the window's last reading.
Window = tuple[str, str]


@dataclass(frozen=True)
class Shape:
    batch: int
    strides: int
    streams: int
    keys: int
    seed: int
    prefix: str = "stream"

    def actor(self, number: int) -> Actor:
        return Actor(f"{self.prefix}-owner-{number % self.keys}")

    def spans(self) -> list[tuple[int, int]]:
        """The steps in each of a stream's messages."""
        history, steps = min(HISTORY, self.strides) * STRIDE, self.strides * STRIDE
        firsts = [*range(0, history, STRIDE), *range(history, steps, self.batch)]
        return list(zip(firsts, [*firsts[1:], steps], strict=True))

    def times(self) -> list[str]:
        hours = np.arange(-self.strides * STRIDE, 0).astype("timedelta64[h]")
        return [f"{time}Z" for time in np.datetime_as_string(END + hours)]


@dataclass
class Workload:
    shape: Shape
    registry: str
    messages: Messages
    # The index of the message that closes each window.
    closers: dict[Window, int]
    # The index of each stride's first message, and then the number of messages.
    cuts: list[int]


def sign(shape: Shape, times: list[str], number: int) -> Messages:
    rng, level, levels = np.random.default_rng([shape.seed, number]), 0.0, []
    for shock in rng.normal(scale=rng.uniform(0.05, 0.4), size=len(times)).tolist():
        levels.append(round(level := 0.95 * level + shock, 3))
    readings = [{"timestamp": time, "level": level} for time, level in zip(times, levels, strict=True)]
    chain = Chain(shape.actor(number), f"{shape.prefix}-{number}", "default/reference")
    return [chain.sign(readings[first:end]) for first, end in shape.spans()]


def generate(shape: Shape) -> Workload:
    times, spans = shape.times(), shape.spans()
    with ProcessPoolExecutor() as pool:
        streams = list(pool.map(partial(sign, shape, times), range(shape.streams), chunksize=32))

    def tick(turn: tuple[int, int]) -> int:
        """Streams begin at different moments, as real ones do, so that their windows do not all close at once."""
        place, number = turn
        # The first stream's first window comes before all else: its score shows that an engine has started.
        return -1 if number == 0 and spans[place][0] < WINDOW else spans[place][0] + number % STRIDE

    registry = "".join(shape.actor(key).grant("reference", f"{shape.prefix}-*") for key in range(shape.keys))
    workload = Workload(shape, registry, [], {}, [0])
    for turn in sorted(((place, number) for place in range(len(spans)) for number in range(shape.streams)), key=tick):
        (_, end), message = spans[turn[0]], streams[turn[1]][turn[0]]
        while tick(turn) >= len(workload.cuts) * STRIDE:
            workload.cuts.append(len(workload.messages))
        # Past this, streams would be ending one by one.
        if len(workload.cuts) > shape.strides:
            return workload
        if end >= WINDOW and end % STRIDE == 0:
            workload.closers[message[0], times[end - 1]] = len(workload.messages)
        workload.messages.append(message)
    workload.cuts.append(len(workload.messages))
    return workload


def make(shape: Shape) -> Workload:
    """Signing in Python is slow, so a workload is kept until its shape, or the code that makes it, changes."""
    recipe = repr(shape) + Path(__file__).read_text() + Path(signing.__file__).read_text()
    path = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            pickle.dump(generate(shape), file)
        path.with_suffix(".part").rename(path)
    with path.open("rb") as saved:
        workload: Workload = pickle.load(saved)
    return workload
