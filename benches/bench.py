"""Times the reference job on driftline and on Bytewax, from one Apache Kafka topic to another.

The last line is JSON: driftline's readings per CPU-second over Bytewax's on each workload, and its p99 latency.
"""

import argparse
import gc
import json
import os
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import TopicPartition

import workload as workloads
from harness.broker import Broker
from harness.deployment import Deployment, Process
from workload import Workload

PARTITIONS = 4
# Rounding may move a window that lies almost halfway between two centroids.
LEAST_AGREEMENT = 0.999

Window = tuple[str, str]


@dataclass
class Run:
    per_cpu_second: float
    per_second: float
    peak_megabytes: float
    clusters: dict[Window, int]


def deploy(broker: Broker, scratch: Path, workload: Workload, readings: str) -> Deployment:
    site = Deployment(broker, scratch / uuid.uuid4().hex, "reference")
    (site.folder / "keys.toml").write_text(workload.registry)
    site.configure("pipelines.reference", topic=readings)
    broker.create(site.topic("scores"), PARTITIONS)
    return site


def load(broker: Broker, messages: list[tuple[str, bytes]]) -> str:
    topic = f"readings-{uuid.uuid4().hex[:8]}"
    broker.create(topic, PARTITIONS)
    broker.send(topic, messages)
    return topic


def watch(
    site: Deployment, process: Process, count: int, meanwhile: Callable[[], float] = lambda: 0.05
) -> dict[Window, tuple[int, float]]:
    """Each window's cluster, and when a read_committed consumer had it. `meanwhile` says how long a poll may wait."""
    scores: dict[Window, tuple[int, float]] = {}
    with closing(site.broker.consumer()) as consumer:
        consumer.assign([TopicPartition(site.topic("scores"), partition, 0) for partition in range(PARTITIONS)])
        while len(scores) < count:
            if process.popen.poll() is not None:
                raise RuntimeError(process.log())
            messages, now = consumer.consume(10_000, meanwhile()), time.monotonic()
            for score in (orjson.loads(message.value() or b"") for message in messages if not message.error()):
                scores[score["stream"], score["time"]] = score["cluster"], now
    return scores


def drain(broker: Broker, scratch: Path, workload: Workload, readings: str, engine: str) -> Run:
    """From the process's start until the last score of a backlog can be read."""
    with deploy(broker, scratch, workload, readings) as site:
        arguments = broker.address, readings, site.topic("scores"), engine.endswith("streaming")
        began, peer = time.monotonic(), [sys.executable, "-m", "bytewax.run", f"bytewax_job:build{arguments!r}"]
        process = site.start() if engine == "driftline" else site.spawn(*peer)
        scores = watch(site, process, len(workload.closers))
        cpu, wall = process.cpu_seconds(), time.monotonic() - began
        clusters = {window: cluster for window, (cluster, _) in scores.items()}
        return Run(workload.readings / cpu, workload.readings / wall, process.memory("VmHWM") / 1e6, clusters)


def latency(broker: Broker, scratch: Path, workload: Workload, rate: float) -> tuple[float, float]:
    """p50 and p99 in ms at `rate` readings a second: from when a message was due, however late it was sent."""
    readings, interval = load(broker, []), workload.readings / len(workload.messages) / rate
    with deploy(broker, scratch, workload, readings) as site:
        engine, producer, sent = site.start().ready(), broker.producer(), 0
        producer.list_topics(readings)
        began = time.monotonic() + 1

        def offer() -> float:
            nonlocal sent
            due = max(sent, int((time.monotonic() - began) / interval))
            for key, value in workload.messages[sent:due]:
                producer.produce(readings, value, key.encode())
            sent = due
            producer.poll(0)
            return 0.002

        scores = watch(site, engine, len(workload.closers), offer)
    delays = [read - began - workload.closers[window] * interval for window, (_, read) in scores.items()]
    p50, p99 = 1000 * np.percentile(delays, [50, 99])
    return p50, p99


def warm_up(broker: Broker, scratch: Path, workload: Workload) -> None:
    """Until Java has compiled the broker, that takes most of a core. A broker in service is long past this."""
    for _ in range(5):
        latency(broker, scratch, workload, workload.readings / 15)


def compare(broker: Broker, scratch: Path, workload: Workload, engines: list[str], rounds: int) -> tuple[float, float]:
    """Prints a table, and gives the ratio to Bytewax and the p99."""
    readings, runs = load(broker, workload.messages), dict[str, list[Run]]()
    for engine in engines * rounds:
        runs.setdefault(engine, []).append(run := drain(broker, scratch, workload, readings, engine))
        ours = runs["driftline"][0].clusters
        agreement = statistics.mean(run.clusters.get(window) == cluster for window, cluster in ours.items())
        if agreement < LEAST_AGREEMENT:
            raise RuntimeError(f"{engine} puts only {agreement:.2%} of windows in driftline's clusters")

    def median(engine: str, figure: str) -> float:
        return float(statistics.median(getattr(run, figure) for run in runs[engine]))

    print(f"\nWorkload {workload.name}: {workload.readings:,} readings, medians of {rounds}")
    print(f"{'':20}{'per CPU-second':>16}{'per second':>12}{'peak MB':>9}{'driftline is':>14}")
    ratios = {engine: median("driftline", "per_cpu_second") / median(engine, "per_cpu_second") for engine in engines}
    for engine in engines:
        cpu, wall, peak = (median(engine, figure) for figure in ("per_cpu_second", "per_second", "peak_megabytes"))
        print(f"{engine:20}{cpu:16,.0f}{wall:12,.0f}{peak:9.0f}{ratios[engine]:13.2f}x")
    rate = median("driftline", "per_second") / 2
    p50, p99 = np.median([latency(broker, scratch, workload, rate) for _ in range(rounds)], axis=0)
    print(f"driftline at {rate:,.0f} readings a second, exactly once: p50 {p50:.0f} ms, p99 {p99:.0f} ms", flush=True)
    return ratios.get("bytewax", float("nan")), p99


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one round, without the peer that has our streaming model")
    parser.add_argument("--alone", action="store_true", help="time only driftline")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    engines = ["driftline", "bytewax", "bytewax streaming"][: 1 if arguments.alone else 2 if arguments.quick else 3]
    results: dict[str, tuple[float, float]] = {}
    # Its pauses would count as the engine's latency.
    gc.disable()
    os.environ["KAFKA_JIT_LEVEL"] = "4"
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        for name, steps in [("batched", 2400), ("each", 720)]:
            workload = workloads.make(name, steps, arguments.seed)
            if not results:
                warm_up(broker, Path(scratch), workload)
            results[name] = compare(broker, Path(scratch), workload, engines, 1 if arguments.quick else 3)
    ratios = {} if arguments.alone else {name: round(ratio, 2) for name, (ratio, _) in reversed(results.items())}
    print(json.dumps(ratios | {"p99_ms": round(max(p99 for _, p99 in results.values()), 1)}, separators=(",", ":")))


if __name__ == "__main__":
    main()
