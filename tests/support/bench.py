"""Drives a flow's stations in this process, for tests of logic that need no broker."""

import random
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager

from agents_stream.core.hashes import stable_id
from agents_stream.core.jsonio import encode
from agents_stream.engine import escalations
from agents_stream.engine.engine import open_engine
from agents_stream.engine.messages import ChildStart, Decided, End, Notice, Send
from agents_stream.engine.records import Decision, Escalation
from agents_stream.engine.wait_state import WAIT, WaitHeader
from agents_stream.steps.context import Origin
from agents_stream.steps.examples import Example
from agents_stream.steps.outcomes import Publication
from agents_stream.steps.step import Driver


class State(dict):
    def get(self, key, kind):
        return kind.model_validate_json(self[key]) if key in self else None


class Bench(Driver):
    """Everything passes through JSON, and messages are delivered in a seeded random order."""

    def __init__(self, flow, engines, seed):
        self.flow = flow
        self.engines = engines
        self.ends, self.traces, self.published, self.refusals, self.saves = [], [], [], [], []
        self.escalations, self.learned = {}, []
        self.states = defaultdict(State)
        self.pending = []
        self._random = random.Random(seed)
        self._runs = 0

    async def save(self, context, publications):
        self.saves.append(type(context).model_validate_json(encode(context)))
        self.published += publications

    @property
    def results(self):
        return [end.result for end in self.ends]

    @property
    def open(self):
        return [each for each in self.escalations.values() if each.status == "open"]

    @property
    def waits(self):
        return [
            (place, state.get(key, WaitHeader))
            for place, state in self.states.items()
            for key in state
            if key.startswith(WAIT)
        ]

    async def start(self, event):
        self._runs += 1
        starter = self.engines[self.flow.name].starter
        context = starter.new_context(stable_id(self._runs), Origin(), event)
        self._apply(None, starter.admit(context, await starter.accept(context, event)))
        return context.run_id

    async def run(self, event=None):
        """The run's result, or None while it waits."""
        run_id = await self.start(event or {})
        await self.settle()
        return next((result for result in self.results if result.run_id == run_id), None)

    async def settle(self):
        while self.pending:
            await self.deliver(self.pending.pop(self._random.randrange(len(self.pending))))

    async def deliver(self, send):
        message = type(send.message).model_validate_json(encode(send.message))
        engine, place = self.engines[send.flow], (send.flow, send.node)
        if isinstance(message, ChildStart):
            return self._apply(place, await engine.starter.admit_child(message))
        executor = engine.executors.get(send.node) or engine.removed(send.node)
        return self._apply(place, await executor.handle(message, self.states[place], self))

    def send_decision(self, escalation, outcome, **more):
        to = escalations.address_of(escalation.id)
        decision = Decision(id=escalation.id, outcome=outcome, **more)
        message = Decided(to=to, inbox=self.flow.name, decision=decision)
        self.pending.append(Send(to.flow, to.node, to.run_id, message))

    async def decide(self, escalation, outcome, **more):
        self.send_decision(escalation, outcome, **more)
        await self.settle()

    def pass_time(self, seconds):
        now = time.time() + seconds
        for (flow, node), header in self.waits:
            if header.due and header.due <= now:
                executor = self.engines[flow].executors[node]
                self._apply((flow, node), executor.on_due(header, now, self.states[flow, node]))

    def spans(self, starting):
        return [s for trace in self.traces for s in trace.spans if s.name.startswith(starting)]

    def _apply(self, place, effects):
        self.traces += effects.traces
        for key, stored in effects.state.items():
            if stored is None:
                del self.states[place][key]
            else:
                self.states[place][key] = encode(stored)
        for output in effects.outputs:
            match output:
                case Send():
                    self.pending.append(output)
                case End():
                    self.ends.append(output)
                case Example():
                    self.learned.append(output)
                case Publication():
                    self.published.append(output)
                case Notice(record=Escalation() as record):
                    self.escalations[record.id] = record
                case Notice(record=record):
                    self.refusals.append(record)


@asynccontextmanager
async def open_bench(flow, seed=0):
    async with AsyncExitStack() as stack:
        engines = {f.name: await stack.enter_async_context(open_engine(f)) for f in flow.family()}
        yield Bench(flow, engines, seed)
