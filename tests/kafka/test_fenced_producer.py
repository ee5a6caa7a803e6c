import pytest
from aiokafka.errors import ProducerFenced

from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.transactions.producer import fence
from agents_stream.runtime.serializer import SizeLimits


async def test_a_producer_that_learns_of_its_fencing_between_two_sends_says_so(kafka, name):
    async with (
        Cluster.open(Connection(kafka.bootstrap)) as cluster,
        fence(cluster, name, SizeLimits()) as zombie,
        fence(cluster, name, SizeLimits()),
    ):
        # A send to a new topic waits for its metadata, and meanwhile the earlier sends are refused.
        for topic in (topics := [f"{name}-{n}" for n in range(10)]):
            kafka.create(topic)
        with pytest.raises(ProducerFenced):
            await zombie.commit([Outgoing(topic, b"key", b"{}") for topic in topics])
