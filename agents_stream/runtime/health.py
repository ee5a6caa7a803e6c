"""A worker's `/metrics` and `/healthz`. A thread serves them, so a stuck event loop shows."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import Json, encode
from agents_stream.runtime.tasks.meters import BUCKETS
from agents_stream.runtime.worker import Worker

LOOP_STUCK_SECONDS = 10
BROKER_DOWN_SECONDS = 15
TASK_DOWN_SECONDS = 90
REBALANCING_SECONDS = 30
NO_PROGRESS_SECONDS = 15 * 60


def health_of(worker: Worker) -> dict[str, Json]:
    """`stalled` asks for attention. `paused` doesn't: a restart would not end the outage."""
    if worker.preparing:
        return {"status": "starting", "reasons": [worker.preparing]}
    now, stalled, paused = time.monotonic(), [], set()
    if now - worker.ticked_at > LOOP_STUCK_SECONDS:
        stalled.append("The event loop is blocked. Look for an async tool that doesn't await.")
    if now - (worker.broker_down_since or now) > BROKER_DOWN_SECONDS:
        stalled.append("Kafka can't be reached.")
    for consumer in worker.consumers:
        if (waited := now - (consumer.unassigned_since or now)) > TASK_DOWN_SECONDS:
            stalled.append(
                f"The group {consumer.group} has given no assignment for {waited:.0f} s."
            )
        elif now - (consumer.unsettled_since or now) > REBALANCING_SECONDS:
            paused.add(
                f"The group {consumer.group} keeps rebalancing. Does a worker keep restarting?"
            )
        paused |= {tenure.held_up for _, tenure in consumer.tenures() if tenure.held_up}
        for partition, task in list(consumer.tasks.items()):
            where, tenure = f"{partition.topic}, partition {partition.partition},", task.tenure
            if task.stopped_by:
                stalled.append(task.stopped_by)
            elif now - (task.down_since or now) > TASK_DOWN_SECONDS:
                stalled.append(f"{where} has not been able to start.")
            elif tenure and now - tenure.moved_at > NO_PROGRESS_SECONDS:
                stalled.append(f"{where} has finished nothing for {now - tenure.moved_at:.0f} s.")
    paused |= {reason for consumer in worker.consumers if (reason := consumer.handler.outage)}
    if worker.broker_down_since:
        paused.add("Kafka can't be reached.")
    joined = all(consumer.joined for consumer in worker.consumers)
    status = "stalled" if stalled else "paused" if paused else "ok" if joined else "starting"
    return {"status": status, "reasons": stalled or sorted(paused)}


class _WorkerMetrics(Collector):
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
        nodes = {(c.handler.topics.flow, c.handler.node): c for c in worker.consumers}
        for name, meaning, measure in (
            (
                "in_flight",
                "Records under way.",
                lambda c: sum(len(t.running) for _, t in c.tenures()),
            ),
            ("waits", "Open waits.", lambda c: sum(t.store.waits for _, t in c.tenures())),
            ("partitions", "Partitions assigned.", lambda c: len(c.tasks)),
            ("lag", "Offsets past the committed low one.", lambda c: c.lag),
        ):
            yield gauge(name, meaning, "flow node", {k: measure(c) for k, c in nodes.items()})
        limiters = {(flow, model.name): model.limiter for flow, model in worker.models}
        for name, meaning, measure in (
            ("model_in_flight", "Calls under way.", lambda limiter: limiter.in_flight),
            ("model_limit", "Calls allowed at once.", lambda limiter: int(limiter.limit)),
            ("model_paused", "1 during an outage.", lambda limiter: int(bool(limiter.outage))),
        ):
            yield gauge(name, meaning, "flow model", {k: measure(v) for k, v in limiters.items()})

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


def serve_health(worker: Worker, host: str, port: int) -> AbstractContextManager[int]:
    return serve_pages(_WorkerMetrics(worker), lambda: health_of(worker), host, port)


@contextmanager
def serve_pages(
    metrics: Collector, check: Callable[[], dict[str, Json]], host: str, port: int
) -> Iterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    class Page(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, kind, body = 404, "text/plain", b"Try /metrics or /healthz.\n"
            if path == "/metrics":
                status, kind, body = 200, CONTENT_TYPE_LATEST, generate_latest(registry)
            elif path == "/healthz":
                health = check()
                status = 503 if health["status"] == "stalled" else 200
                kind, body = "application/json", encode(health)
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Page)
    except OSError as error:
        raise SetupError(
            f"Can't serve metrics on {host}:{port}: {error.strerror}. Change --metrics-port."
        ) from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
