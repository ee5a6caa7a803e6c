"""A worker's Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from agents_stream.runtime.kafka.worker.telemetry import BUCKETS
from agents_stream.runtime.kafka.worker.worker import Worker


class WorkerMetrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        worker, meters = self._worker, self._worker.shared.meters
        yield counter("runs", "Ledger counts committed here.", "flow event", meters.runs)
        yield counter("steps", "Steps committed.", "flow node status", meters.steps)
        yield counter("model_calls", "Model calls in those steps.", "flow node", meters.model_calls)
        yield counter("tokens", "Tokens in those calls.", "flow node direction", meters.tokens)
        yield counter("task_restarts", "Tasks dropped and restored.", "flow node", meters.restarts)
        yield counter("rebalances", "Assignments received.", "flow node", meters.rebalances)
        yield self._durations()
        nodes = [(consumer, node) for consumer in worker.consumers for node in consumer.nodes]
        tasks = {node.key: consumer.processors(node) for consumer, node in nodes}
        for name, meaning, measure in (
            ("in_flight", "Records under way.", lambda task: len(task.running)),
            ("waits", "Open waits.", lambda task: task.store.waits),
            ("partitions", "Partitions served.", lambda task: 1),
        ):
            sums = {key: sum(map(measure, processors)) for key, processors in tasks.items()}
            yield gauge(name, meaning, "flow node", sums)
        lags = {node.key: consumer.lag[node] for consumer, node in nodes}
        yield gauge("lag", "Offsets past the committed low one.", "flow node", lags)
        executors = {(e.flow.name, s.node): s for e in worker.engines for s in e.executors.values()}
        paused = {k: any(each.outage for each in s.endpoints) for k, s in executors.items()}
        yield gauge("tool_paused", "1 while an outage holds up a tool.", "flow node", paused)
        limiters = {(flow, model.name): model.limiter for flow, model in worker.models}
        for name, meaning, measure in (
            ("model_in_flight", "Calls under way.", lambda limiter: limiter.in_flight),
            ("model_limit", "Calls allowed at once.", lambda limiter: int(limiter.limit)),
            ("model_paused", "1 during an outage.", lambda limiter: int(bool(limiter.outage))),
        ):
            yield gauge(name, meaning, "flow model", {k: measure(v) for k, v in limiters.items()})
        yield from self._quotas()

    def _quotas(self) -> Iterator[Metric]:
        quotas = {(m.quota.name,): m.quota for _, m in self._worker.models if m.quota}
        waited = {key: quota.waited_seconds for key, quota in quotas.items()}
        yield counter("quota_wait_seconds", "Time that calls here have waited.", "quota", waited)
        for name, meaning, measure in (
            ("quota_waiting", "Calls that wait here.", lambda account: len(account.waiting)),
            ("quota_members", "Processes that share it.", lambda account: len(account.log.members)),
            ("quota_requests_per_minute", "The limit in force.", lambda a: a.limits.requests),
            ("quota_tokens_per_minute", "The limit in force.", lambda a: a.limits.tokens),
        ):
            yield gauge(name, meaning, "quota", {k: measure(v.account) for k, v in quotas.items()})

    def _durations(self) -> Metric:
        meters = self._worker.shared.meters
        family = HistogramMetricFamily(
            "agents_stream_step_seconds", "How long steps took.", labels=["flow", "node"]
        )
        for (flow, node), seconds in dict(meters.seconds).items():
            counts = accumulate(meters.durations[flow, node, top] for top in BUCKETS)
            tops = [str(top).replace("inf", "+Inf") for top in BUCKETS]
            family.add_metric([flow, node], list(zip(tops, counts, strict=True)), seconds)
        return family


def counter(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = CounterMetricFamily(f"agents_stream_{name}", meaning, labels=labels.split())
    return _filled(family, dict(values).items())


def gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"agents_stream_{name}", meaning, labels=labels.split())
    return _filled(family, values.items())


def _filled(
    family: CounterMetricFamily | GaugeMetricFamily, samples: Iterable[tuple[Any, float]]
) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
