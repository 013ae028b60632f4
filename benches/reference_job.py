"""The reference job's logic for the Python peers: libsodium for signatures, and driftline's model on ONNX Runtime.

A stream's state is plain bytes, which an engine can store or snapshot without serialising anything.
"""

import hashlib
import json
import struct
import tomllib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import orjson
import rfc8785
from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError
from numpy.typing import NDArray

from harness.signing import TAG
from harness.tools import ROOT, Record

MODEL = ROOT / "pipelines/src/tide/model"
MANIFEST = json.loads((MODEL / "manifest.json").read_text())
CODEBOOK = json.loads((MODEL / "codebook.json").read_text())
CENTROIDS = np.array(CODEBOOK["centroids"], dtype=np.float32)
PRIOR = 10 * np.array(MANIFEST["baseline"]["occupancy"])
STATES, WINDOW, STRIDE = MANIFEST["states"], MANIFEST["window"], MANIFEST["stride"]
CONTEXT = sum(state["rows"] for state in STATES)
RECENT_WINDOWS = 60
# The fastest sizes from 1 to 64. One whole window is a large product already, and more fall out of the cache.
WHOLE_BATCH, STREAMING_BATCH = 1, 16

# A history is the chain's head and the count of readings, and then the latest levels.
HEADER, LEVEL = struct.Struct("32sQ"), struct.Struct("f")

Floats = NDArray[np.float32]


@dataclass
class Stride:
    stream: str
    time: str
    count: int
    levels: Floats


def public_keys() -> dict[str, bytes]:
    actors = tomllib.loads(Path("keys.toml").read_text())["actors"]
    return {name: bytes.fromhex(grant["public_keys"][0]) for name, grant in actors.items()}


def verify(keys: dict[str, bytes], value: bytes) -> Record | None:
    message: Record = orjson.loads(value)
    before, leaf = bytes.fromhex(message.pop("prev_hash")), bytes.fromhex(message.pop("leaf_hash"))
    signature = bytes.fromhex(message.pop("signature"))
    # orjson's sorted form is nearly always the canonical one, and much faster to make.
    if (
        hashlib.sha256(before + orjson.dumps(message, option=orjson.OPT_SORT_KEYS)).digest() != leaf
        and hashlib.sha256(before + rfc8785.dumps(message)).digest() != leaf
    ):
        return None
    try:
        crypto_sign_open(signature + TAG + leaf, keys[message["actor_id"]])
    except (BadSignatureError, KeyError):
        return None
    message["link"] = before, leaf
    return message


def follow(history: bytes | None, message: Record, streaming: bool = False) -> tuple[bytes, list[Stride]]:
    """Follows a stream's chain, and at each stride gives the levels that the encoder needs."""
    span, first = (STRIDE, STRIDE) if streaming else (WINDOW + CONTEXT, WINDOW)
    history, (before, leaf), strides = history or bytes(HEADER.size), message["link"], []
    head, count = HEADER.unpack_from(history)
    if before != head:
        return history, []
    levels = history[HEADER.size :]
    for reading in message["readings"]:
        levels += LEVEL.pack(reading["level"])
        count += 1
        if count % STRIDE == 0 and count >= first:
            levels = levels[-span * LEVEL.size :]
            strides.append(Stride(message["stream"], reading["timestamp"], count, np.frombuffer(levels, np.float32)))
    return HEADER.pack(leaf, count) + levels, strides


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

    def whole(self, strides: list[Stride]) -> Iterator[Record]:
        """Encodes each window with the steps before it that the encoder can see, as a model without state must."""
        for batch in self.batches(strides, WHOLE_BATCH):
            [features] = self.infer(batch, [blank.repeat(len(batch), axis=0) for blank in self.blank], [])
            yield from assign(batch, features[:, -WINDOW:].mean(axis=1))

    def streaming(self, strides: list[Stride]) -> Iterator[Record]:
        """Carries each layer's state between strides, as driftline does."""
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


def assign(strides: list[Stride], embeddings: Floats) -> Iterator[Record]:
    distances = np.linalg.norm(embeddings[:, None] - CENTROIDS, axis=2) / CODEBOOK["radius"]
    nearest = zip(strides, distances.argmin(axis=1).tolist(), distances.min(axis=1).tolist(), strict=True)
    for stride, cluster, novelty in nearest:
        yield {"stream": stride.stream, "time": stride.time, "cluster": cluster, "novelty": novelty}


def drift(occupancy: bytes | None, score: Record) -> tuple[bytes, bytes]:
    """Gives the new occupancy, which is the baseline's counts and then the recent clusters, and the finished score."""
    occupancy = occupancy or PRIOR.tobytes()
    baseline = np.frombuffer(occupancy, count=len(PRIOR)).copy()
    recent = occupancy[PRIOR.nbytes :] + bytes([score["cluster"]])
    if len(recent) > RECENT_WINDOWS:
        baseline[recent[0]] += 1
        recent = recent[1:]
    before = baseline / baseline.sum() + 1e-12
    now = np.bincount(np.frombuffer(recent, np.uint8), minlength=len(PRIOR)) / len(recent) + 1e-12
    middle = (before + now) / 2
    score["jsd"] = float(before @ np.log(before / middle) + now @ np.log(now / middle)) / 2
    score["psi"] = float((now - before) @ np.log((now + 1e-3) / (before + 1e-3)))
    return baseline.tobytes() + recent, orjson.dumps(score)
