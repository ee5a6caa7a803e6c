"""The public FlowTester, with views of its runtime for tests of the engine's own workings."""

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import encode
from agents_stream.engine.messages import NODE_MESSAGE
from agents_stream.engine.packing import load, unpack
from agents_stream.engine.records import DeadLetter, Decision, Escalation, Refusal
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.events import RUN_HEADER
from agents_stream.runtime.topics import Topics
from agents_stream.steps.context import RunContext
from agents_stream.steps.examples import Example
from agents_stream.testing import FlowTester


class Bench(FlowTester):
    """Its tools are real, and parallel work runs in a seeded random order."""

    def __init__(self, flow, seed=0):
        super().__init__(flow, real_tools=True, seed=seed)
        self.topics = Topics(flow.name)
        self.saves = []
        """The contexts that steps have saved halfway."""

    async def run(self, event=None):
        return await super().run(event or {})

    async def start(self, event=None):
        return await super().start(event or {})

    async def enqueue(self, event):
        """Begin a run, and leave its first step pending. Returns its ID."""
        run_id = stable_id(self.runtime.topics.ends[self.topics.input])
        headers = [(RUN_HEADER, run_id.encode())]
        self.runtime.append([Outgoing(self.topics.input, None, encode(event), headers)])
        await self.runtime.deliver(self.pending.pop())
        return run_id

    def send_decision(self, escalation, outcome, at=None, **more):
        """Queue a decision as any system could, without the client's checks, with timestamp `at`."""
        decision = Decision(id=escalation.id, outcome=outcome, **more)
        self.runtime.append([Outgoing(self.topics.decisions, None, encode(decision))], at)

    async def queue_timeouts(self, seconds):
        """Move the clock on, and leave what falls due pending, to race with what already is."""
        for record in [each for each in self.pending if each.topic == self.topics.decisions]:
            self.pending.remove(record)
            await self.runtime.deliver(record)  # so that decisions and timeouts start level
        self.runtime.clock.jump_to(self.runtime.clock.time() + seconds)
        self.runtime.fire_due_timers()

    def limit(self, topic, max_bytes):
        """Set `max.message.bytes` for one of the flow's topics, such as `state.join`."""
        self.runtime._limits.learn(f"{self.flow.name}.{topic}", max_bytes)

    @property
    def engine(self):
        return self.runtime.engines[self.flow.name]

    @property
    def pending(self):
        return self.runtime.pending

    def take_all_pending(self):
        return [self.pending.popleft() for _ in range(len(self.pending))]

    @property
    def waits(self):
        return [header for _, header in self.runtime.waits()]

    @property
    def states(self):
        nodes = self.runtime.nodes.items()
        return {place: state for place, node in nodes if (state := dict(node.store.items()))}

    @property
    def dead_letters(self):
        return self._read(self.topics.dead, DeadLetter)

    @property
    def refusals(self):
        return self._read(self.topics.refusals, Refusal)

    @property
    def learned(self):
        return self._read(self.topics.memory, Example)

    @property
    def all_escalations(self):
        return {each.id: each for each in self._read(self.topics.escalations, Escalation)}

    def spans(self, starting):
        return [s for trace in self.traces for s in trace.spans if s.name.startswith(starting)]

    def _read(self, topic, kind):
        return [load(record.value, kind) for record in self.runtime.topics.records(topic)]

    def _note(self, writes):
        super()._note(writes)
        saved = [value for key, value in writes.state.items() if key.startswith("saved/") and value]
        self.saves += [load(value, RunContext) for value in saved]


def node_of(record):
    return record.topic.rpartition(".")[2]


def message_of(record):
    return NODE_MESSAGE.validate_json(unpack(record.value))
