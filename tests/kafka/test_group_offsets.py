import asyncio

from aiokafka import OffsetAndMetadata, TopicPartition
from aiokafka.admin import NewTopic

from agents_stream.runtime.kafka.cluster import Cluster, started
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.groups import committed
from tests.chaos.brokers import Brokers


async def test_a_broker_that_is_not_the_coordinator_does_not_hide_an_offset(tmp_path, monkeypatch):
    used, unused = TopicPartition("events", 0), TopicPartition("events", 1)
    offset = OffsetAndMetadata(7, "ours")
    with Brokers(tmp_path, 2) as brokers:
        async with (
            Cluster.open(Connection(brokers.bootstrap)) as cluster,
            started(cluster, cluster.consumer(group_id="people")) as consumer,
            asyncio.timeout(60),
        ):
            await cluster.admin.create_topics([NewTopic("events", 2, 1)])
            consumer.assign([used])
            await consumer.position(used)
            await consumer.commit({used: offset})
            client = cluster.lookup_client
            await client.force_metadata_update()
            look_up = client.coordinator_lookup

            async def points_elsewhere_once(*arguments):
                monkeypatch.undo()
                return 3 - await look_up(*arguments)

            monkeypatch.setattr(client, "coordinator_lookup", points_elsewhere_once)
            assert await committed(cluster, "people", [used, unused]) == {used: offset}
