"""Sends events through a flow while things go wrong, and audits what came out.

Run it with `make chaos`, or `python -m tests.chaos.run --help`.
"""

import argparse
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from operator import itemgetter
from pathlib import Path

from agents_stream.runtime.kafka.connection import SESSION_TIMEOUT_MS, TRANSACTION_TIMEOUT_MS
from tests.chaos.audit import audit
from tests.chaos.harness import Harness, add_options, run_and_report
from tests.chaos.worker import BREAKAGES, aim_at, held_file
from tests.support.kafka import eventually
from tests.support.servers import Server, Status, after, answer, call, calls, refusal

FULL = (
    ["kill"] * 3
    + ["kill_in_transaction"] * 3
    + ["freeze_in_transaction", "freeze_in_takeover", "freeze_in_takeover"]
    + ["freeze", "join_and_leave", "join_and_leave", "broker", "storm"]
    + ["stop_leader_and_commit", "stop_leader_and_die"]
    + ["tool_outage", "hanging_model", "all_down_across_deadlines"]
    + ["pause_flow", "pause_node", "cancel_key", "cancel_key", "cancel_waiting_runs"]
)
SHORT = [
    "kill_in_transaction",
    "freeze",
    "join_and_leave",
    "broker",
    "storm",
    "tool_outage",
    "all_down_across_deadlines",
    "pause_node",
]
AIMED = ["stop_leader_and_commit", "stop_leader_and_die"] * 2
PLANS = {"full": FULL, "aimed": AIMED, "broker-kills": ["broker"] * 50}
ESCALATION_SECONDS = 4
# Events have one of this many keys, and those that wait share a few of them.
KEYS = 50
CONTROL_SECONDS = 5


class Chaos(Harness):
    name, flow, upstream = "chaos", Path(__file__).with_name("flow.yaml"), "chaos-events"
    some_nodes = ("--node=act", "--node=route", "--node=join")

    def __init__(self, folder, *, storm=60, **options):
        super().__init__(folder, **options)
        self.storm_seconds = storm
        # A third are no valid event, a third are rejected by the model, a third always draw a 500.
        chosen = self.dice.sample(range(self.events), max(self.events // 1000, 3))
        self.planted = {n: ("invalid", 400, 500)[index % 3] for index, n in enumerate(chosen)}
        self.answered, self.payments = [], []
        self.decided = {}
        """By escalation, the outcome of a decision that Kafka acknowledged before its deadline."""
        self.quiet = []
        """Each pause's node, and the times between which no call may begin there."""
        self.cancels = []
        """For each: the events that it must end unless they had ended, those it may, and when."""
        self._storm_until = self._shop_down_until = self._hang_until = 0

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

    def pause_flow(self):
        """A worker is killed meanwhile, and its successor must hold to the pause."""
        with self._paused(None):
            self.kill()
            for worker in self.workers:
                worker.ready()
            time.sleep(SESSION_TIMEOUT_MS / 1000 + ESCALATION_SECONDS)

    def pause_node(self):
        """Runs pile up at the node, and some are cancelled there."""
        with self._paused("act"):
            self._cancel_key()
            time.sleep(2)

    def cancel_key(self):
        """A worker is killed as the runs end."""
        self._allowed = self._share_end
        self._cancel_key()
        self.kill()

    def cancel_waiting_runs(self):
        """One by one, each in its fork, its loop and its child runs."""
        self._allowed = self._share_end
        for _ in range(3):
            newest = max(self.kafka.wait_for("chaos.escalations", 1), key=itemgetter("opened_at"))
            if self._control("cancel", "--run", newest["run_id"], unless="has ended already"):
                self.cancels.append(({newest["event_id"]}, {newest["event_id"]}, time.time()))

    def _cancel_key(self):
        key = self.dice.randrange(0, KEYS, 5)
        must = {event["n"] for event in list(self._stored) if event["n"] % KEYS == key}
        if self._control("cancel", "--key", key, "--yes", unless="no unfinished run"):
            self.cancels.append((must, set(range(key, self._sent + 1, KEYS)), time.time()))

    @contextmanager
    def _paused(self, node):
        self._control("pause", *["--node", node] * bool(node))
        since = time.monotonic() + (0 if self._all_confirmed else CONTROL_SECONDS)
        self._allowed = self._share_end
        self._wait_for(lambda: self._sent == self._allowed)
        yield
        self.quiet.append((node, since + 1, time.monotonic()))  # a request takes time to arrive
        self._control("resume")

    def _control(self, command, *options, unless=None):
        """Returns whether it was given. It is refused only with the words `unless`."""
        done = self._run(command, self.flow, *options)
        assert not done.returncode or (unless and unless in done.stderr), done.stderr
        self._all_confirmed = "confirmed it." in done.stderr
        return not done.returncode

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
        return self._delayed(turn, reply)

    def _prepare(self):
        return {"SHOP_URL": self.enter_context(Server(self._shop)).url}

    def _lead_up(self, fault, index, count):
        # Each fault gets its share of the events, and strikes while they are under way.
        self._allowed = self._share_end = self.events * index // count
        if fault.startswith(("pause", "cancel")):  # a command takes seconds to start
            self._allowed -= self.events // count // 2
        seen = len(self.answered)
        self._wait_for(lambda: len(self.answered) > seen + 50)
        if self._breakage:  # a call of the second node shows that the first has committed
            eventually(lambda: any(node == "act" for node, *_ in list(self.answered)))
        time.sleep(self.dice.uniform(0, 1))

    def _live_events(self):
        for n in range(self.events):
            text = None if self.planted.get(n) == "invalid" else "x" * 1000
            yield {"n": n, "text": text}, {"partition": n % 3, "key": str(n % KEYS)}, 0.005

    def _decisions(self, asked, dice):
        """Most escalations are answered after a while, some twice. The rest time out."""
        outcome = "reject" if asked["event_id"] % 20 else "approve"
        return [(outcome, dice.uniform(0, ESCALATION_SECONDS)) for _ in range(dice.randint(0, 2))]

    def _acknowledged(self, asked, outcome, error, message):
        if not error and time.time() < datetime.fromisoformat(asked["deadline"]).timestamp():
            self.decided[asked["id"]] = outcome

    def _audit(self, ledger):
        return audit(self, ledger)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--kafka", metavar="VERSION", help="with `repair` whenever a task stops")
    parser.add_argument("--faults", choices=PLANS, default="full")
    parser.add_argument(
        "--break-checkpoint", choices=BREAKAGES, default="", help="the audit must fail"
    )
    given = parser.parse_args()
    faults = ["kill", "kill"] if given.break_checkpoint else PLANS[given.faults]
    options = {"events": given.events, "kafka": given.kafka, "breakage": given.break_checkpoint}
    return run_and_report(Chaos, faults, given, **options)


if __name__ == "__main__":
    sys.exit(main())
