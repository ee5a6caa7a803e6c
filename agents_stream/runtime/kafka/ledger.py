"""Works out a flow's ledger from its checkpoints, its waits and its unfinished records."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from agents_stream.core.errors import BrokerError
from agents_stream.engine.packing import load
from agents_stream.flow.graph import CONVERSATIONS, START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.controls import read_controls
from agents_stream.runtime.kafka.records import Checkpoint
from agents_stream.runtime.kafka.start_offsets import UpstreamStart
from agents_stream.runtime.kafka.state_reader import Checkpoints, StateReader, WaitWatcher
from agents_stream.runtime.kafka.transactions.checks import hanging_on, stuck_in
from agents_stream.runtime.ledger import Ledger, NodeStatus
from agents_stream.steps.context import RunContext

# Offsets count transaction markers too, so this far into a partition lag is counted by reading.
EXACT_OFFSETS = 3000


async def read_ledger(cluster: Cluster, flow: Outline) -> Ledger:
    reader = await StateReader.of(cluster, flow.name)
    own = [topic for topic in reader.existing if topic.startswith(f"{flow.name}.")]
    # Counters behind one would be out of date, or could not be read at all.
    if found_open := await hanging_on(cluster, own) or await stuck_in(cluster, [flow.name]):
        raise BrokerError(str(found_open[0]))
    others = sorted(
        set(reader.nodes) - {START, CONVERSATIONS}, key=[*flow.nodes, *reader.nodes].index
    )
    # Ends, then waits, then beginnings: a run that moves on meanwhile is never counted twice.
    found = dict(zip(others, await asyncio.gather(*map(reader.checkpoints, others)), strict=True))
    with_waits = [node for node in others if any(each.waits for each in found[node].values())]
    headers = await WaitWatcher(cluster, map(reader.topics.state, with_waits)).refresh()
    for node in (CONVERSATIONS, START):
        if node == START or node in reader.nodes:
            found = {node: await reader.checkpoints(node)} | found

    statuses = await asyncio.gather(*(_status(reader, flow, *item) for item in found.items()))
    nodes = dict(zip(found, statuses, strict=True))
    counts: Counter[str] = Counter()
    for checkpoints in found.values():
        for checkpoint in checkpoints.values():
            counts.update(checkpoint.counts)
    return Ledger.of(
        flow.name, counts, headers, nodes, await read_controls(cluster, flow.name, own), time.time()
    )


async def _status(
    reader: StateReader, flow: Outline, node: str, checkpoints: Checkpoints
) -> NodeStatus:
    sources = {*reader.sources(node), *[flow.upstream or ""] * (node == START)}
    begins = await UpstreamStart(reader, flow).offsets(checkpoints) if node == START else {}
    ranges = await reader.unread_ranges(sources, checkpoints, begins)
    samples = {partition: offsets[:EXACT_OFFSETS] for partition, offsets in ranges.items()}
    seen: Counter[tuple[str, int]] = Counter()
    starts = []
    async for record in reader.unfinished(samples, checkpoints):
        seen[record.topic, record.partition] += 1
        # The oldest run is at the head of a partition, or near it.
        if node != START and seen[record.topic, record.partition] <= 200:
            with suppress(ValueError):
                starts.append(load(record.value or b"", RunContext).started_at)
    beyond = sum(_offsets_left(s[EXACT_OFFSETS:], checkpoints.get(p)) for p, s in ranges.items())
    queued = sum(checkpoint.queued for checkpoint in checkpoints.values())
    return NodeStatus(
        lag=seen.total() + beyond + queued,
        queued=queued,
        waits=sum(checkpoint.waits for checkpoint in checkpoints.values()),
        paused=next((c.paused for c in checkpoints.values() if c.paused and c.owner), None),
        degraded=next((c.degraded for c in checkpoints.values() if c.degraded and c.owner), None),
        oldest_run_started_at=min(starts, default=None),
    )


def _offsets_left(offsets: range, checkpoint: Checkpoint | None) -> int:
    if checkpoint is None:
        return len(offsets)
    ranges = [*checkpoint.unfinished, (checkpoint.next, offsets.stop - 1)]
    return sum(
        len(range(max(first, offsets.start), min(last + 1, offsets.stop))) for first, last in ranges
    )
