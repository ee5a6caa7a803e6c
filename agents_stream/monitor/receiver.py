"""Sends spans to an OTLP/HTTP receiver, and interprets its response as the specification says."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import requests
from google.protobuf import json_format, message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan

from agents_stream.core.http import retry_after, shown
from agents_stream.core.secrets import secrets
from agents_stream.core.wording import clip
from agents_stream.flow.monitoring import Otlp

RETRYABLE = (429, 502, 503, 504)
TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class SendResult:
    """The outcome of sending one batch of spans. With all defaults, it is a success."""

    cause: str = ""
    """Why spans were refused, or the receiver's warning."""
    rejected: int = 0
    """How many spans were refused permanently."""
    is_retryable: bool = False
    retry_after: float | None = None


class _Session(requests.Session):
    """Keeps the last response, since the exporter returns only whether it succeeded."""

    last: requests.Response | OSError | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            self.last = super().send(request, **options)
        except OSError as error:
            self.last = error
            raise
        return self.last


class OtlpClient:
    """Wraps OpenTelemetry's exporter, to report why a batch failed and whether to retry it."""

    def __init__(self, settings: Otlp) -> None:
        url = httpx.URL(settings.url)
        url = url.copy_with(path="/v1/traces") if url.path == "/" else url
        headers = {
            name: value.get_secret_value().strip() for name, value in settings.headers.items()
        }
        self.name = shown(url)
        self._session = _Session()
        self._exporter = OTLPSpanExporter(
            str(url), headers=headers, timeout=TIMEOUT_SECONDS, session=self._session
        )
        # The exporter would log each retry.
        logger = logging.getLogger("opentelemetry")
        logger.handlers, logger.propagate = [logging.NullHandler()], False

    def send(self, spans: Sequence[ReadableSpan]) -> SendResult:
        """Send one batch. This blocks, also through the exporter's own retries."""
        self._session.last = None
        self._exporter.export(spans)
        return _result_of(self._session.last, len(spans))

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


def _result_of(answer: requests.Response | OSError | None, count: int) -> SendResult:
    if answer is None:
        return SendResult("they can't be encoded as a request", count)
    if isinstance(answer, OSError):
        cause: BaseException = answer
        while inner := cause.__cause__ or cause.__context__:
            cause = inner  # the outer errors quote the URL
        return SendResult(_shown(str(cause)), is_retryable=True)
    if 200 <= (status := answer.status_code) < 300:
        if not _parse(answer, response := ExportTraceServiceResponse()):
            kind = _shown(answer.headers.get("content-type", "a body").partition(";")[0])
            return SendResult(f"it answered {status} with {kind}, which is no OTLP response", count)
        partial = response.partial_success
        rejected = min(max(partial.rejected_spans, 0), count)
        return SendResult(
            _shown(partial.error_message) or "no reason given" * bool(rejected), rejected
        )
    reason = failure.message if _parse(answer, failure := Status()) else ""
    said = f"it answered {status}: {_shown(reason)}".rstrip(": ")
    if status in RETRYABLE:
        return SendResult(said, is_retryable=True, retry_after=retry_after(answer.headers))
    return SendResult(said, count)


def _parse(answer: requests.Response, into: Any) -> bool:
    """Parse the body into a protobuf message. Returns False if it isn't one, like a login page."""
    kind, text = answer.headers.get("content-type", ""), answer.content.strip()
    if text.lower() in (b"", b"ok", b"accepted"):  # some receivers send these for a success
        return True
    if text.startswith(b"<") and "protobuf" not in kind:
        return False  # HTML might parse as protobuf by chance
    try:
        if "json" in kind or text == b"{}":
            json_format.Parse(text, into, ignore_unknown_fields=True)
        else:
            into.ParseFromString(answer.content)
    except (message.DecodeError, json_format.ParseError, UnicodeError):
        return False
    return True


def _shown(text: str) -> str:
    return clip(" ".join(secrets.hide(text).split()), 300)
