"""A broker, a model server and a folder, for one benchmark."""

import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from agents_stream.runtime.kafka.embedded.server import free_port
from benchmarks.speed.workload import ticket
from tests.chaos.brokers import Brokers
from tests.support.kafka import Kafka, eventually
from tests.support.processes import COMMAND, Shell
from tests.support.releases import RELEASE, release_command

HERE = Path(__file__).parent
ONE_AGENT = 'nodes: {classify: {type: agent, prompt: "{{ $vars.start.output.text }}"}}'


class Rig:
    def __init__(self, cli, kafka, broker, model_url):
        self.cli, self.kafka, self.broker, self.model_url = cli, kafka, broker, model_url

    def flow(self, nodes, latency=0, **settings):
        """Writes a flow with default settings. Returns its name, which is its file's too."""
        name = f"b{uuid.uuid4().hex[:8]}"
        model = {"provider": "openai", "model": "scripted", **settings}
        models = {"default": model | {"base_url": f"{self.model_url}/{latency}"}}
        head = f"name: {name}\ninput: {{id: n}}\nmodels: {json.dumps(models)}\n"
        (self.cli.folder / name).write_text(head + nodes)
        return name

    def workers(self, flow, count=1, command=COMMAND):
        started = [self.cli.start("worker", flow, command=command) for _ in range(count)]
        for worker in started:
            worker.ready()
        time.sleep(3 * count)  # for the groups to settle
        return started

    def contenders(self):
        """The commands of the last release and of this code."""
        return {RELEASE: release_command(self.cli.folder), "now": COMMAND}

    def send(self, flow, numbers):
        self.kafka.produce(f"{flow}.input", ({"n": n, "text": ticket(n)} for n in numbers))

    def rows(self, count):
        path = self.cli.folder / f"rows-{count}.csv"
        with path.open("w") as file:
            file.write("n,text\n")
            file.writelines(f'{n},"{ticket(n % 1000)[:200]}"\n' for n in range(count))
        return path

    def model_totals(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.model_url}/totals") as response:
            return json.load(response)

    @contextmanager
    def stopwatch(self, flow):
        """Yields a function that sends one event, and returns the milliseconds to its result."""
        config = self.kafka.config
        producer = Producer(config | {"linger.ms": 0})
        consumer = Consumer(config | {"group.id": "stopwatch", "fetch.wait.max.ms": 500})
        topic = f"{flow}.results"
        consumer.assign(
            [TopicPartition(topic, p, -2) for p in self.kafka.topics()[topic].partitions]
        )
        arrived, stopping = {}, threading.Event()

        def listen():
            while not stopping.is_set():
                if (message := consumer.poll(0.1)) and b'"event_id":"live' in message.value():
                    result = json.loads(message.value())
                    assert result["status"] == "succeeded"
                    if waiting := arrived.get(
                        result["event_id"]
                    ):  # or else an earlier round sent it
                        waiting.set()

        def time_one(text=None):
            arrived[n := f"live-{uuid.uuid4().hex}"] = threading.Event()
            event, began = json.dumps({"n": n, "text": text or ticket(0)}), time.perf_counter()
            producer.produce(f"{flow}.input", event, key=n)
            assert arrived[n].wait(120)
            return (time.perf_counter() - began) * 1000

        (listener := threading.Thread(target=listen)).start()
        try:
            yield time_one
        finally:
            stopping.set()
            listener.join()
            consumer.close()
            producer.flush()


@contextmanager
def open_rig(kafka=None):
    """The broker is set up as the embedded one is, and by default has its version."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Brokers(Path(scratch), 1, kafka) as brokers,
        Shell(Path(scratch), AGENTS_STREAM_BOOTSTRAP=brokers.bootstrap) as cli,
    ):
        shutil.copy(HERE / "workload.py", scratch)
        server = cli.start(HERE / "model_server.py", port := free_port(), command=[sys.executable])
        eventually(lambda: "ready" in server.output)
        broker = psutil.Process(brokers.servers[1].process.pid)
        yield Rig(cli, Kafka(brokers.bootstrap), broker, f"http://127.0.0.1:{port}")


def succeeded(*workers):
    """Runs whose results these workers have committed."""
    lines = [line for worker in workers for line in worker.get("/metrics")[1].splitlines()]
    ours = 'agents_stream_runs_total{event="succeeded"'
    return sum(float(line.split()[-1]) for line in lines if line.startswith(ours))


def cpu_seconds(process):
    times = (
        process if isinstance(process, psutil.Process) else psutil.Process(process)
    ).cpu_times()
    return times.user + times.system


def peak_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM"))


def spread(values, unit, digits=1):
    low, middle, high = (
        f"{v:,.{digits}f}" for v in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} {unit} ({low} to {high})"


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]
