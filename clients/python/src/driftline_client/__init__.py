"""Signs sensor readings and publishes them to driftline. `docs/messages.md` in the repository is the manual.

key = SecretKey.load("harbour-7.key")
with Outbox("outbox.db", key, "harbour-7", "default/tide") as outbox, Publisher(outbox, "kafka:9092") as publisher:
    publisher.publish("8518750", [{"timestamp": datetime.now(UTC), "level": 4.23}])
"""

from .chain import SEAL_HEADER, Chain
from .checks import MessageError
from .keys import KeyFileError, SecretKey
from .outbox import Outbox, OutboxError, OutboxFull, Pending
from .publisher import Publisher

__all__ = [
    "SEAL_HEADER",
    "Chain",
    "KeyFileError",
    "MessageError",
    "Outbox",
    "OutboxError",
    "OutboxFull",
    "Pending",
    "Publisher",
    "SecretKey",
]
