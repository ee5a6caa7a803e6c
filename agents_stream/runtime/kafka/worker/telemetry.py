"""Reports a worker's steps: as traces, written outside any transaction, and as counters."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from aiokafka.errors import KafkaError

from agents_stream.core.log import log
from agents_stream.core.wording import describe
from agents_stream.engine.packing import load
from agents_stream.engine.records import Trace
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.concurrency import Background
from agents_stream.runtime.kafka.cluster import Cluster, raise_if_lasting
from agents_stream.runtime.kafka.connection import REQUEST_TIMEOUT_MS
from agents_stream.runtime.kafka.transactions.producer import PlainProducer
from agents_stream.runtime.ledger import MEMORY_COUNTS
from agents_stream.runtime.serializer import Serializer, SizeLimits

# How long a commit waits for its traces. It must leave time for the commit itself.
PATIENCE_SECONDS = 5
RETRY_SECONDS = 0.5


class TraceWriter:
    """While traces are late, finished work still commits, and no new record starts."""

    def __init__(
        self, cluster: Cluster, limits: SizeLimits, on_fatal: Callable[[BaseException], None]
    ) -> None:
        self._producer = PlainProducer(cluster, limits)
        self._limits = limits
        self._background = Background(on_fatal)
        self._late: set[asyncio.Task[None]] = set()
        self._cause = "no answer"

    @property
    def outage(self) -> str | None:
        return f"Kafka is not taking traces ({self._cause})." if self._late else None

    def write(self, serializer: Serializer, records: list[Outgoing]) -> asyncio.Task[None]:
        return self._background.spawn(self._deliver(serializer, records))

    async def wait_for(self, delivery: asyncio.Task[None]) -> None:
        """Return once the delivery is done, or has become late."""
        if not (delivery.done() or self._late):
            await asyncio.wait([delivery], timeout=PATIENCE_SECONDS)
        if delivery.done():
            return delivery.result()
        if not self._late:
            log.warning("traces are late, so no new work starts", reason=self._cause)
        self._late.add(delivery)
        return delivery.add_done_callback(self._late.discard)

    async def aclose(self) -> None:
        if self._late and (await asyncio.wait(self._late, timeout=2))[1]:
            log.error("some traces were not written", reason=self._cause)
        self._background.cancel()
        await self._background.wait()
        await self._producer.aclose()

    async def _deliver(self, serializer: Serializer, records: list[Outgoing]) -> None:
        while True:
            try:
                async with asyncio.timeout(REQUEST_TIMEOUT_MS / 1000):
                    return await self._producer.send(records)
            except (KafkaError, OSError) as error:
                raise_if_lasting(error)
                self._cause = describe(error)
            await asyncio.sleep(RETRY_SECONDS)
            # A refusal may have shown that the topic takes less than we knew.
            records = [
                serializer.trace(load(r.value, Trace))
                if r.value and len(r.value) > self._limits.of(r.topic)
                else r
                for r in records
            ]


BUCKETS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, float("inf"))


class Meters:
    """Counts committed work for `/metrics`. A metrics library would lock for each record."""

    def __init__(self) -> None:
        self.runs: Counter[tuple[str, str]] = Counter()
        self.steps: Counter[tuple[str, str, str]] = Counter()
        self.tokens: Counter[tuple[str, str, str]] = Counter()
        self.model_calls: Counter[tuple[str, str]] = Counter()
        self.seconds: dict[tuple[str, str], float] = {}
        self.durations: Counter[tuple[str, str, float]] = Counter()
        self.restarts: Counter[tuple[str, str]] = Counter()
        self.rebalances: Counter[tuple[str, str]] = Counter()

    def committed(self, flow: str, counts: Mapping[str, int], traces: Sequence[Trace]) -> None:
        for name, count in counts.items():
            if name not in MEMORY_COUNTS:
                self.runs[flow, name] += count
        for trace in traces:
            node, seconds, usage = trace.node, trace.duration_ms / 1000, trace.usage
            self.steps[flow, node, trace.status] += 1
            self.seconds[flow, node] = self.seconds.get((flow, node), 0) + seconds
            self.durations[flow, node, next(top for top in BUCKETS if seconds <= top)] += 1
            if usage.model_calls:
                self.model_calls[flow, node] += usage.model_calls
                self.tokens[flow, node, "input"] += usage.input_tokens
                self.tokens[flow, node, "output"] += usage.output_tokens
