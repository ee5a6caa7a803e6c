"""Model calls that a rolling restart under load repeats, beside the last release."""

import json
import statistics
import threading
import time
from collections import defaultdict
from functools import partial

from confluent_kafka import Producer

from benchmarks.speed.latency import is_idle
from benchmarks.speed.rig import ONE_AGENT, spread
from benchmarks.speed.workload import ticket
from tests.support.kafka import eventually

ROUNDS, WORKERS, EVENTS_A_SECOND, CALL_SECONDS = 3, 2, 50, "1-5"


def send_until(rig, flow, stopping, sent):
    producer = Producer(rig.kafka.config)
    while not stopping.wait(1 / EVENTS_A_SECOND):
        sent.append(n := len(sent))
        producer.produce(f"{flow}.input", json.dumps({"n": n, "text": ticket(n)}), key=str(n))
    assert producer.flush(60) == 0


def repeats(rig, command):
    """Each worker in turn gets a successor, and then SIGTERM."""
    flow = rig.flow(ONE_AGENT, CALL_SECONDS, max_in_flight=500)
    workers, before = rig.workers(flow, WORKERS, command), rig.model_totals()["asked"]
    stopping, sent = threading.Event(), []
    (sender := threading.Thread(target=send_until, args=(rig, flow, stopping, sent))).start()
    try:
        time.sleep(8)
        for _ in range(WORKERS):
            workers += rig.workers(flow, command=command)
            assert workers.pop(0).stop() == 0
            time.sleep(8)
    finally:
        stopping.set()
        sender.join()
    eventually(partial(is_idle, rig, flow), 120)
    assert sorted(r["event_id"] for r in rig.kafka.records(f"{flow}.results")) == sent
    for worker in workers:
        worker.stop()
    return rig.model_totals()["asked"] - before - len(sent), len(sent)


def measure(rig):
    rounds = defaultdict(list)
    for _ in range(ROUNDS):
        for name, command in rig.contenders().items():
            rounds[name].append(repeats(rig, command))
    for name, measured in rounds.items():
        repeated, events = zip(*measured, strict=True)
        yield f"{name}: {spread(repeated, 'calls repeated', 0)}, of {statistics.median(events):,}"
