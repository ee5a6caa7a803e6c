"""Makes `controls_v1/records.jsonl`: a flow whose last controls no worker has seen yet.

Run it with `python -m tests.formats.make_controls_v1`, but never once a release has that format.
"""

import asyncio
import tempfile
from pathlib import Path

from agents_stream import Client, load_flow
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.worker.worker import serve
from tests.chaos.brokers import Brokers
from tests.formats.stored_topics import save_records
from tests.support.gates import until
from tests.support.kafka import Kafka

FOLDER = Path(__file__).with_name("controls_v1")


async def give_controls(bootstrap):
    flow, signed = load_flow(FOLDER / "flow.yaml", {"NAME": "stored"}), {"by": "on-call"}

    async def are_asked(count):
        return len(await client.escalations()) == count

    async with Cluster.open(Connection(bootstrap)) as cluster, Client(flow, cluster) as client:
        async with serve(cluster, flow):
            await client.cancel(all=True, **signed)  # no later run may be cancelled by this
            handles = {key: await client.start({"id": key, "t": key}) for key in "abc"}
            await until(lambda: are_asked(3))
            for asked in await client.escalations():
                if asked.event_id != "a":
                    await client.decide(asked, "approve")
            await client.pause(**signed)
            await client.resume(**signed)
            await until(lambda: is_at_wait(client, "bc"))
        await client.pause("file", reason="A reason.", **signed)
        await handles["a"].cancel(**signed)
        await client.forget(key="b", **signed)


async def is_at_wait(client, keys):
    return all([(await client.conversation(key)).waiting_at for key in keys])


def main():
    with tempfile.TemporaryDirectory() as scratch, Brokers(Path(scratch), 1) as brokers:
        asyncio.run(give_controls(brokers.bootstrap))
        save_records(Kafka(brokers.bootstrap), FOLDER)


if __name__ == "__main__":
    main()
