import asyncio

import pytest
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection


async def test_a_write_to_a_socket_that_has_just_closed_is_a_connection_error(kafka):
    async with Cluster.open(Connection(kafka.bootstrap)):
        host, port = kafka.bootstrap.rsplit(":", 1)
        connection = await create_conn(host, int(port))
        connection._writer.transport.abort()
        await asyncio.sleep(0)  # the socket is closed, and aiokafka has not yet heard of it
        with pytest.raises(KafkaConnectionError, match="is closed"):
            await connection.send(MetadataRequest([]))
