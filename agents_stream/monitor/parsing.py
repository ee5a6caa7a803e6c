"""Parses and validates a record of the trace topic, which anyone with access may have written."""

from datetime import UTC, datetime

from pydantic import ValidationError

from agents_stream.core.component import check_name
from agents_stream.core.wording import clip
from agents_stream.engine.records import Trace

_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_MOST = 10**12
_LONGEST_ID = 200


def parse_trace(raw: bytes) -> Trace:
    """Return the trace, or raise ValueError with a message that quotes none of the record."""
    try:
        trace = Trace.model_validate_json(raw)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(clip(" ".join([*map(str, first["loc"]), first["msg"]]), 200)) from None
    try:
        check_name(trace.node)
    except ValueError:
        raise ValueError("`node` is not a node's name") from None
    if not all(0 < len(each) <= _LONGEST_ID for each in (trace.run_id, trace.step_id)):
        raise ValueError(f"an ID is empty, or over {_LONGEST_ID} characters")
    timed = [(each.started_at, each.duration_ms) for each in trace.spans]
    timed.append((trace.started_at, trace.duration_ms))
    if not all(start.tzinfo and _EARLIEST <= start < _LATEST for start, _ in timed):
        raise ValueError("a `started_at` has no time zone, or is out of range")
    amounts = (trace.attempt, *vars(trace.usage).values(), *(took for _, took in timed))
    if not all(0 <= amount <= _MOST for amount in amounts):
        raise ValueError("a duration or a count is negative, or out of range")
    return trace
