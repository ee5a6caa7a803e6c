"""Exports spans from the store, so a receiver that is down delays nothing and misses nothing."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from itertools import accumulate

import httpx
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExportResult

from agents_stream.core.http import shown
from agents_stream.core.log import log
from agents_stream.flow.monitoring import Otlp
from agents_stream.flow.records import Trace
from agents_stream.monitor.otlp import spans_of
from agents_stream.monitor.plan import Plan
from agents_stream.monitor.views import Run
from agents_stream.monitor.writer import Writer

BATCH_TRACES = 250
BATCH_BYTES = 1024 * 1024
TIMEOUT_SECONDS = 5
IDLE_SECONDS = 1


class _LastComplaint(logging.Handler):
    """The exporter logs each retry and why it gave up, and returns only that it did."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.cause = record.getMessage()


class Export:
    def __init__(self, writer: Writer, plan: Callable[[], Plan]) -> None:
        self._writer, self._plan = writer, plan
        self._resource = Resource.create({"service.name": plan().flow})
        self._complaint = _LastComplaint()
        self.outage: str | None = None
        logger = logging.getLogger("opentelemetry")
        logger.handlers, logger.propagate = [self._complaint], False

    async def run(self) -> None:
        while True:
            if (settings := self._plan().settings.otlp) and settings.url:
                await self._send_to(settings)
            self.outage = None
            await asyncio.sleep(IDLE_SECONDS)

    async def _send_to(self, settings: Otlp) -> None:
        """Until the flow file names another receiver."""
        url = httpx.URL(settings.url)
        url = url.copy_with(path="/v1/traces") if url.path == "/" else url
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        exporter = OTLPSpanExporter(str(url), headers=headers, timeout=TIMEOUT_SECONDS)
        try:
            while self._plan().settings.otlp == settings:
                rows = self._writer.attempts_after(self._writer.fact("exported") or 0, BATCH_TRACES)
                sizes = accumulate(len(trace) for _, trace, _ in rows)
                rows = rows[: max(1, sum(size <= BATCH_BYTES for size in sizes))]
                if not rows:
                    await asyncio.sleep(IDLE_SECONDS)
                elif await asyncio.to_thread(self._send, exporter, rows):
                    self._writer.set_fact("exported", rows[-1][0])
                    self._note(None)
                else:
                    self._note(
                        f"{shown(url)} takes no spans ({self._complaint.cause}). "
                        "Check `monitor.otlp`. They are sent once it does."
                    )
                    await asyncio.sleep(IDLE_SECONDS)
        finally:
            exporter.shutdown()  # type: ignore[no-untyped-call]

    def _note(self, outage: str | None) -> None:
        if outage and not self.outage:
            log.warning("export paused", reason=outage)
        elif self.outage and not outage:
            log.info("export resumed")
        self.outage = outage

    def _send(self, exporter: OTLPSpanExporter, rows: Sequence[tuple[int, bytes, bytes]]) -> bool:
        spans = [
            span
            for _, trace, run in rows
            for span in spans_of(
                Trace.model_validate_json(trace), Run.model_validate_json(run), self._resource
            )
        ]
        return exporter.export(spans) is SpanExportResult.SUCCESS
