"""The content of the monitor's `/metrics` and `/healthz`, which are served from another thread."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from agents_stream.core.jsonio import Json
from agents_stream.monitor.service import Monitor
from agents_stream.monitor.store import MAX_PAGE
from agents_stream.monitor.tally import ENDINGS, FLOW, figures, finished, label_mix, percentile
from agents_stream.runtime.kafka.worker.metrics import counter, gauge

RECENT_SECONDS = 300
_Samples: TypeAlias = Mapping[Any, float]
"""A metric's values, keyed by a tuple of label values."""


def health_of(monitor: Monitor) -> dict[str, Json]:
    """Return the body of `/healthz`: a status and its reasons."""
    pulse = monitor.store.pulse()
    if not pulse.alive:
        return {"status": "stalled", "reasons": ["The monitor has stopped writing its store."]}
    outages = ["Kafka can't be reached." if pulse.lag is None else None, monitor.export.outage]
    faults = [monitor.export.loss, *(each.problem for each in monitor.webhooks.senders.values())]
    paused = [*filter(None, outages), *monitor.unreadable.values()]
    degraded = list(filter(None, faults))
    status = "paused" if paused else "degraded" if degraded else "ok"
    return {"status": status, "reasons": paused + degraded}


class MonitorMetrics(Collector):
    """A Prometheus collector. Counters come from the store, so they survive a restart."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._highest: dict[tuple[str, ...], float] = {}

    def collect(self) -> Iterator[Metric]:
        yield from self._totals()
        yield from self._recent()
        yield from self._webhooks()
        store, rules = self._monitor.store, self._monitor.config.settings.alerts
        pulse = store.pulse()
        firing = {alert.rule for alert in store.alerts(firing=True, limit=MAX_PAGE)}
        alerts = {(rule,): rule in firing for rule in rules}
        yield self._gauge("alert", "1 while it is firing.", "rule", alerts)
        yield self._gauge("lag", "Unread traces.", "", {} if pulse.lag is None else {(): pulse.lag})
        paused = {(): bool(self._monitor.export.outage)}
        yield self._gauge("export_paused", "1 while the OTLP receiver is down.", "", paused)
        dropped = {(): self._monitor.export.dropped}
        yield self._counter("dropped_spans", "Spans that the OTLP receiver refused.", "", dropped)
        yield self._counter("records", "Records read.", "", {(): pulse.read})
        yield self._counter("malformed", "Records that were no traces.", "", {(): pulse.malformed})

    def _totals(self) -> Iterator[Metric]:
        tallies = self._monitor.store.tallies()
        flow = tallies.pop(FLOW, {})
        runs = {(status,): flow.get(status, 0) for status in ("started", *ENDINGS)}
        yield self._counter("runs", "Runs begun and ended.", "event", runs)
        steps = {(node, s): t.get(s, 0) for node, t in tallies.items() for s in ENDINGS}
        yield self._counter("steps", "Steps that finished.", "node status", steps)
        tokens = {
            (node, way): tally.get(f"{way}_tokens", 0)
            for node, tally in tallies.items()
            for way in ("input", "output")
        }
        yield self._counter("tokens", "Tokens in model calls.", "node direction", tokens)
        for name, meaning in (
            ("model_calls", "Model calls."),
            ("cost", "Of calls to models that have a price."),
            ("memory_answers", "Steps answered from memory."),
            ("repeats", "Attempts that another replaced."),
        ):
            sums = {(node,): tally.get(name, 0) for node, tally in tallies.items()}
            yield self._counter(name, meaning, "node", sums)
        matches = {
            (node, check): count
            for node, tally in tallies.items()
            for check, count in figures(tally, node).guardrail_matches.items()
        }
        yield self._counter("guardrail_matches", "Guardrail matches.", "node check", matches)
        labels = {
            (node, output, value): count
            for node, tally in tallies.items()
            for output, mix in label_mix(tally).items()
            for value, count in mix.items()
        }
        yield self._counter("labels", "Values of enum outputs.", "node output value", labels)

    def _recent(self) -> Iterator[Metric]:
        now, nodes = time.time(), (FLOW, *self._monitor.config.choices)
        recent = {n: self._monitor.consumer.recent.last(n, RECENT_SECONDS, now) for n in nodes}
        rates = {(node,): finished(tally) / RECENT_SECONDS for node, tally in recent.items()}
        yield self._gauge("per_second", "Finished in the last 5 minutes.", "node", rates)
        latencies = {
            (node, str(percent / 100)): milliseconds / 1000
            for node, tally in recent.items()
            for percent in (50, 95, 99)
            if (milliseconds := percentile(tally, percent)) is not None
        }
        yield self._gauge("latency_seconds", "In the last 5 minutes.", "node quantile", latencies)

    def _webhooks(self) -> Iterator[Metric]:
        senders = self._monitor.webhooks.senders.items()
        failing = {(name,): bool(each.problem) for name, each in senders}
        yield self._gauge("webhook_failing", "1 while it takes no messages.", "webhook", failing)
        pending = {(name,): len(each.outbox.pending) for name, each in senders}
        yield self._gauge("webhook_pending", "Messages yet to be sent.", "webhook", pending)
        counts = {
            (name, outcome): count
            for name, each in senders
            for outcome, count in each.outbox.counts.items()
        }
        yield self._counter("webhook_attempts", "Attempts to send.", "webhook outcome", counts)

    def _counter(self, name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
        # A replaced attempt can lower a sum, and Prometheus would take that for a restart.
        held = {key: max(n, self._highest.get((name, *key), 0)) for key, n in samples.items()}
        self._highest |= {(name, *key): amount for key, amount in held.items()}
        return counter(f"monitor_{name}", meaning, f"flow {labels}", self._of_flow(held))

    def _gauge(self, name: str, meaning: str, labels: str, samples: _Samples) -> Metric:
        return gauge(f"monitor_{name}", meaning, f"flow {labels}", self._of_flow(samples))

    def _of_flow(self, samples: _Samples) -> _Samples:
        return {(self._monitor.config.flow, *key): float(n) for key, n in samples.items()}
