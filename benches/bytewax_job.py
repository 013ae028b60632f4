"""The reference job on Bytewax: libsodium for signatures, and batched inference on the same ONNX Runtime and model.

By default it encodes each window whole, with the steps before it that the encoder can see, as a model without state
must. With `streaming` it carries each layer's state between strides, as driftline does.
"""

import hashlib
import json
import tomllib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bytewax.operators as op
import numpy as np
import onnxruntime
import orjson
import rfc8785
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError
from numpy.typing import NDArray

from harness.signing import TAG
from harness.tools import ROOT, Record

MODEL = ROOT / "pipelines/src/tide/model"
MANIFEST = json.loads((MODEL / "manifest.json").read_text())
CODEBOOK = json.loads((MODEL / "codebook.json").read_text())
CENTROIDS = np.array(CODEBOOK["centroids"], dtype=np.float32)
STATES, WINDOW, STRIDE = MANIFEST["states"], MANIFEST["window"], MANIFEST["stride"]
CONTEXT = sum(state["rows"] for state in STATES)
RECENT_WINDOWS = 60
# The fastest sizes from 1 to 64. One whole window is a large product already, and more fall out of the cache.
WHOLE_BATCH, STREAMING_BATCH = 1, 16

Floats = NDArray[np.float32]


@dataclass
class Stride:
    stream: str
    time: str
    count: int
    levels: list[float]


def verify(keys: dict[str, bytes], batch: list[Any]) -> Iterator[tuple[str, Record]]:
    for item in batch:
        message = orjson.loads(item.value)
        before, leaf, signature = (bytes.fromhex(message.pop(name)) for name in ("prev_hash", "leaf_hash", "signature"))
        # orjson's sorted form is nearly always the canonical one, and much faster to make.
        if (
            hashlib.sha256(before + orjson.dumps(message, option=orjson.OPT_SORT_KEYS)).digest() != leaf
            and hashlib.sha256(before + rfc8785.dumps(message)).digest() != leaf
        ):
            continue
        try:
            crypto_sign_open(signature + TAG + leaf, keys[message["actor_id"]])
        except (BadSignatureError, KeyError):
            continue
        message["link"] = before, leaf
        yield message["stream"], message


@dataclass
class Windower(op.StatefulBatchLogic[Record, Stride, "Windower"]):
    """Follows a stream's chain, and gives its latest `span` levels at each stride from step `first` on."""

    span: int
    first: int
    head: bytes = bytes(32)
    count: int = 0
    levels: list[float] = field(default_factory=list)

    def on_batch(self, values: list[Record]) -> tuple[Iterable[Stride], bool]:
        strides = []
        for message in values:
            before, leaf = message["link"]
            if before != self.head:
                continue
            self.head = leaf
            for reading in message["readings"]:
                self.levels.append(reading["level"])
                self.count += 1
                if self.count % STRIDE == 0 and self.count >= self.first:
                    self.levels = self.levels[-self.span :]
                    strides.append(Stride(message["stream"], reading["timestamp"], self.count, self.levels.copy()))
        return strides, self.RETAIN

    def snapshot(self) -> "Windower":
        return Windower(self.span, self.first, self.head, self.count, self.levels.copy())


