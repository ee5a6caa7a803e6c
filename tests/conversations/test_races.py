"""Races between new events, timeouts, decisions and runs' ends, in any order that Kafka allows."""

import asyncio
from collections import defaultdict
from itertools import pairwise

from hypothesis import example, given, settings
from hypothesis import strategies as st

from agents_stream import load_flow
from agents_stream.client.conversations import read_conversation
from agents_stream.core.clock import Clock
from agents_stream.core.jsonio import encode
from agents_stream.engine.conversations.messages import EventWanted
from agents_stream.engine.packing import load
from agents_stream.engine.records import Escalation, Result
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.local.engines import open_local_engines
from agents_stream.runtime.local.runtime import LocalRuntime
from agents_stream.steps.context import Receipt

DEBOUNCE, WAIT, ASK = 3, 10, 20
NODES = {
    "count": {
        "type": "switch",
        "cases": [{"when": "$vars.start.output.asks", "next": "ask"}],
        "default": "hold",
        "remember": {"runs": "{{ $conversation.state.runs + 1 }}"},
    },
    "ask": {
        "type": "escalation",
        "args": {"question": "?"},
        "timeout": ASK,
        "on_timeout": "reject",
        "remember": {"paid": "{{ $conversation.state.paid + 1 }}"},
        "next": "hold",
    },
    "hold": {"type": "wait", "when": "$event.thanks", "timeout": WAIT, "on_timeout": "nudge"},
    "nudge": {"type": "script", "code": "return 1"},
}
FLOWS = [
    load_flow(
        {
            "name": "f",
            "input": {"id": "n"},
            "conversation": {
                "key": "$vars.start.output.key",
                "state": {"runs": 0, "paid": 0},
                "while_waiting": policy,
                **({"debounce": DEBOUNCE} if debounces else {}),
            },
            "nodes": NODES,
            "output": {"run": "{{ $conversation.state.runs }}", "nudged": "{{ !!$vars.nudge }}"},
        }
    )
    for policy in ("queue", "cancel")
    for debounces in (False, True)
]
MOVES = st.one_of(
    st.tuples(st.just("send"), st.sampled_from("AAB"), st.booleans(), st.booleans()),
    st.tuples(st.just("deliver"), st.integers(0, 9), st.integers(1, 4)),
    st.tuples(st.just("settle")),
    st.tuples(st.just("pass_time"), st.sampled_from([1, DEBOUNCE, WAIT - 1, WAIT, ASK])),
    st.tuples(st.just("fire_timers")),
    st.tuples(st.just("ask"), st.sampled_from("AAB")),
    st.tuples(st.just("lag_behind"), st.sampled_from([DEBOUNCE, WAIT, ASK])),
    st.tuples(st.just("decide"), st.integers(0, 3)),
)


class StoppedClock(Clock):
    now = 1_900_000_000.0

    def time(self):
        return self.now


class World:
    """Each topic is handled in order, and at a pace of its own."""

    def __init__(self, engines):
        self.clock = StoppedClock()
        self.runtime = LocalRuntime(engines, self.clock, on_commit=self.note)
        self.events = []
        self.written = defaultdict(list)
        self.escalations = {}
        self.answered = set()
        """The escalations for which a timeout or a cancel has been sent."""
        self.in_time = set()
        self.waits_began = {}

    def note(self, writes):
        for topic, key, value, *_ in writes.records:
            self.written[topic].append(value)
            if topic == "f.escalations":
                self.escalations[key.decode()] = load(value, Escalation)
            elif topic == "f.node.ask" and b'"kind":"reply"' in value:
                self.answered.add(key.decode())

    async def handle(self, record):
        if b'"kind":"event_wanted"' in record.value:
            self.waits_began[load(record.value, EventWanted).to.run_id] = self.clock.now
        await self.runtime.deliver(record)

    async def send(self, key, asks, thanks):
        event = {"n": len(self.events), "key": key, "asks": asks, "thanks": thanks}
        self.events.append(event | {"at": self.clock.now})
        self.runtime.append([Outgoing("f.input", None, encode(event))])

    async def deliver(self, pick, most):
        pending = self.runtime.pending
        if topics := sorted({record.topic for record in pending}):
            for record in [r for r in pending if r.topic == topics[pick % len(topics)]][:most]:
                pending.remove(record)
                await self.handle(record)

    async def settle(self):
        while self.runtime.pending:
            await self.handle(self.runtime.pending.popleft())

    async def pass_time(self, seconds):
        self.clock.now += seconds

    async def fire_timers(self):
        self.runtime.fire_due_timers()

    async def ask(self, key):
        await self.send(key, True, False)
        await self.settle()

    async def lag_behind(self, seconds):
        """Time passes, and all goes on but the reading of events and decisions."""
        self.clock.now += seconds
        for _ in range(3):
            await self.fire_timers()
            while record := next((r for r in self.runtime.pending if ".node." in r.topic), None):
                self.runtime.pending.remove(record)
                await self.handle(record)

    async def decide(self, pick):
        if still_open := [each for each in self.escalations.values() if each.status == "open"]:
            asked = still_open[pick % len(still_open)]
            if asked.run_id not in self.answered and self.clock.now < asked.deadline.timestamp():
                self.in_time.add(asked.id)
            decision = encode({"id": asked.id, "outcome": "approve"})
            self.runtime.append([Outgoing("f.decisions", None, decision)])

    async def finish(self):
        await self.settle()
        while due := self.runtime.next_due:
            self.clock.now = max(self.clock.now, due)
            await self.fire_timers()
            await self.settle()


