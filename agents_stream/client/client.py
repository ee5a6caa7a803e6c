"""The client: starts runs, and reads and answers what they do, on either runtime."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Self

from agents_stream.client import controls, dead_letters, review
from agents_stream.client.arguments import (
    FlowSource,
    Timeout,
    as_flow,
    as_flows,
    as_seconds,
    as_tenant,
)
from agents_stream.client.controls import Applied, Cancellation, signed
from agents_stream.client.conversations import Conversation, read_conversation
from agents_stream.client.erasure import Eraser, Erasure
from agents_stream.client.history import RunHistory, read_history, read_pending_steps, read_result
from agents_stream.client.review_input import RunInput, read_input
from agents_stream.client.session import Session
from agents_stream.client.streams import RecordStream
from agents_stream.core.clock import SYSTEM, Clock
from agents_stream.core.errors import (
    AgentsStreamError,
    ControlError,
    DecisionError,
    DeployError,
    RunError,
    SetupError,
)
from agents_stream.core.jsonio import Json
from agents_stream.engine.controls import AnyControl, Pause, Resume
from agents_stream.engine.records import DeadLetter, Escalation, Result, Trace
from agents_stream.engine.start import retry_id
from agents_stream.files.entries import FileRow
from agents_stream.flow.flow import Flow
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Outgoing, Runtime
from agents_stream.runtime.events import RUN_ID, row_run_id
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.pending import PendingStep
from agents_stream.runtime.tenant_usage import TenantUsage
from agents_stream.runtime.topics import Topics

if TYPE_CHECKING:
    from agents_stream.client.deletion import Deletion
    from agents_stream.client.rollouts import Rollouts
    from agents_stream.runtime.kafka.cluster import Cluster
    from agents_stream.runtime.kafka.growth.grower import GrowReport


class RunHandle:
    """Refers to one run. Dropping it, or closing its client, does nothing to a run on Kafka."""

    def __init__(
        self, client: "Client", run_id: str, arrival: asyncio.Future[Result | None] | None = None
    ) -> None:
        self.run_id = run_id
        self._client = client
        self._arrival = arrival

    def __repr__(self) -> str:
        return f"RunHandle({self.run_id!r})"

    async def result(self, timeout: Timeout = None) -> Result:
        """Wait for the run's result, which may be a failed or a blocked one.

        If a conversation merged the event or delivered it, that is the run which took it.
        After `timeout` it raises TimeoutError. The run goes on, and you can ask again.
        """
        seconds = as_seconds(timeout)
        try:
            async with asyncio.timeout(seconds):
                self._arrival = self._arrival or await self._client._find_result(self.run_id)
                return await self._client._await_result(self.run_id, self._arrival, seconds)
        except TimeoutError:
            if not self._arrival:
                raise TimeoutError(
                    f"Looking up run {self.run_id} took over {seconds:g} s, so it is not known "
                    "whether it has ended. Give a longer timeout, or use `client.result_of`."
                ) from None
            raise TimeoutError(
                f"Run {self.run_id} has no result after {seconds:g} s, and goes on. `history()` "
                "shows how far it has come. On Kafka, a run stays `queued` until a worker starts."
            ) from None

    async def history(self) -> RunHistory:
        """Return the run's status, its steps so far, its result and its child runs."""
        return await self._client.history(self.run_id)

    async def cancel(self, *, by: str | None = None, reason: str | None = None) -> Cancellation:
        """End the run, blocked as `cancelled`. Raises ControlError if it has ended already."""
        return await self._client.cancel(run=self.run_id, by=by, reason=reason)


