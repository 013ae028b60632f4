"""One engine process, fed a workload a stretch at a time, and the measurements that every engine gets alike."""

import gc
import os
import signal
import tempfile
import time
from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import TopicPartition

import engines
from harness.broker import Broker
from harness.deployment import Deployment
from harness.feeds import Messages
from workload import STRIDE, WINDOW, Window, Workload

PARTITIONS = 4
PATIENCE_SECONDS = 180

# Messages, each with the second at which it is due.
Schedule = list[tuple[float, tuple[str, bytes]]]


def pace(messages: Messages, per_second: float) -> Schedule:
    return [(index / per_second, message) for index, message in enumerate(messages)]


class Trial:
    def __init__(self, site: Deployment, workload: Workload, engine: str, commit_seconds: float) -> None:
        self.site, self.workload, self.clusters = site, workload, dict[Window, int]()
        # By stream, in the scores' topic and so in the input's; and by window, in ms, under the last load offered.
        self.partitions, self.delays = dict[str, int | None](), dict[Window, float]()
        self.strides, self.sent = 0, WINDOW // STRIDE
        site.broker.send(site.input, workload.messages[: self.sent])
        began = time.monotonic()
        self.process = engines.start(engine, site, commit_seconds)
        self.watch("read_uncommitted", self.closed())
        self.start_seconds = time.monotonic() - began

    def take(self, strides: int) -> Messages:
        self.strides += strides
        first, self.sent = self.sent, self.workload.cuts[self.strides]
        return self.workload.messages[first : self.sent]

    def closed(self, first: int = 0) -> set[Window]:
        """The windows that the messages taken so far close, from that one on."""
        return {window for window, closer in self.workload.closers.items() if first <= closer < self.sent}

    def watch(
        self, isolation: str, awaited: set[Window], meanwhile: Callable[[], float] = lambda: 0.01
    ) -> dict[Window, float]:
        """When a consumer had each of these windows' scores. `meanwhile` says how long a poll may wait."""
        arrivals, deadline = dict[Window, float](), time.monotonic() + PATIENCE_SECONDS
        with closing(self.site.broker.consumer(isolation=isolation)) as consumer:
            consumer.assign([TopicPartition(self.site.topic("scores"), number, 0) for number in range(PARTITIONS)])
            while len(arrivals) < len(awaited):
                messages, now = consumer.consume(10_000, meanwhile()), time.monotonic()
                for message in (message for message in messages if not message.error()):
                    score = orjson.loads(message.value() or b"")
                    self.partitions[score["stream"]] = message.partition()
                    if (window := (score["stream"], score["time"])) in awaited:
                        self.clusters[window], deadline = score["cluster"], now + PATIENCE_SECONDS
                        arrivals.setdefault(window, now)
                if self.process.popen.poll() is not None or now > deadline:
                    raise RuntimeError(f"{len(awaited) - len(arrivals)} scores never came:\n{self.process.log()}")
        return arrivals

    def cpu_seconds(self) -> float:
        """Without Java's compiler threads, which in a long-running job would have finished."""
        return self.process.cpu_seconds() - self.process.cpu_seconds("CompilerThre")

    def warm_up(self, strides: int) -> None:
        self.site.broker.send(self.site.input, self.take(strides))
        self.watch("read_committed", self.closed())

    def drain(self, strides: int) -> tuple[float, float]:
        """Readings per CPU-second and per second, on a backlog that builds up while the engine is paused.

        The clocks stop when the last score is written, so that no engine pays for waiting until its next commit.
        """
        first, messages = self.sent, self.take(strides)
        readings, awaited = len(messages) * self.workload.shape.batch, self.closed(first)
        self.process.popen.send_signal(signal.SIGSTOP)
        self.site.broker.send(self.site.input, messages)
        cpu, began = self.cpu_seconds(), time.monotonic()
        self.process.popen.send_signal(signal.SIGCONT)
        ended = max(self.watch("read_uncommitted", awaited).values())
        return readings / (self.cpu_seconds() - cpu), readings / (ended - began)

    def offer(self, strides: int, rate: float, others: Schedule | None = None) -> tuple[float, float]:
        """p50 and p99 in ms at `rate` readings a second, with any other traffic beside it.

        A delay runs from when a window's last message was due, however late it was sent, until a `read_committed`
        consumer has its score.
        """
        first, per_second = self.sent, rate / self.workload.shape.batch
        schedule = sorted(pace(self.take(strides), per_second) + (others or []), key=lambda entry: entry[0])
        dues, awaited, sent = [due for due, _ in schedule], self.closed(first), 0
        producer = self.site.broker.producer(queue_buffering_max_messages=0)
        producer.list_topics(self.site.input)
        # Time for both clients to connect, and for the consumer to pass the earlier scores.
        began = time.monotonic() + 1

        def send_due() -> float:
            nonlocal sent
            due = bisect(dues, time.monotonic() - began)
            for _, (key, value) in schedule[sent:due]:
                producer.produce(self.site.input, value, key.encode())
            sent = due
            producer.poll(0)
            return 0.002

        arrivals, closers = self.watch("read_committed", awaited, send_due), self.workload.closers
        # The messages after the last window's are still needed, or their chains would break.
        while sent < len(schedule):
            time.sleep(send_due())
        producer.flush()
        self.delays = {
            window: 1000 * (arrival - began - (closers[window] - first) / per_second)
            for window, arrival in arrivals.items()
        }
        p50, p99 = np.percentile([*self.delays.values()], [50, 99])
        return p50, p99


@contextmanager
def trial(broker: Broker, workload: Workload, engine: str = "driftline", commit_seconds: float = 1) -> Iterator[Trial]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(broker, Path(folder), "reference") as site,
    ):
        (site.folder / "keys.toml").write_text(workload.registry)
        broker.create(site.input, PARTITIONS)
        broker.create(site.topic("scores"), PARTITIONS)
        yield Trial(site, workload, engine, commit_seconds)
    broker.delete(site.input)


@contextmanager
def warm_broker(workload: Workload, seconds: float) -> Iterator[Broker]:
    """Until Java has compiled the broker, that takes most of a core. A broker in service is long past this."""
    # The collector's pauses would count as the engine's latency.
    gc.disable()
    os.environ["KAFKA_JIT_LEVEL"] = "4"
    shape = workload.shape
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for _ in range(round(seconds / 15)):
            with trial(broker, workload) as run:
                run.offer(shape.strides, len(workload.messages) * shape.batch / 15)
        yield broker
