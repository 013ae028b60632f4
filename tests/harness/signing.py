"""The message format, written again on libsodium and rfc8785 from docs/messages.md."""

import hashlib
from collections.abc import Sequence

import orjson
import rfc8785
from nacl.signing import SigningKey

from .tools import Record

TAG = b"driftline/v1/message"


class Actor:
    def __init__(self, name: str, key_name: str | None = None) -> None:
        self.name = name
        self.key = SigningKey(hashlib.sha256((key_name or name).encode()).digest())
        self.public_key = bytes(self.key.verify_key).hex()

    def grant(self, pipeline: str = "tide", streams: str = "*") -> str:
        """Its entry in the key registry."""
        lists = {"public_keys": self.public_key, "pipelines": pipeline, "streams": streams}
        return f"[actors.{self.name}]\n" + "".join(f'{key} = ["{value}"]\n' for key, value in lists.items())


class Chain:
    def __init__(self, actor: Actor, stream: str, audience: str = "default/tide", chain: int = 1) -> None:
        self.actor, self.stream, self.seq, self.head = actor, stream, 0, bytes(32)
        self.header: Record = {"v": 1, "audience": audience, "actor_id": actor.name, "stream": stream, "chain": chain}

    def sign(self, readings: Sequence[Record], events: Sequence[Record] = ()) -> tuple[str, bytes]:
        """The next message's key and value."""
        message: Record = self.header | {"seq": self.seq, "readings": list(readings)}
        message |= {"events": list(events)} if events else {}
        leaf = hashlib.sha256(self.head + rfc8785.dumps(message)).digest()
        signature = self.actor.key.sign(TAG + leaf).signature
        message |= {"prev_hash": self.head.hex(), "leaf_hash": leaf.hex(), "signature": signature.hex()}
        self.seq, self.head = self.seq + 1, leaf
        return self.stream, orjson.dumps(message)