def check_key(world, conversation, events, results):
    """`results` are the key's, in the order in which they were written."""
    assert all(a.finished_at <= b.started_at for a, b in pairwise(results))
    assert [r.event_id for r in results] == sorted(r.event_id for r in results)
    assert sorted(n for r in results for n in r.event_ids) == [event["n"] for event in events]
    for number, result in enumerate(results, 1):
        own = world.events[result.event_id]
        taken = {status: [] for status in ("merged", "delivered")}
        for receipt in result.receipts:
            taken[receipt.status].append(world.events[receipt.event_id])
        later = [world.events[n] for r in results[number:] for n in r.event_ids]
        gaps = [b["at"] - a["at"] for a, b in pairwise([*taken["merged"], own])]
        assert all(gap < (conversation.debounce or 0) for gap in gaps)
        after = [e for e in (*later, *taken["delivered"]) if e["n"] > own["n"]]
        assert all(e["at"] - own["at"] >= (conversation.debounce or 0) for e in after)
        if result.status == "succeeded":
            assert result.output == {"run": number, "nudged": not taken["delivered"]}
        for event in taken["delivered"]:
            assert event["thanks"]
            assert event["at"] < world.waits_began[result.run_id] + WAIT
            assert not any(e["thanks"] and e["n"] < event["n"] for e in later)
            if conversation.while_waiting == "cancel":
                assert not any(e["n"] < event["n"] for e in later)
        if result.output and result.output["nudged"]:
            in_time = [e for e in later if e["at"] < own["at"] + WAIT]
            assert not any(e["thanks"] or conversation.while_waiting == "cancel" for e in in_time)
            assert result.finished_at.timestamp() >= own["at"] + WAIT
        if result.error and result.error.code == "superseded":
            assert conversation.while_waiting == "cancel"
            assert later
        elif result.error:
            assert result.error.code == "escalation_timeout"
            (asked,) = [each for each in world.escalations.values() if each.run_id == result.run_id]
            if conversation.while_waiting == "cancel":
                assert not any(e["at"] < asked.deadline.timestamp() for e in later)


async def play_and_check(flow, moves):
    async with open_local_engines(flow) as engines:
        world = World(engines)
        for move, *arguments in moves:
            await getattr(world, move)(*arguments)
        await world.finish()
        ledger = await world.runtime.ledger(Outline.of(flow))
        keys = {event["key"] for event in world.events}
        stored = {key: await read_conversation(world.runtime, "f", key) for key in keys}
    results = [load(value, Result) for value in world.written["f.results"]]
    receipts = [load(value, Receipt) for value in world.written["f.receipts"]]
    assert sorted(each.event_id for each in (*results, *receipts)) == list(range(len(world.events)))
    assert {r.id for r in receipts} == {r.id for result in results for r in result.receipts}
    assert (ledger.received, ledger.merged + ledger.delivered) == (len(results), len(receipts))
    assert (ledger.queued, ledger.waiting, ledger.running, ledger.failed) == (0, 0, 0, 0)
    assert len(world.written["f.escalations"]) == 2 * len(world.escalations)
    decided = {id: each for id, each in world.escalations.items() if each.status == "decided"}
    assert world.in_time <= decided.keys()
    for key, conversation in stored.items():
        own = [result for result in results if result.conversation_key == key]
        events = [event for event in world.events if event["key"] == key]
        check_key(world, flow.settings.conversation, events, own)
        paid = sum(world.events[each.event_id]["key"] == key for each in decided.values())
        assert conversation.state == {"runs": len(own), "paid": paid}
    left = [name for node in world.runtime.nodes.values() for name, _ in node.store.items()]
    assert [name.partition("/")[2] for name in left] == ["header"] * len(keys)


@settings(max_examples=400, derandomize=True, deadline=None)
@example(FLOWS[2], [("ask", "A"), ("send", "A", False, False), ("lag_behind", ASK)])
@given(st.sampled_from(FLOWS), st.lists(MOVES, min_size=15, max_size=50))
def test_no_order_of_events_loses_one_or_overrules_a_decision(flow, moves):
    asyncio.run(play_and_check(flow, moves))
