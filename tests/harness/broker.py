"""An Apache Kafka of one's own, and a client for it that shares no code with driftline."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from .tools import ROOT, free_port, wait_for


class Broker:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.properties = ""
        self.settings: dict[str, str | int | float | bool] = {"bootstrap.servers": self.address, "log_level": 0}

    def _script(self, action: str) -> None:
        own = {"KAFKA_PORT": str(self.port), "KAFKA_DIR": str(self.folder), "KAFKA_PROPERTIES": self.properties}
        environment = os.environ | own
        subprocess.run([ROOT / "scripts/kafka", action], env=environment, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        self._script("start")
        self.admin = AdminClient(self.settings)

    def stop(self) -> None:
        self._script("stop")

    def __enter__(self) -> "Broker":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._script("wipe")

    def pid(self) -> int:
        return int((self.folder / "pid").read_text())

    def partitions(self, topic: str) -> int:
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def topic_id(self, topic: str) -> str:
        uuid = self.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id
        return "".join(
            f"{half % 2**64:016x}" for half in (uuid.get_most_significant_bits(), uuid.get_least_significant_bits())
        )

    def create(self, topic: str, partitions: int, config: dict[str, str] | None = None) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result()
        wait_for(topic, lambda: self.partitions(topic) == partitions)

    def grow(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(topic, lambda: self.partitions(topic) == partitions)

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()
        wait_for(topic, lambda: self.partitions(topic) == 0)

    def expire(self, topic: str) -> None:
        """Deletes every message, as retention would."""
        ends = [TopicPartition(topic, partition, -1) for partition in range(self.partitions(topic))]
        for future in self.admin.delete_records(ends).values():
            future.result()

    def producer(self, **settings: str | int) -> Producer:
        usual = {"partitioner": "murmur2_random", "enable.idempotence": True, "message.max.bytes": 2_000_000}
        return Producer(self.settings | usual | {key.replace("_", "."): value for key, value in settings.items()})

    def send(self, topic: str, messages: Iterable[tuple[str, bytes]], partition: int = -1, **settings: str) -> None:
        failures = []

        def check(error: KafkaError | None, _: Message) -> None:
            failures.extend([error] if error else [])

        producer = self.producer(**settings)
        for key, value in messages:
            while len(producer) > 50_000:
                producer.poll(0.05)
            producer.produce(topic, value, key.encode(), partition, on_delivery=check)
        if producer.flush(120) or failures:
            raise RuntimeError(f"could not send to {topic}: {failures[:1]}")

    def consumer(self, group: str = "observer", isolation: str = "read_committed") -> Consumer:
        own = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 20}
        return Consumer(self.settings | own | {"isolation.level": isolation, "fetch.queue.backoff.ms": 10})

    def ends(self, topic: str) -> list[int]:
        consumer = self.consumer()
        partitions = [TopicPartition(topic, partition) for partition in range(self.partitions(topic))]
        ends = [consumer.get_watermark_offsets(partition, timeout=30)[1] for partition in partitions]
        consumer.close()
        return ends

    def read(self, topic: str, isolation: str = "read_committed") -> list[bytes]:
        """Everything in the topic, in order within each partition."""
        consumer, unread, values = self.consumer(isolation=isolation), set(range(self.partitions(topic))), []
        consumer.assign([TopicPartition(topic, partition, -2) for partition in unread])
        while unread:
            message = consumer.poll(60)
            if message is None:
                raise TimeoutError(f"{topic} cannot be read")
            if (error := message.error()) is None:
                values.append(message.value() or b"")
            elif error.code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition() or 0)
            else:
                raise KafkaException(error)
        consumer.close()
        return values
