"""Writes and reads the registry topic, where flows are published as agents for others to call."""

from contextlib import suppress

from agents_stream.core.errors import SetupError
from agents_stream.core.log import log
from agents_stream.engine.packing import load_readable
from agents_stream.flow.flow import Flow
from agents_stream.flow.graph import START
from agents_stream.runtime.kafka.cluster import Cluster
from agents_stream.runtime.kafka.groups import is_served
from agents_stream.runtime.kafka.provisioning import create_missing, provision
from agents_stream.runtime.kafka.reading import read_latest
from agents_stream.runtime.kafka.records import AgentCard
from agents_stream.runtime.topics import REGISTRY, REGISTRY_PLAN
from agents_stream.tools.agent import PublishedAgents
from agents_stream.tools.flow import Callee


def card_of(flow: Flow) -> AgentCard:
    """Describe a flow for the registry. Raises SetupError if the flow has no `version`."""
    settings = flow.settings
    if settings.version is None:
        raise SetupError(f"{flow.path} has no `version`. Add `version: 1` to publish it.")
    only = list(flow.nodes.values()) if len(flow.nodes) == 1 and not settings.output else []
    return AgentCard(
        name=settings.name,
        version=settings.version,
        flow=flow.name,
        description=settings.description,
        input_schema=flow.input_shape.schema,
        output_schema=only[0].output_schema() if only else {},
    )


async def publish(cluster: Cluster, flow: Flow) -> AgentCard:
    """Create the flow's topics, and write its card to the registry.

    Raises SetupError if this version is published with other schemas, which its callers rely on.
    """
    card = card_of(flow)
    await create_missing(cluster, [REGISTRY_PLAN])
    for old in await read_cards(cluster):
        same_schemas = (old.input_schema, old.output_schema) == (
            card.input_schema,
            card.output_schema,
        )
        if old.flow == card.flow and not same_schemas:
            raise SetupError(
                f"Version {card.version} of '{card.name}' is published with other inputs or "
                f"outputs, which its callers rely on. Raise `version` in {flow.path}."
            )
    await provision(cluster, flow)
    await cluster.publish(REGISTRY, card.key, card)
    return card


async def read_cards(cluster: Cluster) -> list[AgentCard]:
    stored = await read_latest(
        cluster, await cluster.offset_ranges(await cluster.partitions(REGISTRY))
    )
    # One team's bad record must not stop another's workers.
    return load_readable(stored.values(), AgentCard)


async def published_agents(cluster: Cluster, flows: list[Flow]) -> PublishedAgents:
    """Read the registry if these flows call any agent, and warn of those that no worker serves."""
    cards = await read_cards(cluster) if any(flow.names_used("agent") for flow in flows) else []
    for name in {name for flow in flows for name in flow.names_used("agent")}:
        versions = [card.flow for card in cards if card.name == name]
        with suppress(SetupError):  # its groups may be another team's, and closed to us
            if {await is_served(cluster, flow, START) for flow in versions} == {False}:
                log.warning("no worker serves this agent yet, so calls to it will wait", agent=name)
    return PublishedAgents(
        {(c.name, c.version): Callee(c.flow, c.description, c.input_schema) for c in cards}
    )
