"""A group settles again after a rebalance, however long that took."""

import asyncio
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener

from agents_stream.runtime.kafka.worker.assignor import FlowAssignor
from agents_stream.runtime.kafka.worker.consumer import GROUP_OFFSETS_SECONDS
from tests.kafka.test_delivery import group_offset
from tests.support.gates import until
from tests.support.kafka import eventually
from tests.support.servers import after, answer


class SlowToRejoin(ConsumerRebalanceListener):
    """Holds each rebalance open for longer than a worker waits between offset commits."""

    def __init__(self):
        self.rebalances = 0

    async def on_partitions_revoked(self, revoked):
        if self.rebalances:
            await asyncio.sleep(GROUP_OFFSETS_SECONDS + 1.5)

    async def on_partitions_assigned(self, assigned):
        self.rebalances += 1


def member_of(group, bootstrap, topic, listener=None):
    member = AIOKafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=group,
        enable_auto_commit=False,
        heartbeat_interval_ms=500,
        partition_assignment_strategy=[FlowAssignor()],
    )
    member.subscribe([topic], listener=listener)
    return member


async def rebalances_after_one_joins(kafka, flow):
    group, topic = f"{flow}.all-nodes", f"{flow}.node.ask"

    async def worker_has_committed_twice():
        # A worker that has asked for another rebalance commits nothing until that is over.
        for _ in range(2):
            last = await offset()
            await until(partial(has_passed, last))

    async def offset():
        return await asyncio.to_thread(group_offset, kafka, flow, "ask")

    async def has_passed(last):
        return await offset() != last

    slow = SlowToRejoin()
    async with member_of(group, kafka.bootstrap, topic, slow):
        await worker_has_committed_twice()
        before = slow.rebalances
        async with member_of(group, kafka.bootstrap, topic):
            await until(lambda: slow.rebalances > before)
            await worker_has_committed_twice()
            return slow.rebalances - before


def test_a_busy_worker_does_not_answer_a_slow_rebalance_with_another(
    cli, kafka, model, flow_file, name
):
    model.script = lambda _: after(0.1, answer("ok"))
    flow = flow_file("nodes: {ask: {type: agent, prompt: hi}}", partitions=1, max_in_flight=1)
    cli.start("worker", flow).ready()
    kafka.produce(f"{name}.input", [{}] * 1000)
    eventually(lambda: model.calls)
    assert asyncio.run(rebalances_after_one_joins(kafka, name)) == 1
    done = len(model.calls)
    eventually(lambda: len(model.calls) > done)
