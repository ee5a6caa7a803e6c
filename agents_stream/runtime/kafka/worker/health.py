"""A worker's `/metrics` and `/healthz`. A thread serves them, so a stuck event loop shows."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from agents_stream.core.errors import SetupError
from agents_stream.core.jsonio import Json, encode
from agents_stream.runtime.kafka.worker.consumer import FlowConsumer
from agents_stream.runtime.kafka.worker.metrics import WorkerMetrics
from agents_stream.runtime.kafka.worker.worker import Worker

LOOP_STUCK_SECONDS = 10
BROKER_DOWN_SECONDS = 15
TASK_DOWN_SECONDS = 90
REBALANCING_SECONDS = 30
NO_PROGRESS_SECONDS = 15 * 60


def health_of(worker: Worker) -> dict[str, Json]:
    """Return the body of `/healthz`. Only `stalled` is unhealthy: a restart ends no outage."""
    if worker.preparing:
        return {"status": "starting", "reasons": [worker.preparing]}
    now, stalled, paused = time.monotonic(), [], set(worker.held_up)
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
        stalled += _stalled_tasks(consumer, now)
        paused |= {reason for each in consumer.processors() if (reason := each.held_up)}
        paused |= {reason for node in consumer.nodes if (reason := node.handler.outage)}
        paused |= {reason for node in consumer.nodes if (reason := node.handler.pause)}
    if worker.broker_down_since:
        paused.add("Kafka can't be reached.")
    started = all(consumer.has_started for consumer in worker.consumers)
    degraded = {reason for _, model in worker.models if (reason := model.degraded)}
    degraded |= set(worker.degraded)
    if stalled:
        return {"status": "stalled", "reasons": stalled}
    status = "paused" if paused else "degraded" if degraded else "ok" if started else "starting"
    return {"status": status, "reasons": sorted(paused) + sorted(degraded)}


def _stalled_tasks(consumer: FlowConsumer, now: float) -> list[str]:
    if stopped_by := consumer.tasks.stopped_by:
        return [stopped_by]
    reasons = [
        f"{topic}, partition {index}, has not been able to start."
        for (topic, index), since in sorted(consumer.tasks.down_since.items())
        if now - since > TASK_DOWN_SECONDS
    ]
    for processor in consumer.processors():
        if (idle := now - processor.moved_at) > NO_PROGRESS_SECONDS:
            topic, index = processor.task.source
            reasons.append(f"{topic}, partition {index}, has finished nothing for {idle:.0f} s.")
    return reasons


def serve_health(worker: Worker, host: str, port: int) -> AbstractContextManager[int]:
    return serve_pages(WorkerMetrics(worker), lambda: health_of(worker), host, port)


@contextmanager
def serve_pages(
    metrics: Collector, check: Callable[[], dict[str, Json]], host: str, port: int
) -> Iterator[int]:
    """Serve both pages in a thread. Yields the port, which the system chooses if `port` is 0."""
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
