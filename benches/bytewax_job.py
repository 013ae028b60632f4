"""The reference job on Bytewax, whose Kafka sink is at-least-once. `streaming` gives it driftline's streaming model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow

from harness.tools import Record
from reference_job import Encoder, Stride, drift, follow, public_keys, verify


@dataclass
class Windower(op.StatefulBatchLogic[Record, Stride, bytes | None]):
    history: bytes | None
    streaming: bool

    def on_batch(self, values: list[Record]) -> tuple[Iterable[Stride], bool]:
        strides = []
        for message in values:
            self.history, closed = follow(self.history, message, self.streaming)
            strides += closed
        return strides, self.RETAIN

    def snapshot(self) -> bytes | None:
        return self.history


def build(brokers: str, readings: str, scores: str, streaming: bool) -> Dataflow:
    flow, keys, encoder = Dataflow("reference"), public_keys(), Encoder()

    def check(batch: list[Any]) -> list[tuple[str, Record]]:
        return [(message["stream"], message) for item in batch if (message := verify(keys, item.value))]

    def resume(history: bytes | None) -> op.StatefulBatchLogic[Record, Stride, bytes | None]:
        return Windower(history, streaming)

    def encode(batch: list[tuple[str, Stride]]) -> list[tuple[str, Record]]:
        assigned = (encoder.streaming if streaming else encoder.whole)([stride for _, stride in batch])
        return [(score["stream"], score) for score in assigned]

    source = KafkaSource([brokers], [readings], batch_size=2000, add_config={"fetch.queue.backoff.ms": "5"})
    verified = op.flat_map_batch("verify", op.input("in", flow, source), check)
    assigned = op.flat_map_batch("encode", op.stateful_batch("window", verified, resume), encode)
    scored = op.stateful_map("drift", assigned, drift)
    messages = op.map("message", scored, lambda keyed: KafkaSinkMessage(keyed[0].encode(), keyed[1]))
    op.output("out", messages, KafkaSink([brokers], scores))
    return flow
