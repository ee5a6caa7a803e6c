"""Measures how fast the monitor reads traces, and how fast its store lists runs."""

import argparse
import itertools
import json
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from confluent_kafka import Producer

from agents_stream.monitor.config import load_config
from agents_stream.monitor.store import RunStore
from agents_stream.monitor.writer import StoreWriter, TraceRecord
from agents_stream.runtime.kafka.embedded.home import Home
from agents_stream.runtime.kafka.embedded.shared import embedded_broker
from tests.monitor.traces import ago, run_id, trace
from tests.support.kafka import Kafka, eventually
from tests.support.processes import Shell

FLOW = """
name: watched
nodes:
  sort: {type: agent, prompt: Sort it., outputs: {topic: {type: string, enum: [card, fee]}}}
  file: {type: script, code: return 1}
monitor:
  alerts:
    failing: {type: error_rate, above: 0.5}
    slow: {type: latency, node: sort, above: 1m}
    budget: {type: spending, above: 1000}
    drift: {type: label_shift, node: sort, output: topic}
"""
VOCABULARY = [f"word{rank}" for rank in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
DAYS = 6


def steps_of(n, at, chance):
    """A run's traces. One in three fails at `sort`, so no failed run reaches `file`."""
    topic, fails = chance.choice(["card", "fee"]), chance.random() < 1 / 3
    text = " ".join(["ticket", *chance.choices(VOCABULARY, cum_weights=ZIPF, k=20)])
    said = [{"role": "user", "parts": [{"type": "text", "content": text}]}]
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "some-model",
        "gen_ai.input.messages": said,
        "gen_ai.output.messages": said,
        "gen_ai.usage.input_tokens": 200,
        "gen_ai.usage.output_tokens": 20,
    }

    def step(node, status="succeeded", calls=(), **fields):
        spans = [
            {"name": node, "started_at": at.isoformat(), "duration_ms": 1, "attributes": given}
            for given in ({}, *calls)
        ]
        return trace(n, node, status, at=at, ms=chance.lognormvariate(4, 1), spans=spans, **fields)

    usage = {"model_calls": 1, "input_tokens": 200, "output_tokens": 20, "cost": 0.0001}
    yield step("start", output={"text": text})
    if fails:
        yield step("sort", "failed", [call], usage=usage, ends="failed")
    else:
        yield step("sort", calls=[call], usage=usage, output={"topic": topic})
        yield step("file", output={"queue": f"{topic}-team"}, ends="succeeded")


def live_traces():
    """Runs overlap, so that each of a run's steps comes in another batch, as behind a model."""
    chance, under_way = random.Random(1), []
    for first in itertools.count(0, 500):
        under_way += [steps_of(n, ago(0), chance) for n in range(first, first + 500)]
        taken = [(run, step) for run in under_way if (step := next(run, None))]
        under_way = [run for run, _ in taken]
        yield from (step for _, step in taken)


