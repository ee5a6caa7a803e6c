"""Sends events through a flow while things go wrong, and audits what came out.

Run it with `make chaos`, or `python -m tests.chaos.run --help`.
"""

import argparse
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
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer

from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS, TRANSACTION_TIMEOUT_MS
from tests.chaos.audit import audit
from tests.chaos.brokers import Brokers
from tests.chaos.diagnosis import diagnose
from tests.chaos.worker import BREAKAGES, TAKEOVER_STEPS, aim_at, held_file
from tests.support.kafka import Kafka, eventually
from tests.support.processes import COMMAND, Shell
from tests.support.servers import Server, Status, after, answer, call, calls, refusal

FLOW = Path(__file__).with_name("flow.yaml")
WORKER = (sys.executable, str(Path(__file__).with_name("worker.py")))
FULL = (
    ["kill"] * 3
    + ["kill_in_transaction"] * 3
    + ["freeze_in_transaction", "freeze_in_takeover", "freeze_in_takeover"]
    + ["freeze", "join_and_leave", "join_and_leave", "broker", "storm"]
    + ["stop_leader_and_commit", "stop_leader_and_die"]
    + ["tool_outage", "hanging_model", "all_down_across_deadlines"]
)
SHORT = [
    "kill_in_transaction",
    "freeze",
    "join_and_leave",
    "broker",
    "storm",
    "tool_outage",
    "all_down_across_deadlines",
]
AIMED = ["stop_leader_and_commit", "stop_leader_and_die"] * 2
PLANS = {"full": FULL, "aimed": AIMED, "broker-kills": ["broker"] * 50}
ESCALATION_SECONDS = 4
# The third worker serves only these, beside two that serve everything.
SOME_NODES = ("--node=act", "--node=route", "--node=join")


