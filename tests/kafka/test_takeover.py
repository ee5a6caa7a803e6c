"""A task has one writer at a time, wherever an owner freezes. Each owner counts up from its state.

No group decides here who may take the task, so every owner passes the proof of membership.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from itertools import count
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from agents_stream.core.jsonio import encode
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka.cluster import Cluster, started
from agents_stream.runtime.kafka.connection import Connection
from agents_stream.runtime.kafka.records import CHECKPOINT
from agents_stream.runtime.kafka.transactions.hanging import TransactionGuard
from agents_stream.runtime.kafka.transactions.producer import fence
from agents_stream.runtime.kafka.worker.assignment import Assignment, ServedNode, WorkerContext
from agents_stream.runtime.kafka.worker.takeover import Takeover
from agents_stream.runtime.serializer import SizeLimits
from agents_stream.runtime.topics import Topics
from tests.chaos.worker import TAKEOVER_STEPS


class Freeze:
    """Holds the first caller until `thaw` is set."""

    def __init__(self):
        self.began, self.thaw = asyncio.Event(), asyncio.Event()

    async def __call__(self, *_):
        if not self.began.is_set():
            self.began.set()
            await self.thaw.wait()


class Owner:
    def __init__(self, task, writer, producer, consumer):
        self.task, self.producer, self.checkpoint = task, producer, None
        self.takeover, self._consumer = Takeover([task], writer), consumer

    def freeze_after(self, step, freeze):
        unfrozen = getattr(self.takeover, step)

        async def frozen(*arguments):
            returned = await unfrozen(*arguments)
            await freeze()
            return returned

        setattr(self.takeover, step, frozen)

    def freeze_inside_claim(self, freeze):
        async def claim(task, lock, checkpoint):
            await lock.commit([task.state_record(CHECKPOINT, encode(checkpoint))], freeze)

        self.takeover._claim = claim

    async def take(self):
        await self.takeover.read_group_offsets()
        with suppress(KafkaError):
            await self.takeover.run(self._consumer, self._start)
        return self

    async def write(self, before_end=None, *, release=False):
        """Returns whether the next number was committed."""
        if not (checkpoint := self.checkpoint):
            return False
        self.checkpoint = None
        number = checkpoint.counts["n"] = checkpoint.counts.get("n", 0) + 1
        checkpoint.writer = None if release else checkpoint.writer
        output = Outgoing(self.task.handler.topics.results, None, b"%d" % number)
        try:
            state = self.task.state_record(CHECKPOINT, encode(checkpoint))
            await self.producer.commit([output, state], before_end)
        except KafkaError:
            return False
        self.checkpoint = None if release else checkpoint
        return True

    def _start(self, task, checkpoint, store):
        self.checkpoint = checkpoint


@pytest.fixture
async def owner(kafka, name):
    # A fenced producer fails more futures than anyone looks at.
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    topics, numbers = Topics(name), count()
    for topic in (topics.node("a"), topics.state("a"), topics.results, topics.meta):
        kafka.create(topic)
    handler = SimpleNamespace(topics=topics, node="a", capacity=1, due_of=lambda *_: None)
    node, source = ServedNode(handler, [topics.node("a")], 1), TopicPartition(topics.node("a"), 0)
    async with Cluster.open(Connection(kafka.bootstrap)) as cluster, AsyncExitStack() as stack:
        consumer = cluster.consumer(group_id=topics.group)
        await stack.enter_async_context(started(cluster, consumer))
        consumer.assign([source])
        consumer.pause(source)

        async def owner():
            guard, writer = TransactionGuard(cluster.transactions), f"{name}.w{next(numbers)}"
            shared = WorkerContext(cluster, SizeLimits(), None, guard, None, grace=0)
            producer = await stack.enter_async_context(fence(cluster, writer, shared.limits))
            return Owner(Assignment(source, node, shared), writer, producer, consumer)

        yield owner


async def counted(kafka, name, owner, *others):
    """Lets all try to write. Returns how many could, and the numbers with a last owner's."""
    able = [await each.write() for each in others]
    assert await (await (await owner()).take()).write()
    assert not any([await each.write() for each in others])
    return sum(able), await asyncio.to_thread(kafka.records, f"{name}.results")


async def race(owner, step):
    first, frozen, rival, freeze = await owner(), await owner(), await owner(), Freeze()
    assert await (await first.take()).write()
    if step == "inside its claim":
        frozen.freeze_inside_claim(freeze)
    else:
        frozen.freeze_after(step, freeze)
    taking = asyncio.create_task(frozen.take())
    await freeze.began.wait()
    await first.write()
    assert await (await rival.take()).write()
    freeze.thaw.set()
    await taking
    return first, frozen, rival


@pytest.mark.parametrize("step", [*TAKEOVER_STEPS, "inside its claim"])
async def test_an_owner_that_froze_as_it_took_the_task_repeats_nothing(kafka, name, owner, step):
    able, numbers = await counted(kafka, name, owner, *await race(owner, step))
    assert able <= 1
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("release", [False, True])
async def test_an_owner_that_froze_inside_a_transaction_is_aborted(kafka, name, owner, release):
    frozen, freeze = await (await owner()).take(), Freeze()
    assert await frozen.write()
    writing = asyncio.create_task(frozen.write(freeze, release=release))
    await freeze.began.wait()
    async with asyncio.timeout(12):  # sooner than the broker would abort it
        assert await (rival := await (await owner()).take()).write()
    freeze.thaw.set()
    assert not await writing
    assert await counted(kafka, name, owner, frozen, rival) == (1, [1, 2, 3, 4])


async def test_a_release_spares_the_producer_for_its_other_tasks(kafka, name, owner):
    first = await (await owner()).take()
    assert await first.write(release=True)
    assert await (await (await owner()).take()).write()
    await first.producer.commit([Outgoing(f"{name}.results", None, b"3")])
    assert await asyncio.to_thread(kafka.wait_for, f"{name}.results", 3) == [1, 2, 3]


async def test_the_lock_alone_would_not_do(kafka, name, owner, monkeypatch):
    async def fences_nobody(*_):
        pass

    monkeypatch.setattr(Takeover, "_fence_writers", fences_nobody)
    assert [await each.write() for each in await race(owner, "_restore")] == [True, False, True]
    assert await asyncio.to_thread(kafka.wait_for, f"{name}.results", 5) == [1, 2, 3, 3, 4]
