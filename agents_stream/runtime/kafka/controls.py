"""Stores controls on `<flow>.meta`, and keeps a worker's `Controls` up to date with them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Container
from contextlib import aclosing, suppress

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.log import log
from agents_stream.engine.controls import CONTROL, AnyControl, Controls, FlowControls
from agents_stream.engine.packing import load
from agents_stream.runtime.base import Confirmation
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting, started
from agents_stream.runtime.kafka.records import CALLER, CONTROLS, OBEYED, Caller, Obeyed
from agents_stream.runtime.topics import Topics

CONFIRM_SECONDS = 5
# Over TLS, a consumer can't close until its last fetch has been answered.
_FOLLOWING_POLL_MS = 1000
_POLL_MS = 50


async def give(cluster: Cluster, flow: str, control: AnyControl) -> Confirmation:
    """Store a control, and wait a little for each running worker to say that it obeys."""
    topics, confirmed = Topics(flow), set[bytes]()
    meta = TopicPartition(topics.meta, 0)
    workers = len(await cluster.group_members(topics.group))
    end = (await cluster.offset_ranges([meta]))[meta].stop
    await cluster.publish(topics.meta, CONTROLS + control.id, control)
    with suppress(TimeoutError, BrokerError):
        async with asyncio.timeout(CONFIRM_SECONDS), aclosing(_read(cluster, flow, end)) as batches:
            while len(confirmed) < workers:
                for record in (await anext(batches))[0]:
                    is_answer = record.value and (record.key or b"").startswith(OBEYED.encode())
                    if is_answer and load(record.value, Obeyed).control == control.id:
                        confirmed.add(record.key)
    return Confirmation(workers, min(len(confirmed), workers))


async def read_controls(cluster: Cluster, flow: str, topics: Container[str]) -> FlowControls:
    """`topics` are those that exist."""
    controls = FlowControls()
    for record in await _read_all(cluster, flow) if Topics(flow).meta in topics else ():
        if control := control_in(record):
            controls.apply(record.offset + 1, control)
    return controls


async def was_called(cluster: Cluster, flow: str, *, by: str) -> bool:
    """Whether runs of a top-level flow have called this one, as far as this user may see."""
    try:
        return by in map(_caller_in, await _read_all(cluster, flow))
    except BrokerError:
        raise
    except SetupError:
        return False


def control_in(record: ConsumerRecord) -> AnyControl | None:
    if not (record.value and (record.key or b"").startswith(CONTROLS.encode())):
        return None
    try:
        return CONTROL.validate_json(record.value)
    except ValueError:
        fix = "It may be of a newer release. Upgrade this process."
        log.error("a control is unreadable", topic=record.topic, offset=record.offset, fix=fix)
        return None


class ControlFollower:
    """Follows the flows that a worker serves, and those whose child runs it gets."""

    def __init__(
        self, cluster: Cluster, worker_id: str | None, on_error: Callable[[BaseException], None]
    ) -> None:
        """With a `worker_id`, it confirms each new control."""
        self.controls = Controls()
        self.controls.follow_caller = self._follow_caller
        self._cluster = cluster
        self._worker_id = worker_id
        self._background = Background(on_error)
        self._served: set[str] = set()
        self._caught_up: dict[str, asyncio.Event] = {}
        self._calls: set[tuple[str, str]] = set()
        """Flows, each with a caller that is noted on its topic."""

    async def follow(self, flow: str) -> None:
        """Return once the controls of the flow and of its known callers have been read."""
        self._served.add(flow)
        await self._follow(flow).wait()
        for caller in [caller for called, caller in self._calls if called == flow]:
            await self._follow(caller).wait()

    async def aclose(self) -> None:
        self._background.cancel()
        await self._background.wait()

    async def _follow_caller(self, flow: str, caller: str) -> None:
        if caller != flow and (flow, caller) not in self._calls:
            self._calls.add((flow, caller))
            # So that after a restart, a child run that only waits can be cancelled too.
            self._background.spawn(self._publish(flow, CALLER + caller, Caller(flow=caller)))
        await self._follow(caller).wait()

    def _follow(self, flow: str) -> asyncio.Event:
        if flow not in self._caught_up:
            self._caught_up[flow] = asyncio.Event()
            self._background.spawn(self._keep_following(flow))
        return self._caught_up[flow]

    async def _keep_following(self, flow: str) -> None:
        position, caught_up, topic = 0, self._caught_up[flow], Topics(flow).meta
        while True:
            try:
                if flow not in self._served and not await self._cluster.partitions(topic):
                    raise SetupError(f"{topic} is missing, or this user lacks Read on it.")
                async with aclosing(
                    _read(self._cluster, flow, position, _FOLLOWING_POLL_MS)
                ) as batches:
                    async for records, is_at_end in batches:
                        for record in records:
                            if record.offset < position:  # the flow was deleted and is back
                                self.controls.reset(flow)
                            self._apply(flow, record)
                            position = record.offset + 1
                        if is_at_end:
                            caught_up.set()
            except BrokerError as error:
                log.debug("waiting for Kafka", topic=topic, reason=str(error))
                await asyncio.sleep(1)
            except SetupError as error:
                if flow in self._served:
                    raise
                log.warning("a caller's controls don't reach its child runs", reason=str(error))
                return caught_up.set()

    def _apply(self, flow: str, record: ConsumerRecord) -> None:
        if flow in self._served and (caller := _caller_in(record)):
            self._calls.add((flow, caller))
            self._follow(caller)
        elif control := control_in(record):
            self.controls.apply(flow, record.offset + 1, control)
            if self._caught_up[flow].is_set() and flow in self._served and self._worker_id:
                log.info("control", flow=flow, kind=control.kind, by=control.by)
                answer = Obeyed(control=control.id)
                self._background.spawn(self._publish(flow, OBEYED + self._worker_id, answer))

    async def _publish(self, flow: str, key: str, record: Caller | Obeyed) -> None:
        while True:
            with suppress(BrokerError):
                return await self._cluster.publish(Topics(flow).meta, key, record)
            await asyncio.sleep(1)


def _caller_in(record: ConsumerRecord) -> str | None:
    key = (record.key or b"").decode(errors="replace")
    return key.removeprefix(CALLER) if key.startswith(CALLER) else None


async def _read_all(cluster: Cluster, flow: str) -> list[ConsumerRecord]:
    found: list[ConsumerRecord] = []
    async with cluster.deadline(), aclosing(_read(cluster, flow, 0)) as batches:
        async for records, is_at_end in batches:
            found += records
            if is_at_end:
                break
    return found


async def _read(
    cluster: Cluster, flow: str, position: int, poll_ms: int = _POLL_MS
) -> AsyncGenerator[tuple[list[ConsumerRecord], bool], None]:
    """Yield batches for ever, each with whether all that was there at first has been read."""
    meta = TopicPartition(Topics(flow).meta, 0)
    end = (await cluster.offset_ranges([meta]))[meta].stop
    # No control is in a transaction, and one of a `run` that was killed must not hold them back.
    consumer = cluster.consumer(
        isolation_level="read_uncommitted", auto_offset_reset="earliest", fetch_max_wait_ms=poll_ms
    )
    async with started(cluster, consumer):
        consumer.assign([meta])
        consumer.seek(meta, position)
        records: list[ConsumerRecord] = []
        while True:
            yield records, position >= end
            try:
                # The last offset may be a marker, which a poll passes and doesn't return.
                wait = poll_ms if position >= end else _POLL_MS
                records = (await consumer.getmany(timeout_ms=wait)).get(meta, [])
                position = await consumer.position(meta)
            except KafkaError as error:
                raise_if_lasting(error)
                raise BrokerError(f"Can't read {meta.topic}: {error}.") from error
