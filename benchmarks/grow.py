"""Grows a flow that has many open escalations, and measures the time, memory and transactions."""

import argparse
import asyncio
import resource
import tempfile
import time
import uuid
from pathlib import Path

from confluent_kafka import Producer

from agents_stream import Client, load_outline
from agents_stream.runtime.kafka.cluster import partition_of
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from agents_stream.runtime.kafka.transactions.producer import TransactionalProducer
from benchmarks.waits import FLOW
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell


def copy_wait(kafka, run_id, count):
    """Stores copies of a real run's wait under other run IDs, each on its partition."""
    topic, producer = "waits.state.ask", Producer(kafka.config)
    partitions = len(kafka.partitions(topic))
    records = [each for each in kafka.messages(topic) if run_id.encode() in each.key()]
    for number in range(count):
        copy = uuid.uuid4().hex.encode()
        partition = partition_of(copy, partitions)
        for record in records:
            key = b"%d/%s" % (partition, record.key().partition(b"/")[2])
            key, value = (each.replace(run_id.encode(), copy) for each in (key, record.value()))
            producer.produce(topic, value, key, partition)
        if number % 2000 == 0:
            producer.flush()
    producer.flush()


def restore(cli, flow, count):
    worker = cli.start("worker", flow).ready()
    eventually(lambda: worker.metric("agents_stream_waits") == count, 900)
    worker.stop()


async def grow(flow, bootstrap, partitions):
    commit, commits = TransactionalProducer.commit, []

    async def timed(producer, records):
        began = time.monotonic()
        await commit(producer, records)
        commits.append(time.monotonic() - began)

    TransactionalProducer.commit = timed
    async with Client(load_outline(flow), bootstrap) as client:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
        report = await client.grow(partitions)
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"grew {report.waits:,} waits to {partitions} partitions in "
        f"{time.monotonic() - began:.0f} s, with {used.ru_utime - before.ru_utime:.0f} s of CPU; "
        f"{len(commits)} transactions, the longest {max(commits):.2f} s; "
        f"peak memory {used.ru_maxrss / 1024:.0f} MB",  # Linux gives kilobytes
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--partitions", type=int, default=12)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        embedded_broker(Home(Path(scratch))) as bootstrap,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=bootstrap) as cli,
    ):
        (flow := Path(scratch, "flow.yaml")).write_text(FLOW)
        kafka, worker = Kafka(bootstrap), cli.start("worker", flow).ready()
        kafka.produce("waits.input", [{"n": 0, "text": "0123456 " * 125, "priority": "normal"}])
        (asked,) = kafka.wait_for("waits.escalations", 1)
        worker.stop()
        copy_wait(kafka, asked["run_id"], options.count - 1)
        restore(cli, flow, options.count)  # so that the checkpoints count them
        asyncio.run(grow(flow, bootstrap, options.partitions))
        restore(cli, flow, options.count)
        print(f"a worker has all {options.count:,} again")


if __name__ == "__main__":
    main()
