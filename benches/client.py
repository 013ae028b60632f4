"""Times the Python client, for docs/messages.md: `scripts/python benches/client.py`."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driftline_client import Chain, Outbox, SecretKey

MESSAGES = 10_000


@contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"{what}: {MESSAGES / (time.perf_counter() - began):.0f} messages/s")


for count in (1, 100):
    print(count, "readings to a message")
    readings = [{"timestamp": f"2020-01-01T00:{it % 60:02}:00Z", "level": (1001 + it) / 1e3} for it in range(count)]
    key, chain = SecretKey.generate(), Chain("default/tide", "harbour", "0")
    with timed("sign"):
        for _ in range(MESSAGES):
            chain.sign(key, readings)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outbox.db")
        with Outbox(path, key, "harbour", "default/tide") as outbox, timed("outbox"):
            for index in range(MESSAGES):
                outbox.sign(str(index % 100), readings)
        with timed("reopen and drain"), Outbox(path, key, "harbour", "default/tide") as outbox:
            while batch := outbox.pending():
                outbox.acknowledge(batch[-1])
