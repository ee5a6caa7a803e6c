"""Checks the topics that a flow writes to, and that a format has a registry."""

import re
from collections.abc import Iterator

from agents_stream.flow.settings import FlowSettings
from agents_stream.tools.base import Tool
from agents_stream.tools.publish import PublishTool

_OWN_TOPICS = re.compile(
    r"results|receipts|traces|dead|meta|escalations|decisions|refusals|alerts|memory"
    r"|(?:node|state)\..+"
)


def publishing_problems(tool: Tool, settings: FlowSettings) -> Iterator[tuple[str, str, bool]]:
    """Yield (key, problem, whether it is only a warning)."""
    events, own = settings.input, f"{settings.prefix}."
    for key, kind, topic in tool.names_used():
        if kind != "topic":
            continue
        if topic.startswith(own) and _OWN_TOPICS.fullmatch(topic.removeprefix(own)):
            problem = f"{topic} is one of the flow's own topics, whose records have a fixed form"
            # Files that give a connector such a topic have always loaded.
            yield key, f"{problem}. Name another", not isinstance(tool, PublishTool)
        elif topic == f"{own}input" or (topic == events.topic and not events.when):
            fix = "Name another topic" if topic == f"{own}input" else "Skip them with `input.when`"
            problem = f"the flow reads {topic}, so each record starts another run, perhaps for ever"
            yield key, f"{problem}. {fix}", True
    needs_registry = isinstance(tool, PublishTool) and tool.subject and not tool.schema_registry
    if needs_registry and not events.schema_registry:
        yield "subject", "no registry is named. Add `schema_registry`, here or under `input`", False
