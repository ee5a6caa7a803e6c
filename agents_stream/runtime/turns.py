"""Makes tenants take turns at a node: it queues a step in the state, and later sends it back."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from agents_stream.core.errors import RunError
from agents_stream.core.tenants import current_tenant
from agents_stream.engine.engine import Engine
from agents_stream.engine.messages import Effects, send_context
from agents_stream.engine.packing import load
from agents_stream.runtime.base import TURN_HEADER, Record
from agents_stream.runtime.serializer import Serializer, Writes
from agents_stream.runtime.tenant_queues import TenantQueues, lane_of, order_in
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.steps.context import RunContext


class Turns:
    """A step runs from a record of the node's topic, whether it has been queued or not."""

    def __init__(self, engine: Engine, node: str, serializer: Serializer) -> None:
        self._engine = engine
        self._node = node
        self._serializer = serializer

    async def run_or_queue(
        self,
        context: RunContext,
        record: Record,
        queues: TenantQueues,
        run: Callable[[], Awaitable[Writes]],
        *,
        must_run: bool,
    ) -> Writes:
        lane, has_turn = lane_of(context), TURN_HEADER in dict(record.headers)
        if not (must_run or has_turn or queues.has_room(lane) or self._is_cancelled(context)):
            with suppress(RunError):  # it is too large for the state topic
                queued = Effects(state={queues.new_key(context): context})
                return _counting(self._serializer.serialize(queued), context, 1)
        before = current_tenant.set(context.origin.tenant)
        try:
            with queues.running(lane, was_released=has_turn):
                return await run()
        finally:
            current_tenant.reset(before)

    async def find_cancelled(self, queues: TenantQueues) -> None:
        if self._engine.controls.has_cancels:
            await queues.bring_forward(lambda value: self._is_cancelled(load(value, RunContext)))

    def release(self, queues: TenantQueues) -> Iterator[Writes]:
        """Yield writes for each step that has its turn. The caller applies each before the next."""
        while found := queues.next_in_turn():
            key, context = found[0], load(found[1], RunContext)
            sent = Effects([send_context(self._engine.flow.name, self._node, context)])
            try:
                writes = self._serializer.serialize(sent)
            except RunError as error:  # the topic's limit has been lowered since
                writes = self._serializer.serialize(self._engine.fail(self._node, context, error))
            else:
                (record,), mark = writes.records, (TURN_HEADER, b"%d" % (order_in(key) // 10**6))
                writes.records = [record._replace(headers=[*(record.headers or ()), mark])]
                queues.note_released(lane_of(context))
            writes.state[key] = None
            yield _counting(writes, context, -1)

    def _is_cancelled(self, context: RunContext) -> bool:
        return self._engine.controls.cancel_of(self._engine.flow.name, context) is not None


def _counting(writes: Writes, context: RunContext, change: int) -> Writes:
    assert context.origin.tenant
    queued = TenantUsage(tenant=context.origin.tenant, queued_steps=change)
    writes.usage = writes.usage + queued if writes.usage else queued
    return writes
