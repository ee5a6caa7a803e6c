"""Looks at topics as another team would: with librdkafka, and none of the product's code."""

import json
import time
import uuid
from concurrent.futures import wait
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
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
        self.admin = AdminClient(self.config | {"allow.auto.create.topics": False})

    def topics(self):
        return self.admin.list_topics(timeout=20).topics

    def groups(self):
        return {each.group_id for each in self.admin.list_consumer_groups().result().valid}

    def commit(self, group, topic):
        """Makes a consumer group that has an offset and no member."""
        with closing(Consumer(self.config | {"group.id": group})) as consumer:
            consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False)

    def partitions(self, topic):
        """Empty if there is no such topic. It is asked for alone, since a run makes hundreds."""
        return set(self.admin.list_topics(topic, timeout=20).topics[topic].partitions)

    def create(self, topic, partitions=1, **config):
        settings = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
        eventually(lambda: self.partitions(topic))

    def delete(self, prefixes):
        """Deletes the topics whose names start with any of these."""
        if doomed := [topic for topic in self.topics() if topic.startswith(tuple(prefixes))]:
            wait(self.admin.delete_topics(doomed).values())

    def settings(self, topic):
        """Those set on the topic itself."""
        (described,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {key: entry.value for key, entry in described.result().items() if entry.source == 1}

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
        return self._read({(topic, p) for p in self.partitions(topic)}, isolation)

    def all_messages(self, prefix):
        """By topic, for each whose name starts so."""
        topics = {name: each for name, each in self.topics().items() if name.startswith(prefix)}
        read = self._read({(name, p) for name, each in topics.items() for p in each.partitions})
        return {name: [message for message in read if message.topic() == name] for name in topics}

    def records(self, topic):
        return [json.loads(m.value()) for m in self.messages(topic) if m.value() is not None]

    def wait_for(self, topic, count, seconds=90):
        """All the topic's records, once it has at least `count`."""
        partitions = eventually(lambda: self.partitions(topic), seconds, lambda: f"no {topic}")
        seen = []
        # One consumer for the whole wait, since each new one costs the broker much CPU.
        with self._consumer(
            [(topic, p) for p in partitions], "read_committed", fetch_wait_ms=500
        ) as consumer:

            def arrived():
                fetched = consumer.consume(100_000, 0.02)
                seen.extend(m for m in fetched if not m.error() and m.value() is not None)
                return len(seen) >= count

            eventually(arrived, seconds, lambda: f"{topic} has {len(seen)} of {count} records")
        records = self.records(topic)
        assert len(records) >= count
        return records

    def _read(self, unread, isolation="read_committed"):
        if not unread:
            return []
        with self._consumer(unread, isolation, fetch_wait_ms=10) as consumer:
            found, deadline = [], time.monotonic() + 120
            while unread:
                assert time.monotonic() < deadline, f"reading {unread} is stuck"
                for message in consumer.consume(5000, 0.02):
                    if not message.error():
                        found.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard((message.topic(), message.partition()))
            return found

    @contextmanager
    def _consumer(self, partitions, isolation, fetch_wait_ms):
        options = {
            "group.id": uuid.uuid4().hex,
            "enable.auto.commit": False,
            "isolation.level": isolation,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": fetch_wait_ms,
        }
        with closing(Consumer(self.config | options)) as consumer:
            consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in partitions])
            yield consumer


def eventually(condition, seconds=60, explain=lambda: "it never came about"):
    deadline = (asked := time.monotonic()) + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, explain()
        # A costly check is made less often, to leave the cores to what it waits for.
        time.sleep(min(max(2 * (time.monotonic() - asked), 0.1), 1))
        asked = time.monotonic()
    return value
