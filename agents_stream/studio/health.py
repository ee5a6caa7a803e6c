"""Works out whether a flow's runs can go on, and if not why, for the page's header."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from agents_stream.client.client import Client
from agents_stream.core.data import Data
from agents_stream.engine.controls import PAUSED_BY
from agents_stream.flow.outline import Outline
from agents_stream.rollouts.status import read_checked_log
from agents_stream.runtime.kafka import groups
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.topics import Topics

Kind = Literal["broker", "outage", "unserved", "pause", "degraded"]


class Trouble(Data):
    kind: Kind
    """`unserved` nodes have work and no worker. A `pause` is an operator's."""
    nodes: list[str] = []
    """Empty for the whole flow. A called flow's are written `flow.node`."""
    reason: str


class Health(Data):
    workers: int | None = None
    """How many serve the flow, wherever they run. Null while Kafka doesn't say."""
    troubles: list[Trouble] = []
    firing: list[str] = []
    """The rules whose alerts are firing."""
    deployed: list[str] = []
    """The versions that get new runs. Empty if the flow has never been deployed."""


async def read_health(cluster: Cluster, ledger: Ledger, called: Sequence[Outline]) -> Health:
    """`called` are the flows that this one calls. Raises BrokerError."""
    members = await groups.members(cluster, ledger.flow)
    found = list(_troubles_in(ledger, members))
    for flow in called:
        async with Client(flow, cluster) as client:
            inner = _troubles_in(await client.ledger(), await groups.members(cluster, flow.name))
        found += [(kind, reason, f"{flow.name}.{node}") for kind, reason, node in inner]
    nodes = defaultdict(list)
    for kind, reason, node in found:
        nodes[kind, reason].append(node)
    troubles = [Trouble(kind=kind, reason=why, nodes=names) for (kind, why), names in nodes.items()]
    for pause in ledger.pauses:
        troubles.append(
            Trouble(kind="pause", reason=str(pause), nodes=[pause.node] if pause.node else [])
        )
    head = (await read_checked_log(cluster, ledger.flow)).head
    return Health(workers=len(members), troubles=troubles, deployed=head.serving if head else [])


def _troubles_in(ledger: Ledger, members: list[groups.Member]) -> Iterator[tuple[Kind, str, str]]:
    for node, status in ledger.nodes.items():
        source = Topics(ledger.flow).own_source(node)
        if all(member.serves(source) is False for member in members):
            # What its last worker stored of an outage may be long over.
            if status.lag:
                yield "unserved", "Start a worker, or see why the last one stopped.", node
        elif status.paused and not status.paused.startswith(PAUSED_BY):
            yield "outage", status.paused, node
        elif status.degraded:
            yield "degraded", status.degraded, node
