"""The Faust app: one agent that reads the trace topic into the store and the windowed tables."""

import asyncio
import logging
import threading
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.auth import OAuthCredentials
from faust.types.auth import CredentialsT

from agents_stream.core.errors import BrokerError
from agents_stream.core.wording import describe
from agents_stream.monitor.config import MonitorConfig
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.windows import RecentTallies
from agents_stream.monitor.writer import StoreWriter, TraceRecord
from agents_stream.runtime.kafka.cluster import raise_if_lasting
from agents_stream.runtime.kafka.connection import REQUEST_TIMEOUT_MS, Connection
from agents_stream.runtime.kafka.patches import patch_for_faust
from agents_stream.runtime.topics import Topics

BATCH_RECORDS = 2000
BATCH_SECONDS = 0.25
JOIN_SECONDS = 60
STOP_SECONDS = 3


class _ReadOnly(BootStrategy):
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _ReadOnly
    logger = logging.getLogger("faust.monitor")

    async def on_first_start(self) -> None:
        """Do nothing. Faust would create folders for tables, but ours are in memory."""


class TraceConsumer:
    """Consumes a flow's traces with Faust, starting from the offsets in the store.

    It commits no offsets to Kafka, since Faust acknowledges a record even if its handler raised.
    Each start uses a new consumer group, so it gets every partition without waiting for a killed
    predecessor. Kafka forgets a group that has no offsets.
    """

    def __init__(
        self, connection: Connection, writer: StoreWriter, config: Callable[[], MonitorConfig]
    ) -> None:
        self._writer, self._config, self._bootstrap = writer, config, connection.bootstrap
        self._joined = asyncio.Event()
        self._failure: BaseException | None = None
        self._failed = asyncio.Event()
        topics = Topics(config().flow)
        self._app = app = _new_app(connection, f"{topics.flow}.monitor.{uuid.uuid4().hex[:12]}")
        self.recent = RecentTallies(app, RunStore(writer.path))
        traces = app.topic(topics.traces, key_type=bytes, acks=False, allow_empty=True)

        async def count(stream: Any) -> None:
            await self._count(stream)

        app.agent(traces, name="count", concurrency=1)(count)
        app.on_rebalance_complete.connect(self._seek)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the app during the block, which is entered once partitions are assigned."""
        app_task = asyncio.create_task(self._run_app())
        joined = asyncio.create_task(self._joined.wait())
        try:
            await asyncio.wait(
                [app_task, joined], timeout=JOIN_SECONDS, return_when="FIRST_COMPLETED"
            )
            if not joined.done():
                cause = f"it could not join the group {self._app.conf.id}, on which it needs Read"
                raise self._failure or self._stopped(cause)
            yield
        finally:
            # With the broker down, Faust's consumer thread raises, and never finishes stopping.
            usual, threading.excepthook = threading.excepthook, lambda _: None
            await asyncio.wait([asyncio.ensure_future(self._app.stop())], timeout=STOP_SECONDS)
            threading.excepthook = usual
            app_task.cancel()
            joined.cancel()

    async def until_failure(self) -> None:
        """Wait until consuming has failed, and raise the cause."""
        await self._failed.wait()
        assert self._failure
        raise self._failure

    async def _run_app(self) -> None:
        try:
            await self._app.start()
            for table in self.recent.tables.values():
                await self._app.add_runtime_dependency(table)
            await self._app.wait_until_stopped()
            cause = self._app.crash_reason
        except Exception as error:
            cause = error
        try:
            if cause:
                raise_if_lasting(cause)
            raise self._stopped(describe(cause) if cause else "it gave no reason")
        except Exception as error:
            self._fail(error)

    async def _count(self, stream: faust.Stream[bytes]) -> None:
        async for events in stream.take_events(BATCH_RECORDS, within=BATCH_SECONDS):
            if self._failure:
                continue
            records = [
                TraceRecord(m.partition, m.offset, round(m.timestamp * 1000), m.value)
                for m in (event.message for event in events)
            ]
            try:
                self.recent.update(self._writer.ingest(records, self._config()))
            except Exception as error:
                # Faust would restart the agent, and go on past these records.
                self._fail(error)

    async def _seek(self, *_: Any, **__: Any) -> None:
        consumer = self._app.consumer
        await consumer.seek_wait(
            {each: self._writer.next_offset(each.partition) for each in consumer.assignment()}
        )
        self._joined.set()

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._failed.set()

    def _stopped(self, cause: str) -> BrokerError:
        return BrokerError(
            f"The monitor stopped reading from Kafka at {self._bootstrap}: {cause}. Check the "
            "broker, and start the monitor again. It goes on where it left off."
        )


def _new_app(connection: Connection, group: str) -> faust.App:
    patch_for_faust()
    # Quiet their warnings of a busy loop and of uncommitted offsets. The monitor reports its lag.
    for name in ("faust", "mode"):
        logger = logging.getLogger(name)
        logger.propagate = logging.getLogger("aiokafka").propagate
        logger.addHandler(logging.NullHandler())
    return _App(
        group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{address}" for address in connection.bootstrap.split(",")],
        broker_client_id="agents-stream-monitor",
        broker_credentials=_credentials(connection),
        broker_request_timeout=REQUEST_TIMEOUT_MS / 1000,
        broker_session_timeout=10,
        broker_max_poll_records=BATCH_RECORDS,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=30_000,
        key_serializer="raw",
        value_serializer="raw",
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


def _credentials(connection: Connection) -> CredentialsT | None:
    security = connection.security
    context = security.get("ssl_context")
    if "sasl_mechanism" not in security:
        return faust.SSLCredentials(context) if context else None
    if connection.tokens:
        return OAuthCredentials(oauth_cb=connection.tokens, ssl_context=context)
    return faust.SASLCredentials(
        username=security["sasl_plain_username"],
        password=security["sasl_plain_password"],
        mechanism=security["sasl_mechanism"],
        ssl_context=context,
    )