class Encoder:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(MODEL / "encoder.onnx", options)
        self.blank = [np.zeros((1, state["rows"], state["width"]), np.float32) for state in STATES]
        self.pasts: dict[str, list[Floats]] = {}
        self.sums: dict[str, deque[Floats]] = {}

    def infer(self, strides: list[Stride], pasts: list[Floats], outputs: list[str]) -> list[Floats]:
        steps = np.zeros((len(strides), len(strides[0].levels), 3), np.float32)
        steps[:, :, 0], steps[:, :, 2] = [stride.levels for stride in strides], 1
        inputs = {state["input"]: past for state, past in zip(STATES, pasts, strict=True)}
        return list(self.session.run(["features", *outputs], inputs | {"steps": steps}))

    @staticmethod
    def batches(strides: list[Stride], size: int) -> Iterator[list[Stride]]:
        """Strides of one age have one length, and come from different streams."""
        by_age: dict[int, list[Stride]] = {}
        for stride in strides:
            by_age.setdefault(stride.count, []).append(stride)
        for _, alike in sorted(by_age.items()):
            yield from (alike[start : start + size] for start in range(0, len(alike), size))

    def whole(self, strides: list[Stride]) -> Iterator[tuple[str, Record]]:
        for batch in self.batches(strides, WHOLE_BATCH):
            [features] = self.infer(batch, [blank.repeat(len(batch), axis=0) for blank in self.blank], [])
            yield from assign(batch, features[:, -WINDOW:].mean(axis=1))

    def streaming(self, strides: list[Stride]) -> Iterator[tuple[str, Record]]:
        for batch in self.batches(strides, STREAMING_BATCH):
            layers = zip(*(self.pasts.get(stride.stream, self.blank) for stride in batch), strict=True)
            pasts = [np.concatenate(layer) for layer in layers]
            features, *fresh = self.infer(batch, pasts, [state["output"] for state in STATES])
            pasts = [np.concatenate([old[:, new.shape[1] :], new], 1) for old, new in zip(pasts, fresh, strict=True)]
            for row, (stride, total) in enumerate(zip(batch, features.sum(axis=1), strict=True)):
                self.pasts[stride.stream] = [past[row : row + 1] for past in pasts]
                self.sums.setdefault(stride.stream, deque(maxlen=WINDOW // STRIDE)).append(total)
            if batch[0].count >= WINDOW:
                yield from assign(batch, np.array([self.sums[stride.stream] for stride in batch]).sum(axis=1) / WINDOW)


def assign(strides: list[Stride], embeddings: Floats) -> Iterator[tuple[str, Record]]:
    distances = np.linalg.norm(embeddings[:, None] - CENTROIDS, axis=2) / CODEBOOK["radius"]
    nearest = zip(strides, distances.argmin(axis=1).tolist(), distances.min(axis=1).tolist(), strict=True)
    for stride, cluster, novelty in nearest:
        yield stride.stream, {"stream": stride.stream, "time": stride.time, "cluster": cluster, "novelty": novelty}


class Occupancy:
    def __init__(self) -> None:
        self.baseline = 10 * np.array(MANIFEST["baseline"]["occupancy"])
        self.counts = np.zeros_like(self.baseline)
        self.recent: deque[int] = deque()


def drift(state: Occupancy | None, score: Record) -> tuple[Occupancy, KafkaSinkMessage[bytes, bytes]]:
    state = state or Occupancy()
    state.recent.append(score["cluster"])
    state.counts[score["cluster"]] += 1
    if len(state.recent) > RECENT_WINDOWS:
        oldest = state.recent.popleft()
        state.counts[oldest] -= 1
        state.baseline[oldest] += 1
    before, now = state.baseline / state.baseline.sum() + 1e-12, state.counts / len(state.recent) + 1e-12
    middle = (before + now) / 2
    score["jsd"] = float(before @ np.log(before / middle) + now @ np.log(now / middle)) / 2
    score["psi"] = float((now - before) @ np.log((now + 1e-3) / (before + 1e-3)))
    return state, KafkaSinkMessage(score["stream"].encode(), orjson.dumps(score))


def build(brokers: str, readings: str, scores: str, streaming: bool) -> Dataflow:
    actors = tomllib.loads(Path("keys.toml").read_text())["actors"]
    keys = {name: bytes.fromhex(grant["public_keys"][0]) for name, grant in actors.items()}
    span, first = (STRIDE, STRIDE) if streaming else (WINDOW + CONTEXT, WINDOW)

    def resume(saved: Windower | None) -> op.StatefulBatchLogic[Record, Stride, Windower]:
        return saved or Windower(span, first)

    flow, encoder = Dataflow("reference"), Encoder()
    source = KafkaSource([brokers], [readings], batch_size=2000, add_config={"fetch.queue.backoff.ms": "5"})
    verified = op.flat_map_batch("verify", op.input("in", flow, source), lambda batch: verify(keys, batch))
    windows = op.stateful_batch("window", verified, resume)
    strides = op.map("unkey", windows, lambda keyed: keyed[1])
    assigned = op.flat_map_batch("encode", strides, encoder.streaming if streaming else encoder.whole)
    scored = op.map("message", op.stateful_map("drift", assigned, drift), lambda keyed: keyed[1])
    op.output("out", scored, KafkaSink([brokers], scores))
    return flow
