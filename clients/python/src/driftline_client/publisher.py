"""Sends what waits in an outbox to Kafka."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Producer

from .chain import SEAL_HEADER, Object
from .outbox import Outbox, OutboxError, Pending

log = logging.getLogger("driftline_client")
# librdkafka says this at every start, about a setting that the user did not choose and cannot change.
log.addFilter(lambda record: "enable.gapless.guarantee is experimental" not in record.getMessage())

REQUIRED = {
    # Java's partitioner, so that every client puts a stream in the same partition.
    "partitioner": "murmur2_random",
    # Retries neither repeat nor reorder, and no message passes one that has failed.
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    # An outage of any length is waited out.
    "message.timeout.ms": 0,
    # A broker's default, which leaves room for the framing of the largest message.
    "message.max.bytes": 1_048_588,
}
# The engine makes its topics, with the right number of partitions.
DEFAULTS = {"allow.auto.create.topics": False, "compression.type": "lz4", "logger": log}
POLL_SECONDS = 0.1
RETRY_SECONDS = 2.0


class Publisher:
    """Sends an outbox's messages in order from a thread of its own, and tries again for as long as it is open.

    `topic` defaults to `driftline.readings.PIPELINE`. `settings` are librdkafka's, such as those for TLS and SASL.
    Failures are logged to `driftline_client`.
    """

    def __init__(
        self, outbox: Outbox, brokers: str, *, topic: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> None:
        if fixed := REQUIRED.keys() & (settings or {}).keys():
            raise ValueError(f"`{min(fixed)}` keeps a stream whole and in order; leave it out of `settings`")
        self.outbox = outbox
        self.topic = topic or f"driftline.readings.{outbox.audience.rpartition('/')[2]}"
        self._settings = {"bootstrap.servers": brokers, "error_cb": self._note, **DEFAULTS, **(settings or {})}
        self._problem: object = None
        self._progress, self._closed = threading.Condition(), threading.Event()
        # The first producer is made here, so that bad settings are raised to the caller.
        self._producer: Producer | None = Producer(self._settings | REQUIRED)
        self._thread = threading.Thread(target=self._run, name="driftline-publisher", daemon=True)
        self._thread.start()

    def publish(self, stream: str, readings: Sequence[Object]) -> None:
        """Signs the readings into the outbox. It waits for the disk, but never for Kafka."""
        self.publish_body(stream, {"readings": readings})

    def publish_body(self, stream: str, body: Object) -> None:
        """As `publish`, for `readings`, `events` or fields of your own."""
        self.outbox.sign_body(stream, body)
        with self._progress:
            self._progress.notify_all()

    def publish_value(self, stream: str, value: bytes) -> None:
        """As `publish`, for a value that is already serialised, such as Avro or Protobuf. A header attests it."""
        self.outbox.sign_value(stream, value)
        with self._progress:
            self._progress.notify_all()

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the outbox is empty. After `timeout` seconds it raises `TimeoutError`, and nothing is lost."""
        with self._progress:
            self._progress.wait_for(lambda: self._closed.is_set() or not self.outbox.waiting(), timeout)
            if count := self.outbox.waiting():
                cause = self._problem or "check that the brokers answer and that the engine has made the topic"
                raise TimeoutError(f"{count} messages for {self.topic} still wait in {self.outbox.path}: {cause}")

    def close(self, timeout: float = 10) -> None:
        """Goes on sending for up to `timeout` seconds. What is left stays in the outbox for the next start."""
        try:
            self.flush(timeout)
        except TimeoutError as error:
            log.warning("%s", error)
        finally:
            with self._progress:
                self._closed.set()
                self._progress.notify_all()
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _note(self, problem: object) -> None:
        self._problem = problem

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._step()
            except (KafkaException, BufferError, OutboxError) as error:
                self._note(error)
                log.warning("cannot send to %s, and will try again: %s", self.topic, error)
                self._drop_producer()
                self._closed.wait(RETRY_SECONDS)
        self._drop_producer()

    def _step(self) -> None:
        if self._producer is None:
            self._producer = Producer(self._settings | REQUIRED)
        self._producer.poll(0)
        with self._progress:
            # The timeout finds messages that were signed straight into the outbox.
            self._progress.wait_for(lambda: self._closed.is_set() or self.outbox.waiting(), POLL_SECONDS)
        if (batch := self.outbox.pending()) and self._send(self._producer, batch):
            self.outbox.acknowledge(batch[-1])
            with self._progress:
                self._problem = None
                self._progress.notify_all()

    def _send(self, producer: Producer, batch: list[Pending]) -> bool:
        """Whether Kafka confirmed it all before the publisher was closed."""
        reports: list[KafkaError | None] = []
        for message in batch:
            producer.produce(
                self.topic,
                message.value,
                message.stream.encode(),
                headers=[(SEAL_HEADER, message.seal)] if message.seal else [],
                on_delivery=lambda error, _: reports.append(error),
            )
        while len(reports) < len(batch) and not self._closed.is_set():
            producer.flush(POLL_SECONDS)
            if failures := [error for error in reports if error is not None]:
                raise KafkaException(failures[0])
        return len(reports) == len(batch)

    def _drop_producer(self) -> None:
        """What it still holds is in the outbox too."""
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.purge(blocking=False)
