"""Counts what a worker has committed, for `/metrics`."""

from collections import Counter
from collections.abc import Sequence

from agents_stream.engine.records import Trace
from agents_stream.runtime.ledger import MEMORY_COUNTS

BUCKETS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, float("inf"))


class Meters:
    """Plain counters, since a metrics library would take a lock for each record."""

    def __init__(self) -> None:
        self.runs: Counter[tuple[str, str]] = Counter()
        self.steps: Counter[tuple[str, str, str]] = Counter()
        self.tokens: Counter[tuple[str, str, str]] = Counter()
        self.model_calls: Counter[tuple[str, str]] = Counter()
        self.seconds: dict[tuple[str, str], float] = {}
        self.durations: Counter[tuple[str, str, float]] = Counter()
        self.restarts: Counter[tuple[str, str]] = Counter()
        self.rebalances: Counter[tuple[str, str]] = Counter()

    def committed(self, flow: str, counts: Counter[str], traces: Sequence[Trace]) -> None:
        for name in counts.keys() - MEMORY_COUNTS:
            self.runs[flow, name] += counts[name]
        for trace in traces:
            node, seconds, usage = trace.node, trace.duration_ms / 1000, trace.usage
            self.steps[flow, node, trace.status] += 1
            self.seconds[flow, node] = self.seconds.get((flow, node), 0) + seconds
            self.durations[flow, node, next(top for top in BUCKETS if seconds <= top)] += 1
            if usage.model_calls:
                self.model_calls[flow, node] += usage.model_calls
                self.tokens[flow, node, "input"] += usage.input_tokens
                self.tokens[flow, node, "output"] += usage.output_tokens
