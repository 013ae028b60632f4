"""Times the reference job on driftline, Flink, Bytewax and Quix Streams, from one Apache Kafka topic to another.

Each run starts one engine, warms it up, offers it a fixed load, and then has it drain a backlog. The last line is JSON:
for each workload, driftline's readings per CPU-second over the fastest peer's; and its worse p99 at the fixed loads.
"""

import argparse
import json
import statistics
import sys
from dataclasses import dataclass

import numpy as np

import engines
from engines import ENGINES, PEERS
from harness.broker import Broker
from trial import trial, warm_broker
from workload import BATCHES, HISTORY, STRIDE, Shape, Window, Workload, make

# Rounding may move a window that lies almost halfway between two centroids.
LEAST_AGREEMENT = 0.999
# Readings a second, under half of what the slowest peer can do, and the strides for which they are offered.
FIXED_LOADS = {"each": (4096, 1), "batched": (8192, 2)}
# The strides of warm-up and of backlog. Every stride costs an engine the same, so each gets a backlog that takes it
# several seconds. Flink's longer warm-up is for Java's compiler.
STRIDES = {
    "each": dict(zip(ENGINES, [(2, 30), (5, 6), (1, 3), (1, 3), (1, 4)], strict=True)),
    "batched": dict(zip(ENGINES, [(2, 100), (5, 10), (1, 6), (1, 6), (1, 24)], strict=True)),
}
COLUMNS = ["per CPU-second", "per second", "p50 ms", "p99 ms", "peak MB", "start ms"]


@dataclass
class Run:
    figures: dict[str, float]
    clusters: dict[Window, int]


def measure(broker: Broker, name: str, workload: Workload, engine: str, commit_seconds: float) -> Run:
    (warm_up, backlog), (rate, offered) = STRIDES[name][engine], FIXED_LOADS[name]
    with trial(broker, workload, engine, commit_seconds) as run:
        run.warm_up(HISTORY + warm_up)
        latencies = run.offer(offered, rate)
        figures = *run.drain(backlog), *latencies, run.process.memory("VmHWM") / 1e6, 1000 * run.start_seconds
        return Run(dict(zip(COLUMNS, figures, strict=True)), run.clusters)


def under_load(broker: Broker, name: str, workload: Workload, rate: float) -> tuple[float, float]:
    warm_up, backlog = STRIDES[name]["driftline"]
    with trial(broker, workload) as run:
        run.warm_up(HISTORY + warm_up)
        return run.offer(backlog, rate)


def compare(
    broker: Broker, name: str, workload: Workload, chosen: list[str], rounds: int, commit_seconds: float
) -> dict[str, dict[str, float]]:
    """Prints a table, and gives each engine's medians."""
    runs, least = dict[str, list[Run]](), 1.0
    for engine in chosen * rounds:
        runs.setdefault(engine, []).append(run := measure(broker, name, workload, engine, commit_seconds))
        print(f"{name}, {engine}: {run.figures['per CPU-second']:,.0f} readings per CPU-second", file=sys.stderr)
        ours = runs[chosen[0]][0].clusters
        agreement = statistics.mean(run.clusters[window] == ours[window] for window in run.clusters.keys() & ours)
        if (least := min(least, agreement)) < LEAST_AGREEMENT:
            raise RuntimeError(f"{engine} puts only {agreement:.2%} of windows in the clusters that {chosen[0]} does")

    medians = {
        engine: {column: statistics.median(run.figures[column] for run in runs[engine]) for column in COLUMNS}
        for engine in chosen
    }
    print(f"\nWorkload {name}: medians of {rounds}, with latency at {FIXED_LOADS[name][0]:,} readings a second")
    print(f"{'':18}{'readings':>10}", *(f"{column:>11}" for column in COLUMNS), f"{chosen[0] + ' is':>13}")
    for engine, figures in medians.items():
        readings = STRIDES[name][engine][1] * STRIDE * workload.shape.streams
        cells = (f"{figures[column]:{max(11, len(column))},.0f}" for column in COLUMNS)
        print(f"{engine:18}{readings:10,}", *cells, f"{medians[chosen[0]][COLUMNS[0]] / figures[COLUMNS[0]]:12.2f}x")
    print(f"Each run put at least {least:.2%} of windows in the same clusters", flush=True)
    if "driftline" in chosen:
        rate = medians["driftline"]["per second"] / 2
        p50, p99 = np.median([under_load(broker, name, workload, rate) for _ in range(rounds)], axis=0)
        print(f"driftline at half its peak, {rate:,.0f} a second: p50 {p50:.0f} ms, p99 {p99:.0f} ms", flush=True)
    return medians


def summarise(results: dict[str, dict[str, dict[str, float]]]) -> dict[str, float]:
    """Leaves out what the engines that ran cannot show."""
    summary, timed = {}, {name: medians for name, medians in results.items() if "driftline" in medians}
    for name, medians in timed.items():
        if peers := [medians[peer]["per CPU-second"] for peer in PEERS if peer in medians]:
            summary[name] = round(medians["driftline"]["per CPU-second"] / max(peers), 2)
    if timed:
        summary["p99_ms"] = round(max(medians["driftline"]["p99 ms"] for medians in timed.values()), 1)
    return summary


def some_of(known: list[str], text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(known):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {','.join(known)}")
    return [name for name in known if name in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    option = parser.add_argument
    option("--rounds", type=int, default=3, help="interleaved runs of each engine (3)")
    option("--quick", dest="rounds", action="store_const", const=1, help="one round")
    option("--engines", type=lambda text: some_of(ENGINES, text), default=ENGINES, help=",".join(ENGINES))
    option("--alone", dest="engines", action="store_const", const=["driftline"], help="time only driftline")
    option("--workloads", type=lambda text: some_of([*BATCHES], text), default=[*BATCHES], help=",".join(BATCHES))
    option("--commit-seconds", type=float, default=1, help="between Flink's checkpoints, and Quix's commits (1)")
    option("--warm-seconds", type=float, default=45, help="of load on the broker before anything is timed (45)")
    option("--streams", type=int, default=1024, help="each with its own key (1024)")
    option("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.streams < STRIDE:
        parser.error(f"it needs at least 1 round and {STRIDE} streams")

    engines.prepare(arguments.engines)
    workloads = {}
    for name in arguments.workloads:
        strides = HISTORY + FIXED_LOADS[name][1] + sum(STRIDES[name]["driftline"])
        workloads[name] = make(Shape(BATCHES[name], strides, arguments.streams, arguments.streams, arguments.seed))
    with warm_broker(workloads[arguments.workloads[-1]], arguments.warm_seconds) as broker:
        results = {
            name: compare(broker, name, workload, arguments.engines, arguments.rounds, arguments.commit_seconds)
            for name, workload in workloads.items()
        }
    print(json.dumps(summarise(results), separators=(",", ":")))


if __name__ == "__main__":
    main()
