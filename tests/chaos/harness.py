"""What every chaos phase has: brokers, workers, a sender, people who decide, and the faults."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from abc import abstractmethod
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer

from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS
from tests.chaos.brokers import Brokers
from tests.chaos.diagnosis import diagnose
from tests.chaos.worker import TAKEOVER_STEPS
from tests.support.conversations import LINES
from tests.support.kafka import Kafka, eventually
from tests.support.processes import COMMAND, Shell
from tests.support.servers import Server, after

WORKER = (sys.executable, str(Path(__file__).with_name("worker.py")))


class Harness(ExitStack):
    """A phase adds its flow, its events and its audit. Each public method but `run` is a fault."""

    name: str
    flow: Path
    upstream: str
    some_nodes: tuple[str, ...]
    """The third worker serves only these, beside two that serve everything."""

    def __init__(self, folder, *, seed, events, brokers=1, kafka=None, workers=3, breakage=""):
        super().__init__()
        self.seed, self.events = seed, events
        self.dice = random.Random(seed)
        self.repairs, self.restarts = [], []
        self._version = kafka
        self._folder, self._broker_count, self._worker_count = folder, brokers, workers
        self._breakage = breakage
        self._sent = self._allowed = 0
        self._stored = []
        """The events that Kafka has acknowledged. After an outage, that is long after `_sent`."""
        self._done = threading.Event()
        self._began = time.monotonic()

    def run(self, faults):
        self.brokers = self.enter_context(Brokers(self._folder, self._broker_count, self._version))
        self.kafka = Kafka(self.brokers.bootstrap)
        self.model = self.enter_context(Server(self._model))
        variables = self._prepare() | {
            "MODEL_URL": self.model.url,
            "BREAK_CHECKPOINT": self._breakage,
            "AGENTS_STREAM_REPLICATION_FACTOR": str(self.brokers.replicas),
        }
        self.cli = self.enter_context(
            Shell(self._folder, AGENTS_STREAM_BOOTSTRAP=self.brokers.bootstrap, **variables)
        )
        self.workers = self._new_workers()
        for worker in self.workers:
            worker.ready()
        self._in_background(self._send_events)
        self._in_background(self._decide)
        if self._version:
            self._in_background(self._repair)
        for index, fault in enumerate(self.dice.sample(faults, len(faults)), 1):
            self._lead_up(fault, index, len(faults))
            self._say(fault.replace("_", " "))
            getattr(self, fault)()
        self._say("waiting for the rest")
        ledger = self._settle()
        self._say("auditing")
        report = self._audit(ledger)
        if not report.passed:
            print(*diagnose(self, ledger), sep="\n", flush=True)
        return report

    def kill(self):
        self._strike()
        (worker := self._take_worker()).kill()
        self.workers.append(self._successor(worker))

    def kill_in_transaction(self):
        worker = self._take_worker().ready()
        self._strike()
        worker.popen.send_signal(signal.SIGUSR1)
        assert worker.popen.wait(90) == -signal.SIGKILL
        self.workers.append(self._successor(worker))

    def freeze(self):
        worker = self.dice.choice(self.workers).ready()
        self._strike()
        worker.popen.send_signal(signal.SIGSTOP)
        self._thaw_when_replaced(worker)

    def freeze_in_transaction(self):
        worker = self.dice.choice(self.workers).ready()
        self._strike()
        worker.popen.send_signal(signal.SIGUSR2)
        self._thaw_when_replaced(worker)

    def freeze_in_takeover(self):
        leaving, step = self._take_worker().ready(), self.dice.choice(TAKEOVER_STEPS)
        self._say(f"after {step}")
        self._strike()
        self.workers.append(worker := self._successor(leaving, FREEZE_AFTER=step))
        assert leaving.stop() == 0, leaving.output
        self._thaw_when_replaced(worker)

    def join_and_leave(self):
        leaving = self._take_worker().ready()
        self.workers.append(self._successor(leaving).ready())
        self._strike()
        assert leaving.stop() == 0, leaving.output

    def broker(self):
        """Kills the leader of a partition of results, which with one broker is that broker."""
        for worker in self.workers:
            worker.ready()
        leader = self.kafka.topics()[f"{self.name}.results"].partitions[0].leader
        self._strike()
        self.brokers.kill(leader)
        time.sleep(3 if self._broker_count == 1 else 25)
        self.brokers.start(leader)

    @abstractmethod
    def _prepare(self):
        """Sets up what the flow needs before its workers start, and returns its variables."""

    @abstractmethod
    def _model(self, request):
        """The model's reply."""

    @abstractmethod
    def _live_events(self):
        """Yields each event's value, the producer's options for it, and the pause after it."""

    @abstractmethod
    def _decisions(self, asked, dice):
        """What people answer to an escalation: each outcome, with the seconds that it takes."""

    @abstractmethod
    def _lead_up(self, fault, index, count):
        """Called before each fault. The sender goes only as far as `_allowed`."""

    @abstractmethod
    def _audit(self, ledger):
        """The report."""

    def _strike(self):
        """Called at the last moment before a fault takes effect."""

    def _acknowledged(self, asked, outcome, error, message):
        """Called when Kafka has taken a decision, or has failed to."""

    def _delayed(self, turn, reply):
        """A few slow calls make records finish far out of order."""
        dice = random.Random(f"{self.seed} {turn}")
        return after(dice.uniform(1, 4) if dice.random() < 0.03 else dice.uniform(0, 0.1), reply)

    def _new_producer(self):
        return Producer(self.kafka.config | {"enable.idempotence": True, "message.timeout.ms": 0})

    def _send_events(self):
        producer = self._new_producer()
        for value, options, pause in self._live_events():
            while self._sent >= self._allowed:
                producer.poll(0)
                if self._done.wait(0.05):
                    return
            noting = partial(self._note_stored, value)
            producer.produce(self.upstream, json.dumps(value), on_delivery=noting, **options)
            producer.poll(0)
            self._sent += 1
            time.sleep(pause)
        producer.flush(120)

    def _note_stored(self, value, error, _message):
        if not error:
            self._stored.append(value)

    def _decide(self):
        dice, due, producer = random.Random(self.seed), [], self._new_producer()
        consumer = Consumer(
            self.kafka.config | {"group.id": "people", "auto.offset.reset": "earliest"}
        )
        consumer.subscribe([f"{self.name}.escalations"])
        while not self._done.is_set():
            for message in consumer.consume(100, 0.1):
                if (
                    not message.error()
                    and (asked := json.loads(message.value()))["status"] == "open"
                ):
                    for outcome, seconds in self._decisions(asked, dice):
                        due.append((time.time() + seconds, asked, outcome))
            now = time.time()
            for _, asked, outcome in [each for each in due if each[0] <= now]:
                value = json.dumps({"outcome": outcome})
                noting = partial(self._acknowledged, asked, outcome)
                producer.produce(f"{self.name}.decisions", value, asked["id"], on_delivery=noting)
            due = [each for each in due if each[0] > now]
            producer.poll(0)
        consumer.close()
        producer.purge()

    def _thaw_when_replaced(self, worker):
        process = psutil.Process(worker.popen.pid)
        self._wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        time.sleep(SESSION_TIMEOUT_MS / 1000 + 6)
        worker.popen.send_signal(signal.SIGCONT)

    def _repair(self):
        """As an operator would, once a worker asks for it."""
        while not self._done.wait(5):
            workers = [w for w in list(self.workers) if w.events("task stopped")]
            if any(w.running and "agents-stream repair" in w.get("/healthz")[1] for w in workers):
                self.repairs += self._try("repair").splitlines()

    def _restart_coordinator(self):
        """As an operator would, if a worker asks for it. Not in the background, beside a fault."""

        def asked():
            said = [w.get("/healthz")[1] for w in self.workers if "restart broker" in w.output]
            return re.findall(r"restart broker (\d+)", "".join(said))

        for node in set(map(int, asked())):
            self._say(f"restarting broker {node}, as a worker asks")
            self.brokers.stop(node)
            self.brokers.start(node)
            self.restarts.append(node)
            eventually(lambda: str(node) not in asked(), 120, self._logs)  # noqa: B023

    def _wait_for(self, condition):
        return eventually(lambda: self._restart_coordinator() or condition(), 180, self._logs)

    def _settle(self):
        """The ledger once all has ended, or once nothing has moved for a long time."""
        last, moved_at = None, time.monotonic()
        while time.monotonic() - moved_at < (15 if self._breakage else 120):
            assert all(worker.running for worker in self.workers), self._logs()
            self._restart_coordinator()
            if not (said := self._try("status", self.flow, "--json")):
                continue  # until a repair or a restart
            ledger = json.loads(said)
            lag = sum(node["lag"] for node in ledger["nodes"].values())
            standing = [sum(ledger[name] for name in LINES), lag]
            standing += [ledger[name] for name in ("queued", "running", "waiting")]
            if standing == [self.events, 0, 0, 0, 0]:
                break
            if standing != last or (self._breakage and lag):
                last, moved_at = standing, time.monotonic()
            time.sleep(3)
        return ledger

    def _new_worker(self, *options, **variables):
        return self.cli.start("worker", self.flow, *options, command=WORKER, **variables)

    def _new_workers(self):
        return [self._new_worker(*self.some_nodes * (n == 2)) for n in range(self._worker_count)]

    def _successor(self, worker, **variables):
        options = [option for option in worker.popen.args if option.startswith("--node")]
        return self._new_worker(*options, **variables)

    def _try(self, *arguments):
        """What a command prints, though it may fail while a partition has no leader."""
        return self._run(*arguments).stdout

    def _run(self, *arguments):
        command = [*COMMAND, *map(str, arguments)]
        options = {"env": self.cli.environment, "cwd": self._folder, "capture_output": True}
        return subprocess.run(command, text=True, **options)

    def _take_worker(self):
        return self.workers.pop(self.dice.randrange(len(self.workers)))

    def _in_background(self, work):
        thread = threading.Thread(target=work)
        thread.start()
        self.callback(thread.join)
        self.callback(self._done.set)

    def _logs(self):
        return "\n".join(worker.output[-3000:] for worker in self.workers)

    def _say(self, text):
        print(f"{time.monotonic() - self._began:5.0f} s  {text}", flush=True)


def add_options(parser):
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and the brokers' data")


def run_and_report(phase, faults, given, **options):
    """Returns the exit code. `given` has the options that `add_options` declares."""
    (folder := given.keep or Path(tempfile.mkdtemp(prefix="chaos-"))).mkdir(exist_ok=True)
    print(f"Logs and the brokers' data are in {folder}, and stay there if the run fails.")
    with phase(folder, seed=given.seed, brokers=given.brokers, **options) as chaos:
        report = chaos.run(faults)
    if report.passed and not given.keep:
        shutil.rmtree(folder)
    print(report)
    return 0 if report.passed else 1