class Client:
    """A connection to one flow, for use in `async with`. Any number of tasks may share it.

    `Client(flow)` talks to Kafka, where workers run the flow. The address is `bootstrap`, or else
    AGENTS_STREAM_BOOTSTRAP, or else that of the embedded broker. Missing topics are created, unless
    `flow` is only an Outline. `Client.local(flow)` runs the flow in this process.

    Trouble with Kafka raises BrokerError. A run that fails or is blocked raises nothing.
    """

    def __init__(
        self, flow: FlowSource | Outline, bootstrap: "str | Cluster | None" = None
    ) -> None:
        self.flow = flow if isinstance(flow, Outline) else as_flow(flow)
        self._topics = Topics(self.flow.name)
        self._connect: Callable[[], AbstractAsyncContextManager[Runtime]]
        self._connect = partial(_open_kafka, bootstrap)
        self._stack = AsyncExitStack()
        self._session: Session | None = None

    @classmethod
    def local(
        cls, flow: FlowSource, *, agents: Iterable[FlowSource] = (), clock: Clock = SYSTEM
    ) -> Self:
        """Return a client that runs the flow in this process, with no broker. Nothing outlasts it.

        `agents` are the files of the published agents that the flow calls.
        """
        client = cls(loaded := as_flow(flow))
        client._connect = partial(client._open_local, loaded, as_flows(agents), clock)
        return client

    async def __aenter__(self) -> Self:
        if self._session:
            raise AgentsStreamError("This client is open already. Share it, or make another.")
        async with AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(self._connect())
            if isinstance(self.flow, Flow):
                await runtime.create_topics(self.flow)
            self._session = Session(runtime, self._topics, self.flow.key_source)
            stack.push_async_callback(self._session.results.aclose)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._end_session()
        await self._stack.aclose()

    async def run(
        self,
        event: object,
        *,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: Timeout = None,
    ) -> Result:
        """Start a run and wait for its result, as `start` and then `result` do."""
        seconds = as_seconds(timeout)  # before the event is sent
        return await (await self.start(event, key=key, headers=headers)).result(seconds)

    async def start(
        self,
        event: object,
        *,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        live: bool = True,
        strict: bool = False,
    ) -> RunHandle:
        """Publish an event, and return its run's handle once the event is stored.

        An invalid event gives a failed result. With `strict`, one that is too large or is not JSON
        raises RunError instead. `key` and `headers` go on the Kafka record. An event that is not
        `live` counts as a file's row, which the `run` command and the studio may serve.
        """
        session, chosen = self._open, uuid.uuid4().hex
        encoder = await session.encoder()
        record, problem = encoder.encode_event(event, chosen, key, headers, live=live)
        if problem and strict:
            raise problem
        run_id = chosen if live else row_run_id(self.flow.name, chosen, 1)
        handle = RunHandle(self, run_id, await session.results.expect(run_id))
        await session.publish([record])
        return handle

    async def send_rows(self, rows: Iterable[FileRow], batch: str | None = None) -> list[RunError]:
        """Publish a file's rows as upstream would. Returns the errors of those that will fail.

        `batch` is 32 hex digits of your choice, by which `cancel` can name them.
        """
        encoder = await self._open.encoder()
        encoded = [(row.line, *encoder.encode_row(row, batch, live=True)) for row in rows]
        keyless = await self._open.publish([record for _, record, _ in encoded])
        problems = [problem for *_, problem in encoded]
        for index, error in keyless.items():
            problems[index] = RunError(error.code, f"Line {encoded[index][0]}: {error.message}")
        return [problem for problem in problems if problem]

    def handle(self, run_id: str) -> RunHandle:
        """Return the handle of a run that was started earlier, or by someone else."""
        return RunHandle(self, check_run_id(run_id))

    async def history(self, run_id: str, *, flow: str | None = None) -> RunHistory:
        """Return what the topics hold about a run. For a child run, `flow` names its own flow."""
        return await read_history(self._open.runtime, flow or self.flow.name, check_run_id(run_id))

    async def pending_steps(
        self, run_id: str, *, flow: str | None = None, steps: Sequence[Trace] | None = None
    ) -> list[PendingStep]:
        """Return a run's steps that are queued or under way, each with what holds it up.

        `steps`, the run's traces, spares reading them again.
        """
        if steps is None:
            history = await self.history(run_id, flow=flow)
            if history.result:
                return []
            steps = history.steps
        name = flow or self.flow.name
        return await read_pending_steps(self._open.runtime, name, check_run_id(run_id), steps)

    async def retried_as(self, run_id: str) -> str | None:
        """Return the ID of the run that retries this one, if a retry has been asked for."""
        is_retried = run_id in await self._open.runtime.retried_runs(self.flow.name)
        return retry_id(run_id) if is_retried else None

    async def result_of(self, run_id: str) -> Result | None:
        """Return a run's result if it has one by now. It does not wait."""
        return await read_result(self._open.runtime, self.flow.name, check_run_id(run_id))

    def results(self, *, from_beginning: bool = False) -> RecordStream[Result]:
        """Stream the results of all the flow's runs, whoever started them."""
        return RecordStream(
            self._open.runtime, self._open.closed, self._topics.results, Result, from_beginning
        )

    def traces(self, *, from_beginning: bool = False) -> RecordStream[Trace]:
        """Stream a trace for each step of all the flow's runs."""
        return RecordStream(
            self._open.runtime, self._open.closed, self._topics.traces, Trace, from_beginning
        )

    async def ledger(self) -> Ledger:
        """Count the flow's runs by where they stand."""
        return await self._open.runtime.ledger(self._outline)

    async def tenants(self) -> list[TenantUsage]:
        """Return each tenant's runs by status, what they have spent, and its queues' lengths."""
        return await self._open.runtime.tenants(self.flow.name)

    async def conversation(
        self, key: str | int, *, tenant: str | int | None = None
    ) -> Conversation | None:
        """Return a key's state, queue and recent runs, or None if nothing is stored under it."""
        name = as_tenant(tenant)
        found = await read_conversation(self._open.runtime, self.flow.name, key, name)
        if not (found or name) and self.flow.has_tenants:
            raise AgentsStreamError(
                f"'{self.flow.name}' has `input.tenant`, so a key is one tenant's. Name that with "
                "--tenant, or in Python with `tenant=`."
            )
        return found

    async def escalations(self, *, closed_too: bool = False) -> list[Escalation]:
        """Return the open escalations, the most urgent and the oldest first."""
        found = await review.read_escalations(self._open.runtime, self._topics)
        return [each for each in found if closed_too or each.status == "open"]

    async def escalation(self, escalation_id: str, *, by_prefix: bool = False) -> Escalation:
        """Return one, open or closed, by its ID or `by_prefix` of it. Raises DecisionError."""
        return await review.find_escalation(
            self._open.runtime, self._topics, escalation_id, by_prefix=by_prefix
        )

    async def escalation_input(self, escalation: Escalation) -> RunInput:
        """Return the input of the run that asks, masked as its trace and its guardrails have it."""
        return await read_input(self._open.runtime, escalation)

    async def decide(
        self,
        escalation: Escalation | str,
        outcome: str,
        fields: Mapping[str, Json] | None = None,
        *,
        by: str | None = None,
        comment: str | None = None,
    ) -> bool:
        """Answer an escalation. Returns whether it took effect; if not, the next worker applies it.

        An invalid, late or repeated decision raises DecisionError, and changes nothing.
        """
        if not isinstance(escalation, Escalation | str):
            raise DecisionError(
                f"Expected one escalation or its ID, not a {type(escalation).__name__}."
            )
        asked = await self.escalation(escalation if isinstance(escalation, str) else escalation.id)
        given = {"outcome": outcome, "fields": fields or {}, "by": by, "comment": comment}
        return await review.decide(self._open.runtime, self._topics, asked, given)

    def dead_letters(
        self,
        *,
        causes: Collection[str] | None = None,
        nodes: Collection[str] | None = None,
        runs: Collection[str] | None = None,
    ) -> AsyncIterator[DeadLetter]:
        """Yield the failed runs that have not been retried. Only those in each given filter."""
        selection = dead_letters.Selection(causes, nodes, runs)
        return dead_letters.open_letters(self._open.runtime, self._topics, selection)

    async def stale_letters(self, *letters: DeadLetter) -> list[DeadLetter]:
        """Return those that only `force` retries, since their conversation has moved on."""
        return await dead_letters.stale_among(self._open.runtime, self._topics, letters)

    async def retry(
        self, *letters: DeadLetter, force: bool = False, version: str | None = None
    ) -> list[RunHandle]:
        """Start a new run for each failure, at the node that failed. A failure is retried once.

        Raises AgentsStreamError, and retries none, if one has no `can_retry`, or is among the
        `stale_letters` and there is no `force`. `version` names a deployed one to retry under.
        """
        runtime = self._open.runtime
        version = None if version is None else await self.rollouts.find_version(version)
        run_ids = await dead_letters.request_retries(
            runtime, self._topics, letters, force=force, version=version
        )
        return list(map(self.handle, run_ids))

    async def pause(
        self, node: str | None = None, *, by: str | None = None, reason: str | None = None
    ) -> Applied:
        """Let no model or tool call begin at a node, or in the flow and its child runs.

        Each control is stored with `by`, which is this user and host unless given, and `reason`.
        One that is refused raises ControlError, and changes nothing.
        """
        control = Pause(**signed(by, reason), node=node)
        return await controls.pause(self._open.runtime, self.flow.name, control)

    async def resume(
        self, node: str | None = None, *, by: str | None = None, reason: str | None = None
    ) -> Applied:
        """End a node's pause, or else all of the flow's."""
        control = Resume(**signed(by, reason), node=node)
        return await controls.resume(self._open.runtime, self.flow.name, control)

    async def cancel(
        self,
        *,
        run: str | None = None,
        batch: str | None = None,
        key: str | int | None = None,
        all: bool = False,
        tenant: str | int | None = None,
        dry_run: bool = False,
        by: str | None = None,
        reason: str | None = None,
    ) -> Cancellation:
        """End a run, a batch's, or those of the events published so far: a key's, or all.

        Each ends blocked as `cancelled`. It returns once workers know, and before all have ended.
        `tenant` limits `key` or `all` to that tenant's runs.
        """
        whose = as_tenant(tenant)
        label, what = controls.target_of(self._outline, run, batch, key, all, whose)
        fields = None if dry_run else signed(by, reason) | {"tenant": whose}
        return await controls.cancel(self._open.runtime, self._outline, label, what, fields)

    async def forget(
        self,
        *,
        key: str | int | None = None,
        event: str | int | None = None,
        tenant: str | int | None = None,
        no_tenant: bool = False,
        dry_run: bool = False,
        by: str | None = None,
        reason: str | None = None,
    ) -> Erasure:
        """Cancel the runs of a key or an event ID, erase what they left, and say what remains.

        With `input.tenant`, name the `tenant`, or give `no_tenant` for events that had none.
        """
        if self.flow.has_tenants and (tenant is None) != no_tenant:
            raise ControlError(
                f"'{self.flow.name}' has `input.tenant`, so a key or an event is one tenant's. "
                "Name it with --tenant, or `tenant`. For events that had none, give --no-tenant, "
                "or `no_tenant`."
            )
        eraser = Eraser(self._open.runtime, self._outline, key, event, as_tenant(tenant))
        return await eraser.forget(None if dry_run else signed(by, reason))

    async def controls(self) -> list[AnyControl]:
        """Return every pause, resume and cancel that the flow has been given, oldest first."""
        return list((await self._open.runtime.controls(self.flow.name)).given)

    async def grow(self, partitions: int | None = None, *, dry_run: bool = False) -> "GrowReport":
        """Raise the flow's partition count, by default to its `partitions`. Stop its workers first.

        Raises SetupError if it is refused. If it is cut off, call it again.
        """
        from agents_stream.runtime.kafka.growth.grower import Grower
        from agents_stream.runtime.kafka.runtime import KafkaRuntime

        if not isinstance(runtime := self._open.runtime, KafkaRuntime):
            raise SetupError("Only Kafka has partitions. Use `Client(flow)`, not `local`.")
        return await Grower(runtime.cluster, self._outline, partitions, dry_run=dry_run).run()

    @property
    def rollouts(self) -> "Rollouts[RunHandle]":
        """Deploys, rollbacks and replay. They need Kafka."""
        from agents_stream.client.rollouts import Rollouts
        from agents_stream.runtime.kafka.runtime import KafkaRuntime

        if not isinstance(runtime := self._open.runtime, KafkaRuntime):
            raise DeployError("Versions are deployed on Kafka. Use `Client(flow)`, not `local`.")
        return Rollouts(runtime, self.flow, self._start_records)

    async def delete(self, *, dry_run: bool = False) -> "Deletion":
        """Delete the flow's own topics and groups, and its monitor's store. It does not ask.

        Raises SetupError while workers or a monitor run. Once it has begun, this client is closed.
        """
        from agents_stream.client.deletion import carry_out, plan_deletion
        from agents_stream.runtime.kafka.runtime import KafkaRuntime

        if not isinstance(runtime := (session := self._open).runtime, KafkaRuntime):
            raise AgentsStreamError("A local client stores nothing to delete. Use `Client(flow)`.")
        deletion = await plan_deletion(runtime.cluster, self.flow)
        if not dry_run:
            deletion.check_unused()
            # Its reader and its producer would have the cluster create their topics again.
            self._end_session()
            await session.results.aclose()
            await runtime.aclose()
            await carry_out(runtime.cluster, deletion)
        return deletion

    async def _start_records(self, records: Mapping[str, Outgoing]) -> list[RunHandle]:
        session = self._open
        handles = [RunHandle(self, each, await session.results.expect(each)) for each in records]
        await session.encoder()  # so that the producer knows the topic's limit
        listed = list(records.values())
        for first in range(0, len(listed), 500):
            await session.runtime.publish(listed[first : first + 500])
        return handles

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session:
            session.closed.set_result(None)

    @property
    def _outline(self) -> Outline:
        return self.flow if isinstance(self.flow, Outline) else Outline.of(self.flow)

    @property
    def _open(self) -> Session:
        if self._session is None:
            raise AgentsStreamError("The client is not open. Use it inside `async with`.")
        if self._session.closed.get_loop() is not asyncio.get_running_loop():
            raise AgentsStreamError(
                "This client was opened in another event loop. Open one in this loop, or hand the "
                "call to that one with `asyncio.run_coroutine_threadsafe`."
            )
        return self._session

    async def _find_result(self, run_id: str) -> asyncio.Future[Result | None]:
        # First the reader, so that no result falls between its start and the scan's end.
        arrival = await self._open.results.expect(run_id)
        if (found := await self.result_of(run_id)) and not arrival.done():
            arrival.set_result(found)
        return arrival

    async def _await_result(
        self, run_id: str, arrival: asyncio.Future[Result | None], seconds: float | None
    ) -> Result:
        if arrival.done() and (result := arrival.result()):
            return result
        return await self._open.results.wait(arrival)

    @asynccontextmanager
    async def _open_local(
        self, flow: Flow, agents: Sequence[Flow], clock: Clock
    ) -> AsyncIterator[Runtime]:
        # Each runtime is imported only when it is used, since both are slow to import.
        from agents_stream.runtime.local.engines import open_local_engines
        from agents_stream.runtime.local.runtime import LocalRuntime

        def stopped(task: asyncio.Task[Json]) -> None:
            if self._session and not task.cancelled():
                self._session.results.fail(task.exception())

        async with open_local_engines(flow, agents) as engines:
            runtime = LocalRuntime(engines, clock)
            (serving := asyncio.create_task(runtime.serve())).add_done_callback(stopped)
            try:
                yield runtime
            finally:
                serving.cancel()
                await asyncio.wait([serving])


def _open_kafka(kafka: "str | Cluster | None") -> AbstractAsyncContextManager[Runtime]:
    from agents_stream.runtime.kafka.runtime import open_kafka

    return open_kafka(kafka)


def check_run_id(run_id: str) -> str:
    """Return it unchanged, or raise AgentsStreamError."""
    if not (isinstance(run_id, str) and RUN_ID.fullmatch(run_id)):
        raise AgentsStreamError(
            f"{run_id!r} is not a run ID, which has 32 hex digits. "
            "Copy a `run_id` from the results, or from `dead list`."
        )
    return run_id
