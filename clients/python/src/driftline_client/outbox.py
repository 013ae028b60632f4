"""Keeps each stream's place in its chain, and the messages that Kafka has not confirmed, across a power cut."""

import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from .chain import Chain, Object
from .checks import MAX_MESSAGE_BYTES, check_name
from .keys import SecretKey

APPLICATION_ID = int.from_bytes(b"dlob")
FORMAT = 2
# As in format 1, which `_prepare` brings up to date.
TABLES = (
    "owner (actor_id TEXT, audience TEXT)",
    "chains (stream TEXT PRIMARY KEY, chain INTEGER, seq INTEGER, head BLOB) WITHOUT ROWID",
    # A number is never used again, so a late acknowledgement cannot remove a newer message.
    "waiting (number INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT, value BLOB)",
)

# A batch may be sent twice, and the engine knows a repeat only among a chain's latest 32 messages, at the least.
BATCH_PER_STREAM = 16
BATCH_MESSAGES = 1000
BATCH_BYTES = 4 * MAX_MESSAGE_BYTES


class OutboxError(Exception):
    """The outbox cannot be opened, read or written."""


class OutboxFull(OutboxError):
    """Nothing was signed. There will be room once waiting messages have been sent."""


class _Message(NamedTuple):
    number: int
    stream: str
    value: bytes


class Pending(_Message):
    """A message that Kafka has not confirmed. Its key is `stream`."""

    seal: bytes | None = None
    """For a message from `sign_value`, the Kafka header `SEAL_HEADER`. It is not among the fields that unpack."""


class Outbox:
    """Signs messages into an SQLite file, and hands them out in order until they are acknowledged.

    Threads may share it. Never copy the file or restore it from a backup: that would fork its chains.
    `channels` is as for `Chain`. The file stays within about `limit` bytes, and its log within 6 MiB.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        key: SecretKey,
        actor_id: str,
        audience: str,
        *,
        channels: Collection[str] = (),
        limit: int = 256 << 20,
    ) -> None:
        check_name("actor_id", actor_id)
        check_name("audience", audience)
        self.path, self.actor_id, self.audience, self.limit = Path(path).absolute(), actor_id, audience, limit
        self._key, self._channels, self._pid, self._lock = key, tuple(channels), os.getpid(), threading.Lock()
        # Only a new file may be opened here: closing one that SQLite has open would drop its lock.
        with suppress(FileExistsError):
            self.path.touch(0o600, exist_ok=False)
        with self._access():
            self._db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def _prepare(self) -> None:
        db = self._db
        # The lock is held until the outbox is closed, and each commit waits for the disk.
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        with db:
            db.execute("BEGIN EXCLUSIVE")
            if self._number("SELECT count(*) FROM sqlite_master") == 0:
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute("PRAGMA user_version = 1")
                for table in TABLES:
                    db.execute(f"CREATE TABLE {table}")
                db.execute("INSERT INTO owner VALUES (?, ?)", (self.actor_id, self.audience))
            if self._format() == (APPLICATION_ID, 1):
                db.execute("ALTER TABLE waiting ADD COLUMN seal BLOB")
                db.execute(f"PRAGMA user_version = {FORMAT}")
        if self._format() != (APPLICATION_ID, FORMAT):
            raise OutboxError(
                f"{self.path}: not an outbox of format {FORMAT}; upgrade the client, or name another file"
            )
        if (owner := db.execute("SELECT * FROM owner").fetchone()) != (self.actor_id, self.audience):
            raise OutboxError(f"{self.path}: this outbox is that of {owner}; give each actor and audience its own")
        # The checkpoint syncs any commit that a killed process left only in the system's cache.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_checkpoint(TRUNCATE)")
        self._page_size = self._number("PRAGMA page_size")

    def _format(self) -> tuple[int, int]:
        return self._number("PRAGMA application_id"), self._number("PRAGMA user_version")

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchone()[0])

    @contextmanager
    def _access(self) -> Iterator[None]:
        if os.getpid() != self._pid:
            raise OutboxError(f"{self.path}: this outbox was opened before a fork; give each process its own")
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            damaged = f"{error}; move it aside, and new chains will begin"
            problems = {
                sqlite3.SQLITE_BUSY: "this outbox is open elsewhere; give each process its own",
                sqlite3.SQLITE_CORRUPT: damaged,
                sqlite3.SQLITE_NOTADB: damaged,
            }
            problem = problems.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, error)
            raise OutboxError(f"{self.path}: {problem}") from error

    def sign(self, stream: str, readings: Sequence[Object]) -> None:
        """As `Chain.sign`. The message and the chain's new place are on disk when it returns."""
        self.sign_body(stream, {"readings": readings})

    def sign_body(self, stream: str, body: Object) -> None:
        """As `Chain.sign_body`. On an error the chain stays where it was."""
        self._keep(stream, lambda chain: (chain.sign_body(self._key, body), None))

    def sign_value(self, stream: str, value: bytes) -> None:
        """As `Chain.sign_value`, on the same chain as the stream's other messages. The value is not looked into."""
        self._keep(stream, lambda chain: (value, chain.sign_value(self._key, value)))

    def _keep(self, stream: str, sign: Callable[[Chain], tuple[bytes, bytes | None]]) -> None:
        chain = Chain(self.audience, self.actor_id, stream, channels=self._channels)
        with self._access(), self._db as db:
            if place := db.execute("SELECT chain, seq, head FROM chains WHERE stream = ?", (stream,)).fetchone():
                chain.chain, chain.seq, chain.head = place
            value, seal = sign(chain)
            used = self._page_size * (self._number("PRAGMA page_count") - self._number("PRAGMA freelist_count"))
            if used + len(value) > self.limit:
                remedy = "send what waits in it, or raise the limit"
                raise OutboxFull(f"{self.path}: the outbox is at its limit of {self.limit} bytes; {remedy}")
            db.execute("INSERT INTO waiting (stream, value, seal) VALUES (?, ?, ?)", (stream, value, seal))
            db.execute("REPLACE INTO chains VALUES (?, ?, ?, ?)", (stream, chain.chain, chain.seq, chain.head))

    def waiting(self) -> int:
        """How many messages wait."""
        with self._access():
            ends = "(SELECT max(number) FROM waiting) - (SELECT min(number) FROM waiting)"
            return self._number(f"SELECT coalesce({ends} + 1, 0)")

    def pending(self) -> list[Pending]:
        """The oldest messages, as many as it is safe to send twice. Send them in order, then acknowledge the last."""
        batch, size, counts = [], 0, Counter[str]()
        query = f"SELECT number, stream, value, seal FROM waiting ORDER BY number LIMIT {BATCH_MESSAGES}"
        with self._access(), closing(self._db.execute(query)) as rows:
            for number, stream, value, seal in rows:
                message = Pending(number, stream, value)
                message.seal = seal
                counts[message.stream] += 1
                size += len(message.value)
                if counts[message.stream] > BATCH_PER_STREAM or size > BATCH_BYTES:
                    break
                batch.append(message)
        return batch

    def acknowledge(self, last: Pending) -> None:
        """Forgets `last` and every message before it. Call it once Kafka has confirmed them all."""
        with self._access(), self._db as db:
            db.execute("DELETE FROM waiting WHERE number <= ?", (last.number,))

    def close(self) -> None:
        with self._access():
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
