"""driftline alone on the reference job's batched workload: with very many streams, and beside one that floods."""

import argparse
import dataclasses
import math

import numpy as np

from harness.broker import Broker
from trial import pace, trial, warm_broker
from workload import HISTORY, STRIDE, WINDOW, Shape, Workload, make

FEW = 1000
# Every stream has closed a window after this many strides.
FIRST_WINDOW = WINDOW // STRIDE
# The ordinary streams' readings a second, and their strides, beside the flood.
RATE, OFFERED = 24_000, 6


def fleet(streams: int, seed: int) -> Workload:
    """As many keys whatever the number of streams, so that signatures cost the same."""
    timed = max(3, math.ceil(100 * FEW / streams))
    return make(Shape(STRIDE, FIRST_WINDOW + timed, streams, min(streams, FEW), seed))


def many_streams(broker: Broker, workloads: list[Workload], rounds: int) -> None:
    def measure(workload: Workload) -> tuple[float, float, float]:
        with trial(broker, workload) as run:
            run.warm_up(FIRST_WINDOW)
            return *run.drain(workload.shape.strides - FIRST_WINDOW), run.process.memory("VmHWM") / 1e6

    medians = np.median([[measure(workload) for workload in workloads] for _ in range(rounds)], axis=0)
    for workload, (cpu, wall, peak) in zip(workloads, medians, strict=True):
        figures = f"{cpu:,.0f} readings per CPU-second, {wall:,.0f} a second, {peak:,.0f} MB at the peak"
        print(f"{workload.shape.streams:,} streams: {figures}")
    cpu, wall, _ = medians[0] / medians[1]
    print(f"A reading takes {cpu:.2f} times the CPU and {wall:.2f} times as long", flush=True)


def hot_stream(broker: Broker, ordinary: Workload, hot: Workload, floods: list[int], rounds: int) -> None:
    both = dataclasses.replace(ordinary, registry=ordinary.registry + hot.registry)

    def measure(flood: int) -> tuple[float, float, float]:
        with trial(broker, both) as run:
            run.warm_up(HISTORY)
            messages = hot.messages[: flood_strides(flood)]
            latencies = run.offer(OFFERED, RATE, pace(messages, flood / STRIDE))
            if run.process.metric("rejections_total"):
                raise RuntimeError("messages were rejected, so the engine did not do the flood's work")
            shared = run.partitions.get(hot.messages[0][0])
            apart = [delay for (stream, _), delay in run.delays.items() if run.partitions[stream] != shared]
            return *latencies, float(np.percentile(apart, 99))

    medians = np.median([[measure(flood) for flood in [0, *floods]] for _ in range(rounds)], axis=0)
    print(f"{FEW:,} ordinary streams at {RATE:,} readings a second in all:")
    for flood, (p50, p99, apart) in zip([0, *floods], medians, strict=True):
        figures = f"p50 {p50:.0f} ms, p99 {p99:.0f} ms; p99 in other partitions {apart:.0f} ms"
        print(f"  beside one at {flood:,} a second: {figures}", flush=True)


def flood_strides(flood: int) -> int:
    """Enough to last for as long as the ordinary streams are timed."""
    return OFFERED * FEW * flood // RATE


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/python -m corners", description=__doc__)
    option = parser.add_argument
    option("--streams", type=int, default=100_000, help=f"to compare with {FEW:,}; 0 skips that part")
    option("--floods", type=int, nargs="*", default=[100_000, 500_000], help="readings a second; none skips that part")
    option("--rounds", type=int, default=3)
    option("--warm-seconds", type=float, default=45, help="of load on the broker before anything is timed")
    option("--seed", type=int, default=0)
    arguments = parser.parse_args()
    few = fleet(FEW, arguments.seed)
    many = fleet(arguments.streams, arguments.seed) if arguments.streams else None
    longest = flood_strides(max(arguments.floods, default=0))
    hot = make(Shape(STRIDE, longest, 1, 1, arguments.seed, "hot")) if longest else None
    with warm_broker(few, arguments.warm_seconds) as broker:
        if many:
            many_streams(broker, [few, many], arguments.rounds)
        if hot:
            hot_stream(broker, few, hot, arguments.floods, arguments.rounds)


if __name__ == "__main__":
    main()
