"""Looks at topics as another team would: with librdkafka, and none of the product's code."""

import json
import time
import uuid

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)


class Kafka:
    def __init__(self, bootstrap, **security):
        self.bootstrap = bootstrap
        self.config = {"bootstrap.servers": bootstrap, "log_level": 0, **security}
        self.admin = AdminClient(self.config)

    def topics(self):
        return self.admin.list_topics(timeout=20).topics

    def create(self, topic, partitions=1, **config):
        settings = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
        eventually(lambda: topic in self.topics())

    def alter(self, topic, **config):
        entries = [
            ConfigEntry(
                name.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET
            )
            for name, value in config.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def produce(self, topic, values, compression="none", **options):
        """Bytes and None go as they are, and anything else as JSON."""
        failures = []
        roomy = {"message.max.bytes": 20_000_000, "queue.buffering.max.messages": 0}
        producer = Producer(
            self.config | roomy | {"compression.type": compression, "max.in.flight": 1}
        )
        for value in values:
            data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
            producer.produce(
                topic, data, on_delivery=lambda error, _: failures.append(error), **options
            )
        assert producer.flush(60) == 0
        assert not any(failures), next(filter(None, failures))

    def messages(self, topic, isolation="read_committed"):
        if not (known := self.topics().get(topic)):
            return []
        options = {
            "isolation.level": isolation,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
        consumer = Consumer(self.config | options | {"group.id": uuid.uuid4().hex})
        try:
            consumer.assign([TopicPartition(topic, p, -2) for p in known.partitions])
            found, unread, deadline = [], set(known.partitions), time.monotonic() + 120
            while unread:
                assert time.monotonic() < deadline, f"reading {topic} is stuck"
                for message in consumer.consume(5000, 0.02):
                    if not message.error():
                        found.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
            return found
        finally:
            consumer.close()

    def records(self, topic):
        return [json.loads(m.value()) for m in self.messages(topic) if m.value() is not None]

    def wait_for(self, topic, count, seconds=90):
        found = []

        def arrived():
            found[:] = self.records(topic)
            return len(found) >= count

        eventually(arrived, seconds, lambda: f"{topic} has {len(found)} of {count} records")
        return found


def eventually(condition, seconds=60, explain=lambda: "it never came about"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return value
