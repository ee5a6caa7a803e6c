"""Tallies: the named sums from which all of the monitor's figures are computed.

Tallies can be added across time windows, and a replaced attempt can be subtracted again.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias, get_args

from agents_stream.engine.records import Trace
from agents_stream.monitor.views import Figures
from agents_stream.steps.context import Status, Usage

Tally: TypeAlias = dict[str, float]
Labels: TypeAlias = dict[str, str]
"""The value of each of a step's enum outputs."""

FLOW = ""
"""Stands in place of a node's name for the tally of whole runs."""
ENDINGS: tuple[Status, ...] = get_args(Status)
# Durations are counted in histogram bins that grow by 4% each, so a percentile is within 2%.
_GROWTH = 1.04
_SHORTEST_MS = 0.01


def add(total: Tally, part: Mapping[str, float], sign: int = 1) -> None:
    """Add `part` to `total` in place, or subtract it if `sign` is -1."""
    for key, amount in part.items():
        # Rounded, so that a cost that is added and then subtracted comes to exactly zero.
        if new := round(total.get(key, 0) + sign * amount, 12):
            total[key] = new
        else:
            total.pop(key, None)


def summed(parts: Iterable[Mapping[str, float]]) -> Tally:
    total: Tally = {}
    for part in parts:
        for key, amount in part.items():
            total[key] = total.get(key, 0) + amount
    return total


def of_ending(status: str, duration_ms: float) -> Tally:
    """Return the tally of one finished step or run: its status and its duration."""
    size = round(math.log(max(duration_ms, _SHORTEST_MS), _GROWTH))
    return {status: 1, f"ms:{size}": 1, "total_ms": duration_ms}


def of_work(trace: Trace) -> Tally:
    """Return a step's usage and guardrail matches, which count for both its node and its flow."""
    tally: Tally = {name: amount for name, amount in vars(trace.usage).items() if amount}
    for check in checks_matched(trace):
        add(tally, {f"guardrail:{check}": 1})
    return tally | of_memory(trace)


def of_memory(trace: Trace) -> Tally:
    """Return whether the step asked its agent's memory, whoever answered in the end."""
    has_asked = any("agents_stream.memory.source" in span.attributes for span in trace.spans)
    return {"memory_lookups": 1} if has_asked else {}


def checks_matched(trace: Trace) -> list[str]:
    checks = (span.attributes.get("agents_stream.guardrail.check") for span in trace.spans)
    return [check[:40] for check in checks if isinstance(check, str)]


def of_step(trace: Trace, labels: Labels) -> Tally:
    """Return a step's status, duration and labels, which count only for its node."""
    if trace.status not in ENDINGS:
        return {}
    chosen = {f"label:{output}\n{value}": 1 for output, value in labels.items()}
    return of_ending(trace.status, trace.duration_ms) | chosen


def finished(tally: Tally) -> int:
    return int(sum(tally.get(status, 0) for status in ENDINGS))


def durations(tally: Tally) -> list[tuple[float, int]]:
    """Return the histogram of durations as (milliseconds, count), the shortest first."""
    return sorted((_GROWTH ** int(size), count) for size, count in _under(tally, "ms:"))


def percentile(tally: Tally, percent: float) -> float | None:
    """Return a percentile of the durations in milliseconds, or None if there are none."""
    bins = durations(tally)
    rank = sum(count for _, count in bins) * percent / 100
    for milliseconds, count in bins:
        if (rank := rank - count) <= 0:
            return round(milliseconds, 3)
    return None


def label_mix(tally: Tally) -> dict[str, dict[str, int]]:
    """Return the count of each value of each enum output, the most common value first."""
    mix: dict[str, dict[str, int]] = {}
    for key, count in sorted(_under(tally, "label:"), key=lambda item: (-item[1], item[0])):
        output, _, value = key.partition("\n")
        mix.setdefault(output, {})[value] = count
    return mix


def figures(tally: Tally, node: str) -> Figures:
    usage = Usage.model_validate({name: tally.get(name, 0) for name in Usage.model_fields})
    counts = {name: int(tally.get(name, 0)) for name in (*ENDINGS, "started", "retried", "repeats")}
    # A step that waits for a person has asked its memory, and has not finished.
    reached = max(finished(tally), tally.get("memory_lookups", 0)) if node != FLOW else 0
    return Figures(
        **counts,
        finished=finished(tally),
        p50_ms=percentile(tally, 50),
        p95_ms=percentile(tally, 95),
        p99_ms=percentile(tally, 99),
        usage=usage,
        memory_share=min(usage.memory_answers / reached, 1) if reached else None,
        guardrail_matches=dict(_under(tally, "guardrail:")),
    )


def _under(tally: Tally, prefix: str) -> Iterator[tuple[str, int]]:
    return ((key[len(prefix) :], int(n)) for key, n in tally.items() if key.startswith(prefix))
