"""The ledger: where every event that a flow has received now stands."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Self

from agents_stream.core.data import OMIT_EMPTY, Data
from agents_stream.engine.controls import FlowControls, Pause
from agents_stream.engine.wait_state import WaitHeader, waiting_runs
from agents_stream.flow.graph import CONVERSATIONS, DECISIONS, START

# The counters that are summed from results' usage.
MEMORY_COUNTS = ("memory_answers", "audits", "audits_agreed")
_NO_RUN = ("skipped", "duplicates", "merged", "delivered", "expired")
_COUNTED = ("received", "succeeded", "blocked", "failed", *_NO_RUN, *MEMORY_COUNTS)


class NodeStatus(Data):
    lag: int
    """Records that are unread or under way, and steps that are `queued`."""
    waits: int
    queued: Annotated[int, OMIT_EMPTY] = 0
    """Steps that wait for their tenant's turn. Their runs count as running."""
    paused: str | None
    degraded: str | None = None
    oldest_run_started_at: datetime | None


class Ledger(Data):
    """received = succeeded + blocked + failed + waiting + running.

    Events read + retries = received + skipped + duplicates + merged + delivered + queued.
    """

    flow: str
    received: int
    succeeded: int
    blocked: int
    failed: int
    waiting: int
    running: int
    backlog: int
    """Events that the `start` node has not read yet."""
    skipped: int = 0
    """Records that `input.when` or `input.tombstones` has passed over."""
    duplicates: int
    merged: int = 0
    """Events that went into a burst, beside the one that counts as received."""
    delivered: int = 0
    """Events that a `wait` took."""
    queued: int = 0
    """Events that have yet to get their turn in a conversation."""
    expired: int
    memory_answers: int
    audits: int
    audits_agreed: int
    oldest_unfinished_seconds: float | None
    nodes: dict[str, NodeStatus]
    pauses: list[Pause] = []
    """Those that operators have given, and not yet ended."""

    @classmethod
    def of(
        cls,
        flow: str,
        counts: Counter[str],
        waits: Sequence[WaitHeader],
        nodes: dict[str, NodeStatus],
        controls: FlowControls,
        now: float,
    ) -> Self:
        """`waits` are the open ones of the flow and of its child runs."""
        waiting = len(waiting_runs(waits))
        ended = counts["succeeded"] + counts["blocked"] + counts["failed"]
        starts = [each.oldest_run_started_at for each in nodes.values()]
        oldest = min([*filter(None, starts), *(wait.started_at for wait in waits)], default=None)
        return cls(
            flow=flow,
            **{name: counts[name] for name in _COUNTED},
            queued=counts["enqueued"] - counts["dequeued"],
            waiting=waiting,
            running=counts["received"] - ended - waiting,
            backlog=nodes[START].lag - nodes[START].queued,
            oldest_unfinished_seconds=round(now - oldest.timestamp(), 1) if oldest else None,
            nodes={name: _with_pause(name, each, controls) for name, each in nodes.items()},
            pauses=list(controls.pauses.values()),
        )


def _with_pause(node: str, status: NodeStatus, controls: FlowControls) -> NodeStatus:
    """A pause holds with no worker running, and a checkpoint may tell of one that has ended."""
    if node not in (CONVERSATIONS, DECISIONS) and (pause := controls.pause_of(node)):
        return status.replace(paused=str(pause))
    own = (str(each) for each in controls.given if isinstance(each, Pause))
    return status.replace(paused=None) if status.paused and status.paused in own else status