class Chaos(ExitStack):
    def __init__(
        self, folder, *, seed, events, brokers=1, kafka=None, workers=3, storm=60, breakage=""
    ):
        super().__init__()
        self.seed, self.events, self.storm_seconds = seed, events, storm
        self.dice = random.Random(seed)
        # A third are no valid event, a third are rejected by the model, a third always draw a 500.
        chosen = self.dice.sample(range(events), max(events // 1000, 3))
        self.planted = {n: ("invalid", 400, 500)[index % 3] for index, n in enumerate(chosen)}
        self.answered, self.payments, self.repairs, self.restarts = [], [], [], []
        self.decided = {}
        """By escalation, the outcome of a decision that Kafka acknowledged before its deadline."""
        self._version = kafka
        self._folder, self._broker_count, self._worker_count = folder, brokers, workers
        self._breakage = breakage
        self._storm_until = self._shop_down_until = self._hang_until = self._allowed = 0
        self._done = threading.Event()
        self._began = time.monotonic()

    def run(self, faults):
        self.brokers = self.enter_context(Brokers(self._folder, self._broker_count, self._version))
        self.kafka = Kafka(self.brokers.bootstrap)
        model, shop = (
            self.enter_context(Server(self._model)),
            self.enter_context(Server(self._shop)),
        )
        variables = {
            "MODEL_URL": model.url,
            "SHOP_URL": shop.url,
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
            # Each fault gets its share of the events, and strikes while they are under way.
            self._allowed = self.events * index // len(faults)
            seen = len(self.answered)
            self._wait_for(lambda: len(self.answered) > seen + 50)  # noqa: B023
            if self._breakage:  # a call of the second node shows that the first has committed
                eventually(lambda: any(node == "act" for node, *_ in list(self.answered)))
            time.sleep(self.dice.uniform(0, 1))
            self._say(fault.replace("_", " "))
            getattr(self, fault)()
        self._say("waiting for the rest")
        ledger = self._settle()
        report = audit(self, ledger)
        if not report.passed:
            print(*diagnose(self, ledger), sep="\n", flush=True)
        return report

    def kill(self):
        (worker := self._take_worker()).kill()
        self.workers.append(self._successor(worker))

    def kill_in_transaction(self):
        worker = self._take_worker().ready()
        worker.popen.send_signal(signal.SIGUSR1)
        assert worker.popen.wait(90) == -signal.SIGKILL
        self.workers.append(self._successor(worker))

    def freeze(self):
        worker = self.dice.choice(self.workers).ready()
        worker.popen.send_signal(signal.SIGSTOP)
        self._thaw_when_replaced(worker)

    def freeze_in_transaction(self):
        worker = self.dice.choice(self.workers).ready()
        worker.popen.send_signal(signal.SIGUSR2)
        self._thaw_when_replaced(worker)

    def freeze_in_takeover(self):
        leaving, step = self._take_worker().ready(), self.dice.choice(TAKEOVER_STEPS)
        self._say(f"after {step}")
        self.workers.append(worker := self._successor(leaving, FREEZE_AFTER=step))
        assert leaving.stop() == 0, leaving.output
        self._thaw_when_replaced(worker)

    def join_and_leave(self):
        leaving = self._take_worker().ready()
        self.workers.append(self._successor(leaving).ready())
        assert leaving.stop() == 0, leaving.output

    def broker(self):
        """Kills the leader of a partition of results, which with one broker is that broker."""
        for worker in self.workers:
            worker.ready()
        leader = self.kafka.topics()["chaos.results"].partitions[0].leader
        self.brokers.kill(leader)
        time.sleep(3 if self._broker_count == 1 else 25)
        self.brokers.start(leader)

    def stop_leader_and_commit(self):
        """With two brokers, a partition then has no leader as the transaction ends."""
        worker, leader = self._hold_a_transaction()
        self.brokers.stop(leader)
        held_file(self._folder, worker).unlink()
        time.sleep(3)
        self.brokers.start(leader)

    def stop_leader_and_die(self):
        """The same, for as long as the coordinator takes to abort it."""
        worker, leader = self._hold_a_transaction()
        self.brokers.stop(leader)
        self.workers.remove(worker)
        worker.kill()
        time.sleep(TRANSACTION_TIMEOUT_MS / 1000 + 12 if self._broker_count == 2 else 3)
        self.brokers.start(leader)
        self.workers.append(self._successor(worker))  # with no broker up, it would exit

    def tool_outage(self):
        self._shop_down_until = time.monotonic() + min(self.storm_seconds, 25)
        time.sleep(min(self.storm_seconds, 25))

    def hanging_model(self):
        """It takes requests and never answers them. Its fallback works."""
        self._hang_until = time.monotonic() + 75
        time.sleep(75)

    def all_down_across_deadlines(self):
        """People go on deciding. The last node to be served again is `decisions`."""
        seen = len(self.decided)
        self._wait_for(lambda: len(self.decided) > seen)
        while self.workers:
            self._take_worker().kill()
        time.sleep(ESCALATION_SECONDS + 1)
        early = self._new_worker("--node=ask").ready()
        time.sleep(ESCALATION_SECONDS + 1)
        self.workers = self._new_workers()
        assert early.stop() == 0, early.output

    def storm(self):
        self._storm_until = time.monotonic() + self.storm_seconds
        time.sleep(self.storm_seconds / 2)
        if self.storm_seconds > 20:
            self.kill()
        time.sleep(max(self._storm_until - time.monotonic(), 0))

    def _thaw_when_replaced(self, worker):
        process = psutil.Process(worker.popen.pid)
        self._wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        time.sleep(SESSION_TIMEOUT_MS / 1000 + 6)
        worker.popen.send_signal(signal.SIGCONT)

    def _hold_a_transaction(self):
        for worker in self.workers:
            worker.ready()
        partitions = self.kafka.topics()["chaos.results"].partitions.values()
        target = max(partitions, key=lambda partition: partition.leader)
        aim_at(self._folder, "chaos.results", target.id)
        (worker,) = self._wait_for(
            lambda: [w for w in self.workers if held_file(self._folder, w).exists()]
        )
        return worker, target.leader

    def _shop(self, request):
        is_up = time.monotonic() >= self._shop_down_until
        if request.method != "OPTIONS":  # a worker's probe
            self.payments.append((request, is_up))
        return {} if is_up else Status(503, "down")

    def _model(self, request):
        if time.monotonic() < self._hang_until and request.json["model"] != "spare":
            return after(3600, None)
        if time.monotonic() < self._storm_until:
            return refusal(429, "Rate limit reached", retry_after=2)
        if request.is_probe:
            return answer("OK")
        node, n = request.prompt.split()
        if status := self.planted.get(int(n)):
            return refusal(status, "planted")
        turn = (node, n, len(request.tool_results))
        self.answered.append(turn)
        reply = (
            calls(call("pay", {"n": int(n)})) if turn == ("act", n, 0) else answer({"n": int(n)})
        )
        if self._breakage and len(self.answered) <= 20:
            return after(60, reply)  # so that some records are sure to be unfinished at the kill
        # A few slow calls make records finish far out of order.
        dice = random.Random(f"{self.seed} {turn}")
        return after(dice.uniform(1, 4) if dice.random() < 0.03 else dice.uniform(0, 0.1), reply)

    def _send_events(self):
        producer = Producer(
            self.kafka.config | {"enable.idempotence": True, "message.timeout.ms": 0}
        )
        for n in range(self.events):
            while n >= self._allowed:
                if self._done.wait(0.05):
                    return
            event = {"n": n, "text": "x" * 1000}
            if self.planted.get(n) == "invalid":
                event["text"] = None
            producer.produce("chaos-events", json.dumps(event).encode(), partition=n % 3)
            time.sleep(0.005)
        producer.flush(120)

    def _decide(self):
        """Answers most escalations after a while, some twice, and leaves the rest to time out."""
        dice, due = random.Random(self.seed), []
        producer = Producer(self.kafka.config | {"enable.idempotence": True})
        consumer = Consumer(
            self.kafka.config | {"group.id": "people", "auto.offset.reset": "earliest"}
        )
        consumer.subscribe(["chaos.escalations"])

        def note(asked, outcome, error, _):
            if not error and time.time() < datetime.fromisoformat(asked["deadline"]).timestamp():
                self.decided[asked["id"]] = outcome

        while not self._done.is_set():
            for message in consumer.consume(100, 0.1):
                if (
                    not message.error()
                    and (asked := json.loads(message.value()))["status"] == "open"
                ):
                    for _ in range(dice.randint(0, 2)):
                        due.append((time.time() + dice.uniform(0, ESCALATION_SECONDS), asked))
            now = time.time()
            for asked in [asked for at, asked in due if at <= now]:
                outcome = "reject" if asked["event_id"] % 20 else "approve"
                value, noting = json.dumps({"outcome": outcome}), partial(note, asked, outcome)
                producer.produce("chaos.decisions", value, asked["id"], on_delivery=noting)
            due = [(at, asked) for at, asked in due if at > now]
            producer.poll(0)
        consumer.close()
        producer.purge()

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
            if not (said := self._try("status", FLOW, "--json")):
                continue  # until a repair or a restart
            ledger = json.loads(said)
            lag = sum(node["lag"] for node in ledger["nodes"].values())
            standing = [ledger[name] for name in ("received", "running", "waiting")] + [lag]
            if standing == [self.events, 0, 0, 0]:
                break
            if standing != last or (self._breakage and lag):
                last, moved_at = standing, time.monotonic()
            time.sleep(3)
        return ledger

    def _new_worker(self, *options, **variables):
        return self.cli.start("worker", FLOW, *options, command=WORKER, **variables)

    def _new_workers(self):
        return [self._new_worker(*SOME_NODES * (n == 2)) for n in range(self._worker_count)]

    def _successor(self, worker, **variables):
        options = [option for option in worker.popen.args if option.startswith("--node")]
        return self._new_worker(*options, **variables)

    def _try(self, *arguments):
        """What a command prints, though it may fail while a partition has no leader."""
        command = [*COMMAND, *map(str, arguments)]
        options = {"env": self.cli.environment, "cwd": self._folder, "capture_output": True}
        return subprocess.run(command, text=True, **options).stdout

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--kafka", metavar="VERSION", help="with `repair` whenever a task stops")
    parser.add_argument("--faults", choices=PLANS, default="full")
    parser.add_argument(
        "--break-checkpoint", choices=BREAKAGES, default="", help="the audit must fail"
    )
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and the brokers' data")
    given = parser.parse_args()
    options = {
        "seed": given.seed,
        "events": given.events,
        "brokers": given.brokers,
        "kafka": given.kafka,
    }
    (folder := given.keep or Path(tempfile.mkdtemp(prefix="chaos-"))).mkdir(exist_ok=True)
    print(f"Logs and the brokers' data are in {folder}, and stay there if the run fails.")
    with Chaos(folder, breakage=given.break_checkpoint, **options) as chaos:
        report = chaos.run(["kill", "kill"] if given.break_checkpoint else PLANS[given.faults])
    if report.passed and not given.keep:
        shutil.rmtree(folder)
    print(report)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