def measure_reading(folder, rate, seconds):
    store, records = RunStore(folder / ".agents-stream/monitor/watched.sqlite"), live_traces()
    with (
        embedded_broker(Home(folder / "broker")) as bootstrap,
        Shell(folder, AGENTS_STREAM_BOOTSTRAP=bootstrap) as cli,
    ):

        def start(*options):
            monitor = cli.start("monitor", "flow.yaml", *options)
            eventually(lambda: monitor.events("monitor started"), 120, lambda: monitor.output)
            process = psutil.Process(monitor.popen.pid)
            return monitor, process, time.monotonic(), sum(process.cpu_times()[:2])

        def report(what):
            eventually(lambda: store.pulse().read == count, 600)
            wall, cpu = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu_before
            print(
                f"{what}: {count:,} traces in {wall:.1f} s ({count / wall:,.0f} a second), with "
                f"{cpu:.1f} s of CPU ({cpu / count * 1e6:.0f} µs each) and "
                f"{process.memory_info().rss / 2**20:.0f} MB",
                flush=True,
            )

        producer, count, size, lags = Producer(Kafka(bootstrap).config), rate * seconds, 0, []
        monitor, process, began, cpu_before = start()
        for sent in range(count):
            if sent % (rate // 10) == 0:
                time.sleep(max(0, began + sent / rate - time.monotonic()))
                lags.append(sent - store.pulse().read)
            size += len(value := json.dumps(record := next(records)))
            producer.produce("watched.traces", value, record["run_id"])
        producer.flush()
        report(f"at {rate:,} a second")
        print(
            f"  {size / count:,.0f} bytes a trace; unread: {statistics.median(lags):,.0f} "
            f"(median), {max(lags):,} (most), {lags[-1]:,} (last)"
        )
        monitor.stop()
        monitor, process, began, cpu_before = start("--rebuild")
        report("rebuilding")


def fill(folder, path, runs):
    """Through the monitor's own writer, with no Kafka before it."""
    plan, stored = load_config(folder / "flow.yaml"), RunStore(path).totals().flow.started
    first, apart = ago(DAYS * 86400), timedelta(days=DAYS) / runs
    began, cpu = time.monotonic(), time.process_time()
    with StoreWriter.open(path) as writer:
        offsets = itertools.count(writer.next_offset(0))
        for start in range(stored, runs, 1000):
            chance = random.Random(start)
            numbers = range(start, min(start + 1000, runs))
            steps = [step for n in numbers for step in steps_of(n, first + n * apart, chance)]
            writer.ingest(
                (TraceRecord(0, next(offsets), 0, json.dumps(s).encode()) for s in steps), plan
            )
    print(
        f"added {runs - stored:,} runs in {time.monotonic() - began:.0f} s "
        f"({time.process_time() - cpu:.0f} s of CPU); {next(offsets):,} traces, "
        f"{path.stat().st_size / 2**30:.1f} GB"
    )


def measure_listing(store):
    runs, now = store.totals().flow.started, datetime.now(UTC)
    middle = {"since": now - timedelta(days=4), "until": now - timedelta(days=3)}
    deep = store.runs(until=now - timedelta(days=DAYS - 1)).next
    listings = {
        "no filter": {},
        "a page five days back": {"cursor": deep},
        "status": {"status": "failed"},
        "status, no match": {"status": "running"},
        "node": {"node": "file"},
        "time range": middle,
        "event ID": {"event_id": f"T-{runs // 2}"},
        "start of a run ID": {"text": run_id(runs // 2)[:6]},
        "a word in every run": {"text": "ticket"},
        "a rare word": {"text": "word19999"},
        "a word, five days back": {"text": "ticket", "cursor": deep},
        "status, node, time and word": {"status": "failed", "node": "sort", "text": "word3"}
        | middle,
        "label": {"label": "sort.topic=card"},
        "failed, not retried": {"status": "failed", "retried": False},
        "two words that never meet": {"text": "card fee"},
        "status and node that never meet": {"status": "failed", "node": "file"},
        "those, and three common words": {
            "status": "failed",
            "node": "file",
            "text": "ticket word0 word1",
        },
    }
    calls = {name: lambda given=given: store.runs(**given).runs for name, given in listings.items()}
    day = {"since": now - timedelta(days=1), "children": False}
    bar = {"since": middle["since"], "until": middle["since"] + timedelta(hours=3)}
    counted = {
        "all": {},
        "label": {"label": "sort.topic=card"},
        "status, node and word": {"status": "failed", "node": "sort", "text": "word3"},
        "ended in 3 hours": {"status": "failed", "by": "end"} | bar,
        "ended in a day": {"status": "failed", "by": "end"} | day,
        "ended in a week": {"status": "succeeded", "by": "end", "children": False},
        "a label's steps of a day": {"label": "sort.topic=card", "by": "step"} | day,
        "model calls of a week": {"step": "model_call", "by": "step"},
    }
    for name, given in counted.items():
        calls[f"counted: {name}"] = lambda given=given: store.runs(**given, count=True).runs
    calls["the filters on offer"] = lambda: store.choices().label
    calls["one run"] = lambda: store.run(run_id(runs // 2)).attempts
    calls["totals of a day"] = lambda: store.totals(now - timedelta(days=1)).nodes
    calls["a chart of a day"] = lambda: store.series(now - timedelta(days=1))
    print(f"{f'{runs:,} runs':<34}rows  median ms  slowest ms  CPU ms")
    for name, call in calls.items():
        walls, cpus = [], []
        for _ in range(9):
            began, cpu = time.perf_counter(), time.process_time()
            rows = call()
            walls.append((time.perf_counter() - began) * 1000)
            cpus.append((time.process_time() - cpu) * 1000)
        print(
            f"{name:<34}{len(rows):>4}{statistics.median(walls):>11.1f}{max(walls):>12.1f}"
            f"{statistics.median(cpus):>8.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["read", "list"])
    parser.add_argument("--rate", type=int, default=1000, help="traces a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument(
        "--store", type=Path, help="keep the filled store here, and go on with it next time"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch)).joinpath("flow.yaml").write_text(FLOW)
        if options.part == "read":
            measure_reading(folder, options.rate, options.seconds)
            return
        fill(folder, path := options.store or folder / "runs.sqlite", options.runs)
        measure_listing(RunStore(path))


if __name__ == "__main__":
    main()
