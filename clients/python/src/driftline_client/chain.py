"""Writes a chain of signed messages."""

import hashlib
import json
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import rfc8785

from .checks import LARGEST_INTEGER, MessageError, check_body, check_name, check_size, to_json
from .keys import SecretKey

TAG = b"driftline/v1/message"
VALUE_TAG = b"driftline/v1/value"
SEAL_HEADER = "driftline-seal"

Object = Mapping[str, object]


@dataclass
class Chain:
    """One actor's messages for one stream, in memory. An `Outbox` keeps its chains on disk."""

    audience: str
    """The deployment and pipeline, such as `default/tide`."""
    actor_id: str
    stream: str
    _: KW_ONLY
    channels: Collection[str] = ()
    """The pipeline's channels that you send, if readings are to be checked against them."""
    chain: int = field(default_factory=lambda: max(time.time_ns() // 1_000_000, 0))
    """The Unix time in milliseconds at which the chain began. Never use one twice for a stream."""
    seq: int = 0
    head: bytes = bytes(32)

    def __post_init__(self) -> None:
        for name in ("audience", "actor_id", "stream"):
            check_name(name, getattr(self, name))
        if not all(type(number) is int and 0 <= number < LARGEST_INTEGER for number in (self.chain, self.seq)):
            raise MessageError("`chain` and `seq` must be whole numbers from 0, below 2^53")

    def sign(self, key: SecretKey, readings: Sequence[Object]) -> bytes:
        """The next message, which is the Kafka value. Each reading has a `timestamp` and channels."""
        return self.sign_body(key, {"readings": readings})

    def sign_body(self, key: SecretKey, body: Object) -> bytes:
        """As `sign`, for `readings`, `events` or fields of your own. On an error the chain stays where it was."""
        fields = to_json(body)
        check_body(fields, self.channels)
        names = {"audience": self.audience, "actor_id": self.actor_id, "stream": self.stream}
        message: dict[str, Any] = {"v": 1, **names, "chain": self.chain, "seq": self.seq}
        if taken := fields.keys() & {*message, "prev_hash", "leaf_hash", "signature"}:
            raise MessageError(f"`{min(taken)}` would appear twice, since the client writes it; rename your field")
        message |= fields
        try:
            leaf_hash = hashlib.sha256(self.head + rfc8785.dumps(message)).digest()
        except (rfc8785.CanonicalizationError, UnicodeError) as error:
            raise MessageError(f"not JSON: {error}") from None
        signature = key.sign(TAG, leaf_hash)
        message |= {"prev_hash": self.head.hex(), "leaf_hash": leaf_hash.hex(), "signature": signature.hex()}
        # The canonical form will not do: it writes 1e16 as an integer, and one that large is refused.
        value = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()
        check_size(value)
        self.seq, self.head = self.seq + 1, leaf_hash
        return value

    def sign_value(self, key: SecretKey, value: bytes) -> bytes:
        """Attests a value in any encoding as the next message. Send the result in the header `SEAL_HEADER`."""
        if not isinstance(value, bytes):
            raise MessageError(f"the value must be bytes, not {type(value).__name__}; serialise it first")
        check_size(value)
        place = (1, self.audience, self.actor_id, self.stream, self.chain, self.seq, self.head.hex())
        fields = "".join(f"{field}\t" for field in place).encode()
        leaf_hash = hashlib.sha256(VALUE_TAG + fields + value).digest()
        signature = key.sign(VALUE_TAG, leaf_hash)
        self.seq, self.head = self.seq + 1, leaf_hash
        return fields + f"{leaf_hash.hex()}\t{signature.hex()}".encode()
