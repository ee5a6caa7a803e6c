"""Trace records as a worker would write them."""

import hashlib
from datetime import UTC, datetime, timedelta


def run_id(n):
    return hashlib.md5(str(n).encode()).hexdigest()


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def trace(n, node="sort", status="succeeded", *, at=None, ms=10, **fields):
    record = {
        "v": 1,
        "run_id": run_id(n),
        "event_id": f"T-{n}",
        "flow": "flow",
        "flow_version": "1",
        "node": node,
        "step_id": node,
        "status": status,
        "started_at": (at or ago(ms / 1000)).isoformat(),
        "duration_ms": ms,
        "usage": {},
    }
    if status == "failed":
        record["error"] = {"code": "tool_error", "message": "The shop is closed.", "node": node}
    return record | fields


def last(n, status="succeeded", **fields):
    """A run of one step."""
    return trace(n, status=status, ends=status, **fields)


def span(error=None, **attributes):
    return {"name": "x", "started_at": ago(1).isoformat(), "error": error, "attributes": attributes}


def matched(check):
    return span(**{"agents_stream.guardrail.check": check})


def tool_call(tool, error=None):
    return span(error, **{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool})


def recall(source):
    return span(**{"agents_stream.memory.source": source})
