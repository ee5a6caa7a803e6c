"""Exports spans over OTLP.

They are read from the store, so a receiver that is down neither delays the monitor nor misses any.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import accumulate

from opentelemetry.sdk.resources import Resource

from agents_stream.core.log import log
from agents_stream.engine.records import Trace
from agents_stream.flow.monitoring import Otlp
from agents_stream.models.limiter import LONGEST_RETRY_AFTER, backoff
from agents_stream.monitor.config import MonitorConfig
from agents_stream.monitor.otlp import spans_of
from agents_stream.monitor.receiver import OtlpClient, SendResult
from agents_stream.monitor.views import Run
from agents_stream.monitor.writer import StoreWriter

BATCH_TRACES = 250
BATCH_BYTES = 1024 * 1024
IDLE_SECONDS = 1


class SpanExport:
    """Sends the stored traces as spans, in order, and keeps its position in the store."""

    def __init__(self, writer: StoreWriter, config: Callable[[], MonitorConfig]) -> None:
        self._writer, self._config = writer, config
        self._resource = Resource.create({"service.name": config().flow})
        self.outage: str | None = None
        """Why the receiver can't take spans now, or None if it can."""
        self.loss: str | None = None
        """Why spans of the latest batch were dropped."""
        self.dropped: int = writer.fact("dropped_spans") or 0

    async def run(self) -> None:
        while True:
            if (settings := self._config().settings.otlp) and settings.url:
                with closing(OtlpClient(settings)) as client:
                    await self._send_to(client, settings)
            self.outage = self.loss = None
            await asyncio.sleep(IDLE_SECONDS)

    async def _send_to(self, client: OtlpClient, settings: Otlp) -> None:
        """Send batches until the flow file's `otlp` settings change."""
        failures, not_before = 0, 0.0
        while self._config().settings.otlp == settings:
            if (left := not_before - time.monotonic()) > 0:
                await asyncio.sleep(min(left, IDLE_SECONDS))
                continue
            rows = self._writer.attempts_after(self._writer.fact("exported") or 0, BATCH_TRACES)
            sizes = accumulate(len(trace) for _, trace, _ in rows)
            rows = rows[: max(1, sum(size <= BATCH_BYTES for size in sizes))]
            if not rows:
                await asyncio.sleep(IDLE_SECONDS)
                continue
            result = await asyncio.to_thread(self._send, client, rows)
            if result.is_retryable:
                failures += 1
                pause = min(result.retry_after or backoff(failures), LONGEST_RETRY_AFTER)
                not_before = time.monotonic() + pause
                self._note_outage(
                    f"{client.name} takes no spans ({result.cause}). "
                    "Check `monitor.otlp`. They are sent once it does."
                )
            else:
                failures = 0
                self._note_outage(None)
                self._note_loss(client, result)
                self._writer.set_fact("exported", rows[-1][0])

    def _note_outage(self, outage: str | None) -> None:
        if outage and not self.outage:
            log.warning("export paused", reason=outage)
        elif self.outage and not outage:
            log.info("export resumed")
        self.outage = outage

    def _note_loss(self, client: OtlpClient, result: SendResult) -> None:
        if not result.rejected:
            self.loss = None
            if result.cause:
                log.warning("the receiver of spans warns", reason=result.cause)
            return
        self.loss = (
            f"{client.name} refuses spans ({result.cause}), so they are dropped. Check "
            "`monitor.otlp` and the receiver; `monitor --rebuild` then sends all of them again."
        )
        self.dropped += result.rejected
        self._writer.set_fact("dropped_spans", self.dropped)
        log.error("spans dropped", count=result.rejected, reason=self.loss)

    def _send(self, client: OtlpClient, rows: Sequence[tuple[int, bytes, bytes]]) -> SendResult:
        spans = [
            span
            for _, trace, run in rows
            for span in spans_of(
                Trace.model_validate_json(trace), Run.model_validate_json(run), self._resource
            )
        ]
        return client.send(spans)
