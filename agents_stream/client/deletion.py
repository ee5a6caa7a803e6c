"""Finds what a flow has on Kafka and in the home folder, and deletes it."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agents_stream.core.data import Data
from agents_stream.core.errors import BrokerError, SetupError
from agents_stream.core.settings import store_path
from agents_stream.core.wording import plural
from agents_stream.flow import links
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.flow.outline import Outline
from agents_stream.runtime.base import Outgoing
from agents_stream.runtime.kafka import removal
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.deploy_log import read_deploy_log
from agents_stream.runtime.kafka.embedded.home import Lock
from agents_stream.runtime.kafka.ledger import read_ledger
from agents_stream.runtime.kafka.registry import read_cards
from agents_stream.runtime.kafka.runtime import publish_each
from agents_stream.runtime.ledger import Ledger
from agents_stream.runtime.topics import REGISTRY, Topics


class Deletion(Data):
    """What deleting a flow removes, and what it leaves."""

    flow: str
    topics: list[str]
    groups: list[str]
    store: Path | None
    """The monitor's store, if this home folder has one."""
    card: str | None
    """A published agent's key in the registry."""
    ledger: Ledger | None
    """It counts the unfinished work, which is lost. None if it can't be read."""
    kept: list[str]
    """The topics that the flow reads as `input.topic`, or publishes to."""
    children: list[str]
    """The flows that it calls by `path`, which are not deleted with it."""
    in_use: list[str]
    """Why it can't be deleted now."""

    def check_unused(self) -> None:
        """Raise SetupError if workers or a monitor are running."""
        if self.in_use:
            raise SetupError(
                f"'{self.flow}' is in use, so nothing is deleted. {' '.join(self.in_use)} Stop its "
                "workers and monitors, a studio's too. One that was killed counts for 10 s."
            )


async def plan_deletion(cluster: Cluster, given: Flow | Outline) -> Deletion:
    """Changes nothing. Raises SetupError if the flow has no topics, and FlowError."""
    flow = given if isinstance(given, Outline) else Outline.of(given)
    topics, children = Topics(flow.name), set()
    kept = {flow.upstream, *(given.names_used("topic") if isinstance(given, Flow) else ())}
    if flow.document:
        links.require_names(flow.document)
        kept |= set(links.published_topics(flow.document))
        children = set(links.called_flows(flow.document))
    existing = list(await cluster.partition_counts())
    if not (own := [topic for topic in existing if topics.owns(topic) and topic not in kept]):
        raise SetupError(
            f"'{flow.name}' has no topics at {cluster.connection.bootstrap} that this user may "
            "see, so there is nothing to delete. Check the flow's name and the cluster's address."
        )
    for version in (await read_deploy_log(cluster, flow.name)).versions.values():
        children |= version.flows.keys()
    nodes = {START, *flow.nodes, *topics.nodes_among(existing)}
    groups = [each for each in await removal.list_groups(cluster) if topics.owns_group(each, nodes)]
    ledger, store = None, store_path(flow.name)
    with suppress(BrokerError, ValueError):  # damaged state is a reason to delete a flow
        ledger = await read_ledger(cluster, flow)
    return Deletion(
        flow=flow.name,
        topics=_in_order(topics, own),
        groups=groups,
        store=store if store.exists() else None,
        card=await _card_key(cluster, flow.name),
        ledger=ledger,
        kept=sorted(topic for topic in existing if topic in kept),
        children=sorted(children - {flow.name}),
        in_use=await _uses(cluster, groups, store),
    )


async def carry_out(cluster: Cluster, deletion: Deletion) -> None:
    """Raises SetupError. The topics go last, so that a repeat finds whatever is left."""
    try:
        # First, since a user with only a worker's rights is refused here, and has lost nothing.
        for group in deletion.groups:
            await removal.delete_group(cluster, group)
        if deletion.card:
            await publish_each(cluster, Outgoing(REGISTRY, deletion.card.encode(), None))
        if deletion.store:
            for ending in ("-wal", "-shm", ""):
                Path(f"{deletion.store}{ending}").unlink(missing_ok=True)
        await removal.delete_topics(cluster, deletion.topics)
    except (SetupError, OSError) as error:
        kind = BrokerError if isinstance(error, BrokerError) else SetupError
        raise kind(
            f"Deleting '{deletion.flow}' has stopped. {str(error).rstrip('.')}. Then delete it "
            "again, which goes on with what is left."
        ) from None


def _in_order(topics: Topics, own: Collection[str]) -> list[str]:
    """Work goes before its checkpoints, or a worker would repeat it after a cut-off deletion."""
    work = (topics.input, topics.decisions, topics.node(""))
    return sorted(own, key=lambda topic: (not topic.startswith(work), topic))


async def _card_key(cluster: Cluster, flow: str) -> str | None:
    cards = await read_cards(cluster) if "." in flow else []  # only `<name>.v<N>` is published
    return next((card.key for card in cards if card.flow == flow), None)


async def _uses(cluster: Cluster, groups: Collection[str], store: Path) -> list[str]:
    uses = [
        f"The group {group} has {plural(len(members), 'member')}."
        for group in groups
        if (members := await cluster.group_members(group))
    ]
    if (lock := store.with_suffix(".lock")).exists() and Lock(lock).is_held():
        uses.append(f"A monitor is writing {store}.")
    return uses
