"""What the runtime assumes of Apache Kafka and aiokafka."""

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.errors import ProducerFenced

from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from tests.support.kafka import eventually


def values(kafka, topic, isolation="read_committed"):
    return [message.value() for message in kafka.messages(topic, isolation)]


def producer(kafka, name):
    return AIOKafkaProducer(bootstrap_servers=kafka.bootstrap, transactional_id=name)


async def test_a_transaction_commits_and_an_aborted_one_is_hidden(kafka, name):
    kafka.create(name)
    async with producer(kafka, name) as writer:
        await writer.begin_transaction()
        await writer.send_and_wait(name, b"aborted")
        await writer.abort_transaction()
        async with writer.transaction():
            await writer.send_and_wait(name, b"committed")
    assert eventually(lambda: values(kafka, name)) == [b"committed"]
    assert values(kafka, name, "read_uncommitted") == [b"aborted", b"committed"]


async def test_a_second_producer_with_the_same_id_fences_the_first(kafka, name):
    kafka.create(name)
    async with producer(kafka, name) as first:
        await first.begin_transaction()
        await first.send_and_wait(name, b"zombie")
        async with producer(kafka, name) as second, second.transaction():
            await second.send_and_wait(name, b"owner")
        with pytest.raises(ProducerFenced):
            await first.commit_transaction()
    assert eventually(lambda: values(kafka, name)) == [b"owner"]


async def test_asking_for_a_topics_partitions_does_not_create_it(kafka, name):
    kafka.create(f"{name}.there", 2)
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster:
        found = await cluster.partitions(f"{name}.absent", f"{name}.there", "no such name!")
        assert found == [(f"{name}.there", 0), (f"{name}.there", 1)]
        assert await cluster.partitions() == []
    kafka.create(f"{name}.absent")  # this fails for a topic that exists
